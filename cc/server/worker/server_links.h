// A worker's streams to the parameter servers, each opened on first use. Guarded by the worker's
// lock. Whatever fails, for want of memory too, breaks a stream, so every request gets an outcome.

#ifndef SHARDWISE_CC_SERVER_WORKER_SERVER_LINKS_H_
#define SHARDWISE_CC_SERVER_WORKER_SERVER_LINKS_H_

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "absl/time/time.h"
#include "cc/remote/link.h"
#include "cc/remote/storage.h"
#include "cc/rpc/transport.h"
#include "cc/server/worker/attempt.h"

namespace shardwise::server {

class ServerLinks {
 public:
  struct Request {
    std::shared_ptr<Attempt> attempt;
    bool writes = false;
    bool may_be_stale = false;
    std::optional<DType> narrow_to;  // For the result of a read.
    uint64_t shard = 0;              // Send sets these two.
    int64_t bytes = 0;
    std::optional<absl::StatusOr<remote::Packed>> reply;
  };

  // `sink` takes the worker's lock and calls OnEvent.
  ServerLinks(std::shared_ptr<rpc::Transport> transport, remote::Link::Sink sink);

  void SetAddress(const std::string& name, const std::string& address);
  // Fails the requests that wait for a server which has lost its copy of their shard.
  void SetRoutes(const wire::ToServer& message);

  // Puts a read in the outbox of the shard's first server, or a write in those of all. `request`
  // gets the first one's reply. If it fails in a way that a retry may cure, or is a write and fails
  // at all, the attempt is doomed.
  void Send(const wire::Hello& session, const remote::VariableId& id, remote::Packed operation,
            const std::shared_ptr<Request>& request);
  void Flush() noexcept;
  // Of the requests that are queued, on their way, or not yet answered.
  int64_t unanswered_bytes() const { return unanswered_bytes_; }

  void OnEvent(remote::Link::Event& event) noexcept;
  void CheckPulses(absl::Duration interval);
  // Closes all, failing what is unanswered.
  void Close() noexcept;

 private:
  struct Server {
    std::string address;
    remote::Link link;
    std::map<uint64_t, std::shared_ptr<Request>> unanswered;
    // The last two attempts with writes that it has acknowledged. Only the last can have more.
    uint64_t last_writer = 0;
    uint64_t writer_before = 0;
  };

  void SendTo(const std::string& name, const wire::Hello& session, remote::Packed operation,
              const std::shared_ptr<Request>& request);
  void Transmit(const wire::Hello& session, const Request& request, remote::Packed operation,
                Server& server);
  void OnMessage(const std::string& name, Server& server, remote::FromServer& message);
  void Resolve(Request& request, absl::StatusOr<remote::Packed> reply) noexcept;
  void Lose(Request& request, const std::string& name, const absl::Status& reason) noexcept;
  void Break(const std::string& name, Server& server, const absl::Status& reason) noexcept;

  const std::shared_ptr<rpc::Transport> transport_;
  const remote::Link::Sink sink_;
  std::map<std::string, Server> servers_;
  std::unordered_map<uint64_t, std::vector<std::string>> routes_;  // By shard. None is empty.
  uint64_t placement_ = 0;
  uint64_t last_request_ = 0;
  int64_t unanswered_bytes_ = 0;
};

}  // namespace shardwise::server

#endif  // SHARDWISE_CC_SERVER_WORKER_SERVER_LINKS_H_
