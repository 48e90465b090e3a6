#include "cc/formats/region.h"

#include <algorithm>

#include "cc/base/status.h"
#include "cc/kernels/copy/copy.h"

namespace shardwise {

absl::Status ForEachTile(const Region& region, ShapeView tile, RegionVisitor visit) {
  if (region.size() == 0) return absl::OkStatus();
  const int rank = static_cast<int>(tile.size());
  Region part = region;
  while (true) {
    for (int axis = 0; axis < rank; ++axis) {
      const int64_t left = region.offset[axis] + region.extents[axis] - part.offset[axis];
      part.extents[axis] = std::min(tile[axis], left);
    }
    SW_RETURN_IF_ERROR(visit(part));
    int axis = rank - 1;
    for (; axis >= 0; --axis) {
      part.offset[axis] += part.extents[axis];
      if (part.offset[axis] < region.offset[axis] + region.extents[axis]) break;
      part.offset[axis] = region.offset[axis];
    }
    if (axis < 0) return absl::OkStatus();
  }
}

absl::Status ForEachChunk(const Region& region, int64_t max_elements, RegionVisitor visit) {
  if (region.size() == 0) return absl::OkStatus();
  Shape tile(region.extents.size(), 1);
  for (size_t axis = tile.size(); axis-- > 0;) {
    tile[axis] = std::clamp<int64_t>(max_elements, 1, region.extents[axis]);
    max_elements /= region.extents[axis];
  }
  return ForEachTile(region, tile, visit);
}

int64_t RunLength(const Region& region, ShapeView shape) {
  int64_t length = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    length *= region.extents[axis];
    if (region.extents[axis] != shape[axis]) break;
  }
  return length;
}

int64_t OffsetOf(ShapeView index, ShapeView strides) {
  int64_t offset = 0;
  for (size_t axis = 0; axis < index.size(); ++axis) offset += index[axis] * strides[axis];
  return offset;
}

void CopyElements(int64_t element_size, ShapeView extents, const char* from, ShapeView from_strides,
                  char* to, ShapeView to_strides) {
  const CopyRegion region = {0, 0, 0, 0, AxesOf(extents, from_strides, to_strides)};
  CopyPlan(element_size, {&region, 1})
      .Run({from}, {to}, {CopyOptions::Stores::kCached, /*parallel=*/false});
}

char* ScratchBuffer::Reserve(int64_t bytes) {
  if (bytes > capacity_) {
    capacity_ = -1;
    data_.reset();                 // First, so that the two never exist together.
    data_.reset(new char[bytes]);  // NOLINT(modernize-make-unique): that would clear it.
    capacity_ = bytes;
  }
  return data_.get();
}

}  // namespace shardwise
