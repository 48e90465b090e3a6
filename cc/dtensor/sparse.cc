#include "cc/dtensor/sparse.h"

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "cc/base/status.h"
#include "cc/kernels/copy/copy.h"

namespace shardwise {
namespace {

// Calls visit(i) for each element of `parts` words that has a bit of `mask` set.
template <typename Word, typename Visit>
void ForEachWithBits(const Tensor& dense, int parts, uint64_t mask, Visit& visit) {
  const int64_t count = dense.num_elements();
  const char* at = dense.data();
  for (int64_t i = 0; i < count; ++i) {
    uint64_t bits = 0;
    for (int part = 0; part < parts; ++part, at += sizeof(Word)) {
      Word word;
      std::memcpy(&word, at, sizeof(Word));
      bits |= word;
    }
    if ((bits & mask) != 0) visit(i);
  }
}

// Calls visit(i) for each element of a contiguous tensor that is not zero.
template <typename Visit>
void ForEachNonzero(const Tensor& dense, Visit visit) {
  const DType dtype = dense.dtype();
  const int parts = IsComplex(dtype) ? 2 : 1;
  const int64_t size = dense.element_size() / parts;
  // In these formats the pattern of -0.0 is a NaN or a power of two. (The last has no zero either,
  // but dropping its all-zero pattern loses nothing.)
  const bool has_negative_zero = (IsFloat(dtype) || IsComplex(dtype)) &&
                                 dtype != DType::kFloat8E4m3fnuz &&
                                 dtype != DType::kFloat8E5m2fnuz && dtype != DType::kFloat8E8m0fnu;
  const uint64_t mask = has_negative_zero ? ~(uint64_t{1} << (8 * size - 1)) : ~uint64_t{0};
  if (size == 1) ForEachWithBits<uint8_t>(dense, parts, mask, visit);
  if (size == 2) ForEachWithBits<uint16_t>(dense, parts, mask, visit);
  if (size == 4) ForEachWithBits<uint32_t>(dense, parts, mask, visit);
  if (size == 8) ForEachWithBits<uint64_t>(dense, parts, mask, visit);
}

}  // namespace

absl::StatusOr<SparseTensor> ToSparse(const Tensor& tensor) {
  SW_ASSIGN_OR_RETURN(const Tensor dense, MakeContiguous(tensor));
  int64_t count = 0;
  ForEachNonzero(dense, [&](int64_t /*unused*/) { ++count; });

  SparseTensor sparse;
  sparse.dense_shape = dense.shape();
  SW_ASSIGN_OR_RETURN(sparse.indices, Tensor::Allocate(DType::kInt64, {count, dense.rank()}));
  SW_ASSIGN_OR_RETURN(sparse.values, Tensor::Allocate(dense.dtype(), {count}));
  const int64_t size = dense.element_size();
  int64_t written = 0;
  ForEachNonzero(dense, [&](int64_t i) {
    if (written == count) return;  // Another thread has written to the array.
    std::memcpy(sparse.values.data() + written * size, dense.data() + i * size,
                static_cast<size_t>(size));
    int64_t* const index = sparse.indices.as<int64_t>() + written++ * dense.rank();
    for (size_t axis = dense.shape().size(); axis-- > 0;) {
      index[axis] = i % dense.shape()[axis];
      i /= dense.shape()[axis];
    }
  });
  return sparse;
}

absl::StatusOr<Tensor> ToDense(const SparseTensor& sparse) {
  const Shape& shape = sparse.dense_shape;
  const int64_t count = sparse.values.num_elements();
  if (sparse.indices.spec() !=
      TensorSpec{DType::kInt64, {count, static_cast<int64_t>(shape.size())}}) {
    return InvalidArgument("indices of ", sparse.indices.spec().ToString(), " cannot place ", count,
                           " values in shape ", ShapeToString(shape));
  }
  SW_ASSIGN_OR_RETURN(const Tensor indices, MakeContiguous(sparse.indices));
  SW_ASSIGN_OR_RETURN(const Tensor values, MakeContiguous(sparse.values));
  SW_ASSIGN_OR_RETURN(Tensor dense, Tensor::Zeros(values.dtype(), shape));
  const int64_t size = values.element_size();
  const int64_t* next = indices.as<int64_t>();
  for (int64_t i = 0; i < count; ++i) {
    int64_t offset = 0;
    for (const int64_t extent : shape) {
      const int64_t index = *next++;
      if (index < 0 || index >= extent) {
        return InvalidArgument("the index of sparse value ", i, " lies outside shape ",
                               ShapeToString(shape));
      }
      offset = offset * extent + index;
    }
    std::memcpy(dense.data() + offset * size, values.data() + i * size, static_cast<size_t>(size));
  }
  return dense;
}

}  // namespace shardwise
