#include "cc/remote/narrowing.h"

#include "cc/base/status.h"
#include "cc/kernels/copy/copy.h"
#include "cc/kernels/update/cast.h"
#include "cc/kernels/update/pool.h"

namespace shardwise::remote {

std::optional<DType> NarrowType(int32_t number) {
  const auto dtype = static_cast<DType>(number);
  if (dtype != DType::kFloat16 && dtype != DType::kBfloat16) return std::nullopt;
  return dtype;
}

absl::StatusOr<Tensor> Narrow(const Tensor& tensor, std::optional<DType> dtype) {
  if (!dtype || !tensor.has_value() || tensor.dtype() != DType::kFloat32) return tensor;
  SW_ASSIGN_OR_RETURN(const Tensor dense, MakeContiguous(tensor));
  const double largest = dtype == DType::kFloat16 ? 65504 : 0x1p63;
  if (!AllWithin(DType::kFloat32, dense.data(), dense.num_elements(), largest)) return tensor;
  return Cast(dense, *dtype);
}

absl::StatusOr<Tensor> Widen(const Tensor& tensor) {
  if (!NarrowType(static_cast<int32_t>(tensor.dtype()))) return tensor;
  return Cast(tensor, DType::kFloat32);
}

}  // namespace shardwise::remote
