#include "cc/device/slice.h"

#include <algorithm>
#include <cstring>
#include <memory>
#include <vector>

#include "cc/base/limits.h"
#include "cc/base/status.h"

namespace shardwise {
namespace {

using Items = absl::InlinedVector<SliceItem, 6>;

absl::StatusOr<Items> ReadItems(const Tensor& indices) {
  if (indices.dtype() != DType::kInt64 || indices.rank() != 2 || indices.shape()[1] != 4) {
    return InvalidArgument("a slice is an int64[n,4] tensor of (kind, start, stop, step), not ",
                           indices.spec().ToString());
  }
  if (indices.shape()[0] > 2 * kMaxRank + 1) return InvalidArgument("the slice is too long");
  Items items;
  for (int64_t i = 0; i < indices.shape()[0]; ++i) {
    int64_t fields[4];
    for (int j = 0; j < 4; ++j) {
      const Shape& strides = indices.byte_strides();
      std::memcpy(&fields[j], indices.data() + i * strides[0] + j * strides[1], sizeof(int64_t));
    }
    if (fields[0] < SliceItem::kRange || fields[0] > SliceItem::kNewAxis) {
      return InvalidArgument("unknown kind of slice entry: ", fields[0]);
    }
    items.push_back({fields[0], fields[1], fields[2], fields[3]});
  }
  return items;
}

AxisSlice ResolveRange(const SliceItem& item, int64_t extent) {
  const int64_t lowest = item.step < 0 ? -1 : 0;
  const auto clamp = [&](int64_t bound) {
    return std::clamp(bound < 0 ? bound + extent : bound, lowest, extent + lowest);
  };
  const int64_t start = clamp(item.start);
  const int64_t distance = clamp(item.stop) - start;
  if (distance == 0 || (distance < 0) != (item.step < 0)) return {0, 1, 0};
  const int64_t count = 1 + (distance + (distance < 0 ? 1 : -1)) / item.step;
  return {start, count == 1 ? 1 : item.step, count};  // A step that is never taken may be huge.
}

}  // namespace

Tensor SliceIndices(absl::Span<const SliceItem> items) {
  static_assert(sizeof(SliceItem) == 4 * sizeof(int64_t));
  auto owner = std::make_shared<std::vector<SliceItem>>(items.begin(), items.end());
  owner->push_back({});  // So that even an empty slice has an address.
  const void* data = owner->data();
  return *Tensor::Wrap(DType::kInt64, {static_cast<int64_t>(items.size()), 4}, {}, data,
                       std::move(owner));
}

Tensor AxisIndices(absl::Span<const AxisSlice> axes) {
  Items items;
  for (const AxisSlice& axis : axes) {
    const int64_t stop = axis.start + axis.count * axis.step;
    items.push_back(SliceItem::Range(axis.start, stop < 0 ? INT64_MIN : stop, axis.step));
  }
  return SliceIndices(items);
}

Tensor BoxIndices(absl::Span<const int64_t> start, absl::Span<const int64_t> size) {
  Items items;
  for (size_t i = 0; i < start.size(); ++i) {
    items.push_back(SliceItem::Range(start[i], start[i] + size[i]));
  }
  return SliceIndices(items);
}

absl::StatusOr<ResolvedSlice> ResolveSlice(const Shape& shape, const Tensor& indices) {
  SW_ASSIGN_OR_RETURN(Items items, ReadItems(indices));
  size_t named = 0;
  int ellipses = 0;
  for (const SliceItem& item : items) {
    named += static_cast<size_t>(item.kind == SliceItem::kRange || item.kind == SliceItem::kIndex);
    ellipses += static_cast<int>(item.kind == SliceItem::kEllipsis);
  }
  if (ellipses > 1) return InvalidArgument("a slice can have only one ellipsis");
  if (named > shape.size()) {
    return InvalidArgument("the slice indexes ", named, " axes, but the shape is ",
                           ShapeToString(shape));
  }
  if (ellipses == 0) items.push_back(SliceItem::Ellipsis());

  ResolvedSlice slice;
  const auto keep = [&](const SliceItem& range) {
    slice.axes.push_back(ResolveRange(range, shape[slice.axes.size()]));
    slice.axes.back().result_axis = static_cast<int>(slice.shape.size());
    slice.shape.push_back(slice.axes.back().count);
  };
  for (const SliceItem& item : items) {
    if (item.kind == SliceItem::kNewAxis) {
      slice.shape.push_back(1);
    } else if (item.kind == SliceItem::kEllipsis) {
      for (size_t i = named; i < shape.size(); ++i) keep(SliceItem::Range());
    } else if (item.kind == SliceItem::kRange) {
      if (item.step == 0) return InvalidArgument("a slice's step cannot be 0");
      keep(item);
    } else {
      const int64_t extent = shape[slice.axes.size()];
      if (item.start < -extent || item.start >= extent) {
        return InvalidArgument("index ", item.start, " is out of range for axis ",
                               slice.axes.size(), " of shape ", ShapeToString(shape));
      }
      slice.axes.push_back({item.start < 0 ? item.start + extent : item.start, 1, 1});
    }
  }
  return slice;
}

Tensor ViewSlice(const Tensor& array, absl::Span<const AxisSlice> axes) {
  Shape extents;
  Shape strides;
  int64_t offset = 0;
  for (size_t i = 0; i < axes.size(); ++i) {
    extents.push_back(axes[i].count);
    strides.push_back(axes[i].step * array.byte_strides()[i]);
    offset += axes[i].start * array.byte_strides()[i];
  }
  return array.View(array.dtype(), extents, strides, NumElements(extents) == 0 ? 0 : offset);
}

}  // namespace shardwise
