#include "cc/layout/text/sketch.h"

#include <algorithm>
#include <numeric>
#include <optional>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "cc/base/status.h"
#include "cc/layout/text/notation.h"

namespace shardwise {
namespace {

// One direction of the picture: the axis that it shows, if any, and the runs of it that are drawn.
struct Direction {
  std::optional<int> axis;
  std::vector<AxisRange> runs;  // One with no holders stands for those left out.
};

Direction MakeDirection(const Layout& layout, ShapeView shape, std::optional<int> axis,
                        int max_runs) {
  if (!axis) return {axis, {{0, 1, 0, 0, 1}}};
  std::vector<AxisRange> runs = layout.Pieces(*axis, shape[*axis]);
  if (static_cast<int64_t>(runs.size()) > max_runs) {
    runs.erase(runs.begin() + max_runs - 1, runs.end() - 1);
    runs[max_runs - 2].num_holders = 0;
  }
  return {axis, std::move(runs)};
}

std::vector<Sketch::Band> MakeBands(const Direction& direction) {
  std::vector<Sketch::Band> bands;
  for (const AxisRange& run : direction.runs) {
    const bool elided = run.num_holders == 0;
    const std::string label =
        elided ? "..." : absl::StrCat(run.offset, ":", run.offset + run.extent);
    bands.push_back({direction.axis ? label : "", run.extent, elided});
  }
  return bands;
}

// The indices of the drawn runs that `position` holds.
std::vector<size_t> RunsHeld(const Layout& layout, const Direction& direction, int64_t position) {
  const int64_t shard = direction.axis ? layout.ShardIndex(position, *direction.axis) : 0;
  std::vector<size_t> held;
  for (size_t i = 0; i < direction.runs.size(); ++i) {
    const AxisRange& run = direction.runs[i];
    if (shard >= run.first_holder && shard < run.first_holder + run.num_holders) held.push_back(i);
  }
  return held;
}

// Rising numbers as "0-3,8,9", cut short if that gets long.
std::string FormatPositions(const std::vector<int64_t>& positions) {
  constexpr size_t kMaxGroups = 4;
  std::vector<std::string> groups;
  for (size_t first = 0, last = 0; first < positions.size(); first = ++last) {
    while (last + 1 < positions.size() && positions[last + 1] == positions[last] + 1) ++last;
    if (last == first + 1) last = first;
    groups.push_back(last == first ? absl::StrCat(positions[first])
                                   : absl::StrCat(positions[first], "-", positions[last]));
  }
  if (groups.size() > kMaxGroups) groups = {groups[0], groups[1], "...", groups.back()};
  return absl::StrJoin(groups, ",");
}

// At most two axes, in order, preferring those that are cut.
std::vector<int> ChooseAxes(const Layout& layout, ShapeView shape) {
  std::vector<int> axes(shape.size());
  std::iota(axes.begin(), axes.end(), 0);
  std::stable_partition(axes.begin(), axes.end(),
                        [&](int axis) { return layout.num_shards(axis) > 1; });
  axes.resize(std::min<size_t>(axes.size(), 2));
  std::sort(axes.begin(), axes.end());
  return axes;
}

bool IsDrawn(const std::vector<int>& axes, int axis) {
  return std::find(axes.begin(), axes.end(), axis) != axes.end();
}

// Whether `position` holds index 0 of every axis that is not drawn.
bool HoldsDrawnSlice(const Layout& layout, ShapeView shape, const std::vector<int>& axes,
                     int64_t position) {
  for (int axis = 0; axis < layout.rank(); ++axis) {
    if (IsDrawn(axes, axis)) continue;
    const AxisRanges ranges = layout.Ranges(axis, shape[axis], layout.ShardIndex(position, axis));
    if (ranges.empty() || ranges[0].offset != 0) return false;
  }
  return true;
}

void FillCells(const Layout& layout, ShapeView shape, const std::vector<int>& axes,
               const Direction& down, const Direction& across, Sketch& sketch) {
  const size_t width = across.runs.size();
  std::vector<std::vector<int64_t>> holders(down.runs.size() * width);
  for (int64_t position = 0; position < layout.num_positions(); ++position) {
    if (!HoldsDrawnSlice(layout, shape, axes, position)) continue;
    for (const size_t row : RunsHeld(layout, down, position)) {
      for (const size_t column : RunsHeld(layout, across, position)) {
        holders[row * width + column].push_back(position);
      }
    }
  }
  sketch.cells.assign(down.runs.size(), std::vector<Sketch::Cell>(width));
  std::vector<int64_t> colored;  // First holders, in the order that they appear.
  for (size_t i = 0; i < holders.size(); ++i) {
    if (holders[i].empty()) continue;
    const int64_t first = holders[i][0];
    const int64_t color = std::find(colored.begin(), colored.end(), first) - colored.begin();
    if (color == static_cast<int64_t>(colored.size())) colored.push_back(first);
    sketch.cells[i / width][i % width] = {FormatPositions(holders[i]), layout.mesh().device(first),
                                          color};
  }
}

std::vector<std::string> MakeNotes(const Layout& layout, ShapeView shape,
                                   const std::vector<int>& axes) {
  std::vector<std::string> notes = {"Each cell lists the mesh positions that hold it."};
  if (shape.size() > axes.size()) {
    std::vector<absl::string_view> slice;
    for (int axis = 0; axis < static_cast<int>(shape.size()); ++axis) {
      slice.emplace_back(IsDrawn(axes, axis) ? ":" : "0");
    }
    notes.push_back(absl::StrCat("This is the slice [", absl::StrJoin(slice, ","), "]."));
  }
  if (layout.is_partial()) {
    notes.push_back(absl::StrCat("They hold terms of a ", PartialOpName(layout.partial().op),
                                 " over ", absl::StrJoin(layout.partial().dims, " and "), "."));
  }
  std::vector<int64_t> empty;
  for (int64_t position = 0; position < layout.num_positions(); ++position) {
    if (NumElements(layout.ShapeAt(shape, position)) == 0) empty.push_back(position);
  }
  if (!empty.empty()) notes.push_back(absl::StrCat("Empty shards: ", FormatPositions(empty), "."));
  return notes;
}

}  // namespace

absl::StatusOr<Sketch> MakeSketch(const Layout& layout, ShapeView shape, int max_rows,
                                  int max_columns) {
  SW_RETURN_IF_ERROR(layout.CheckShape(shape));
  Sketch sketch;
  sketch.title = absl::StrCat("shape ", ShapeToString(shape));
  if (layout.is_single_device()) {
    absl::StrAppend(&sketch.title, "  device ", layout.mesh().single_device());
  } else {
    const std::string spec = FormatSpec(layout);
    absl::StrAppend(&sketch.title, "  mesh ", FormatMeshDims(layout.mesh().dims()),
                    spec.empty() ? "" : "  layout ", spec);
  }
  if (NumElements(shape) == 0) {
    sketch.notes = {"The array has no elements."};
    return sketch;
  }
  const std::vector<int> axes = ChooseAxes(layout, shape);
  const Direction down = MakeDirection(
      layout, shape, axes.size() == 2 ? std::optional<int>(axes[0]) : std::nullopt, max_rows);
  const Direction across = MakeDirection(
      layout, shape, axes.empty() ? std::nullopt : std::optional<int>(axes.back()), max_columns);
  sketch.rows = MakeBands(down);
  sketch.columns = MakeBands(across);
  FillCells(layout, shape, axes, down, across, sketch);
  sketch.notes = MakeNotes(layout, shape, axes);
  return sketch;
}

}  // namespace shardwise
