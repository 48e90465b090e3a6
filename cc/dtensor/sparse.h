// Arrays in coordinate form.

#ifndef SHARDWISE_CC_DTENSOR_SPARSE_H_
#define SHARDWISE_CC_DTENSOR_SPARSE_H_

#include "absl/status/statusor.h"
#include "cc/base/shape.h"
#include "cc/base/tensor.h"

namespace shardwise {

struct SparseTensor {
  Tensor indices;  // int64 [count, rank], in row-major order.
  Tensor values;   // [count]
  Shape dense_shape;
};

// Keeps the elements that differ from zero: -0.0 is dropped and NaN is kept.
absl::StatusOr<SparseTensor> ToSparse(const Tensor& dense);

// The inverse, in new memory. INVALID_ARGUMENT if an index lies outside `dense_shape`.
absl::StatusOr<Tensor> ToDense(const SparseTensor& sparse);

}  // namespace shardwise

#endif  // SHARDWISE_CC_DTENSOR_SPARSE_H_
