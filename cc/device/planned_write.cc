#include "cc/device/planned_write.h"

#include <string_view>

#include "cc/base/status.h"
#include "cc/kernels/copy/copy.h"
#include "cc/kernels/update/combine.h"
#include "cc/kernels/update/scatter.h"

namespace shardwise {
namespace {

// The copy from a slice assignment's value into a contiguous array.
CopyPlan PlanSlice(const TensorSpec& spec, const PreparedOperation& prepared) {
  const Shape strides = ContiguousStrides(spec.shape, DTypeSize(spec.dtype));
  CopyRegion region;
  for (size_t i = 0; i < prepared.axes.size(); ++i) {
    const AxisSlice& axis = prepared.axes[i];
    if (axis.count == 0) return {};
    region.dst_offset += axis.start * strides[i];
    region.axes.push_back({axis.count, prepared.value.byte_strides()[i],
                           axis.count > 1 ? axis.step * strides[i] : strides[i]});
  }
  return {DTypeSize(spec.dtype), {&region, 1}};
}

// The bytes of `made`, unless it is the operand itself.
int64_t BytesIfNew(const Tensor& made, const std::optional<Tensor>& operand) {
  return made.has_value() && operand && made.data() != operand->data() ? made.num_bytes() : 0;
}

// The elements of a contiguous tensor, if there is one.
std::string_view BytesOf(const Tensor& tensor) {
  if (!tensor.has_value()) return {};
  return {reinterpret_cast<const char*>(tensor.data()), static_cast<size_t>(tensor.num_bytes())};
}

}  // namespace

absl::StatusOr<PlannedWrite> PlannedWrite::Create(const TensorSpec& spec, const Operation& write) {
  PlannedWrite plan;
  PreparedOperation& prepared = plan.prepared_;
  SW_RETURN_IF_ERROR(PrepareOperation(spec.dtype, spec.shape, write, prepared));
  if (!prepared.info->writes) return InvalidArgument(prepared.info->name, " is no write");
  prepared.read_back = false;
  if (prepared.info->addressing == Addressing::kSlice) {
    plan.slice_plan_ = PlanSlice(spec, prepared);
    plan.bytes_written_ = plan.slice_plan_.bytes();
    return plan;
  }
  Tensor updates = prepared.value;
  int64_t elements = NumElements(spec.shape);
  if (prepared.info->addressing != Addressing::kWhole) {
    const ShapeView row_shape = ShapeView(spec.shape).subspan(prepared.row_axes);
    plan.row_width_ = NumElements(row_shape);
    elements = NumElements(prepared.shape);
    if (updates.rank() == 0) {
      SW_ASSIGN_OR_RETURN(updates, updates.BroadcastTo(row_shape));
    }
  }
  SW_ASSIGN_OR_RETURN(plan.updates_, MakeContiguous(updates));
  SW_ASSIGN_OR_RETURN(plan.bytes_written_, CheckedByteSize({elements}, DTypeSize(spec.dtype)));
  plan.extra_bytes_ =
      BytesIfNew(plan.updates_, write.value) + BytesIfNew(prepared.row_numbers, write.indices);
  return plan;
}

bool PlannedWrite::SameAs(const PlannedWrite& other) const {
  return prepared_.info == other.prepared_.info &&
         prepared_.info->addressing != Addressing::kSlice && row_width_ == other.row_width_ &&
         BytesOf(prepared_.row_numbers) == BytesOf(other.prepared_.row_numbers) &&
         BytesOf(updates_) == BytesOf(other.updates_);
}

void PlannedWrite::ApplyTo(const Tensor& array) const noexcept {
  const OpInfo& info = *prepared_.info;
  if (info.addressing == Addressing::kSlice) {
    slice_plan_.Run({prepared_.value.data()}, {array.data()});
  } else if (info.addressing == Addressing::kWhole) {
    CombineElements(info.combine, array.dtype(), array.data(), updates_.data(),
                    array.num_elements());
  } else {
    const int64_t stride = prepared_.value.rank() == 0 ? 0 : row_width_ * array.element_size();
    ScatterRows(info.combine, array.dtype(), array.data(), row_width_, prepared_.rows(),
                updates_.data(), stride);
  }
}

}  // namespace shardwise
