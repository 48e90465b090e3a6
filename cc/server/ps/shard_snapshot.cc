#include "cc/server/ps/shard_snapshot.h"

#include <algorithm>
#include <cstring>

#include "cc/base/status.h"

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
  const Addressing addressing = write.info->addressing;
  if (addressing == Addressing::kWhole || array.rank() == 0 || log.size() == 0) {
    return log.Keep(array.data(), 0, log.size());
  }
  const int row_axes = addressing == Addressing::kSlice ? 1 : write.row_axes;
  const int64_t row_bytes = log.size() / NumElements(ShapeView(array.shape()).first(row_axes));
  const auto keep = [&](int64_t row, int64_t count) {
    log.Keep(array.data(), row * row_bytes, (row + count) * row_bytes);
  };
  if (addressing != Addressing::kSlice) {
    for (const int64_t row : write.rows()) keep(row, 1);
  } else if (const AxisSlice& rows = write.axes[0]; rows.step == 1) {
    keep(rows.start, rows.count);
  } else {
    for (int64_t i = 0; i < rows.count; ++i) keep(rows.start + i * rows.step, 1);
  }
}

absl::Status ShardSnapshot::Read(int32_t slot, int64_t offset, int64_t size, bool release,
                                 char* out) {
  if (table_ != nullptr) {
    SW_RETURN_IF_ERROR(table_->Read(*shard_->table, slot, offset, size, out));
    if (release) table_->Release(slot, offset);
    return absl::OkStatus();
  }
  for (const UndoLog& log : arrays_) SW_RETURN_IF_ERROR(log.status());
  if (slot < 0 || slot >= static_cast<int64_t>(arrays_.size()) || offset < 0 || size < 0 ||
      size > arrays_[slot].size() - offset) {
    return InvalidArgument("a read lies outside the snapshot of a shard");
  }
  if (size > 0) std::memcpy(out, shard_->array_at(slot).data() + offset, size);
  SW_RETURN_IF_ERROR(arrays_[slot].Undo(offset, size, out));
  if (release) arrays_[slot].Release(offset);
  return absl::OkStatus();
}

absl::StatusOr<TableState> ShardSnapshot::TableStateThen() const {
  if (table_ == nullptr) return InvalidArgument("there is no snapshot of such a table");
  return table_->state();
}

}  // namespace shardwise::server
