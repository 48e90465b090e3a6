// Moves the data of collectives whose members have all arrived.

#ifndef SHARDWISE_CC_COLLECTIVE_EXECUTE_H_
#define SHARDWISE_CC_COLLECTIVE_EXECUTE_H_

#include <vector>

#include "absl/status/statusor.h"
#include "cc/base/tensor.h"
#include "cc/collective/collective.h"
#include "cc/collective/group.h"
#include "cc/layout/mesh/mesh.h"

namespace shardwise {

// From this size up, an all-reduce between ranks is worth more than one exchange.
inline constexpr int64_t kLargeAllReduceBytes = int64_t{64} << 10;

// A new array for each member, in member order. Has no value for a barrier, or for a member in
// another process.
using MeetingResults = std::vector<Tensor>;

// For a meeting whose members are all in this process.
absl::StatusOr<MeetingResults> Execute(const Meeting& meeting);

// For meetings on `mesh`, which is on `group`. Collective: every rank passes the same meetings,
// with the inputs of its own members. The results are those of one process, bit for bit, except
// that a large sum or mean over all ranks is left to the engine's own all-reduce if it has one.
absl::StatusOr<std::vector<MeetingResults>> ExecuteOnGroup(Group& group, const Mesh& mesh,
                                                           std::vector<Meeting> meetings);

}  // namespace shardwise

#endif  // SHARDWISE_CC_COLLECTIVE_EXECUTE_H_
