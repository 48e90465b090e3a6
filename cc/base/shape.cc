#include "cc/base/shape.h"

#include <algorithm>

#include "cc/base/limits.h"
#include "cc/base/status.h"

namespace shardwise {

absl::StatusOr<int64_t> CheckedByteSize(ShapeView shape, int64_t element_size) {
  if (shape.size() > kMaxRank) {
    return InvalidArgument("rank ", shape.size(), " is above the limit of ", kMaxRank);
  }
  int64_t bytes = element_size;
  bool empty = false;
  for (const int64_t extent : shape) {
    if (extent < 0) {
      return InvalidArgument("shape ", ShapeToString(shape), " has a negative or unknown extent");
    }
    empty |= extent == 0;
    if (extent != 0 && __builtin_mul_overflow(bytes, extent, &bytes)) {
      return InvalidArgument("shape ", ShapeToString(shape),
                             " overflows: an array must be smaller ", "than 2^63 bytes");
    }
  }
  return empty ? 0 : bytes;
}

Shape ContiguousStrides(ShapeView shape, int64_t element_size) {
  Shape strides(shape.size());
  for (size_t axis = shape.size(); axis-- > 0;) {
    strides[axis] = element_size;
    element_size *= std::max<int64_t>(shape[axis], 1);
  }
  return strides;
}

std::string ShapeToString(ShapeView shape) {
  std::string text = "[";
  for (const int64_t extent : shape) {
    if (text.size() > 1) text += ',';
    text += extent == kUnknownExtent ? "?" : std::to_string(extent);
  }
  return text + "]";
}

std::string TensorSpec::ToString() const {
  return DTypeName(dtype) + (unknown_rank ? "[...]" : ShapeToString(shape));
}

}  // namespace shardwise
