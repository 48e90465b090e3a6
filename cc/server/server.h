// A worker or a parameter server, listening on an address.
//
//   SW_ASSIGN_OR_RETURN(auto server, Server::Start(rpc::Role::kWorker, "127.0.0.1:0", transport));
//   server->Run(absl::InfiniteDuration());  // Until another thread's Drain is over.

#ifndef SHARDWISE_CC_SERVER_SERVER_H_
#define SHARDWISE_CC_SERVER_SERVER_H_

#include <cstdint>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "cc/base/value.h"
#include "cc/rpc/clock.h"
#include "cc/rpc/cluster.h"
#include "cc/rpc/transport.h"
#include "cc/server/worker/task.h"

namespace shardwise {
namespace server {
class Service;
}  // namespace server

struct ServerOptions {
  // The most that it holds for others: see docs/limits.md. 0 takes it from the system's limits.
  int64_t memory_bytes = 0;
  // For a parameter server's long operations. With 0, as in a simulation, they run where they
  // arrive.
  int max_threads = 32;
};

// Thread-safe. To a coordinator, destroying one that has not drained is a crash.
class Server {
 public:
  // An empty address is a free port on loopback. A parameter server works from now on; a worker
  // runs functions only on a thread that calls Run or TakeTask.
  static absl::StatusOr<std::shared_ptr<Server>> Start(
      rpc::Role role, const std::string& address, std::shared_ptr<rpc::Transport> transport,
      const ServerOptions& options = {}, std::shared_ptr<rpc::Clock> clock = rpc::NewSystemClock());

  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;
  ~Server();

  rpc::Role role() const {
    return worker_ != nullptr ? rpc::Role::kWorker : rpc::Role::kParameterServer;
  }
  const std::string& address() const { return address_; }

  // The next task, or null if there is none within `timeout` or the server has stopped. There is
  // none until the last one is finished. FAILED_PRECONDITION on a parameter server.
  absl::StatusOr<std::unique_ptr<Task>> TakeTask(absl::Duration timeout);

  // Calls functions from the registry for `timeout`, finishing the last. Returns stopped().
  bool Run(absl::Duration timeout);

  // Starts an orderly stop. A worker finishes its function, and hands back its other tasks and its
  // large results. A parameter server hands its shards over if it can; then it refuses new
  // attempts, and sees open ones out.
  void Drain();
  bool stopped() const;

  // Stops at once, as destroying it does, and wakes the threads that wait in it.
  void Stop();

 private:
  Server() = default;

  std::shared_ptr<rpc::Transport> transport_;
  std::shared_ptr<rpc::Clock> clock_;
  std::shared_ptr<server::Service> service_;
  std::shared_ptr<server::Worker> worker_;  // The same object, or null.
  std::unique_ptr<rpc::Listener> listener_;
  std::string address_;
};

// The status of the server at `address`: a dict of "role", "name", "draining", its counters, and
// under "coordinator" its coordinator's status, or if that is slow to answer the last one, or none.
// DEADLINE_EXCEEDED after `timeout`.
absl::StatusOr<Value> QueryStatus(rpc::Transport& transport, const std::string& address,
                                  absl::Duration timeout,
                                  const std::shared_ptr<rpc::Clock>& clock = rpc::NewSystemClock());

}  // namespace shardwise

#endif  // SHARDWISE_CC_SERVER_SERVER_H_
