#include "cc/table/changes.h"

#include <utility>

#include "cc/base/status.h"

namespace shardwise {

absl::StatusOr<std::unique_ptr<TableChanges>> TableChanges::Create(const TableState& state,
                                                                   MemorySource memory) {
  std::unique_ptr<TableChanges> changes(new TableChanges());
  SW_ASSIGN_OR_RETURN(changes->rows_, ChangedRows::Create(state.rows, memory));
  SW_ASSIGN_OR_RETURN(changes->displaced_, ChangedRows::Create(state.rows, memory));
  SW_ASSIGN_OR_RETURN(changes->counts_, ChangedRows::Create(state.counted, memory));
  changes->steps_then_ = state.steps;
  changes->memory_ = std::move(memory);
  return changes;
}

bool TableChanges::Note(TableSnapshot::Change change, absl::Span<const uint32_t> numbers,
                        const KeyIndex& keys) noexcept {
  using Change = TableSnapshot::Change;
  ChangedRows& changed = change == Change::kAllOfACount ? counts_ : rows_;
  for (const uint32_t number : numbers) changed.Mark(number);
  if (change != Change::kAllOfARow) return true;
  for (const uint32_t number : numbers) {
    if (!displaced_.Mark(number)) continue;
    if (!CatchAll([&] { return AddDisplaced(keys.key(number)); }).ok()) return false;
  }
  return true;
}

absl::Status TableChanges::AddDisplaced(int64_t key) {
  if (displaced_keys_.size() == displaced_keys_.capacity()) {
    const size_t capacity = 2 * displaced_keys_.size() + 64;
    if (memory_) {
      SW_ASSIGN_OR_RETURN(room_for_keys_, memory_(static_cast<int64_t>(capacity * sizeof key)));
    }
    displaced_keys_.reserve(capacity);
  }
  displaced_keys_.push_back(key);
  return absl::OkStatus();
}

}  // namespace shardwise
