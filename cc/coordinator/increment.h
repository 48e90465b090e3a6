// Turns the arrays of a whole checkpoint into those of an increment.

#ifndef SHARDWISE_CC_COORDINATOR_INCREMENT_H_
#define SHARDWISE_CC_COORDINATOR_INCREMENT_H_

#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "cc/coordinator/cluster_snapshot.h"
#include "proto/job/job.pb.h"

namespace shardwise::coordinator {

// `whole` are the arrays of a save of `objects` from `snapshot`. Those of each object of which less
// than half is known to have changed give way to their changes, and `file` gets a patch for each.
absl::StatusOr<std::vector<NamedArray>> ReplaceWithPatches(
    const std::vector<NamedArray>& whole, absl::Span<const std::pair<std::string, Value>> objects,
    ClusterSnapshot& snapshot, stored::JobCheckpoint& file);

}  // namespace shardwise::coordinator

#endif  // SHARDWISE_CC_COORDINATOR_INCREMENT_H_
