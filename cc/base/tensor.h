// A strided view of host memory that keeps the memory alive.
//
//   SW_ASSIGN_OR_RETURN(Tensor t, Tensor::Allocate(DType::kFloat32, {4, 6}));
//   Tensor corner = t.Slice({2, 3}, {2, 3});  // Shares t's memory.
//
// Copying a Tensor copies the view, not the elements (cc/kernels/copy does that), and `const`
// guards only the view. Memory from outside may be unaligned and have any strides, zero and
// negative ones included: test IsContiguous() and IsAligned() before using `as<T>()`.

#ifndef SHARDWISE_CC_BASE_TENSOR_H_
#define SHARDWISE_CC_BASE_TENSOR_H_

#include <cstdint>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "cc/base/dtype.h"
#include "cc/base/shape.h"

namespace shardwise {

class Tensor {
 public:
  // No tensor at all: has_value() is false, and nothing else may be asked.
  Tensor() = default;

  // New memory in C order, from the buffer pool. Allocate leaves it uninitialized.
  static absl::StatusOr<Tensor> Allocate(DType dtype, ShapeView shape);
  static absl::StatusOr<Tensor> Zeros(DType dtype, ShapeView shape);

  // A copy of `bytes`, which must be exactly the elements in C order.
  static absl::StatusOr<Tensor> FromBytes(DType dtype, ShapeView shape, absl::string_view bytes);

  template <typename T>
  static absl::StatusOr<Tensor> FromValues(ShapeView shape, absl::Span<const T> values) {
    return FromBytes(DTypeOf<T>(), shape,
                     {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)});
  }

  // A view of memory that `owner` keeps alive. `data` is the element at index zero. Empty
  // `byte_strides` mean C order.
  static absl::StatusOr<Tensor> Wrap(DType dtype, ShapeView shape, ShapeView byte_strides,
                                     const void* data, std::shared_ptr<const void> owner,
                                     bool read_only = false);

  bool has_value() const { return data_ != nullptr; }
  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  const Shape& byte_strides() const { return strides_; }
  TensorSpec spec() const { return {dtype_, shape_}; }
  int rank() const { return static_cast<int>(shape_.size()); }
  int64_t element_size() const { return DTypeSize(dtype_); }
  int64_t num_elements() const { return NumElements(shape_); }
  int64_t num_bytes() const { return num_elements() * element_size(); }
  bool read_only() const { return read_only_; }
  const std::shared_ptr<const void>& owner() const { return owner_; }

  // The element at index zero. Never null, even if the tensor is empty.
  char* data() const { return data_; }
  template <typename T>
  T* as() const {
    return reinterpret_cast<T*>(data_);
  }
  // All elements of a contiguous tensor.
  absl::string_view bytes() const { return {data_, static_cast<size_t>(num_bytes())}; }

  bool IsContiguous() const;  // C order without gaps.
  bool IsAligned() const;  // Each element is at a multiple of its size (a complex, of its parts').

  // Views. Their arguments are preconditions, not checked input.
  Tensor Slice(ShapeView offset, ShapeView extents) const;
  Tensor Rows(int64_t begin, int64_t count) const;  // A range of axis 0.
  Tensor Row(int64_t index) const;                  // Drops axis 0.
  Tensor Reshape(ShapeView shape) const;            // Contiguous, with as many elements.
  Tensor AsReadOnly() const;
  // Any view inside the same memory, `byte_offset` from data().
  Tensor View(DType dtype, ShapeView shape, ShapeView byte_strides, int64_t byte_offset = 0) const;

  // A read-only view by NumPy's broadcasting rules, or INVALID_ARGUMENT.
  absl::StatusOr<Tensor> BroadcastTo(ShapeView shape) const;

 private:
  DType dtype_ = DType::kUint8;
  bool read_only_ = false;
  Shape shape_;
  Shape strides_;
  char* data_ = nullptr;
  std::shared_ptr<const void> owner_;
};

}  // namespace shardwise

#endif  // SHARDWISE_CC_BASE_TENSOR_H_
