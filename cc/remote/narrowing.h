// Rows and gradients of float32, as 16-bit floats on the wire.

#ifndef SHARDWISE_CC_REMOTE_NARROWING_H_
#define SHARDWISE_CC_REMOTE_NARROWING_H_

#include <cstdint>
#include <optional>

#include "absl/status/statusor.h"
#include "cc/base/tensor.h"

namespace shardwise::remote {

// The dtype with this number, if it is float16 or bfloat16.
std::optional<DType> NarrowType(int32_t number);

// Rounds float32 to the nearest `dtype`. Any other tensor stays as it is, and so does one with an
// element so large that rounding could make it infinite, here or in an optimizer.
absl::StatusOr<Tensor> Narrow(const Tensor& tensor, std::optional<DType> dtype);

// Float32 for a tensor of 16-bit floats. Any other stays as it is.
absl::StatusOr<Tensor> Widen(const Tensor& tensor);

}  // namespace shardwise::remote

#endif  // SHARDWISE_CC_REMOTE_NARROWING_H_
