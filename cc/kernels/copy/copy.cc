#include "cc/kernels/copy/copy.h"

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <vector>

#include "cc/base/status.h"

namespace shardwise {
namespace {

// Below this size, planning a contiguous copy costs more than it can gain.
constexpr int64_t kPlainCopyBytes = int64_t{256} << 10;

absl::Status CheckCopy(const Tensor& src, const Tensor& dst) {
  if (src.dtype() != dst.dtype() || src.shape() != dst.shape()) {
    return InvalidArgument("cannot copy ", src.spec().ToString(), " into ", dst.spec().ToString(),
                           ": the dtype and shape must be equal");
  }
  return CheckWritable(dst);
}

// The addresses between which a tensor that is not empty lies.
struct Bounds {
  explicit Bounds(const Tensor& tensor)
      : begin(reinterpret_cast<uintptr_t>(tensor.data())),
        end(begin + static_cast<uintptr_t>(tensor.element_size())) {
    for (size_t i = 0; i < tensor.shape().size(); ++i) {
      const int64_t reach = (tensor.shape()[i] - 1) * tensor.byte_strides()[i];
      (reach < 0 ? begin : end) += static_cast<uintptr_t>(reach);
    }
  }
  bool Meets(const Bounds& other) const { return begin < other.end && other.begin < end; }

  uintptr_t begin;
  uintptr_t end;
};

void CopyDisjoint(const Tensor& src, const Tensor& dst, CopyOptions options) {
  const int64_t bytes = src.num_bytes();
  if (bytes <= kPlainCopyBytes && src.IsContiguous() && dst.IsContiguous()) {
    std::memcpy(dst.data(), src.data(), static_cast<size_t>(bytes));
    return;
  }
  const CopyRegion region = {0, 0, 0, 0,
                             AxesOf(src.shape(), src.byte_strides(), dst.byte_strides())};
  CopyPlan(src.element_size(), {&region, 1}).Run({src.data()}, {dst.data()}, options);
}

// Gives views of one buffer the same number, so that the plan can see how they interleave.
template <typename Address>
void Locate(absl::Span<const Tensor> tensors, size_t i, std::vector<Address>& buffers, int& buffer,
            int64_t& offset) {
  const Tensor& tensor = tensors[i];
  if (i == 0 || tensor.owner() == nullptr || tensor.owner() != tensors[i - 1].owner()) {
    buffers.push_back(tensor.data());
  }
  buffer = static_cast<int>(buffers.size()) - 1;
  offset = Distance(static_cast<const char*>(buffers.back()), tensor.data());
}

}  // namespace

absl::Status CheckWritable(const Tensor& dst) {
  if (dst.read_only()) return InvalidArgument("cannot write to a read-only tensor");
  for (size_t i = 0; i < dst.shape().size(); ++i) {
    if (dst.byte_strides()[i] == 0 && dst.shape()[i] > 1 && dst.num_elements() > 0) {
      return InvalidArgument("cannot write to a broadcast tensor: axis ", i, " has stride 0");
    }
  }
  return absl::OkStatus();
}

CopyAxes AxesOf(ShapeView extents, ShapeView src_strides, ShapeView dst_strides) {
  CopyAxes axes;
  for (size_t i = 0; i < extents.size(); ++i) {
    axes.push_back({extents[i], src_strides[i], dst_strides[i]});
  }
  return axes;
}

absl::Status Copy(const Tensor& src, const Tensor& dst, CopyOptions options) {
  SW_RETURN_IF_ERROR(CheckCopy(src, dst));
  if (src.num_elements() == 0) return absl::OkStatus();
  if (Bounds(src).Meets(Bounds(dst))) {
    SW_ASSIGN_OR_RETURN(const Tensor snapshot, Clone(src));
    CopyDisjoint(snapshot, dst, options);
  } else {
    CopyDisjoint(src, dst, options);
  }
  return absl::OkStatus();
}

absl::Status CopyAll(absl::Span<const Tensor> src, absl::Span<const Tensor> dst,
                     CopyOptions options) {
  if (src.size() != dst.size()) {
    return InvalidArgument("cannot copy ", src.size(), " tensors into ", dst.size());
  }
  if (src.empty()) return absl::OkStatus();
  std::vector<const void*> src_buffers;
  std::vector<void*> dst_buffers;
  std::vector<CopyRegion> regions(src.size());
  for (size_t i = 0; i < src.size(); ++i) {
    SW_RETURN_IF_ERROR(CheckCopy(src[i], dst[i]));
    if (src[i].dtype() != src[0].dtype()) {
      return InvalidArgument("tensors that are copied together must have one dtype, not ",
                             DTypeName(src[0].dtype()), " and ", DTypeName(src[i].dtype()));
    }
    CopyRegion& region = regions[i];
    Locate(src, i, src_buffers, region.src_buffer, region.src_offset);
    Locate(dst, i, dst_buffers, region.dst_buffer, region.dst_offset);
    region.axes = AxesOf(src[i].shape(), src[i].byte_strides(), dst[i].byte_strides());
  }
  CopyPlan(src[0].element_size(), regions).Run(src_buffers, dst_buffers, options);
  return absl::OkStatus();
}

absl::StatusOr<Tensor> Clone(const Tensor& tensor) {
  SW_ASSIGN_OR_RETURN(Tensor clone, Tensor::Allocate(tensor.dtype(), tensor.shape()));
  CopyDisjoint(tensor, clone, {});
  return clone;
}

absl::StatusOr<Tensor> MakeContiguous(const Tensor& tensor) {
  if (tensor.IsContiguous() && tensor.IsAligned()) return tensor;
  return Clone(tensor);
}

}  // namespace shardwise
