// Runs a ReshardPlan whose source mesh spans the ranks of a group.

#ifndef SHARDWISE_CC_DTENSOR_GROUP_RESHARD_H_
#define SHARDWISE_CC_DTENSOR_GROUP_RESHARD_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "cc/base/shape.h"
#include "cc/base/tensor.h"
#include "cc/collective/group.h"
#include "cc/layout/layout.h"

namespace shardwise {

// As ReshardLocally, but collective. `target` is on the same group, or else on none, and then each
// rank gets all of it. A rank that could not get its `shards` passes the error, and all ranks fail.
// `operation` is the text that ranks must agree on: it names the spec, layouts and staging size.
absl::StatusOr<std::vector<Tensor>> ReshardOnGroup(
    Group& group, const std::string& operation, const TensorSpec& spec, const Layout& source,
    const absl::StatusOr<std::vector<Tensor>>& shards, const Layout& target, int64_t staging_bytes);

}  // namespace shardwise

#endif  // SHARDWISE_CC_DTENSOR_GROUP_RESHARD_H_
