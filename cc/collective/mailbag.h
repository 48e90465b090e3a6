#ifndef SHARDWISE_CC_COLLECTIVE_MAILBAG_H_
#define SHARDWISE_CC_COLLECTIVE_MAILBAG_H_

#include <vector>

#include "absl/status/status.h"
#include "cc/base/tensor.h"
#include "cc/collective/group.h"

namespace shardwise {

// Tensors to move between ranks in one all-to-all. For each pair of ranks, the sender's calls to
// Send and the receiver's calls to Expect must match, in order.
class Mailbag {
 public:
  explicit Mailbag(Group& group)
      : group_(group), outgoing_(group.size()), incoming_(group.size()) {}

  void Send(int rank, Tensor tensor) { outgoing_[rank].push_back(std::move(tensor)); }

  // Deliver will set `*slot`, which must stay where it is until then.
  void Expect(int rank, TensorSpec spec, Tensor* slot) {
    incoming_[rank].push_back({std::move(spec), slot});
  }

  // Collective. Fails on all ranks if `local` is an error on any, or one is short of memory.
  absl::Status Deliver(const absl::Status& local);

 private:
  struct Expected {
    TensorSpec spec;
    Tensor* slot;
  };

  // Each returns the contiguous message for one rank.
  static absl::StatusOr<Tensor> Pack(const std::vector<Tensor>& tensors);
  static absl::StatusOr<Tensor> MakeRoom(const std::vector<Expected>& expected);

  Group& group_;
  std::vector<std::vector<Tensor>> outgoing_;    // By rank.
  std::vector<std::vector<Expected>> incoming_;  // By rank.
};

}  // namespace shardwise

#endif  // SHARDWISE_CC_COLLECTIVE_MAILBAG_H_
