// The sending half of shared memory: it puts the payloads of a message where the peer can map them.

#ifndef SHARDWISE_CC_RPC_SHARED_OUTBOUND_H_
#define SHARDWISE_CC_RPC_SHARED_OUTBOUND_H_

#include <optional>
#include <vector>

#include "absl/types/span.h"
#include "cc/base/segment_pool.h"
#include "cc/base/tensor.h"

namespace shardwise::rpc {

// Where each payload is now, or nothing if its bytes must be sent.
using Places = std::vector<std::optional<SegmentPlace>>;

// An empty segment of this process. A peer that can open it can open the others. Nothing if shared
// memory is turned off, or cannot be had.
std::optional<SegmentName> CallingCard();

// Lends the payloads that were made by AllocateToSend, and copies of the others if that pays.
Places LendPayloads(Borrower& peer, absl::Span<const Tensor> payloads);

}  // namespace shardwise::rpc

#endif  // SHARDWISE_CC_RPC_SHARED_OUTBOUND_H_
