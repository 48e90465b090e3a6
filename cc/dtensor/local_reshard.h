// Runs a ReshardPlan on shards that are all in this process.

#ifndef SHARDWISE_CC_DTENSOR_LOCAL_RESHARD_H_
#define SHARDWISE_CC_DTENSOR_LOCAL_RESHARD_H_

#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "cc/base/shape.h"
#include "cc/base/tensor.h"
#include "cc/layout/layout.h"
#include "cc/layout/plan/plan.h"

namespace shardwise {

// Returns new shards for the local positions of `target`, given valid `shards` of an array of
// `spec` for those of `source`. A single-device target reads the last local replica of each shard.
// FAILED_PRECONDITION if no local position holds something that is needed.
absl::StatusOr<std::vector<Tensor>> ReshardLocally(const TensorSpec& spec, const Layout& source,
                                                   absl::Span<const Tensor> shards,
                                                   const Layout& target);

// Shards for the plan's local targets: the spare terms of a partial sum filled, the rest not.
absl::StatusOr<std::vector<Tensor>> AllocateTargets(const ReshardPlan& plan, DType dtype);

}  // namespace shardwise

#endif  // SHARDWISE_CC_DTENSOR_LOCAL_RESHARD_H_
