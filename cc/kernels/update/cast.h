// Conversion between element types.

#ifndef SHARDWISE_CC_KERNELS_UPDATE_CAST_H_
#define SHARDWISE_CC_KERNELS_UPDATE_CAST_H_

#include "absl/status/statusor.h"
#include "cc/base/dtype.h"
#include "cc/base/tensor.h"

namespace shardwise {

// Returns the values of `tensor` as `dtype`: `tensor` itself if it has that type already, else a
// new contiguous tensor. Floats round once, to nearest even; integers wrap; a float becomes an
// integer by truncation, saturating, with NaN as 0; anything but zero is true. Complex to real is
// INVALID_ARGUMENT.
absl::StatusOr<Tensor> Cast(const Tensor& tensor, DType dtype);

// Casts `count` floats on this thread, as PyTorch does: to nearest even, and float64 by way of
// float32. Gives how many were finite and no longer are.
int64_t CastFloats(DType from, const char* in, int64_t count, DType to, char* out);

}  // namespace shardwise

#endif  // SHARDWISE_CC_KERNELS_UPDATE_CAST_H_
