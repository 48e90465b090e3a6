// A layout cuts each axis into runs, independently of the other axes, so everything here works axis
// by axis.
//
// A slice meets each run in a shorter slice, and each combination of those is one task. Rows are
// sorted, keeping their order, into cells by the shards of the indexed axes; the shards of a cell
// then divide each row among them along the remaining axes. The whole array is a single row with no
// indexed axes. Every element sees the same updates in the same order as it would unsharded.

#include "cc/values/shard_router.h"

#include <algorithm>
#include <utility>

#include "cc/base/status.h"
#include "cc/device/host.h"
#include "cc/kernels/copy/copy.h"
#include "cc/kernels/update/gather.h"
#include "cc/kernels/update/scatter.h"

namespace shardwise {
namespace {

// How many steps of `step` it takes to cover `distance`, but at most `limit`.
int64_t StepsToCover(int64_t distance, int64_t step, int64_t limit) {
  return distance <= 0 ? 0 : std::min((distance - 1) / step + 1, limit);
}

// The entries of `slice`, from the first to just past the last, that lie in `run`.
std::pair<int64_t, int64_t> Overlap(const AxisSlice& slice, const AxisRange& run) {
  const int64_t step = std::abs(slice.step);
  const int64_t before =
      slice.step > 0 ? run.offset - slice.start : slice.start - (run.offset + run.extent - 1);
  return {StepsToCover(before, step, slice.count),
          StepsToCover(before + run.extent, step, slice.count)};
}

// The run that holds `index`. Written without branches, since indices are unpredictable.
const AxisRange& FindRun(const std::vector<AxisRange>& runs, int64_t index) {
  const AxisRange* first = runs.data();
  for (size_t count = runs.size(); count > 1; count -= count / 2) {
    first += (count / 2) * static_cast<size_t>(first[count / 2].offset <= index);
  }
  return *first;
}

// The same array as a list of one row.
Tensor AsOneRow(const Tensor& array) {
  Shape shape = array.shape();
  Shape strides = array.byte_strides();
  shape.insert(shape.begin(), 1);
  strides.insert(strides.begin(), 0);
  return array.View(array.dtype(), shape, strides);
}

OpCode LocalRowsCode(const OpInfo& info) {
  if (info.addressing == Addressing::kBags) return OpCode::kSparseRead;
  return info.addressing == Addressing::kBatchRows ? OpCode::kScatterNdUpdate : info.code;
}

// Left to a storage, this copy could run out of memory after other shards had been written.
absl::Status MakeValueDense(Operation& operation) {
  SW_ASSIGN_OR_RETURN(operation.value, MakeContiguous(*operation.value));
  return absl::OkStatus();
}

void AddTasks(const OpInfo& info, absl::Span<const int64_t> positions, const Operation& operation,
              std::vector<ShardTask>& tasks) {
  for (const int64_t position : info.writes ? positions : positions.first(1)) {
    tasks.push_back({position, operation});
  }
}

}  // namespace

ShardRouter::ShardRouter(const Layout& layout, DType dtype, Shape shape)
    : dtype_(dtype), shape_(std::move(shape)), axes_(shape_.size()) {
  const int rank = static_cast<int>(shape_.size());
  int64_t num_shards = 1;
  for (int i = 0; i < rank; ++i) {
    Axis& axis = axes_[i];
    num_shards *= layout.num_shards(i);
    for (int64_t shard = 0; shard < layout.num_shards(i); ++shard) {
      for (const AxisRange& run : axis.by_shard.emplace_back(layout.Ranges(i, shape_[i], shard))) {
        if (run.first_holder == shard) axis.in_order.push_back(run);
      }
    }
    std::sort(axis.in_order.begin(), axis.in_order.end(),
              [](const AxisRange& a, const AxisRange& b) { return a.offset < b.offset; });
  }
  shards_.resize(num_shards);
  for (int64_t position = 0; position < layout.num_positions(); ++position) {
    Shape indices;
    int64_t number = 0;
    for (int i = 0; i < rank; ++i) {
      indices.push_back(layout.ShardIndex(position, i));
      number = number * layout.num_shards(i) + indices.back();
    }
    Shard& shard = shards_[number];
    if (shard.positions.empty()) {
      shard.indices = std::move(indices);
      shard.local_shape = *layout.LocalShape(shape_, position);
    }
    shard.positions.push_back(position);
    if (layout.mesh().LocalIndex(position) && !layout.mesh().LocalIndex(shard.positions[0])) {
      std::swap(shard.positions.front(), shard.positions.back());
    }
  }
}

// `selection` has an entry for each axis from `first_axis` on.
std::vector<ShardRouter::Part> ShardRouter::PartsOf(const Shard& shard, int first_axis,
                                                    absl::Span<const AxisSlice> selection) const {
  std::vector<Part> parts(1);
  for (size_t i = 0; i < selection.size(); ++i) {
    const AxisSlice& slice = selection[i];
    std::vector<Part> longer;
    for (const AxisRange& run : axes_[first_axis + i].by_shard[shard.indices[first_axis + i]]) {
      const auto [begin, end] = Overlap(slice, run);
      if (begin == end) continue;
      const int64_t start = slice.start + begin * slice.step - run.offset + run.local_offset;
      for (const Part& shorter : parts) {
        Part& part = longer.emplace_back(shorter);
        part.local.push_back({start, slice.step, end - begin});
        part.offset.push_back(begin);
        part.extents.push_back(end - begin);
      }
    }
    parts = std::move(longer);
  }
  return parts;
}

// What the shard holds of `count` rows that span the axes from `first_axis` on. The parts have the
// list of rows as their first axis.
std::vector<ShardRouter::Part> ShardRouter::WholePartsOf(const Shard& shard, int first_axis,
                                                         int64_t count) const {
  absl::InlinedVector<AxisSlice, 6> all;
  for (size_t i = first_axis; i < shape_.size(); ++i) all.push_back({0, 1, shape_[i]});
  std::vector<Part> parts = PartsOf(shard, first_axis, all);
  for (Part& part : parts) {
    part.local.insert(part.local.begin(), {0, 1, count});
    part.offset.insert(part.offset.begin(), 0);
    part.extents.insert(part.extents.begin(), count);
  }
  return parts;
}

absl::StatusOr<Tensor> ShardRouter::TakeShard(const Shard& shard, int first_axis,
                                              const Tensor& rows) const {
  const std::vector<Part> parts = WholePartsOf(shard, first_axis, rows.shape()[0]);
  if (parts.size() == 1) return rows.Slice(parts[0].offset, parts[0].extents);
  Shape shape = {rows.shape()[0]};
  shape.insert(shape.end(), shard.local_shape.begin() + first_axis, shard.local_shape.end());
  SW_ASSIGN_OR_RETURN(Tensor local, Tensor::Allocate(dtype_, shape));
  for (const Part& part : parts) {
    SW_RETURN_IF_ERROR(Copy(rows.Slice(part.offset, part.extents), ViewSlice(local, part.local)));
  }
  return local;
}

absl::Status ShardRouter::PutShard(const Shard& shard, int first_axis, const Tensor& local,
                                   const Tensor& rows) const {
  for (const Part& part : WholePartsOf(shard, first_axis, rows.shape()[0])) {
    SW_RETURN_IF_ERROR(Copy(ViewSlice(local, part.local), rows.Slice(part.offset, part.extents)));
  }
  return absl::OkStatus();
}

absl::Span<const ShardRouter::Shard> ShardRouter::ShardsOf(const Cell& cell, int row_axes) const {
  size_t count = 1;
  for (size_t i = row_axes; i < axes_.size(); ++i) count *= axes_[i].by_shard.size();
  return absl::MakeConstSpan(shards_).subspan(cell.number * count, count);
}

Shape ShardRouter::RowsShape(int64_t count, int row_axes) const {
  Shape shape = {count};
  shape.insert(shape.end(), shape_.begin() + row_axes, shape_.end());
  return shape;
}

std::vector<ShardRouter::Cell> ShardRouter::SortRows(const PreparedOperation& prepared) const {
  const int depth = prepared.row_axes;
  const bool writes = prepared.info->writes;
  std::vector<Cell> cells(shards_.size() / ShardsOf(Cell(), depth).size());
  Shape local(depth);
  std::vector<const AxisRange*> runs(depth);
  int64_t entry = 0;
  for (int64_t row : prepared.rows()) {
    int64_t copies = 1;  // Neighbouring shards may hold the same run.
    for (int i = depth - 1; i >= 0; --i) {
      const int64_t index = i == 0 ? row : row % shape_[i];
      if (i > 0) row /= shape_[i];
      runs[i] = &FindRun(axes_[i].in_order, index);
      local[i] = index - runs[i]->offset + runs[i]->local_offset;
      if (writes) copies *= runs[i]->num_holders;
    }
    for (int64_t copy = 0; copy < copies; ++copy) {
      int64_t number = 0;
      for (int64_t i = 0, rest = copy; i < depth; ++i) {
        number = number * static_cast<int64_t>(axes_[i].by_shard.size()) + runs[i]->first_holder;
        if (rest == 0) continue;
        number += rest % runs[i]->num_holders;
        rest /= runs[i]->num_holders;
      }
      Cell& cell = cells[number];
      cell.number = number;
      cell.entries.push_back(entry);
      for (const int64_t index : local) cell.coordinates.push_back(index);
    }
    ++entry;
  }
  if (IsGradient(prepared.info->code)) {  // Every shard counts the step.
    for (size_t i = 0; i < cells.size(); ++i) cells[i].number = static_cast<int64_t>(i);
    return cells;
  }
  const auto empty = [](const Cell& cell) { return cell.entries.empty(); };
  cells.erase(std::remove_if(cells.begin(), cells.end(), empty), cells.end());
  return cells;
}

absl::Status ShardRouter::SplitWhole(const PreparedOperation& prepared, Route& route) const {
  for (const Shard& shard : shards_) {
    Operation local{prepared.info->code};
    if (prepared.info->writes) {
      SW_ASSIGN_OR_RETURN(const Tensor row, TakeShard(shard, 0, AsOneRow(prepared.value)));
      local.value = row.Row(0);
      if (prepared.info->combine != Combine::kUpdate) SW_RETURN_IF_ERROR(MakeValueDense(local));
    }
    AddTasks(*prepared.info, shard.positions, local, route.tasks);
  }
  return absl::OkStatus();
}

void ShardRouter::SplitSlice(const PreparedOperation& prepared, Route& route) const {
  for (const Shard& shard : shards_) {
    for (Part& part : PartsOf(shard, 0, prepared.axes)) {
      Operation local{prepared.info->code, AxisIndices(part.local)};
      if (prepared.info->writes) local.value = prepared.value.Slice(part.offset, part.extents);
      AddTasks(*prepared.info, shard.positions, local, route.tasks);
      route.offsets.push_back(std::move(part.offset));
    }
  }
}

absl::Status ShardRouter::SplitRows(const PreparedOperation& prepared, Route& route) const {
  const OpInfo& info = *prepared.info;
  const int depth = prepared.row_axes;
  const bool tuples =
      info.addressing == Addressing::kTuples || info.addressing == Addressing::kBatchRows;
  const bool has_rows = info.writes && prepared.value.rank() > 0;
  const int64_t row_bytes = NumElements(RowsShape(1, depth)) * DTypeSize(dtype_);
  route.cells = SortRows(prepared);
  for (const Cell& cell : route.cells) {
    const auto count = static_cast<int64_t>(cell.entries.size());
    Operation local{LocalRowsCode(info)};
    local.frozen = has_rows || !info.writes;
    SW_ASSIGN_OR_RETURN(
        local.indices,
        Tensor::FromValues<int64_t>(tuples ? Shape{count, depth} : Shape{count}, cell.coordinates));
    Tensor rows;
    if (has_rows) {
      SW_ASSIGN_OR_RETURN(rows, Tensor::Allocate(dtype_, RowsShape(count, depth)));
      GatherRows(prepared.value.data(), row_bytes, row_bytes, cell.entries, rows.data());
    } else if (info.writes) {
      local.value = prepared.value;
    }
    for (const Shard& shard : ShardsOf(cell, depth)) {
      if (has_rows) {
        SW_ASSIGN_OR_RETURN(local.value, TakeShard(shard, depth, rows));
        SW_RETURN_IF_ERROR(MakeValueDense(local));
      }
      AddTasks(info, shard.positions, local, route.tasks);
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<ShardRouter::Route> ShardRouter::Split(const PreparedOperation& prepared) const {
  Route route;
  if (prepared.info->addressing == Addressing::kWhole) {
    SW_RETURN_IF_ERROR(SplitWhole(prepared, route));
  } else if (prepared.info->addressing == Addressing::kSlice) {
    SplitSlice(prepared, route);
  } else {
    SW_RETURN_IF_ERROR(SplitRows(prepared, route));
  }
  return route;
}

absl::StatusOr<Tensor> ShardRouter::JoinRows(const PreparedOperation& prepared, const Route& route,
                                             absl::Span<const Tensor> results) const {
  const int depth = prepared.row_axes;
  const int64_t width = NumElements(RowsShape(1, depth));
  SW_ASSIGN_OR_RETURN(
      Tensor all, Tensor::Allocate(dtype_, RowsShape(prepared.row_numbers.num_elements(), depth)));
  const Tensor* next = results.data();
  for (const Cell& cell : route.cells) {
    const absl::Span<const Shard> shards = ShardsOf(cell, depth);
    Tensor rows;
    if (shards.size() == 1) {
      SW_ASSIGN_OR_RETURN(rows, MakeContiguous(*next++));
    } else {
      SW_ASSIGN_OR_RETURN(rows, Tensor::Allocate(dtype_, RowsShape(next->shape()[0], depth)));
      for (const Shard& shard : shards) SW_RETURN_IF_ERROR(PutShard(shard, depth, *next++, rows));
    }
    ScatterRows(Combine::kUpdate, dtype_, all.data(), width, cell.entries, rows.data(),
                width * DTypeSize(dtype_));
  }
  if (prepared.info->addressing == Addressing::kBags) return PoolGatheredRows(all, prepared);
  return all.Reshape(prepared.shape);
}

absl::StatusOr<Tensor> ShardRouter::Join(const PreparedOperation& prepared, const Route& route,
                                         absl::Span<const Tensor> results) const {
  if (prepared.row_numbers.has_value()) return JoinRows(prepared, route, results);
  if (prepared.info->addressing == Addressing::kWhole) {
    SW_ASSIGN_OR_RETURN(Tensor whole, Tensor::Allocate(dtype_, shape_));
    for (size_t i = 0; i < shards_.size(); ++i) {
      SW_RETURN_IF_ERROR(PutShard(shards_[i], 0, AsOneRow(results[i]), AsOneRow(whole)));
    }
    return whole;
  }
  Shape extents;
  for (const AxisSlice& axis : prepared.axes) extents.push_back(axis.count);
  SW_ASSIGN_OR_RETURN(const Tensor selection, Tensor::Allocate(dtype_, extents));
  for (size_t i = 0; i < results.size(); ++i) {
    SW_RETURN_IF_ERROR(Copy(results[i], selection.Slice(route.offsets[i], results[i].shape())));
  }
  return selection.Reshape(prepared.shape);
}

}  // namespace shardwise
