// Tensors to and from DLPack, in its versioned form and the older one.

#include "dlpack/dlpack.h"

#include <algorithm>
#include <type_traits>

#include "c_api/core/support.h"
#include "cc/kernels/copy/copy.h"

namespace shardwise::c_api {
namespace {

DLDataType ToDataType(DType dtype) {
  const auto code = [dtype] {
    switch (dtype) {
      case DType::kBool:
        return kDLBool;
      case DType::kBfloat16:
        return kDLBfloat;
      case DType::kFloat8E4m3fn:
        return kDLFloat8_e4m3fn;
      case DType::kFloat8E5m2:
        return kDLFloat8_e5m2;
      case DType::kFloat8E4m3fnuz:
        return kDLFloat8_e4m3fnuz;
      case DType::kFloat8E5m2fnuz:
        return kDLFloat8_e5m2fnuz;
      case DType::kFloat8E8m0fnu:
        return kDLFloat8_e8m0fnu;
      default:
        if (IsInteger(dtype)) return InfoOf(dtype).kind == DTypeKind::kSigned ? kDLInt : kDLUInt;
        return IsComplex(dtype) ? kDLComplex : kDLFloat;
    }
  }();
  return {static_cast<uint8_t>(code), static_cast<uint8_t>(DTypeSize(dtype) * 8), 1};
}

absl::StatusOr<DType> FromDataType(DLDataType type) {
  for (const DTypeInfo& info : kDTypes) {
    const DLDataType candidate = ToDataType(info.dtype);
    if (candidate.code == type.code && candidate.bits == type.bits && type.lanes == 1) {
      return info.dtype;
    }
  }
  return InvalidArgument("unsupported DLPack dtype (code ", type.code, ", ", type.bits, " bits, ",
                         type.lanes, " lanes); convert to a whole-byte scalar type");
}

absl::StatusOr<Tensor> Import(const DLTensor& from, std::shared_ptr<void> owner, bool read_only) {
  const DLDeviceType device = from.device.device_type;
  if (device != kDLCPU && device != kDLCUDAHost && device != kDLROCMHost) {
    return InvalidArgument("the array is in the memory of a GPU or other device (DLPack type ",
                           static_cast<int>(device), "); move it to the CPU first, or copy it ",
                           "yourself by a ReshardPlan's transfers");
  }
  SW_ASSIGN_OR_RETURN(const DType dtype, FromDataType(from.dtype));
  if (from.ndim < 0) return InvalidArgument("the DLPack tensor has rank ", from.ndim);
  SW_ASSIGN_OR_RETURN(const ShapeView shape, ArrayArg<int64_t>(from.shape, from.ndim, "shape"));
  SW_RETURN_IF_ERROR(CheckedByteSize(shape).status());
  Shape strides(from.strides == nullptr ? 0 : shape.size());
  for (size_t axis = 0; axis < strides.size(); ++axis) {
    if (__builtin_mul_overflow(from.strides[axis], DTypeSize(dtype), &strides[axis])) {
      return InvalidArgument("the DLPack tensor's stride on axis ", axis, " overflows");
    }
  }
  const char* data = static_cast<char*>(from.data);
  if (data != nullptr) data += from.byte_offset;
  return Tensor::Wrap(dtype, shape, strides, data, std::move(owner), read_only);
}

template <typename Managed>
std::shared_ptr<void> Adopt(Managed* managed) {
  return OwnUserData(managed, [](void* pointer) {
    auto* owned = static_cast<Managed*>(pointer);
    if (owned->deleter != nullptr) owned->deleter(owned);
  });
}

template <typename Managed>
sw_error* Export(const sw_tensor* tensor, Managed** out) {
  struct Exported {
    Managed managed{};
    Tensor tensor;
    Shape strides;
  };
  constexpr bool kVersioned = std::is_same_v<Managed, DLManagedTensorVersioned>;
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(tensor, out);
    auto exported = std::make_unique<Exported>();
    Tensor& shared = exported->tensor = Unwrap(tensor);
    const int64_t size = shared.element_size();
    const bool copy = (!kVersioned && shared.read_only()) ||
                      std::any_of(shared.byte_strides().begin(), shared.byte_strides().end(),
                                  [size](int64_t stride) { return stride % size != 0; });
    if (copy) {
      SW_ASSIGN_OR_RETURN(shared, Clone(shared));
    }
    for (const int64_t stride : shared.byte_strides()) exported->strides.push_back(stride / size);

    Managed& managed = exported->managed;
    managed.dl_tensor = {shared.num_elements() == 0 ? nullptr : shared.data(),
                         {kDLCPU, 0},
                         shared.rank(),
                         ToDataType(shared.dtype()),
                         const_cast<int64_t*>(shared.shape().data()),
                         exported->strides.data(),
                         0};
    if constexpr (kVersioned) {
      managed.version = {DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION};
      managed.flags = (shared.read_only() ? DLPACK_FLAG_BITMASK_READ_ONLY : 0) |
                      (copy ? DLPACK_FLAG_BITMASK_IS_COPIED : 0);
    }
    managed.deleter = [](Managed* self) { delete static_cast<Exported*>(self->manager_ctx); };
    managed.manager_ctx = exported.release();
    *out = &managed;
    return absl::OkStatus();
  });
}

}  // namespace

extern "C" {

sw_error* sw_tensor_from_dlpack(DLManagedTensorVersioned* managed, sw_tensor** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(managed);
    const std::shared_ptr<void> owner = Adopt(managed);
    SW_REQUIRE(out);
    if (managed->version.major != DLPACK_MAJOR_VERSION) {
      return InvalidArgument("the tensor is of DLPack version ", managed->version.major,
                             "; ask its producer for version ", DLPACK_MAJOR_VERSION);
    }
    const bool read_only = (managed->flags & DLPACK_FLAG_BITMASK_READ_ONLY) != 0;
    return Give(Import(managed->dl_tensor, owner, read_only), out);
  });
}

sw_error* sw_tensor_from_dlpack_unversioned(DLManagedTensor* managed, sw_tensor** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(managed);
    const std::shared_ptr<void> owner = Adopt(managed);
    SW_REQUIRE(out);
    return Give(Import(managed->dl_tensor, owner, /*read_only=*/true), out);
  });
}

sw_error* sw_tensor_to_dlpack(const sw_tensor* tensor, DLManagedTensorVersioned** out) {
  return Export(tensor, out);
}

sw_error* sw_tensor_to_dlpack_unversioned(const sw_tensor* tensor, DLManagedTensor** out) {
  return Export(tensor, out);
}

}  // extern "C"
}  // namespace shardwise::c_api
