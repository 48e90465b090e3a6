// Which part of a variable's shard a write touches, for those who keep or track what changes.

#ifndef SHARDWISE_CC_SERVER_PS_WRITTEN_ROWS_H_
#define SHARDWISE_CC_SERVER_PS_WRITTEN_ROWS_H_

#include <cstdint>

#include "cc/base/tensor.h"
#include "cc/device/prepared.h"

namespace shardwise::server {

// Calls `visit(begin, end)` for each range of the bytes of `array` that `write` may change.
template <typename Visit>
void ForEachWrittenRange(const Tensor& array, const PreparedOperation& write, Visit visit) {
  const Addressing addressing = write.info->addressing;
  const int64_t bytes = array.num_bytes();
  if (bytes == 0) return;
  if (addressing == Addressing::kWhole || array.rank() == 0) return visit(0, bytes);
  const int row_axes = addressing == Addressing::kSlice ? 1 : write.row_axes;
  const int64_t row_bytes = bytes / NumElements(ShapeView(array.shape()).first(row_axes));
  const auto visit_rows = [&](int64_t row, int64_t count) {
    visit(row * row_bytes, (row + count) * row_bytes);
  };
  if (addressing != Addressing::kSlice) {
    for (const int64_t row : write.rows()) visit_rows(row, 1);
  } else if (const AxisSlice& rows = write.axes[0]; rows.step == 1) {
    visit_rows(rows.start, rows.count);
  } else {
    for (int64_t i = 0; i < rows.count; ++i) visit_rows(rows.start + i * rows.step, 1);
  }
}

}  // namespace shardwise::server

#endif  // SHARDWISE_CC_SERVER_PS_WRITTEN_ROWS_H_
