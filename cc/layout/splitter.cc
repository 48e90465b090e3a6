#include "cc/layout/splitter.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "cc/base/status.h"
#include "cc/layout/text/names.h"

namespace shardwise {

absl::StatusOr<AxisSplitter> AxisSplitter::Create(AxisLayout& axis, const Mesh& mesh,
                                                  DimIndices dims) {
  if (SplitRuleName(axis.split).empty()) {
    return InvalidArgument("there is no split rule ", static_cast<int>(axis.split));
  }
  if (axis.unit < 1) return InvalidArgument("a unit must be at least 1, not ", axis.unit);

  AxisSplitter splitter;
  splitter.num_shards_ = mesh.SizeAlong(dims);
  for (const int dim : dims) splitter.dim_sizes_.push_back(mesh.dims()[dim].size);
  splitter.dim_names_ = absl::StrJoin(axis.dims, "+");
  splitter.dims_ = std::move(dims);
  SW_RETURN_IF_ERROR(splitter.SetSegments(axis));
  SW_RETURN_IF_ERROR(splitter.SetSizes(axis));
  if (splitter.dims_.empty()) {
    axis = AxisLayout{std::move(axis.dims), SplitRule::kEven, {}, {}, 1};
    return AxisSplitter();
  }
  splitter.rule_ = axis.split;
  splitter.unit_ = axis.unit;
  return splitter;
}

absl::Status AxisSplitter::SetSegments(AxisLayout& axis) {
  int64_t divisor = 0;
  for (const int64_t ratio : axis.segments) {
    if (ratio < 1) return InvalidArgument("a segment's ratio must be at least 1, not ", ratio);
    divisor = std::gcd(divisor, ratio);
  }
  if (axis.segments.size() < 2) {
    axis.segments.clear();
    return absl::OkStatus();
  }
  ratio_sum_ = 0;
  for (int64_t& ratio : axis.segments) {
    ratio /= divisor;
    if (__builtin_add_overflow(ratio_sum_, ratio, &ratio_sum_)) {
      return InvalidArgument("the segments' ratios add up to more than 2^63-1");
    }
  }
  ratios_ = ToShape(axis.segments);
  return absl::OkStatus();
}

absl::Status AxisSplitter::SetSizes(AxisLayout& axis) {
  if (axis.sizes.empty()) return absl::OkStatus();
  if (!axis.segments.empty()) return InvalidArgument("give sizes or segments, not both");
  if (static_cast<int64_t>(axis.sizes.size()) != num_shards_) {
    return InvalidArgument("there are ", axis.sizes.size(), " sizes for ", num_shards_, " shards");
  }
  bounds_ = {0};
  for (const int64_t size : axis.sizes) {
    int64_t end = 0;
    if (size < 0 || __builtin_add_overflow(bounds_.back(), size, &end)) {
      return InvalidArgument("the size ", size, " is negative, or takes the sum past 2^63-1");
    }
    if (size % axis.unit != 0) {
      return InvalidArgument("the size ", size, " cuts a unit of ", axis.unit);
    }
    bounds_.push_back(end);
  }
  axis.split = SplitRule::kEven;
  axis.unit = 1;
  return absl::OkStatus();
}

absl::Status AxisSplitter::CheckExtent(int64_t extent) const {
  if (!bounds_.empty()) {
    if (extent == bounds_.back()) return absl::OkStatus();
    return InvalidArgument("its explicit sizes add up to ", bounds_.back());
  }
  if (extent % ratio_sum_ != 0) {
    return InvalidArgument("it cannot be cut into segments in the ratio ",
                           absl::StrJoin(ratios_, ":"));
  }
  if (rule_ == SplitRule::kGrouped) {
    if (extent / ratio_sum_ % unit_ == 0) return absl::OkStatus();
    return InvalidArgument("it is not a whole number of groups of ", ratio_sum_, " units of ",
                           unit_);
  }
  for (const int64_t ratio : ratios_) SW_RETURN_IF_ERROR(CheckSegment(extent / ratio_sum_ * ratio));
  return absl::OkStatus();
}

absl::Status AxisSplitter::CheckSegment(int64_t extent) const {
  const auto subject = [&] {
    return ratios_.size() > 1 ? absl::StrCat("its segment of ", extent) : std::string("it");
  };
  if (extent % unit_ != 0) {
    return InvalidArgument(subject(), " is not a whole number of units of ", unit_);
  }
  const int64_t count = extent / unit_;
  if (count % num_shards_ == 0 || rule_ == SplitRule::kCeil || rule_ == SplitRule::kBalanced) {
    return absl::OkStatus();
  }
  const bool can_replicate = num_shards_ % count == 0;
  if (rule_ == SplitRule::kReplicate && can_replicate) return absl::OkStatus();
  return InvalidArgument(subject(),
                         unit_ > 1 ? absl::StrCat(", in ", count, " units of ", unit_, ",") : "",
                         " does not divide evenly over mesh dimension ", Quote(dim_names_),
                         " of size ", num_shards_, "; choose the split rule 'ceil' or 'balanced'",
                         can_replicate && unit_ > 1 ? " (or 'replicate', to repeat units)" : "",
                         ", or give explicit sizes");
}

AxisRange AxisSplitter::Deal(int64_t count, int64_t shard) const {
  AxisRange range;
  range.first_holder = shard;
  if (rule_ == SplitRule::kCeil) {
    range.extent = count;
    int64_t inner_shards = num_shards_;
    for (const int64_t size : dim_sizes_) {
      inner_shards /= size;
      const int64_t chunk = range.extent / size + static_cast<int64_t>(range.extent % size != 0);
      const int64_t begin = std::min(shard / inner_shards % size * chunk, range.extent);
      range.offset += begin;
      range.extent = std::min(chunk, range.extent - begin);
    }
  } else if (rule_ == SplitRule::kReplicate && count > 0 && count < num_shards_) {
    range.num_holders = num_shards_ / count;
    range.offset = shard / range.num_holders;
    range.first_holder = range.offset * range.num_holders;
    range.extent = 1;
  } else {
    const int64_t larger = count % num_shards_;
    range.offset = count / num_shards_ * shard + std::min(shard, larger);
    range.extent = count / num_shards_ + static_cast<int64_t>(shard < larger);
  }
  return range;
}

AxisRanges AxisSplitter::Ranges(int64_t extent, int64_t shard) const {
  AxisRanges ranges;
  if (!bounds_.empty()) {
    const int64_t size = bounds_[shard + 1] - bounds_[shard];
    if (size > 0) ranges.push_back({bounds_[shard], size, 0, shard, 1});
    return ranges;
  }
  int64_t segment_start = 0;
  int64_t local_offset = 0;
  for (const int64_t ratio : ratios_) {
    const int64_t segment = extent / ratio_sum_ * ratio;
    if (segment == 0) break;
    const int64_t unit = UnitOf(ratio);
    AxisRange range = Deal(segment / unit, shard);
    range.offset = segment_start + range.offset * unit;
    range.extent *= unit;
    range.local_offset = local_offset;
    segment_start += segment;
    local_offset += range.extent;
    if (range.extent == 0) continue;
    if (!ranges.empty() && ranges.back().offset + ranges.back().extent == range.offset &&
        ranges.back().num_holders == range.num_holders) {
      ranges.back().extent += range.extent;
    } else {
      ranges.push_back(range);
    }
  }
  return ranges;
}

int64_t AxisSplitter::LocalExtent(int64_t extent, int64_t shard) const {
  int64_t local_extent = 0;
  for (const AxisRange& range : Ranges(extent, shard)) local_extent += range.extent;
  return local_extent;
}

bool AxisSplitter::Produces(int64_t extent, absl::Span<const int64_t> local_extents) const {
  if (!CheckExtent(extent).ok()) return false;
  for (int64_t shard = 0; shard < num_shards_; ++shard) {
    if (LocalExtent(extent, shard) != local_extents[shard]) return false;
  }
  return true;
}

absl::StatusOr<int64_t> AxisSplitter::GlobalExtent(absl::Span<const int64_t> local_extents) const {
  int64_t sum = 0;
  for (const int64_t extent : local_extents) {
    if (__builtin_add_overflow(sum, extent, &sum)) {
      return InvalidArgument("the shards' extents add up to more than 2^63-1");
    }
  }
  std::vector<int64_t> found;
  if (Produces(sum, local_extents)) found.push_back(sum);
  // Repeated units make the whole smaller than the sum. Some segment then has fewer units than
  // there are shards, and that number divides the number of shards.
  for (int64_t scale = 1; rule_ == SplitRule::kReplicate && scale < num_shards_; ++scale) {
    if (scale > (sum - 1) / unit_ / ratio_sum_) break;
    const int64_t extent = scale * unit_ * ratio_sum_;
    if (num_shards_ % scale == 0 && Produces(extent, local_extents)) found.push_back(extent);
  }
  if (found.size() == 1) return found[0];
  if (found.empty()) {
    constexpr size_t kShown = 16;
    return InvalidArgument("the layout never gives shards of extents ",
                           absl::StrJoin(local_extents.subspan(0, kShown), ","),
                           local_extents.size() > kShown ? ",..." : "",
                           "; use the split rule that made them, or give explicit sizes");
  }
  return InvalidArgument("its units are repeated, so its extent could be ",
                         absl::StrJoin(found, " or "), "; state the global shape");
}

}  // namespace shardwise
