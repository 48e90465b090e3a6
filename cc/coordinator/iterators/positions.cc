#include "cc/coordinator/iterators/positions.h"

#include <algorithm>
#include <iterator>
#include <limits>

namespace shardwise::coordinator {
namespace {

using Ranges = Positions::Ranges;

constexpr int64_t kMostSlots = int64_t{1} << 20;
// A longer gap is saved as a run, which needs version 2.
constexpr int64_t kLongestListedGap = 1024;

void Insert(Ranges& ranges, int64_t begin, int64_t end) {
  if (begin < 0 || end <= begin) return;
  auto next = ranges.upper_bound(begin);
  auto at = next != ranges.begin() && std::prev(next)->second >= begin
                ? std::prev(next)
                : ranges.emplace_hint(next, begin, end);
  for (; next != ranges.end() && next->first <= end; next = ranges.erase(next)) {
    end = std::max(end, next->second);
  }
  at->second = std::max(at->second, end);
}

// Within 0 to `length`.
Ranges Complement(const Ranges& ranges, int64_t length) {
  Ranges rest;
  int64_t from = 0;
  for (const auto& [begin, end] : ranges) {
    Insert(rest, from, std::min(begin, length));
    from = end;
  }
  Insert(rest, from, length);
  return rest;
}

void InsertOne(Ranges& ranges, int64_t index) {
  if (index < std::numeric_limits<int64_t>::max()) Insert(ranges, index, index + 1);
}

}  // namespace

void Positions::Set(const stored::Position& position) {
  ids_[position.name()] = position.id();
  stored::Position& about = positions_[position.id()].about;
  about = position;
  about.clear_cursors();
  SetCursors(position.id(), position.cursors());
}

void Positions::SetCursors(uint64_t id, absl::string_view cursors) {
  const auto found = positions_.find(id);
  if (found == positions_.end()) return;
  auto& [about, dataset, slots] = found->second;
  (void)dataset.ParseFromString(cursors);
  slots.clear();
  for (const wire::SavedCursors::Slot& in : dataset.slots()) {
    Ranges pending;
    for (const int64_t index : in.pending()) InsertOne(pending, index);
    for (int i = 0; i + 1 < in.pending_runs_size(); i += 2) {
      Insert(pending, in.pending_runs(i), in.pending_runs(i + 1));
    }
    slots.push_back({Complement(pending, in.next()), in.witness_position(), in.witness_digest()});
  }
  dataset.clear_slots();
}

void Positions::Count(const wire::Note::Count& count) {
  const auto found = positions_.find(count.id());
  if (found == positions_.end() || count.slot() < 0 || count.slot() >= kMostSlots) return;
  std::vector<Slot>& slots = found->second.slots;
  slots.resize(std::max<size_t>(slots.size(), count.slot() + 1));
  Slot& slot = slots[count.slot()];
  InsertOne(slot.counted, count.index());
  if (count.witness_digest() != 0 && count.witness_position() > slot.witness_position) {
    slot.witness_position = count.witness_position();
    slot.witness_digest = count.witness_digest();
  }
}

uint64_t Positions::Find(const std::string& name) const {
  const auto found = ids_.find(name);
  return found != ids_.end() ? found->second : 0;
}

stored::Position Positions::Get(uint64_t id) const {
  const Position& position = positions_.at(id);
  wire::SavedCursors cursors = position.dataset;
  cursors.set_version(1);
  for (const Slot& slot : position.slots) {
    wire::SavedCursors::Slot& out = *cursors.add_slots();
    out.set_next(slot.counted.empty() ? 0 : slot.counted.rbegin()->second);
    out.set_witness_position(slot.witness_position);
    out.set_witness_digest(slot.witness_digest);
    for (const auto& [begin, end] : Complement(slot.counted, out.next())) {
      if (end - begin <= kLongestListedGap) {
        for (int64_t index = begin; index < end; ++index) out.add_pending(index);
        continue;
      }
      out.add_pending_runs(begin);
      out.add_pending_runs(end);
      cursors.set_version(2);
    }
  }
  stored::Position saved = position.about;
  saved.set_cursors(cursors.SerializeAsString());
  return saved;
}

void Positions::GetAll(google::protobuf::RepeatedPtrField<stored::Position>& all) const {
  for (const auto& [id, position] : positions_) *all.Add() = Get(id);
}

int64_t Positions::CountCommitted(uint64_t id) const {
  int64_t count = 0;
  for (const Slot& slot : positions_.at(id).slots) {
    for (const auto& [begin, end] : slot.counted) {
      count += std::min(end - begin, std::numeric_limits<int64_t>::max() - count);
    }
  }
  return count;
}

Positions::Ranges Positions::Remaining(uint64_t id, int64_t length) const {
  const std::vector<Slot>& slots = positions_.at(id).slots;
  return Complement(slots.empty() ? Ranges() : slots[0].counted, length);
}

}  // namespace shardwise::coordinator
