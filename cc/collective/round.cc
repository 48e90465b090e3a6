#include "cc/collective/round.h"

#include <string>
#include <vector>

#include "cc/base/status.h"
#include "cc/collective/execute.h"
#include "cc/collective/matcher.h"
#include "proto/collective/round.pb.h"

namespace shardwise {
namespace {

void Encode(const absl::Status& status, proto::RankReport::Status& out) {
  out.set_code(static_cast<int32_t>(status.code()));
  out.set_message(std::string(status.message()));
}

absl::Status Decode(const proto::RankReport::Status& status) {
  return {static_cast<absl::StatusCode>(status.code()), status.message()};
}

std::string Encode(const RankReport& report) {
  proto::RankReport out;
  Encode(report.poison, *out.mutable_poison());
  Encode(report.failure, *out.mutable_failure());
  for (const auto& [position, call] : report.waiting) {
    proto::RankReport::Call& entry = *out.add_waiting();
    entry.set_position(position);
    entry.set_kind(static_cast<int32_t>(call.kind));
    entry.mutable_dims()->Add(call.dims.begin(), call.dims.end());
    entry.set_reduction(static_cast<int32_t>(call.reduction));
    entry.set_split_axis(call.split_axis);
    entry.set_concat_axis(call.concat_axis);
    entry.set_root(call.root);
    entry.set_dtype(static_cast<int32_t>(call.spec.dtype));
    entry.mutable_shape()->Add(call.spec.shape.begin(), call.spec.shape.end());
  }
  return out.SerializeAsString();
}

// Adds one rank's report to `all`. Ranks are parts of one program, and trust each other's calls.
absl::Status Merge(const std::string& bytes, RankReport& all) {
  proto::RankReport in;
  if (!in.ParseFromString(bytes)) return absl::DataLossError("a rank's report arrived damaged");
  all.poison.Update(Decode(in.poison()));
  all.failure.Update(Decode(in.failure()));
  for (const proto::RankReport::Call& entry : in.waiting()) {
    Call& call = all.waiting[entry.position()];
    call.kind = static_cast<CollectiveKind>(entry.kind());
    call.dims.assign(entry.dims().begin(), entry.dims().end());
    call.reduction = static_cast<Reduction>(entry.reduction());
    call.split_axis = entry.split_axis();
    call.concat_axis = entry.concat_axis();
    call.root = entry.root();
    call.spec.dtype = static_cast<DType>(entry.dtype());
    call.spec.shape.assign(entry.shape().begin(), entry.shape().end());
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Meeting>> FindMeetings(const Mesh& mesh,
                                                  const std::map<int64_t, Call>& waiting) {
  Matcher matcher(mesh);
  for (int64_t position = 0; position < mesh.size(); ++position) {
    if (waiting.count(position) == 0) SW_RETURN_IF_ERROR(matcher.Depart(position));
  }
  std::vector<Meeting> meetings;
  for (const auto& [position, call] : waiting) {
    SW_ASSIGN_OR_RETURN(std::optional<Meeting> meeting, matcher.Arrive(position, call));
    if (meeting) meetings.push_back(*std::move(meeting));
  }
  if (meetings.empty()) SW_RETURN_IF_ERROR(matcher.Stalemate());
  return meetings;
}

absl::Status RunMeetings(Group& group, const Mesh& mesh, const RankReport& all,
                         const RankReport& own, std::map<int64_t, Tensor>& own_results) {
  SW_ASSIGN_OR_RETURN(std::vector<Meeting> meetings, FindMeetings(mesh, all.waiting));
  for (Meeting& meeting : meetings) {
    for (size_t i = 0; i < meeting.members.size(); ++i) {
      const auto local = own.waiting.find(meeting.members[i]);
      if (local != own.waiting.end()) meeting.calls[i].input = local->second.input;
    }
  }
  SW_ASSIGN_OR_RETURN(std::vector<MeetingResults> results, ExecuteOnGroup(group, mesh, meetings));
  for (size_t m = 0; m < meetings.size(); ++m) {
    for (size_t i = 0; i < meetings[m].members.size(); ++i) {
      const int64_t position = meetings[m].members[i];
      if (own.waiting.count(position) != 0) own_results[position] = std::move(results[m][i]);
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<RoundOutcome> RunRound(Group& group, const Mesh& mesh, const RankReport& report) {
  SW_ASSIGN_OR_RETURN(const std::vector<std::string> reports,
                      group.AllGather("a collective, or the end, of replicate", Encode(report)));
  RankReport all;
  for (const std::string& bytes : reports) SW_RETURN_IF_ERROR(Merge(bytes, all));
  RoundOutcome outcome = {all.poison, all.failure, all.waiting.empty(), {}};
  if (outcome.poison.ok() && !outcome.all_finished) {
    outcome.poison = RunMeetings(group, mesh, all, report, outcome.results);
  }
  return outcome;
}

}  // namespace shardwise
