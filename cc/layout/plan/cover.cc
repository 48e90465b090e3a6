#include "cc/layout/plan/cover.h"

#include <algorithm>

#include "cc/base/status.h"
#include "cc/layout/odometer.h"

namespace shardwise {
namespace {

constexpr int64_t kMaxCells = int64_t{1} << 24;
constexpr int64_t kNoOwner = -1;

absl::Status CheckInside(ShapeView shape, const Box& box) {
  bool inside = box.offset.size() == shape.size() && box.extents.size() == shape.size();
  for (size_t axis = 0; inside && axis < shape.size(); ++axis) {
    inside = box.offset[axis] >= 0 && box.extents[axis] >= 0 &&
             box.extents[axis] <= shape[axis] - box.offset[axis];
  }
  if (inside) return absl::OkStatus();
  return InvalidArgument("the box of extents ", ShapeToString(box.extents), " at ",
                         ShapeToString(box.offset), " is not within ", ShapeToString(shape));
}

bool IsEmpty(const Box& box) {
  return std::find(box.extents.begin(), box.extents.end(), 0) != box.extents.end();
}

// The index of a cell's first element, as text.
std::string CornerOf(const Cover& cover, int64_t cell) {
  Shape corner(cover.cuts.size());
  for (size_t axis = corner.size(); axis-- > 0;) {
    const auto count = static_cast<int64_t>(cover.cuts[axis].size()) - 1;
    corner[axis] = cover.cuts[axis][cell % count];
    cell /= count;
  }
  return ShapeToString(corner);
}

// Makes box number `index` the owner of its cells.
absl::Status Claim(absl::Span<const Box> boxes, int64_t index, Cover& cover) {
  const Box& box = boxes[index];
  Shape first;
  Shape counts;
  for (size_t axis = 0; axis < cover.cuts.size(); ++axis) {
    const std::vector<int64_t>& cuts = cover.cuts[axis];
    const auto begin = std::lower_bound(cuts.begin(), cuts.end(), box.offset[axis]);
    const auto end = std::lower_bound(begin, cuts.end(), box.offset[axis] + box.extents[axis]);
    first.push_back(begin - cuts.begin());
    counts.push_back(end - begin);
  }
  for (Odometer at(counts); !at.done(); at.Next()) {
    int64_t cell = 0;
    for (size_t axis = 0; axis < first.size(); ++axis) {
      cell = cell * static_cast<int64_t>(cover.cuts[axis].size() - 1) + first[axis] + at[axis];
    }
    int64_t& owner = cover.owners[cell];
    if (owner != kNoOwner) {
      if (boxes[owner].offset == box.offset && boxes[owner].extents == box.extents) break;
      return InvalidArgument("two different boxes hold element ", CornerOf(cover, cell));
    }
    owner = index;
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Cover> CoverWithBoxes(ShapeView shape, absl::Span<const Box> boxes) {
  SW_RETURN_IF_ERROR(CheckedByteSize(shape).status());
  Cover cover;
  for (const int64_t extent : shape) cover.cuts.push_back({0, extent});
  for (const Box& box : boxes) {
    if (IsEmpty(box)) continue;
    SW_RETURN_IF_ERROR(CheckInside(shape, box));
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      cover.cuts[axis].push_back(box.offset[axis]);
      cover.cuts[axis].push_back(box.offset[axis] + box.extents[axis]);
    }
  }
  int64_t num_cells = 1;
  for (std::vector<int64_t>& cuts : cover.cuts) {
    std::sort(cuts.begin(), cuts.end());
    cuts.erase(std::unique(cuts.begin(), cuts.end()), cuts.end());
    num_cells *= static_cast<int64_t>(cuts.size()) - 1;  // At most the number of elements.
  }
  if (num_cells > kMaxCells) {
    return InvalidArgument("the boxes cut the array into more than ", kMaxCells, " cells");
  }
  cover.owners.assign(num_cells, kNoOwner);
  for (int64_t index = 0; index < static_cast<int64_t>(boxes.size()); ++index) {
    if (!IsEmpty(boxes[index])) SW_RETURN_IF_ERROR(Claim(boxes, index, cover));
  }
  const auto gap = std::find(cover.owners.begin(), cover.owners.end(), kNoOwner);
  if (gap != cover.owners.end()) {
    return InvalidArgument("no box holds element ", CornerOf(cover, gap - cover.owners.begin()),
                           " of ", ShapeToString(shape));
  }
  return cover;
}

}  // namespace shardwise
