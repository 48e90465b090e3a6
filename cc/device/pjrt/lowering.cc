// A program is compiled for fixed shapes, so lists of rows are padded to a power of two: however
// their lengths vary, few programs serve them. StableHLO does not say in which order duplicates
// apply, so a replacement keeps only the last of each. Reversed slices are reversed on the host.

#include "cc/device/pjrt/lowering.h"

#include <algorithm>
#include <cstring>
#include <unordered_set>
#include <utility>

#include "absl/numeric/bits.h"
#include "cc/base/status.h"
#include "cc/device/host.h"
#include "cc/device/pjrt/stablehlo.h"
#include "cc/kernels/copy/copy.h"

namespace shardwise::pjrt {
namespace {

absl::Status LowerRows(const TensorSpec& array, const PreparedOperation& prepared, Lowered& out) {
  const OpInfo& info = *prepared.info;
  const auto count = static_cast<int64_t>(prepared.rows().size());
  const auto padded = static_cast<int64_t>(absl::bit_ceil(prepared.rows().size()));
  Shape picked = ToShape(ShapeView(array.shape).subspan(prepared.row_axes));
  const int64_t width = NumElements(picked);
  picked.insert(picked.begin(), count);
  if (!info.writes) {
    out.finish = [picked, prepared, dtype = array.dtype](Tensor rows) -> absl::StatusOr<Tensor> {
      if (!rows.has_value()) {
        SW_ASSIGN_OR_RETURN(rows, Tensor::Allocate(dtype, picked));
      }
      rows = rows.Rows(0, picked[0]).Reshape(picked);
      if (prepared.info->addressing == Addressing::kBags) return PoolGatheredRows(rows, prepared);
      return rows.Reshape(prepared.shape);
    };
  }
  if (count == 0 || width == 0) return absl::OkStatus();

  const int64_t skipped = info.writes ? NumElements(array.shape) / width : 0;
  SW_ASSIGN_OR_RETURN(const Tensor rows, Tensor::Allocate(DType::kInt64, {padded, 1}));
  int64_t* numbers = rows.as<int64_t>();
  std::fill(std::copy_n(prepared.rows().data(), count, numbers), numbers + padded, skipped);
  out.operands = {rows};
  if (!info.writes) {
    out.program = GatherProgram(array, width, padded);
    out.download = {padded, width};
    return absl::OkStatus();
  }
  if (info.combine == Combine::kUpdate) {
    std::unordered_set<int64_t> later(count);
    for (int64_t i = count - 1; i >= 0; --i) {
      if (!later.insert(numbers[i]).second) numbers[i] = skipped;
    }
  }
  const bool scalar = prepared.value.rank() == 0;
  Tensor updates = scalar ? prepared.value : prepared.value.Reshape({count, width});
  if (!scalar && padded > count) {
    SW_ASSIGN_OR_RETURN(updates, Tensor::Zeros(array.dtype, {padded, width}));
    std::memcpy(updates.data(), prepared.value.data(), prepared.value.num_bytes());
  }
  out.operands.push_back(std::move(updates));
  out.program = ScatterProgram(array, width, padded, info.combine, scalar);
  return absl::OkStatus();
}

absl::Status LowerSlice(const TensorSpec& array, const PreparedOperation& prepared, Lowered& out) {
  Shape start;
  Shape counts;
  Shape steps;
  std::vector<AxisSlice> flip;  // Between the slice's order and the array's.
  for (const AxisSlice& axis : prepared.axes) {
    const bool reversed = axis.step < 0 && axis.count > 0;
    start.push_back(reversed ? axis.start + (axis.count - 1) * axis.step : axis.start);
    counts.push_back(axis.count);
    steps.push_back(std::abs(axis.step));
    flip.push_back({reversed ? axis.count - 1 : 0, reversed ? -1 : 1, axis.count});
  }
  if (!prepared.info->writes) {
    out.finish = [flip, spec = TensorSpec{array.dtype, prepared.shape}](
                     const Tensor& slice) -> absl::StatusOr<Tensor> {
      if (!slice.has_value()) return Tensor::Allocate(spec.dtype, spec.shape);
      SW_ASSIGN_OR_RETURN(const Tensor in_order, MakeContiguous(ViewSlice(slice, flip)));
      return in_order.Reshape(spec.shape);
    };
  }
  if (NumElements(counts) == 0) return absl::OkStatus();
  if (counts != array.shape) {
    SW_ASSIGN_OR_RETURN(out.operands.emplace_back(),
                        Tensor::FromValues<int64_t>({static_cast<int64_t>(start.size())}, start));
    out.program =
        (prepared.info->writes ? SliceAssignProgram : SliceReadProgram)(array, counts, steps);
  }
  if (prepared.info->writes) {
    out.operands.push_back(ViewSlice(prepared.value, flip));
  } else {
    out.download = counts;
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Lowered> Lower(const TensorSpec& array, const PreparedOperation& prepared) {
  Lowered lowered;
  if (prepared.info->addressing == Addressing::kSlice) {
    SW_RETURN_IF_ERROR(LowerSlice(array, prepared, lowered));
  } else if (prepared.info->addressing != Addressing::kWhole) {
    SW_RETURN_IF_ERROR(LowerRows(array, prepared, lowered));
  } else if (!prepared.info->writes) {
    lowered.download = array.shape;
  } else if (NumElements(array.shape) > 0) {
    lowered.operands = {prepared.value};
    if (prepared.info->combine != Combine::kUpdate) {
      lowered.program = CombineProgram(array, prepared.info->combine);
    }
  }
  return lowered;
}

}  // namespace shardwise::pjrt
