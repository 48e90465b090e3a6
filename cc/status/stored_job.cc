#include "cc/status/stored_job.h"

#include <utility>

#include "absl/time/clock.h"
#include "cc/base/status.h"
#include "cc/coordinator/iterators/positions.h"
#include "cc/formats/job_folder.h"
#include "cc/fs/path.h"

namespace shardwise {
namespace {

Value DescribePosition(const stored::Position& position) {
  coordinator::Positions positions;
  positions.Set(position);
  const bool is_once = position.kind() == stored::Position::ONCE;
  const char* const kind = position.kind() == stored::Position::MAP ? "map" : "iterator";
  const int64_t length = is_once ? 1 : position.length();
  return Value::Dict({{"name", Value::String(position.name())},
                      {"kind", Value::String(is_once ? "once" : kind)},
                      {"done", Value::Int(positions.CountCommitted(position.id()))},
                      {"length", length < 0 ? Value() : Value::Int(length)}});
}

absl::StatusOr<StoredJob> Describe(const std::string& folder, const JobHead& head) {
  const stored::State& state = head.last_with_state.state();
  Value newest;
  Value age;
  std::vector<Value> positions;
  if (!state.checkpoints().empty()) {
    const stored::State::Listed& listed = *state.checkpoints().rbegin();
    newest = Value::String(listed.name());
    age =
        Value::Float(absl::ToDoubleSeconds(absl::Now() - absl::FromUnixNanos(listed.unix_nanos())));
    SW_ASSIGN_OR_RETURN(const JobCheckpointFile file,
                        ReadJobCheckpoint(CheckpointPath(folder, listed.name()), listed.digest()));
    for (const stored::Position& position : file.contents.positions()) {
      positions.push_back(DescribePosition(position));
    }
  }
  return StoredJob{head.last.job(),
                   {state.addresses().begin(), state.addresses().end()},
                   Value::Dict({{"folder", Value::String(folder)},
                                {"id", Value::String(JobIdText(head.last.job()))},
                                {"epoch", Value::Int(static_cast<int64_t>(head.last.epoch()))},
                                {"checkpoints", Value::Int(state.checkpoints_size())},
                                {"checkpoint", std::move(newest)},
                                {"checkpoint_age", std::move(age)},
                                {"positions", Value::List(std::move(positions))}})};
}

}  // namespace

absl::StatusOr<StoredJob> ReadStoredJob(const std::string& folder) {
  SW_ASSIGN_OR_RETURN(const std::string resolved, ResolvePath(folder));
  constexpr int kTries = 3;  // A running job may delete the checkpoint that its record listed.
  for (int tries = 1;; ++tries) {
    SW_ASSIGN_OR_RETURN(const JobHead head, ReadHeadOfExistingJob(resolved));
    absl::StatusOr<StoredJob> job = Describe(resolved, head);
    if (!absl::IsNotFound(job.status()) || tries == kTries) return job;
  }
}

}  // namespace shardwise
