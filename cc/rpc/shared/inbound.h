// The receiving half of shared memory: it makes tensors of what one peer has lent.

#ifndef SHARDWISE_CC_RPC_SHARED_INBOUND_H_
#define SHARDWISE_CC_RPC_SHARED_INBOUND_H_

#include <cstdint>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "cc/base/segment_pool.h"
#include "cc/base/tensor.h"

namespace shardwise::rpc {

// One caller at a time. Its tensors may outlive it and the peer, and be used in a forked child.
class Inbound {
 public:
  // Null unless this process can open the peer's calling card.
  static std::unique_ptr<Inbound> From(const SegmentName& card);

  Inbound(const Inbound&) = delete;
  Inbound& operator=(const Inbound&) = delete;
  ~Inbound();

  // Takes the segment of a payload that has arrived, whether or not the payload will be wanted.
  absl::Status Accept(const SegmentPlace& place, int64_t bytes);
  // An accepted payload, as uint8. It is a copy only if descriptors are short.
  absl::StatusOr<Tensor> Payload(const SegmentPlace& place, int64_t bytes);
  // From here on, only its payloads hold what was accepted.
  void EndMessage() { accepted_.clear(); }

  struct Entry;

 private:
  explicit Inbound(int32_t process) : process_(process) {}

  std::shared_ptr<Entry> Accepted(uint64_t nonce) const;

  const int32_t process_;
  std::vector<std::shared_ptr<Entry>> accepted_;
};

}  // namespace shardwise::rpc

#endif  // SHARDWISE_CC_RPC_SHARED_INBOUND_H_
