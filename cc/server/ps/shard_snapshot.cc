#include "cc/server/ps/shard_snapshot.h"

#include <algorithm>
#include <cstring>
#include <string>

#include "cc/base/status.h"
#include "cc/server/ps/written_rows.h"

namespace shardwise::server {
namespace {

// A row, since updates go by rows; but not so little that its number takes as much again.
int64_t UnitOf(const Tensor& array) {
  constexpr int64_t kSmallest = 32;
  constexpr int64_t kLargest = 4096;
  const int64_t row = array.num_bytes() == 0 || array.rank() == 0
                          ? kSmallest
                          : array.num_bytes() / array.shape()[0];
  return row > kLargest ? kLargest / 4 : (kSmallest + row - 1) / row * row;
}

absl::Status Outside() { return InvalidArgument("a read lies outside the snapshot of a shard"); }

}  // namespace

absl::Status ShardSnapshot::Take() {
  Shard& shard = *shard_;
  if (shard.table != nullptr) {
    table_ = shard.table->Snapshot(memory_);
    return absl::OkStatus();
  }
  if (!shard.array.has_value()) return absl::UnavailableError("could not create this variable");
  std::vector<UndoLog> arrays;
  for (int32_t slot = 0; slot <= (shard.optimizer ? StepsNumber(*shard.optimizer) : 0); ++slot) {
    arrays.emplace_back(shard.array_at(slot).num_bytes(), UnitOf(shard.array_at(slot)), memory_);
  }
  auto& others = shard.snapshots;
  others.erase(
      std::remove_if(others.begin(), others.end(), [](auto& one) { return one.expired(); }),
      others.end());
  others.push_back(weak_from_this());
  arrays_ = std::move(arrays);
  return absl::OkStatus();
}

void ShardSnapshot::Keep(const PlannedWrite& write, int32_t slot) noexcept {
  if (!IsGradient(write.prepared().info->code)) return KeepRows(slot, write.prepared());
  const int32_t rate = LearningRateNumber(*shard_->optimizer);
  for (slot = 0; slot < rate; ++slot) KeepRows(slot, write.prepared());
  const int32_t steps = StepsNumber(*shard_->optimizer);
  arrays_[steps].Keep(shard_->array_at(steps).data(), 0, arrays_[steps].size());
}

void ShardSnapshot::KeepRows(int32_t slot, const PreparedOperation& write) noexcept {
  UndoLog& log = arrays_[slot];
  const Tensor& array = shard_->array_at(slot);
  ForEachWrittenRange(array, write,
                      [&](int64_t begin, int64_t end) { log.Keep(array.data(), begin, end); });
}

absl::Status ShardSnapshot::Read(int32_t slot, int64_t offset, int64_t size, bool release,
                                 char* out) {
  if (offset < 0 || size < 0) return Outside();
  if (slot < 0 || slot >= remote::kOnlyChanged) return ReadChanges(slot, offset, size, out);
  if (table_ != nullptr) {
    SW_RETURN_IF_ERROR(table_->Read(*shard_->table, slot, offset, size, out));
  } else {
    SW_RETURN_IF_ERROR(CheckArray(slot));
    if (size > arrays_[slot].size() - offset) return Outside();
    if (size > 0) std::memcpy(out, shard_->array_at(slot).data() + offset, size);
    SW_RETURN_IF_ERROR(arrays_[slot].Undo(offset, size, out));
  }
  if (release) Release(slot, offset);
  return absl::OkStatus();
}

void ShardSnapshot::Release(int32_t slot, int64_t offset) noexcept {
  table_ != nullptr ? table_->Release(slot, offset) : arrays_[slot].Release(offset);
}

absl::Status ShardSnapshot::CheckArray(int32_t slot) const {
  for (const UndoLog& log : arrays_) SW_RETURN_IF_ERROR(log.status());
  return slot < static_cast<int64_t>(arrays_.size()) ? absl::OkStatus() : Outside();
}

absl::Status ShardSnapshot::ReadChanges(int32_t slot, int64_t offset, int64_t size, char* out) {
  if (changes_ == nullptr) return absl::UnavailableError("does not know what has changed");
  if (slot < 0) return changes_->ReadList(slot, offset, size, out);
  slot -= remote::kOnlyChanged;
  int64_t bytes = 0;  // Of an entry.
  bool of_counts = false;
  if (table_ != nullptr) {
    SW_ASSIGN_OR_RETURN(const Column column, shard_->table->options().column(slot));
    bytes = column.entry_bytes();
    of_counts = column.is_of_counts();
  } else {
    SW_RETURN_IF_ERROR(CheckArray(slot));
    const Tensor& array = shard_->array_at(slot);
    if (array.rank() > 0 && array.num_bytes() > 0) bytes = array.num_bytes() / array.shape()[0];
  }
  SW_ASSIGN_OR_RETURN(absl::Span<const uint32_t> rows, changes_->Numbers(of_counts));
  if (size > static_cast<int64_t>(rows.size()) * bytes - offset) return Outside();
  if (size == 0) return absl::OkStatus();
  rows = rows.subspan(offset / bytes, (offset + size - 1) / bytes - offset / bytes + 1);
  if (rows.size() == 1) return Read(slot, rows[0] * bytes + offset % bytes, size, false, out);
  std::string entries(rows.size() * bytes, '\0');
  if (table_ != nullptr) {
    SW_RETURN_IF_ERROR(table_->Gather(*shard_->table, slot, rows, entries.data()));
  } else {
    for (size_t i = 0; i < rows.size(); ++i) {
      std::memcpy(&entries[i * bytes], shard_->array_at(slot).data() + rows[i] * bytes, bytes);
    }
    SW_RETURN_IF_ERROR(arrays_[slot].UndoRows(rows, bytes, entries.data()));
  }
  entries.copy(out, size, offset % bytes);
  return absl::OkStatus();
}

absl::StatusOr<TableState> ShardSnapshot::TableStateThen() const {
  if (table_ == nullptr) return InvalidArgument("there is no snapshot of such a table");
  return table_->state();
}

}  // namespace shardwise::server
