// A protocol message together with its payloads.

#ifndef SHARDWISE_CC_REMOTE_ENVELOPE_H_
#define SHARDWISE_CC_REMOTE_ENVELOPE_H_

#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "cc/base/arena_message.h"
#include "cc/base/status.h"
#include "cc/device/operation.h"
#include "cc/remote/codec.h"
#include "cc/rpc/transport.h"
#include "proto/coordinator/wire.pb.h"

namespace shardwise::remote {

// Peers of different versions refuse each other.
inline constexpr int32_t kProtocolVersion = 1;

class Payloads {
 public:
  // Stores `packed` in a field of this message.
  void Put(Packed packed, wire::Packed* field);
  // Moves it out again.
  Packed Take(wire::Packed* field);

  // Of all that was Put.
  int64_t bytes() const { return bytes_; }

 protected:
  std::vector<Tensor> payloads_;
  int64_t bytes_ = 0;
};

// The message is on an arena, so that a failed allocation cannot corrupt it.
template <typename Proto>
class Envelope : public Payloads {
 public:
  static absl::StatusOr<Envelope> Open(rpc::Message message) {
    Envelope envelope;
    envelope.payloads_ = std::move(message.payloads);
    if (envelope->ParseFromString(message.header)) return envelope;
    return Error(absl::StatusCode::kDataLoss, "the peer sent a damaged message");
  }

  Proto* operator->() {
    if (proto_ == nullptr) proto_ = std::make_unique<ArenaMessage<Proto, kFirstBlockBytes>>();
    return &**proto_;
  }

  Proto& operator*() { return *operator->(); }

  // Whether nothing has touched the message since it was made or sealed.
  bool empty() const { return proto_ == nullptr; }

  // Leaves the envelope empty, ready for the next batch.
  rpc::Message Seal() {
    rpc::Message message{(*this)->SerializeAsString(), std::move(payloads_)};
    *this = {};
    return message;
  }

 private:
  static constexpr size_t kFirstBlockBytes = 896;  // Enough for most, and quick to allocate.

  std::unique_ptr<ArenaMessage<Proto, kFirstBlockBytes>> proto_;
};

using ToServer = Envelope<wire::ToServer>;
using FromServer = Envelope<wire::FromServer>;

void ToWire(const absl::Status& status, wire::Status* out);
absl::Status FromWire(const wire::Status& status);

// A reply's error, or its value.
absl::StatusOr<Packed> TakeReply(FromServer& message, wire::Reply& reply);

// The reply to an operation, as its result.
OpResult ToOpResult(const absl::StatusOr<Packed>& reply);

}  // namespace shardwise::remote

#endif  // SHARDWISE_CC_REMOTE_ENVELOPE_H_
