// Fills copies of shards, and compares them. Both read a snapshot in pieces while commits go on.

#ifndef SHARDWISE_CC_COORDINATOR_COPIES_H_
#define SHARDWISE_CC_COORDINATOR_COPIES_H_

#include <vector>

#include "absl/status/statusor.h"
#include "cc/coordinator/core.h"
#include "cc/coordinator/server_requests.h"

namespace shardwise::coordinator {

// Gives `visit` what each READ_COPY of the shard gave, as it travels and unpacked, in order.
absl::Status ReadPieces(Core& core, ServerRequests& requests, Peer& server, uint64_t shard,
                        bool digest,
                        absl::FunctionRef<absl::Status(remote::Packed, const Value&)> visit);

// One round of refills, as a thread's body. What fails is left to a later round.
void FillCopies(Core& core, const std::vector<Placer::Fill>& fills);

// As ClusterCoordinator::CheckCopies.
absl::StatusOr<Value> CompareCopies(Core& core);

}  // namespace shardwise::coordinator

#endif  // SHARDWISE_CC_COORDINATOR_COPIES_H_
