// Moves a distributed tensor to another layout, or gathers it.
//
// If either mesh has a group these are collective: every rank of the group calls them, shard or no
// shard, and they fail on all ranks or on none. Without a group, needing a shard that is not in
// this process is FAILED_PRECONDITION.

#ifndef SHARDWISE_CC_DTENSOR_RELAYOUT_H_
#define SHARDWISE_CC_DTENSOR_RELAYOUT_H_

#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"
#include "cc/base/tensor.h"
#include "cc/context/scope.h"
#include "cc/dtensor/dtensor.h"
#include "cc/layout/layout.h"

namespace shardwise {

inline constexpr int64_t kDefaultStagingBytes = int64_t{16} << 20;

// The same array in new memory, on any layout and mesh. Partial values are combined in the order
// of their positions, and a sparse tensor stays sparse. Between ranks, a process uses at most
// `staging_bytes` beyond its shards (but at least two elements for each rank).
absl::StatusOr<std::shared_ptr<DTensor>> Relayout(const Scope& scope, const DTensor& tensor,
                                                  const Layout& layout,
                                                  int64_t staging_bytes = kDefaultStagingBytes);

// The whole array, dense, in new host memory, on every rank. Among replicas the last wins.
absl::StatusOr<Tensor> ToArray(const Scope& scope, const DTensor& tensor);

}  // namespace shardwise

#endif  // SHARDWISE_CC_DTENSOR_RELAYOUT_H_
