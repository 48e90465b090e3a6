// The client's end of a stream to a server: an outbox that batches, and a watch on heartbeats.
//
// A link has no lock; its owner's guards it. The sink runs on a transport thread, takes that lock,
// and passes what it was given to Accept.

#ifndef SHARDWISE_CC_REMOTE_LINK_H_
#define SHARDWISE_CC_REMOTE_LINK_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "cc/remote/envelope.h"
#include "cc/rpc/transport.h"

namespace shardwise::remote {

class Link {
 public:
  struct Event {
    uint64_t stream;
    absl::StatusOr<FromServer> message;  // Or why the stream ended.
  };
  using Sink = std::function<void(Event)>;

  Link() = default;
  Link(const Link&) = delete;
  Link& operator=(const Link&) = delete;
  ~Link() { Close(); }

  // Replaces any open stream with a new one that starts with `hello`.
  void Open(rpc::Transport& transport, const std::string& address, wire::Hello hello, Sink sink);
  // Drops the outbox. No later event of this stream is accepted.
  void Close();
  bool is_open() const { return stream_ != nullptr; }

  // Whether the event belongs to the open stream.
  bool Accept(Event& event);

  // Call every `interval`. Returns UNAVAILABLE once the server has been silent for too long. It
  // counts calls rather than reading a clock, so a client that was itself paused accuses nobody.
  absl::Status CheckPulse(absl::Duration interval);
  // Whether more than half of that time has passed.
  bool quiet() const { return silence_ * 2 > silence_limit_; }

  // The next message, which Flush sends.
  ToServer& outbox() { return outbox_; }
  void Flush();
  // Flushes a message that is large enough, so that none outgrows Protobuf.
  void FlushIfLarge();

 private:
  std::shared_ptr<rpc::Stream> stream_;
  uint64_t stream_number_ = 0;
  ToServer outbox_;
  absl::Duration silence_limit_;
  absl::Duration silence_;
};

}  // namespace shardwise::remote

#endif  // SHARDWISE_CC_REMOTE_LINK_H_
