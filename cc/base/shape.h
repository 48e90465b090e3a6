// Shapes, and the description of a tensor without its data.

#ifndef SHARDWISE_CC_BASE_SHAPE_H_
#define SHARDWISE_CC_BASE_SHAPE_H_

#include <cstdint>
#include <string>

#include "absl/container/inlined_vector.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "cc/base/dtype.h"

namespace shardwise {

// One number per axis: extents, offsets or strides. Take a ShapeView, and keep a Shape.
using Shape = absl::InlinedVector<int64_t, 4>;
using ShapeView = absl::Span<const int64_t>;

inline constexpr int64_t kUnknownExtent = -1;

inline Shape ToShape(ShapeView view) { return {view.begin(), view.end()}; }

// The size in bytes of such an array. INVALID_ARGUMENT for a negative extent, a rank past kMaxRank,
// or nonzero extents whose product overflows. Check any shape from outside with this first.
absl::StatusOr<int64_t> CheckedByteSize(ShapeView shape, int64_t element_size = 1);

// The product of a checked shape's extents.
inline int64_t NumElements(ShapeView shape) {
  int64_t count = 1;
  for (const int64_t extent : shape) count *= extent;
  return count;
}

// The strides, in bytes, of a checked shape in C order.
Shape ContiguousStrides(ShapeView shape, int64_t element_size);

// "[2,3]", with "?" for kUnknownExtent.
std::string ShapeToString(ShapeView shape);

struct TensorSpec {
  DType dtype = DType::kFloat32;
  Shape shape;                // May hold kUnknownExtent where the user of the spec allows it.
  bool unknown_rank = false;  // If set, `shape` is empty.

  std::string ToString() const;  // "float32[?,3]", or "float32[...]" if the rank is unknown.

  friend bool operator==(const TensorSpec& a, const TensorSpec& b) {
    return a.dtype == b.dtype && a.shape == b.shape && a.unknown_rank == b.unknown_rank;
  }
  friend bool operator!=(const TensorSpec& a, const TensorSpec& b) { return !(a == b); }
};

}  // namespace shardwise

#endif  // SHARDWISE_CC_BASE_SHAPE_H_
