// Ordered, two-way message streams between processes. The transport carries bytes and knows nothing
// of what they mean.
//
//   auto stream = transport->Connect("127.0.0.1:7000", {on_message, on_close});
//   stream->Send({header, {tensor}});
//   stream->Close(absl::CancelledError("Done."));

#ifndef SHARDWISE_CC_RPC_TRANSPORT_H_
#define SHARDWISE_CC_RPC_TRANSPORT_H_

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "cc/base/tensor.h"

namespace shardwise::rpc {

struct Message {
  // Usually small, but of any size.
  std::string header;
  // Sent: contiguous tensors of any dtype and size (empty too), which nobody changes afterwards.
  // Received: the same bytes as rank-1 uint8 tensors, writable, aligned for any dtype and shared
  // with nothing else, but for a tensor that the sender made with AllocateToSend.
  std::vector<Tensor> payloads;
};

// The receiving side of a stream. Calls for one stream never overlap, and come on a thread of the
// transport with no lock held, never from inside Connect, Send or Close. They may call Send, Close
// and Connect, and may compute, but never wait for another message: one thread may serve all of a
// transport's streams, in both directions.
struct Receiver {
  // Called for each message, in the order sent.
  std::function<void(Message)> on_message;
  // Called exactly once, last, with a status that is never OK; the Receiver is destroyed after it.
  // UNAVAILABLE: the peer cannot be reached, or went away. UNAUTHENTICATED: it refused the token.
  std::function<void(absl::Status)> on_close;
  // Optional. Decides on a payload that is about to arrive, and gives what `obtain` gives, or a
  // view of it. If it gives a tensor without a value, the bytes are skipped, and the message
  // arrives with that in their place. Without this function, a payload that does not fit closes the
  // stream.
  using Obtain = absl::FunctionRef<absl::StatusOr<Tensor>()>;
  using Admit = std::function<Tensor(int64_t bytes, Obtain obtain)>;
  Admit admit = nullptr;
};

// The sending side of a stream. Thread-safe. A stream stays open until a side closes it or it
// breaks, whether or not anyone holds this object.
class Stream {
 public:
  virtual ~Stream() = default;

  // Queues `message` and returns without blocking, also while still connecting. The peer receives a
  // prefix of what was sent: nothing is skipped, repeated or reordered. Ignored once closed. The
  // sender must bound the payloads that it queues; other bytes piling up close the stream.
  virtual void Send(Message message) = 0;

  // Ends the stream without blocking, even if the peer does not respond. Queued messages may be
  // dropped. This side's on_close gets `reason` (not OK); the peer's gets some error. Idempotent.
  virtual void Close(absl::Status reason) = 0;
};

// Destroying a listener closes the streams that it accepted and waits for their on_close, so it
// must not be destroyed from a Receiver.
class Listener {
 public:
  virtual ~Listener() = default;

  // The address that was bound, with the actual port.
  virtual std::string address() const = 0;
};

// Thread-safe. Holds the credentials: a stream reaches an Acceptor only after they were checked.
class Transport {
 public:
  // Called on a thread of the transport for each new stream, before any of its messages.
  using Acceptor = std::function<Receiver(std::shared_ptr<Stream>)>;

  virtual ~Transport() = default;

  // Listens on "host:port". Port 0 picks a free one.
  virtual absl::StatusOr<std::unique_ptr<Listener>> Listen(const std::string& address,
                                                           Acceptor acceptor) = 0;

  // Makes one fresh attempt to connect, without blocking and without backing off. A failure arrives
  // through `receiver.on_close`; the caller decides when to try again.
  virtual std::shared_ptr<Stream> Connect(const std::string& address, Receiver receiver) = 0;
};

}  // namespace shardwise::rpc

#endif  // SHARDWISE_CC_RPC_TRANSPORT_H_
