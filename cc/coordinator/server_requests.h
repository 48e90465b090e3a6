// One save's, restore's or refill's requests to the parameter servers.

#ifndef SHARDWISE_CC_COORDINATOR_SERVER_REQUESTS_H_
#define SHARDWISE_CC_COORDINATOR_SERVER_REQUESTS_H_

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "cc/coordinator/core.h"
#include "cc/formats/progress.h"
#include "cc/remote/transfer.h"

namespace shardwise::coordinator {

// Ask and Await are thread-safe.
class ServerRequests {
 public:
  using Answer = std::shared_ptr<std::optional<absl::StatusOr<remote::Packed>>>;

  // How a server's transfer has ended.
  struct Outcome {
    absl::Status status;  // It names the server.
    std::vector<std::string> checksums;
    std::vector<int64_t> foreign_keys;
  };

  explicit ServerRequests(Core& core);
  ServerRequests(const ServerRequests&) = delete;
  ServerRequests& operator=(const ServerRequests&) = delete;
  ~ServerRequests() { Release(); }

  // These three need the lock, and do not wait.
  Answer Snapshot(const CommitLog::ShardsByServer& shards, uint64_t mark = 0, uint64_t since = 0);
  Answer Ask(Peer& server, wire::Request::Kind kind, remote::Packed body = {});
  Answer Ask(Peer& server, wire::Request request, remote::Packed body = {});

  absl::StatusOr<remote::Packed> Await(const Answer& answer);

  absl::Status StartTransfer(Peer& server, const wire::Transfer& transfer);
  // Waits for the transfers that were started, or with `all_must_succeed` for the first to fail.
  // By the index of the server.
  absl::StatusOr<std::map<int, Outcome>> FinishTransfers(Progress& progress, bool all_must_succeed);
  // Starts the same transfer on each server, and gives the indexes of those on which it succeeds.
  absl::StatusOr<std::set<int>> TryOnEach(const std::map<int, Peer*>& servers,
                                          const wire::Transfer& transfer);

  void StopTransfers() noexcept;
  // Has the servers stop, and free what they keep for this.
  void Release() noexcept;

 private:
  struct Running {
    Peer* server;
    Answer answer;
    int64_t done_bytes = 0;
  };

  Core& core_;
  uint64_t id_;
  std::map<int, Peer*> asked_;  // By index. Guarded by the coordinator's lock.
  std::vector<Running> running_;
};

}  // namespace shardwise::coordinator

#endif  // SHARDWISE_CC_COORDINATOR_SERVER_REQUESTS_H_
