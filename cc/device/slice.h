// NumPy's basic slicing, and how an operation carries a slice.
//
//   // array[..., 1:3]
//   Operation read{OpCode::kSliceRead,
//                  SliceIndices({SliceItem::Ellipsis(), SliceItem::Range(1, 3)})};

#ifndef SHARDWISE_CC_DEVICE_SLICE_H_
#define SHARDWISE_CC_DEVICE_SLICE_H_

#include <cstdint>
#include <optional>

#include "absl/container/inlined_vector.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "cc/base/shape.h"
#include "cc/base/tensor.h"

namespace shardwise {

// One entry between the brackets. A slice is an int64 tensor [entries, 4] of these.
struct SliceItem {
  // The numbers are part of the C ABI and of the wire.
  enum Kind : int64_t { kRange = 0, kIndex = 1, kEllipsis = 2, kNewAxis = 3 };

  // An omitted bound is stored as the extreme that clamps to the same end.
  static SliceItem Range(std::optional<int64_t> start = std::nullopt,
                         std::optional<int64_t> stop = std::nullopt, int64_t step = 1) {
    return {kRange, start.value_or(step < 0 ? INT64_MAX : 0),
            stop.value_or(step < 0 ? INT64_MIN : INT64_MAX), step};
  }
  static SliceItem Ellipsis() { return {kEllipsis, 0, 0, 0}; }

  int64_t kind;
  int64_t start;
  int64_t stop;
  int64_t step;
};

// The elements start, start + step, ... of one axis, `count` of them.
struct AxisSlice {
  int64_t start = 0;
  int64_t step = 1;
  int64_t count = 0;
  int result_axis = -1;  // None, for an axis that an integer indexes.
};

// The `indices` of a kSliceRead or kSliceAssign.
Tensor SliceIndices(absl::Span<const SliceItem> items);

// The `indices` that select `axes` and keep each of them.
Tensor AxisIndices(absl::Span<const AxisSlice> axes);

// The `indices` that select the box at `start` with extents `size`.
Tensor BoxIndices(absl::Span<const int64_t> start, absl::Span<const int64_t> size);

// A slice applied to a shape.
struct ResolvedSlice {
  absl::InlinedVector<AxisSlice, 6> axes;  // One per axis of the array.
  Shape shape;  // Of the result: the counts, less indexed axes, plus new ones.
};

// INVALID_ARGUMENT for a step of 0, two ellipses, too many axes or an index out of range.
absl::StatusOr<ResolvedSlice> ResolveSlice(const Shape& shape, const Tensor& indices);

// The selected elements of `array`, as a view with one axis per entry of `axes`.
Tensor ViewSlice(const Tensor& array, absl::Span<const AxisSlice> axes);

}  // namespace shardwise

#endif  // SHARDWISE_CC_DEVICE_SLICE_H_
