// The arithmetic of one axis: which runs of it each shard holds.

#ifndef SHARDWISE_CC_LAYOUT_SPLITTER_H_
#define SHARDWISE_CC_LAYOUT_SPLITTER_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "cc/base/shape.h"
#include "cc/layout/axis.h"
#include "cc/layout/mesh/mesh.h"

namespace shardwise {

using DimIndices = absl::InlinedVector<int, 4>;

// Immutable. A default one is an unsharded axis. Its errors leave out which axis it is.
class AxisSplitter {
 public:
  AxisSplitter() = default;

  // Checks `axis`, whose dimensions are `dims` of `mesh`, and normalizes it in place.
  static absl::StatusOr<AxisSplitter> Create(AxisLayout& axis, const Mesh& mesh, DimIndices dims);

  const DimIndices& dims() const { return dims_; }
  int64_t num_shards() const { return num_shards_; }

  absl::Status CheckExtent(int64_t extent) const;

  // These need a checked extent. They take time linear in the number of segments.
  AxisRanges Ranges(int64_t extent, int64_t shard) const;
  int64_t LocalExtent(int64_t extent, int64_t shard) const;

  // The one extent whose shards have these extents.
  absl::StatusOr<int64_t> GlobalExtent(absl::Span<const int64_t> local_extents) const;

 private:
  absl::Status SetSegments(AxisLayout& axis);
  absl::Status SetSizes(AxisLayout& axis);
  absl::Status CheckSegment(int64_t extent) const;
  int64_t UnitOf(int64_t ratio) const {
    return rule_ == SplitRule::kGrouped ? unit_ * ratio : unit_;
  }
  // Which of `count` blocks go to `shard`. Leaves `local_offset` unset; may be empty.
  AxisRange Deal(int64_t count, int64_t shard) const;
  bool Produces(int64_t extent, absl::Span<const int64_t> local_extents) const;

  DimIndices dims_;
  Shape dim_sizes_;
  std::string dim_names_;
  int64_t num_shards_ = 1;
  SplitRule rule_ = SplitRule::kEven;
  int64_t unit_ = 1;
  Shape ratios_ = {1};
  int64_t ratio_sum_ = 1;
  std::vector<int64_t> bounds_;  // For explicit sizes: where each shard starts, then the end.
};

}  // namespace shardwise

#endif  // SHARDWISE_CC_LAYOUT_SPLITTER_H_
