// An operation that has been checked, in the normal form that back ends and routers work from.

#ifndef SHARDWISE_CC_DEVICE_PREPARED_H_
#define SHARDWISE_CC_DEVICE_PREPARED_H_

#include <cstdint>
#include <vector>

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "cc/base/shape.h"
#include "cc/base/tensor.h"
#include "cc/device/operation.h"
#include "cc/device/slice.h"

namespace shardwise {

// Whatever its addressing, an operation selects the whole array, a slice, or a list of rows.
struct PreparedOperation {
  const OpInfo* info = nullptr;
  bool read_back = false;

  // The shape of a read's result. Not set for the whole array.
  Shape shape;

  // For rows. The array's first `row_axes` axes count as one, along which `row_numbers` (int64,
  // contiguous) picks. Bag b holds the rows from bounds[b] up to bounds[b + 1].
  int row_axes = 0;
  Tensor row_numbers;
  std::vector<int64_t> bounds;

  // For a slice.
  absl::InlinedVector<AxisSlice, 6> axes;

  // What a write brings. For a slice, it is a view with one axis per entry of `axes`. For rows, it
  // is contiguous and aligned, and a scalar or one row per number.
  Tensor value;

  absl::Span<const int64_t> rows() const {
    return {row_numbers.as<int64_t>(), static_cast<size_t>(row_numbers.num_elements())};
  }
};

// Checks as CheckOperation does, and fills `prepared`, which must be new. It borrows the operands.
absl::Status PrepareOperation(DType dtype, const Shape& shape, const Operation& operation,
                              PreparedOperation& prepared);

}  // namespace shardwise

#endif  // SHARDWISE_CC_DEVICE_PREPARED_H_
