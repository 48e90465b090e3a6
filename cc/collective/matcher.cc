#include "cc/collective/matcher.h"

#include <algorithm>

#include "cc/base/status.h"

namespace shardwise {

absl::StatusOr<std::optional<Meeting>> Matcher::Arrive(int64_t position, Call call) {
  call.input = Tensor();
  const auto [entry, is_first] = gatherings_.try_emplace(KeyOf(position, call));
  Gathering& gathering = entry->second;
  if (is_first) {
    gathering.members = MembersOf(mesh_, call.dims, position);
  } else if (const auto& [other, theirs] = *gathering.arrived.begin(); !call.Matches(theirs)) {
    return InvalidArgument(DescribeReplica(mesh_, position), " called ", call.ToString(mesh_),
                           ", but ", DescribeReplica(mesh_, other), " called ",
                           theirs.ToString(mesh_),
                           "; replicas must call the same collectives in the same order");
  }
  gathering.arrived.emplace(position, std::move(call));
  if (is_first) {
    for (const int64_t member : gathering.members) {
      if (departed_.count(member) != 0) return Deserted(member, gathering);
    }
  }
  if (gathering.arrived.size() < gathering.members.size()) return std::nullopt;

  Meeting meeting;
  meeting.members = std::move(gathering.members);
  meeting.calls.reserve(meeting.members.size());
  for (const int64_t member : meeting.members) {
    meeting.calls.push_back(std::move(gathering.arrived.at(member)));
  }
  gatherings_.erase(entry);
  return meeting;
}

absl::Status Matcher::Depart(int64_t position) {
  departed_.insert(position);
  for (const auto& [key, gathering] : gatherings_) {
    if (KeyOf(position, gathering.arrived.begin()->second) == key) {
      return Deserted(position, gathering);
    }
  }
  return absl::OkStatus();
}

absl::Status Matcher::Stalemate() const {
  if (gatherings_.empty()) return absl::OkStatus();
  // Whoever has the least company is most likely the one who strayed.
  const auto is_lonelier = [](const auto& a, const auto& b) {
    return a.second.arrived.size() < b.second.arrived.size();
  };
  const Gathering& stuck =
      std::min_element(gatherings_.begin(), gatherings_.end(), is_lonelier)->second;
  const auto& [waiter, call] = *stuck.arrived.begin();
  const int64_t absent = *std::find_if(stuck.members.begin(), stuck.members.end(),
                                       [&](int64_t m) { return stuck.arrived.count(m) == 0; });
  std::string elsewhere = "another collective";
  for (const auto& [key, gathering] : gatherings_) {
    const auto found = gathering.arrived.find(absent);
    if (found != gathering.arrived.end()) elsewhere = found->second.ToString(mesh_);
  }
  return InvalidArgument(DescribeReplica(mesh_, waiter), " waits in ", call.ToString(mesh_),
                         " for ", DescribeReplica(mesh_, absent), ", which called ", elsewhere,
                         "; replicas must call the same collectives in the same order");
}

Matcher::Key Matcher::KeyOf(int64_t position, const Call& call) const {
  Key key = {0, position};
  for (const int64_t dim : call.dims) {
    key.first |= uint64_t{1} << dim;
    key.second -= mesh_.Coordinate(position, static_cast<int>(dim)) * mesh_.strides()[dim];
  }
  return key;
}

absl::Status Matcher::Deserted(int64_t deserter, const Gathering& gathering) const {
  const auto& [waiter, call] = *gathering.arrived.begin();
  return FailedPrecondition(DescribeReplica(mesh_, deserter), " returned without joining the ",
                            call.ToString(mesh_), " that ", DescribeReplica(mesh_, waiter),
                            " called");
}

}  // namespace shardwise
