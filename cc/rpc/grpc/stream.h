// What the two ends of a call have in common.

#ifndef SHARDWISE_CC_RPC_GRPC_STREAM_H_
#define SHARDWISE_CC_RPC_GRPC_STREAM_H_

#include <atomic>
#include <memory>
#include <mutex>

#include "cc/rpc/grpc/call.h"
#include "cc/rpc/grpc/event_loop.h"
#include "cc/rpc/grpc/packing.h"
#include "cc/rpc/transport.h"

namespace shardwise::rpc {

// Keeps a read pending, and a write while there is anything to send. When reading ends, for
// whatever reason, it waits for that write, finishes the call, and tells the receiver.
class GrpcStream final : public Stream {
 public:
  // It keeps itself alive until it has closed. Nothing is read or written before Open.
  static std::shared_ptr<GrpcStream> Create(std::shared_ptr<EventLoop> loop,
                                            std::unique_ptr<Call> call);

  // A server's first word to a client that has asked for shared memory. Call it before Open.
  void OfferSharedMemory();
  void Open(Receiver receiver);

  void Send(Message message) override;
  void Close(absl::Status reason) override;

 private:
  GrpcStream() = default;

  void OnOpen(bool ok);
  void OnRead(bool ok);
  void OnWritten(bool ok);
  void OnFinished();
  absl::Status Deliver();
  void OnGreeting(const Greeting& greeting);
  void WriteIfIdle(std::unique_lock<std::mutex>& lock);
  void FinishIfIdle();

  Completion on_open_ = [this](bool ok) { OnOpen(ok); };
  Completion on_read_ = [this](bool ok) { OnRead(ok); };
  Completion on_written_ = [this](bool ok) { OnWritten(ok); };
  Completion on_finished_ = [this](bool) { OnFinished(); };

  // Only the loop touches these.
  std::shared_ptr<GrpcStream> self_;
  Receiver receiver_;
  Unpacker unpacker_;
  bool has_answered_ = false;  // A greeting.

  std::shared_ptr<EventLoop> loop_;  // Constant until the stream is closed.

  std::mutex mutex_;
  std::shared_ptr<Call> call_;  // Shared with a thread that is inside Write.
  Packer packer_;
  std::shared_ptr<Borrower> borrower_;  // Once the peer has shown that it can open segments.
  absl::Status reason_;                 // Set by Close.
  std::atomic<bool> closed_ = false;
  bool can_write_ = false;
  bool writing_ = false;
  bool read_all_ = false;
};

}  // namespace shardwise::rpc

#endif  // SHARDWISE_CC_RPC_GRPC_STREAM_H_
