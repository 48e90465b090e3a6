// The parts of Layout that take an array's shape.

#include <algorithm>
#include <vector>

#include "absl/strings/str_cat.h"
#include "cc/base/status.h"
#include "cc/layout/layout.h"
#include "cc/layout/odometer.h"
#include "cc/layout/splitter.h"

namespace shardwise {
namespace {

// Checks what does not depend on how the axes are split.
absl::Status CheckRankAndSize(const Layout& layout, ShapeView shape) {
  Shape known = ToShape(shape);
  std::replace(known.begin(), known.end(), kUnknownExtent, int64_t{0});
  SW_RETURN_IF_ERROR(CheckedByteSize(known).status());
  if (layout.is_placeholder()) {
    return InvalidArgument("a layout with a 'match' or 'any' spec holds no data");
  }
  if (!layout.is_single_device() && shape.size() != layout.axes().size()) {
    return InvalidArgument("the shape ", ShapeToString(shape), " has rank ", shape.size(),
                           " but the layout has rank ", layout.rank(),
                           "; give one spec for each axis");
  }
  return absl::OkStatus();
}

// Each shard's extent along `axis`, on which all positions that hold the shard must agree.
absl::StatusOr<std::vector<int64_t>> ShardExtents(const Layout& layout,
                                                  absl::Span<const Shape> local_shapes, int axis) {
  std::vector<int64_t> extents(layout.num_shards(axis), local_shapes[0][axis]);
  if (local_shapes.size() == 1) return extents;
  for (int64_t position = 0; position < layout.num_positions(); ++position) {
    const int64_t shard = layout.ShardIndex(position, axis);
    const int64_t first = layout.mesh().PositionAlong(layout.mesh_dims(axis), shard);
    extents[shard] = local_shapes[first][axis];
    if (local_shapes[position][axis] != extents[shard]) {
      return InvalidArgument("positions ", first, " and ", position, " must agree on axis ", axis,
                             " but have shapes ", ShapeToString(local_shapes[first]), " and ",
                             ShapeToString(local_shapes[position]));
    }
  }
  return extents;
}

}  // namespace

absl::Status Layout::CheckPartlyKnownShape(ShapeView shape) const {
  SW_RETURN_IF_ERROR(CheckRankAndSize(*this, shape));
  for (int axis = 0; axis < rank(); ++axis) {
    if (shape[axis] == kUnknownExtent) continue;
    if (const absl::Status status = splitter(axis).CheckExtent(shape[axis]); !status.ok()) {
      return InvalidArgument("axis ", axis, " has size ", shape[axis], ", and ", status.message());
    }
  }
  return absl::OkStatus();
}

absl::Status Layout::CheckShape(ShapeView shape) const {
  SW_RETURN_IF_ERROR(CheckedByteSize(shape).status());
  return CheckPartlyKnownShape(shape);
}

AxisRanges Layout::Ranges(int axis, int64_t extent, int64_t shard) const {
  return splitter(axis).Ranges(extent, shard);
}

std::vector<AxisRange> Layout::Pieces(int axis, int64_t extent) const {
  std::vector<AxisRange> pieces;
  for (int64_t shard = 0; shard < num_shards(axis); ++shard) {
    for (const AxisRange& range : Ranges(axis, extent, shard)) {
      if (range.first_holder == shard) pieces.push_back(range);
    }
  }
  std::sort(pieces.begin(), pieces.end(),
            [](const AxisRange& a, const AxisRange& b) { return a.offset < b.offset; });
  return pieces;
}

Shape Layout::ShapeAt(ShapeView shape, int64_t position) const {
  Shape local = ToShape(shape);
  for (int axis = 0; axis < rank(); ++axis) {
    if (shape[axis] == kUnknownExtent) continue;
    local[axis] = splitter(axis).LocalExtent(shape[axis], ShardIndex(position, axis));
  }
  return local;
}

absl::StatusOr<Shape> Layout::LocalShape(ShapeView shape, std::optional<int64_t> position) const {
  SW_RETURN_IF_ERROR(CheckPartlyKnownShape(shape));
  SW_RETURN_IF_ERROR(mesh_.CheckPosition(position.value_or(0)));
  Shape local = ShapeAt(shape, position.value_or(0));
  for (int axis = 0; !position && axis < rank(); ++axis) {
    for (int64_t shard = 1; shape[axis] != kUnknownExtent && shard < num_shards(axis); ++shard) {
      if (splitter(axis).LocalExtent(shape[axis], shard) != local[axis]) {
        return InvalidArgument("the shards of ", ShapeToString(shape), " differ along axis ", axis,
                               "; say which position's shape you want");
      }
    }
  }
  return local;
}

absl::StatusOr<Shape> Layout::GlobalShape(absl::Span<const Shape> local_shapes) const {
  if (local_shapes.size() != 1 && static_cast<int64_t>(local_shapes.size()) != num_positions()) {
    return InvalidArgument("got ", local_shapes.size(), " shards for a mesh of ", num_positions(),
                           " positions");
  }
  for (const Shape& local : local_shapes) {
    SW_RETURN_IF_ERROR(CheckRankAndSize(*this, local));
    if (local_shapes.size() > 1) SW_RETURN_IF_ERROR(CheckedByteSize(local).status());
  }
  Shape shape = local_shapes[0];
  for (int axis = 0; axis < rank(); ++axis) {
    if (shape[axis] == kUnknownExtent) continue;
    SW_ASSIGN_OR_RETURN(const std::vector<int64_t> extents,
                        ShardExtents(*this, local_shapes, axis));
    const absl::StatusOr<int64_t> extent = splitter(axis).GlobalExtent(extents);
    if (!extent.ok()) return Annotate(extent.status(), absl::StrCat("axis ", axis));
    shape[axis] = *extent;
  }
  SW_RETURN_IF_ERROR(CheckRankAndSize(*this, shape));
  return shape;
}

absl::StatusOr<std::vector<Box>> Layout::Boxes(ShapeView shape, int64_t position) const {
  SW_RETURN_IF_ERROR(CheckShape(shape));
  SW_RETURN_IF_ERROR(mesh_.CheckPosition(position));
  const int num_axes = static_cast<int>(shape.size());
  absl::InlinedVector<AxisRanges, 4> ranges;
  for (int axis = 0; axis < num_axes; ++axis) {
    ranges.push_back(Ranges(axis, shape[axis], ShardIndex(position, axis)));
  }
  std::vector<Box> boxes;
  for (Odometer at = Odometer::Over(ranges); !at.done(); at.Next()) {
    Box& box = boxes.emplace_back();
    for (int axis = 0; axis < num_axes; ++axis) {
      const AxisRange& range = ranges[axis][at[axis]];
      box.offset.push_back(range.offset);
      box.extents.push_back(range.extent);
      box.local_offset.push_back(range.local_offset);
    }
  }
  return boxes;
}

}  // namespace shardwise
