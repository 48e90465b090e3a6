#include "cc/dtensor/random.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "cc/base/status.h"
#include "cc/dtensor/agree.h"
#include "cc/dtensor/local_reshard.h"
#include "cc/dtensor/shards.h"
#include "cc/layout/plan/plan.h"

namespace shardwise {
namespace {

// Numbers a position's shard over the mesh dimensions in use, in mesh order, the first fastest.
int64_t StreamNumber(const Layout& layout, int64_t position) {
  const Mesh& mesh = layout.mesh();
  const absl::Span<const int> unused = layout.replica_dims();
  int64_t number = 0;
  for (int dim = mesh.rank(); dim-- > 0;) {
    if (std::find(unused.begin(), unused.end(), dim) != unused.end()) continue;
    number = number * mesh.dims()[static_cast<size_t>(dim)].size + mesh.Coordinate(position, dim);
  }
  return number;
}

absl::Status CheckOwnStreams(const Layout& layout) {
  const bool shared = std::any_of(layout.axes().begin(), layout.axes().end(), [](const auto& axis) {
    return axis.split == SplitRule::kReplicate;
  });
  if (!shared && !layout.is_partial()) return absl::OkStatus();
  return InvalidArgument(
      "per_shard_streams needs shards that do not overlap, so the layout can be neither partial "
      "nor split by the replicate rule");
}

absl::StatusOr<std::shared_ptr<DTensor>> Generate(const RandomGenerator& generator, ShapeView shape,
                                                  const Layout& layout, bool per_shard_streams) {
  SW_RETURN_IF_ERROR(generator.CheckShape(shape));
  if (per_shard_streams) SW_RETURN_IF_ERROR(CheckOwnStreams(layout));
  // The shards are what packing the whole array would give, with each copy replaced by a draw.
  SW_ASSIGN_OR_RETURN(const ReshardPlan plan, ReshardPlan::Create(shape, Layout::Whole(), layout));
  SW_ASSIGN_OR_RETURN(std::vector<Tensor> shards, AllocateTargets(plan, generator.dtype()));
  const CopyOptions options = OptionsForWriting(shards);
  const bool own_streams =
      per_shard_streams && !layout.is_fully_replicated() && !layout.is_single_device();
  for (size_t i = 0; i < shards.size(); ++i) {
    const Tensor& shard = shards[i];
    const int64_t position = layout.mesh().local_positions()[i];
    if (own_streams) {
      SW_RETURN_IF_ERROR(generator.ForShard(StreamNumber(layout, position))
                             .Fill(shard.shape(), Shape(shape.size(), 0), shard, options));
      continue;
    }
    SW_RETURN_IF_ERROR(plan.ForEachIncoming(position, [&](const Transfer& t) {
      return generator.Fill(shape, t.offset, shard.Slice(t.target_offset, t.extents), options);
    }));
  }
  return DTensor::FromValidShards(layout, {generator.dtype(), ToShape(shape)}, std::move(shards));
}

}  // namespace

absl::StatusOr<std::shared_ptr<DTensor>> RandomDTensor(const RandomGenerator& generator,
                                                       ShapeView shape, const Layout& layout,
                                                       bool per_shard_streams) {
  return AgreeOn(Generate(generator, shape, layout, per_shard_streams), layout, [&] {
    return absl::StrCat(ShapeToString(shape), " of ", generator.ToString(),
                        per_shard_streams ? " per shard" : "");
  });
}

}  // namespace shardwise
