// Copies of whole tensors, with any strides on either side. They block, use the thread pool when
// they are large, and may be called from any thread.
//
//   SW_RETURN_IF_ERROR(Copy(rows, table.Rows(10, 5)));
//   SW_ASSIGN_OR_RETURN(Tensor dense, MakeContiguous(table.Slice({0, 2}, {10, 3})));

#ifndef SHARDWISE_CC_KERNELS_COPY_COPY_H_
#define SHARDWISE_CC_KERNELS_COPY_COPY_H_

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "cc/base/shape.h"
#include "cc/base/tensor.h"
#include "cc/kernels/copy/copy_plan.h"

namespace shardwise {

// Writes the elements of `src` to `dst`. The two may overlap. INVALID_ARGUMENT, with nothing
// written, if they differ in dtype or shape, or if `dst` is not writable.
absl::Status Copy(const Tensor& src, const Tensor& dst, CopyOptions options = {});

// Copies each `src[i]` to `dst[i]`, checked as above, all in one pass. They share one dtype, and
// no destination may share a byte with any other operand.
absl::Status CopyAll(absl::Span<const Tensor> src, absl::Span<const Tensor> dst,
                     CopyOptions options = {});

// A writable copy in new memory, in C order.
absl::StatusOr<Tensor> Clone(const Tensor& tensor);

// The tensor itself if it is contiguous and aligned, and so fit for `as<T>()`; else a clone.
absl::StatusOr<Tensor> MakeContiguous(const Tensor& tensor);

// INVALID_ARGUMENT if `dst` is read-only or has a zero stride.
absl::Status CheckWritable(const Tensor& dst);

// The axes of a box of `extents` between two arrays with these strides, in bytes.
CopyAxes AxesOf(ShapeView extents, ShapeView src_strides, ShapeView dst_strides);

}  // namespace shardwise

#endif  // SHARDWISE_CC_KERNELS_COPY_COPY_H_
