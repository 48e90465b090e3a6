// The server's end of a stream.

#ifndef SHARDWISE_CC_SERVER_SESSION_CLIENT_H_
#define SHARDWISE_CC_SERVER_SESSION_CLIENT_H_

#include <memory>
#include <utility>

#include "cc/base/mutex.h"
#include "cc/remote/envelope.h"
#include "cc/rpc/transport.h"

namespace shardwise::server {

// Guarded by the service's lock, except where it says otherwise.
class Client {
 public:
  explicit Client(std::shared_ptr<rpc::Stream> stream) : stream_(std::move(stream)) {}

  // The next message. If filling it fails, close the stream: half a reply could pass for success.
  remote::FromServer& outbox() { return outbox_; }
  // Sends the outbox, or closes the stream if there is no memory for that.
  void Flush() noexcept;
  // Drops the outbox, and sends nothing more.
  void Close() noexcept;
  bool closed() const { return closed_; }

  // Whether its hello was accepted, and it has not been dropped since.
  bool admitted() const { return admitted_; }
  void set_admitted(bool admitted) { admitted_ = admitted; }

  // Needs no lock, so that a busy server does not fall silent.
  void SendHeartbeat();

 private:
  const std::shared_ptr<rpc::Stream> stream_;
  Mutex send_mutex_;  // Keeps a heartbeat from coming between a notice and its message.
  remote::FromServer outbox_;
  bool admitted_ = false;
  bool closed_ = false;
};

}  // namespace shardwise::server

#endif  // SHARDWISE_CC_SERVER_SESSION_CLIENT_H_
