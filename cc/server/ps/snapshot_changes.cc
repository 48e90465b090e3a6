#include "cc/server/ps/snapshot_changes.h"

#include <utility>

#include "cc/base/status.h"

namespace shardwise::server {

std::unique_ptr<SnapshotChanges> SnapshotChanges::Take(Shard& shard, uint64_t mark, uint64_t since,
                                                       const MemorySource& memory) noexcept {
  const bool follows = std::exchange(shard.mark, mark) == since;
  std::optional<ChangedRows> rows = std::exchange(shard.changed_rows, std::nullopt);
  std::unique_ptr<TableChanges> table = shard.table ? shard.table->Track(nullptr) : nullptr;
  const auto take = [&]() -> absl::StatusOr<std::unique_ptr<SnapshotChanges>> {
    auto changes = std::make_unique<SnapshotChanges>();
    changes->memory_ = memory;
    if (shard.table != nullptr) {
      const TableState state = shard.table->state();
      SW_ASSIGN_OR_RETURN(auto next, TableChanges::Create(state, memory));
      shard.table->Track(std::move(next));
      if (!follows || table == nullptr) return nullptr;
      changes->lists_ = {List{&table->rows(), state.rows}, List{&table->counts(), state.counted}};
      changes->steps_ = state.steps - table->steps_then();
      changes->table_ = std::move(table);
      return changes;
    }
    if (shard.spec.shape.empty()) return nullptr;
    SW_ASSIGN_OR_RETURN(shard.changed_rows, ChangedRows::Create(shard.spec.shape[0], memory));
    if (!follows || !rows) return nullptr;
    changes->lists_[0] = {&changes->variable_.emplace(*std::move(rows)), shard.spec.shape[0]};
    return changes;
  };
  return CatchAll(take).value_or(nullptr);
}

remote::ShardChanges SnapshotChanges::summary() const {
  const auto count = [](const List& list) {
    return list.changed != nullptr ? list.changed->Count(list.length) : 0;
  };
  const size_t displaced = table_ != nullptr ? table_->displaced_keys().size() : 0;
  return {1, count(lists_[0]), count(lists_[1]), static_cast<int64_t>(displaced), steps_};
}

absl::StatusOr<absl::Span<const uint32_t>> SnapshotChanges::Numbers(bool of_counts) {
  List& list = lists_[of_counts ? 1 : 0];
  if (list.changed == nullptr) return absl::Span<const uint32_t>();
  if (!list.numbers) {
    SW_ASSIGN_OR_RETURN(list.room, memory_(list.changed->Count(list.length) * 4));
    list.numbers = list.changed->List(list.length);
  }
  return *list.numbers;
}

absl::Status SnapshotChanges::ReadList(int32_t slot, int64_t offset, int64_t size, char* out) {
  const auto bytes_of = [](auto items) {
    return absl::string_view(reinterpret_cast<const char*>(items.data()),
                             items.size() * sizeof items[0]);
  };
  absl::string_view bytes;
  if (slot == remote::kChangedRowsSlot || slot == remote::kChangedCountsSlot) {
    SW_ASSIGN_OR_RETURN(const auto numbers, Numbers(slot == remote::kChangedCountsSlot));
    bytes = bytes_of(numbers);
  } else if (slot == remote::kDisplacedKeysSlot && table_ != nullptr) {
    bytes = bytes_of(table_->displaced_keys());
  }
  if (size > static_cast<int64_t>(bytes.size()) - offset) {
    return InvalidArgument("a read lies outside the list of a shard's changes");
  }
  bytes.copy(out, size, offset);
  return absl::OkStatus();
}

}  // namespace shardwise::server
