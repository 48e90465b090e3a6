#include "cc/device/prepared.h"

#include <algorithm>
#include <utility>

#include "cc/base/status.h"
#include "cc/kernels/copy/copy.h"
#include "cc/kernels/update/row_kernel.h"

namespace shardwise {
namespace {

// Contiguous int64 copies, or the tensor itself if it is that already.
absl::StatusOr<Tensor> AsInt64(const Tensor& tensor, const char* what) {
  if (tensor.dtype() == DType::kInt64) return MakeContiguous(tensor);
  if (tensor.dtype() != DType::kInt32) {
    return InvalidArgument(what, " must be int32 or int64, not ", DTypeName(tensor.dtype()));
  }
  SW_ASSIGN_OR_RETURN(const Tensor narrow, MakeContiguous(tensor));
  SW_ASSIGN_OR_RETURN(Tensor wide, Tensor::Allocate(DType::kInt64, tensor.shape()));
  std::copy_n(narrow.as<int32_t>(), narrow.num_elements(), wide.as<int64_t>());
  return wide;
}

// Checks every `stride`th of `count` indices against one axis.
absl::Status CheckRange(const int64_t* indices, int64_t count, int64_t stride, const Shape& shape,
                        int axis) {
  if (stride == 1 && AllInRange(indices, count, shape[axis])) return absl::OkStatus();
  const auto extent = static_cast<uint64_t>(shape[axis]);
  for (int64_t i = 0; i < count; ++i) {
    if (static_cast<uint64_t>(indices[i * stride]) >= extent) {
      return InvalidArgument("index ", indices[i * stride], " (entry ", i, ") is outside [0, ",
                             extent, ") on axis ", axis, " of shape ", ShapeToString(shape));
    }
  }
  return absl::OkStatus();
}

// Each of these fills in the rows, and starts `prepared.shape` with the axes that list them.

absl::Status SelectRows(const Shape& shape, Tensor indices, PreparedOperation& prepared) {
  if (shape.empty()) return InvalidArgument("a scalar has no rows");
  SW_RETURN_IF_ERROR(CheckRange(indices.as<int64_t>(), indices.num_elements(), 1, shape, 0));
  prepared.row_axes = 1;
  prepared.shape = indices.shape();
  prepared.row_numbers = std::move(indices);
  return absl::OkStatus();
}

absl::Status SelectBatchRows(const Shape& shape, const Tensor& indices,
                             PreparedOperation& prepared) {
  const int axis = indices.rank() - 1;
  if (axis < 0 || axis >= static_cast<int>(shape.size()) ||
      !std::equal(shape.begin(), shape.begin() + axis, indices.shape().begin())) {
    return InvalidArgument("indices of shape ", ShapeToString(indices.shape()),
                           " must be [B..., k], where B are the leading axes of ",
                           ShapeToString(shape), " and leave one to index");
  }
  const int64_t count = indices.num_elements();
  SW_RETURN_IF_ERROR(CheckRange(indices.as<int64_t>(), count, 1, shape, axis));
  SW_ASSIGN_OR_RETURN(prepared.row_numbers, Tensor::Allocate(DType::kInt64, {count}));
  const int64_t per_batch = indices.shape()[axis];
  for (int64_t i = 0, base = 0; i < count; base += shape[axis]) {
    for (const int64_t end = i + per_batch; i < end; ++i) {
      prepared.row_numbers.as<int64_t>()[i] = base + indices.as<int64_t>()[i];
    }
  }
  prepared.row_axes = axis + 1;
  prepared.shape = indices.shape();
  return absl::OkStatus();
}

absl::Status SelectTuples(const Shape& shape, Tensor indices, PreparedOperation& prepared) {
  if (indices.rank() == 0) return InvalidArgument("indices must have at least one axis");
  if (indices.rank() == 1 && prepared.info->writes) return SelectRows(shape, indices, prepared);
  const int64_t depth = indices.shape().back();
  if (depth > static_cast<int64_t>(shape.size())) {
    return InvalidArgument("tuples of ", depth, " indices are too long for shape ",
                           ShapeToString(shape));
  }
  prepared.row_axes = static_cast<int>(depth);
  prepared.shape.assign(indices.shape().begin(), indices.shape().end() - 1);
  const int64_t count = NumElements(prepared.shape);
  for (int axis = 0; axis < depth && count > 0; ++axis) {
    SW_RETURN_IF_ERROR(CheckRange(indices.as<int64_t>() + axis, count, depth, shape, axis));
  }
  if (depth == 1) {
    prepared.row_numbers = std::move(indices);
    return absl::OkStatus();
  }
  SW_ASSIGN_OR_RETURN(prepared.row_numbers, Tensor::Allocate(DType::kInt64, {count}));
  const int64_t* next = indices.as<int64_t>();
  for (int64_t& row : absl::MakeSpan(prepared.row_numbers.as<int64_t>(), count)) {
    row = 0;
    for (int axis = 0; axis < depth; ++axis) row = row * shape[axis] + *next++;
  }
  return absl::OkStatus();
}

// Turns a list of rows into a list of bags.
absl::Status SelectBags(const std::optional<Tensor>& offsets, PreparedOperation& prepared) {
  const int64_t count = prepared.row_numbers.num_elements();
  std::vector<int64_t>& bounds = prepared.bounds;
  if (!offsets.has_value()) {
    if (prepared.shape.empty()) return InvalidArgument("indices must have at least one axis");
    const int64_t length = prepared.shape.back();
    prepared.shape.pop_back();
    bounds.resize(NumElements(prepared.shape) + 1);
    for (size_t bag = 1; bag < bounds.size(); ++bag) bounds[bag] = bounds[bag - 1] + length;
    return absl::OkStatus();
  }
  if (prepared.shape.size() != 1 || offsets->rank() != 1) {
    return InvalidArgument("with offsets, both they and the indices must have one axis");
  }
  SW_ASSIGN_OR_RETURN(const Tensor starts, AsInt64(*offsets, "offsets"));
  bounds.assign(starts.as<int64_t>(), starts.as<int64_t>() + starts.num_elements());
  bounds.push_back(count);
  if (bounds.front() != 0 || !std::is_sorted(bounds.begin(), bounds.end())) {
    return InvalidArgument("offsets must start at 0 and rise to at most ", count,
                           ", the number of indices");
  }
  prepared.shape = starts.shape();
  return absl::OkStatus();
}

absl::Status PrepareRows(const Shape& shape, const Operation& operation,
                         PreparedOperation& prepared) {
  const OpInfo& info = *prepared.info;
  SW_ASSIGN_OR_RETURN(Tensor indices, AsInt64(*operation.indices, "indices"));
  if (info.addressing == Addressing::kBatchRows) {
    SW_RETURN_IF_ERROR(SelectBatchRows(shape, indices, prepared));
  } else if (info.addressing == Addressing::kTuples) {
    SW_RETURN_IF_ERROR(SelectTuples(shape, std::move(indices), prepared));
  } else {
    SW_RETURN_IF_ERROR(SelectRows(shape, std::move(indices), prepared));
  }
  if (info.addressing == Addressing::kBags) {
    SW_RETURN_IF_ERROR(SelectBags(operation.value, prepared));
  }
  prepared.shape.insert(prepared.shape.end(), shape.begin() + prepared.row_axes, shape.end());
  SW_RETURN_IF_ERROR(CheckedByteSize(prepared.shape).status());
  if (!info.writes) return absl::OkStatus();

  const Tensor& value = *operation.value;
  const bool takes_scalar = info.addressing == Addressing::kRows && !IsGradient(info.code);
  if (value.shape() != prepared.shape && !(takes_scalar && value.rank() == 0)) {
    return InvalidArgument("these indices need values of shape ", ShapeToString(prepared.shape),
                           takes_scalar ? " or a scalar" : "", ", not ",
                           ShapeToString(value.shape()));
  }
  SW_ASSIGN_OR_RETURN(prepared.value, MakeContiguous(value));
  if (info.combine == Combine::kDiv &&
      HasZero(value.dtype(), prepared.value.data(), value.num_elements())) {
    return InvalidArgument("a divisor is zero");
  }
  return absl::OkStatus();
}

absl::Status PrepareSlice(const Shape& shape, const Operation& operation,
                          PreparedOperation& prepared) {
  SW_ASSIGN_OR_RETURN(ResolvedSlice slice, ResolveSlice(shape, *operation.indices));
  SW_RETURN_IF_ERROR(CheckedByteSize(slice.shape).status());
  prepared.shape = std::move(slice.shape);
  prepared.axes = std::move(slice.axes);
  if (!prepared.info->writes) return absl::OkStatus();

  Tensor value = *operation.value;
  while (value.shape().size() > prepared.shape.size() && value.shape()[0] == 1) {
    value = value.Row(0);
  }
  SW_ASSIGN_OR_RETURN(value, value.BroadcastTo(prepared.shape));
  Shape extents;
  Shape strides;
  for (const AxisSlice& axis : prepared.axes) {
    extents.push_back(axis.count);
    strides.push_back(axis.result_axis < 0 ? 0 : value.byte_strides()[axis.result_axis]);
  }
  prepared.value = value.View(value.dtype(), extents, strides);
  return absl::OkStatus();
}

absl::Status Prepare(DType dtype, const Shape& shape, const Operation& operation,
                     PreparedOperation& prepared) {
  const OpInfo& info = *prepared.info;
  const bool whole = info.addressing == Addressing::kWhole;
  const bool pools = info.addressing == Addressing::kBags;
  if (info.addressing == Addressing::kKeys) return InvalidArgument("only a table has it");
  if ((operation.indices.has_value() && operation.indices->has_value()) == whole) {
    return InvalidArgument(whole ? "takes no indices" : "needs indices");
  }
  if (!pools && (operation.value.has_value() && operation.value->has_value()) != info.writes) {
    return InvalidArgument(info.writes ? "needs a value" : "takes no value");
  }
  if (!CanCombine(pools ? Combine::kAdd : info.combine, dtype)) {
    return InvalidArgument("not defined for ", DTypeName(dtype));
  }
  if (info.writes && operation.value->dtype() != dtype) {
    return InvalidArgument("the variable is ", DTypeName(dtype), ", but the value is ",
                           DTypeName(operation.value->dtype()), "; convert it first");
  }
  prepared.read_back = info.writes && operation.read_back;
  if (info.addressing == Addressing::kSlice) return PrepareSlice(shape, operation, prepared);
  if (!whole) return PrepareRows(shape, operation, prepared);
  if (!info.writes) return absl::OkStatus();
  if (operation.value->shape() != shape) {
    return InvalidArgument("the variable has shape ", ShapeToString(shape), ", but the value has ",
                           ShapeToString(operation.value->shape()),
                           "; only slice assignment broadcasts");
  }
  prepared.value = *operation.value;
  if (IsGradient(info.code)) {
    SW_ASSIGN_OR_RETURN(prepared.value, MakeContiguous(prepared.value));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status PrepareOperation(DType dtype, const Shape& shape, const Operation& operation,
                              PreparedOperation& prepared) {
  prepared.info = FindOp(operation.code);
  if (prepared.info == nullptr) {
    return InvalidArgument("unknown operation ", static_cast<int>(operation.code));
  }
  absl::Status status = Prepare(dtype, shape, operation, prepared);
  return status.ok() ? status : Annotate(status, prepared.info->name);
}

}  // namespace shardwise
