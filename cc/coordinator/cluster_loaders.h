// Has parameter servers read their own shards in a restore.

#ifndef SHARDWISE_CC_COORDINATOR_CLUSTER_LOADERS_H_
#define SHARDWISE_CC_COORDINATOR_CLUSTER_LOADERS_H_

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <vector>

#include "absl/status/statusor.h"
#include "cc/checkpoint/servers.h"
#include "cc/coordinator/server_requests.h"
#include "cc/remote/storage.h"

namespace shardwise::coordinator {

class ClusterLoaders final : public ServerLoaders {
 public:
  // `shards` are those that the restore has to itself. `begin_writing` comes before any load.
  ClusterLoaders(Core& core, absl::Span<const std::shared_ptr<remote::RemoteStorage>> shards,
                 std::function<absl::Status()> begin_writing);

  absl::Status Open(const Checkpoint& checkpoint) override;
  bool CanLoad(const Storage& shard) const override;
  absl::StatusOr<std::vector<int64_t>> Check(absl::Span<const Job> jobs,
                                             Progress& progress) override;
  absl::Status Load(absl::Span<const Job> jobs) override;

 private:
  struct Shard {
    uint64_t id;
    std::vector<int> servers;  // By index, those of its copies. Only the first checks.
  };

  absl::StatusOr<std::vector<int64_t>> Run(wire::Transfer::Kind kind, absl::Span<const Job> jobs,
                                           Progress& progress);

  ServerRequests requests_;
  const std::function<absl::Status()> begin_writing_;
  std::map<const Storage*, Shard> shards_;
  std::map<int, Peer*> servers_;  // By index, those of 1.1.
  std::set<int> able_;
};

}  // namespace shardwise::coordinator

#endif  // SHARDWISE_CC_COORDINATOR_CLUSTER_LOADERS_H_
