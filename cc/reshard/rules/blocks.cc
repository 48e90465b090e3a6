#include "cc/reshard/rules/blocks.h"

#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

#include "cc/base/status.h"

namespace shardwise {
namespace {

using Runs = std::vector<std::pair<int64_t, int64_t>>;  // Starts and ends.

Runs RunsOf(const Layout& layout, int axis, int64_t extent, int64_t shard) {
  Runs runs;
  for (const AxisRange& range : layout.Ranges(axis, extent, shard)) {
    runs.emplace_back(range.offset, range.offset + range.extent);
  }
  return runs;
}

}  // namespace

absl::StatusOr<bool> AlignToBlocks(const Mesh& mesh, int64_t extent, int64_t block,
                                   AxisLayout& axis) {
  if (block == 1 || !axis.sizes.empty()) return false;
  if (axis.split != SplitRule::kBalanced && axis.split != SplitRule::kCeil) return false;
  SW_ASSIGN_OR_RETURN(const Layout plain, Layout::Create({axis}, mesh));
  SW_RETURN_IF_ERROR(plain.CheckShape({extent}));
  const std::vector<AxisRange> pieces = plain.Pieces(0, extent);
  const auto is_aligned = [&](const AxisRange& piece) { return piece.offset % block == 0; };
  const int64_t segment =
      extent /
      std::max<int64_t>(1, std::accumulate(axis.segments.begin(), axis.segments.end(), int64_t{0}));
  const int64_t unit = std::lcm(block, axis.unit);
  const int64_t count = (segment + unit - 1) / unit;
  if (std::all_of(pieces.begin(), pieces.end(), is_aligned) || count < plain.num_shards(0))
    return false;
  if (segment % unit == 0) {
    axis.unit = unit;
    return true;
  }
  if (!axis.segments.empty()) return false;
  // The last block is short, which no unit can say.
  SW_ASSIGN_OR_RETURN(const Layout blocks,
                      Layout::Create({{axis.dims, axis.split, {}, {}, 1}}, mesh));
  for (int64_t shard = 0; shard < plain.num_shards(0); ++shard) {
    axis.sizes.push_back(0);
    for (const auto& [start, end] : RunsOf(blocks, 0, count, shard)) {
      axis.sizes.back() += std::min(end * unit, extent) - start * unit;
    }
  }
  axis.unit = 1;
  return true;
}

absl::StatusOr<AxisLayout> FollowAxis(const Mesh& mesh, const AxisLayout& axis, int64_t features,
                                      const AxisMap& map, int64_t elements) {
  if (axis.dims.empty() || map.features == map.elements) return axis;
  SW_ASSIGN_OR_RETURN(const Layout leader, Layout::Create({axis}, mesh));
  const auto cut_through = [&](int64_t at) {
    return InvalidArgument("a cut at ", at, " of ", features, " features would go through a ",
                           "quantization block, or a packed word, of ", map.features,
                           "; use fewer ranks, or a number that divides the blocks");
  };
  std::vector<Runs> wanted;
  AxisLayout follower = {axis.dims, SplitRule::kEven, {}, {}, 1};
  int64_t unit = 0;
  for (int64_t shard = 0; shard < leader.num_shards(0); ++shard) {
    follower.sizes.push_back(0);
    for (auto& [start, end] : wanted.emplace_back(RunsOf(leader, 0, features, shard))) {
      for (int64_t* cut : {&start, &end}) {
        if (*cut != features && *cut % map.features != 0) return cut_through(*cut);
        *cut = *cut == features ? elements : *cut / map.features * map.elements;
      }
      follower.sizes.back() += end - start;
      unit = std::gcd(unit, end - start);
    }
  }
  const std::vector<int64_t>& sizes = follower.sizes;
  if (sizes.size() > 1 && (!axis.segments.empty() || axis.split == SplitRule::kReplicate)) {
    follower = {axis.dims, axis.split, {}, axis.segments, std::max<int64_t>(unit, 1)};
  } else if (std::adjacent_find(sizes.begin(), sizes.end(), std::not_equal_to()) == sizes.end()) {
    follower.sizes.clear();
  }
  SW_ASSIGN_OR_RETURN(const Layout found, Layout::Create({follower}, mesh));
  bool follows = found.CheckShape({elements}).ok();
  for (int64_t shard = 0; follows && shard < leader.num_shards(0); ++shard) {
    follows = RunsOf(found, 0, elements, shard) == wanted[shard];
  }
  if (follows) return follower;
  return InvalidArgument("its segments cannot be cut along with the weight's, in blocks of ",
                         map.features);
}

bool CutAlike(const Layout& a, const Layout& b, ShapeView shape) {
  for (int64_t position = 0; position < a.num_positions(); ++position) {
    for (int axis = 0; axis < a.rank(); ++axis) {
      if (RunsOf(a, axis, shape[axis], a.ShardIndex(position, axis)) !=
          RunsOf(b, axis, shape[axis], b.ShardIndex(position, axis))) {
        return false;
      }
    }
  }
  return true;
}

}  // namespace shardwise
