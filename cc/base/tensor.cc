#include "cc/base/tensor.h"

#include <cstring>
#include <utility>

#include "cc/base/buffer_pool.h"
#include "cc/base/status.h"

namespace shardwise {
namespace {

// Stands in for the null pointer of an empty array.
alignas(kBufferAlignment) char no_elements[1];

// Whether the offset of every element fits in 63 bits.
bool OffsetsFit(ShapeView shape, ShapeView strides) {
  int64_t reach = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    int64_t span = 0;
    if (__builtin_mul_overflow(shape[axis], strides[axis], &span) ||
        (span < 0 ? __builtin_sub_overflow(reach, span, &reach)
                  : __builtin_add_overflow(reach, span, &reach))) {
      return false;
    }
  }
  return true;
}

}  // namespace

absl::StatusOr<Tensor> Tensor::Allocate(DType dtype, ShapeView shape) {
  SW_ASSIGN_OR_RETURN(const int64_t bytes, CheckedByteSize(shape, DTypeSize(dtype)));
  SW_ASSIGN_OR_RETURN(std::shared_ptr<char> buffer, AllocateBuffer(bytes));
  Tensor tensor;
  tensor.dtype_ = dtype;
  tensor.shape_ = ToShape(shape);
  tensor.strides_ = ContiguousStrides(shape, DTypeSize(dtype));
  tensor.data_ = buffer.get();
  tensor.owner_ = std::move(buffer);
  return tensor;
}

absl::StatusOr<Tensor> Tensor::Zeros(DType dtype, ShapeView shape) {
  SW_ASSIGN_OR_RETURN(Tensor tensor, Allocate(dtype, shape));
  std::memset(tensor.data_, 0, tensor.num_bytes());
  return tensor;
}

absl::StatusOr<Tensor> Tensor::FromBytes(DType dtype, ShapeView shape, absl::string_view bytes) {
  SW_ASSIGN_OR_RETURN(const int64_t size, CheckedByteSize(shape, DTypeSize(dtype)));
  if (bytes.size() != static_cast<size_t>(size)) {
    return InvalidArgument("a ", DTypeName(dtype), ShapeToString(shape), " tensor has ", size,
                           " bytes, but ", bytes.size(), " were given");
  }
  SW_ASSIGN_OR_RETURN(Tensor tensor, Allocate(dtype, shape));
  if (size > 0) std::memcpy(tensor.data_, bytes.data(), size);
  return tensor;
}

absl::StatusOr<Tensor> Tensor::Wrap(DType dtype, ShapeView shape, ShapeView byte_strides,
                                    const void* data, std::shared_ptr<const void> owner,
                                    bool read_only) {
  SW_ASSIGN_OR_RETURN(const int64_t bytes, CheckedByteSize(shape, DTypeSize(dtype)));
  if (data == nullptr && bytes > 0) {
    return InvalidArgument("the data of a ", DTypeName(dtype), ShapeToString(shape),
                           " tensor must not be NULL");
  }
  if (!byte_strides.empty() &&
      (byte_strides.size() != shape.size() || !OffsetsFit(shape, byte_strides))) {
    return InvalidArgument("the strides do not fit the shape ", ShapeToString(shape));
  }
  Tensor tensor;
  tensor.dtype_ = dtype;
  tensor.read_only_ = read_only;
  tensor.shape_ = ToShape(shape);
  tensor.strides_ =
      byte_strides.empty() ? ContiguousStrides(shape, DTypeSize(dtype)) : ToShape(byte_strides);
  tensor.data_ = data == nullptr ? no_elements : static_cast<char*>(const_cast<void*>(data));
  tensor.owner_ = std::move(owner);
  return tensor;
}

bool Tensor::IsContiguous() const {
  int64_t expected = element_size();
  bool dense = true;
  for (int axis = rank() - 1; axis >= 0; --axis) {
    dense &= shape_[axis] == 1 || strides_[axis] == expected;
    expected *= shape_[axis];
  }
  return dense || expected == 0;
}

bool Tensor::IsAligned() const {
  auto bits = reinterpret_cast<uintptr_t>(data_);
  for (int axis = 0; axis < rank(); ++axis) {
    if (shape_[axis] > 1) bits |= static_cast<uintptr_t>(strides_[axis]);
  }
  const int64_t alignment = IsComplex(dtype_) ? element_size() / 2 : element_size();
  return (bits & (alignment - 1)) == 0;
}

Tensor Tensor::View(DType dtype, ShapeView shape, ShapeView byte_strides,
                    int64_t byte_offset) const {
  Tensor view;
  view.dtype_ = dtype;
  view.read_only_ = read_only_;
  view.shape_ = ToShape(shape);
  view.strides_ = ToShape(byte_strides);
  view.data_ = NumElements(shape) == 0 ? data_ : data_ + byte_offset;
  view.owner_ = owner_;
  return view;
}

Tensor Tensor::Slice(ShapeView offset, ShapeView extents) const {
  int64_t bytes = 0;
  for (int axis = 0; axis < rank(); ++axis) bytes += offset[axis] * strides_[axis];
  return View(dtype_, extents, strides_, bytes);
}

Tensor Tensor::Rows(int64_t begin, int64_t count) const {
  Shape extents = shape_;
  extents[0] = count;
  return View(dtype_, extents, strides_, begin * strides_[0]);
}

Tensor Tensor::Row(int64_t index) const {
  return View(dtype_, ShapeView(shape_).subspan(1), ShapeView(strides_).subspan(1),
              index * strides_[0]);
}

Tensor Tensor::Reshape(ShapeView shape) const {
  return View(dtype_, shape, ContiguousStrides(shape, element_size()));
}

Tensor Tensor::AsReadOnly() const {
  Tensor view = *this;
  view.read_only_ = true;
  return view;
}

absl::StatusOr<Tensor> Tensor::BroadcastTo(ShapeView shape) const {
  SW_RETURN_IF_ERROR(CheckedByteSize(shape, element_size()).status());
  const int added = static_cast<int>(shape.size()) - rank();
  Shape strides(shape.size(), 0);
  for (int axis = 0; axis < rank(); ++axis) {
    if (added < 0 || (shape_[axis] != 1 && shape_[axis] != shape[added + axis])) {
      return InvalidArgument("shape ", ShapeToString(shape_), " cannot be broadcast to ",
                             ShapeToString(shape));
    }
    if (shape_[axis] == shape[added + axis]) strides[added + axis] = strides_[axis];
  }
  return View(dtype_, shape, strides).AsReadOnly();
}

}  // namespace shardwise
