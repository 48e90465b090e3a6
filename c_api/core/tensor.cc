#include "c_api/core/support.h"
#include "cc/kernels/copy/copy.h"
#include "cc/kernels/update/cast.h"

namespace shardwise::c_api {
namespace {

const DTypeInfo* FindDType(sw_dtype dtype) {
  return dtype >= 1 && dtype <= static_cast<sw_dtype>(std::size(kDTypes)) ? &kDTypes[dtype - 1]
                                                                          : nullptr;
}

}  // namespace

extern "C" {

const char* sw_dtype_name(sw_dtype dtype) {
  const DTypeInfo* info = FindDType(dtype);
  return info == nullptr ? nullptr : info->name;
}

size_t sw_dtype_size(sw_dtype dtype) {
  const DTypeInfo* info = FindDType(dtype);
  return info == nullptr ? 0 : info->size;
}

sw_error* sw_dtype_from_name(const char* name, size_t name_size, sw_dtype* out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(out);
    SW_ASSIGN_OR_RETURN(const absl::string_view text, StringArg(name, name_size, "name"));
    SW_ASSIGN_OR_RETURN(const DType dtype, DTypeFromName(text));
    *out = static_cast<sw_dtype>(dtype);
    return absl::OkStatus();
  });
}

sw_error* sw_tensor_create(sw_dtype dtype, const int64_t* shape, size_t rank, const void* data,
                           size_t data_size, sw_tensor** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(out);
    SW_ASSIGN_OR_RETURN(const DType type, DTypeFromNumber(dtype));
    SW_ASSIGN_OR_RETURN(const ShapeView extents, ArrayArg(shape, rank, "shape"));
    SW_ASSIGN_OR_RETURN(const absl::string_view bytes, StringArg(data, data_size, "data"));
    return Give(
        data == nullptr ? Tensor::Zeros(type, extents) : Tensor::FromBytes(type, extents, bytes),
        out);
  });
}

sw_error* sw_tensor_wrap(sw_dtype dtype, const int64_t* shape, size_t rank,
                         const int64_t* byte_strides, const void* data, uint8_t read_only,
                         void* user_data, sw_release_fn release, sw_tensor** out) {
  return Guard([&]() -> absl::Status {
    std::shared_ptr<void> owner = OwnUserData(user_data, release);
    SW_REQUIRE(out);
    SW_ASSIGN_OR_RETURN(const DType type, DTypeFromNumber(dtype));
    SW_ASSIGN_OR_RETURN(const ShapeView extents, ArrayArg(shape, rank, "shape"));
    const ShapeView strides(byte_strides, byte_strides == nullptr ? 0 : rank);
    return Give(Tensor::Wrap(type, extents, strides, data, std::move(owner), read_only != 0), out);
  });
}

sw_error* sw_tensor_share(const sw_tensor* tensor, sw_tensor** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(tensor, out);
    return Give(Unwrap(tensor), out);
  });
}

sw_error* sw_tensor_copy(const sw_tensor* tensor, sw_tensor** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(tensor, out);
    return Give(Clone(Unwrap(tensor)), out);
  });
}

sw_error* sw_tensor_cast(const sw_tensor* tensor, sw_dtype dtype, sw_tensor** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(tensor, out);
    SW_ASSIGN_OR_RETURN(const DType target, DTypeFromNumber(dtype));
    const Tensor& source = Unwrap(tensor);
    return Give(source.dtype() == target ? Clone(source) : Cast(source, target), out);
  });
}

sw_error* sw_tensor_read(const sw_tensor* tensor, void* buffer, size_t buffer_size) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(tensor);
    const Tensor& source = Unwrap(tensor);
    if (buffer_size != static_cast<size_t>(source.num_bytes())) {
      return InvalidArgument("a ", source.spec().ToString(), " tensor needs a buffer of ",
                             source.num_bytes(), " bytes, not ", buffer_size);
    }
    SW_ASSIGN_OR_RETURN(const Tensor target,
                        Tensor::Wrap(source.dtype(), source.shape(), {}, buffer, nullptr));
    return Copy(source, target);
  });
}

void sw_tensor_release(sw_tensor* tensor) { Release(tensor); }

sw_dtype sw_tensor_dtype(const sw_tensor* tensor) {
  return tensor == nullptr ? 0 : static_cast<sw_dtype>(Unwrap(tensor).dtype());
}

size_t sw_tensor_rank(const sw_tensor* tensor) {
  return tensor == nullptr ? 0 : Unwrap(tensor).rank();
}

const int64_t* sw_tensor_shape(const sw_tensor* tensor) {
  return tensor == nullptr ? nullptr : Unwrap(tensor).shape().data();
}

const int64_t* sw_tensor_byte_strides(const sw_tensor* tensor) {
  return tensor == nullptr ? nullptr : Unwrap(tensor).byte_strides().data();
}

size_t sw_tensor_byte_size(const sw_tensor* tensor) {
  return tensor == nullptr ? 0 : Unwrap(tensor).num_bytes();
}

void* sw_tensor_data(const sw_tensor* tensor) {
  return tensor == nullptr ? nullptr : Unwrap(tensor).data();
}

uint8_t sw_tensor_is_contiguous(const sw_tensor* tensor) {
  return tensor != nullptr && Unwrap(tensor).IsContiguous();
}

uint8_t sw_tensor_is_read_only(const sw_tensor* tensor) {
  return tensor != nullptr && Unwrap(tensor).read_only();
}

}  // extern "C"
}  // namespace shardwise::c_api
