// Reductions over equally shaped arrays, in a fixed order.

#ifndef SHARDWISE_CC_KERNELS_UPDATE_REDUCE_H_
#define SHARDWISE_CC_KERNELS_UPDATE_REDUCE_H_

#include <cstdint>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "cc/base/dtype.h"
#include "cc/base/tensor.h"

namespace shardwise {

// The numbers are part of the C ABI.
enum class Reduction : int32_t { kSum = 1, kMin = 2, kMax = 3, kProduct = 4, kMean = 5 };

// INVALID_ARGUMENT for an unknown reduction, or one that `dtype` lacks: bool has only kMin (all)
// and kMax (any), complex numbers have neither, and 8-bit floats have none.
absl::Status CheckReduction(Reduction reduction, DType dtype);

// out[i] = ((inputs[0][i] op inputs[1][i]) op inputs[2][i]) ... for `count` elements, with the
// arithmetic of Combine, but a minimum or maximum is NaN if any input is. kMean divides the sum by
// the number of inputs; integers truncate.
// Runs on the calling thread, so callers can share out ranges. `out` may be inputs[0] but overlaps
// no other input. Requires CheckReduction to pass, and at least one input.
void ReduceBuffers(Reduction reduction, DType dtype, absl::Span<const void* const> inputs,
                   int64_t count, void* out);

// The same for whole tensors of any strides, checked, on the thread pool, into a new tensor.
absl::StatusOr<Tensor> Reduce(Reduction reduction, absl::Span<const Tensor> inputs);

}  // namespace shardwise

#endif  // SHARDWISE_CC_KERNELS_UPDATE_REDUCE_H_
