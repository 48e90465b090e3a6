// Variables on parameter servers, as the coordinator itself makes and uses them.

#ifndef SHARDWISE_CC_COORDINATOR_PLACEMENT_H_
#define SHARDWISE_CC_COORDINATOR_PLACEMENT_H_

#include <functional>
#include <memory>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "cc/coordinator/coordinator.h"
#include "cc/coordinator/lease.h"
#include "cc/remote/shard.h"
#include "cc/remote/storage.h"

namespace shardwise::coordinator {

class ServerPeer;

// One shard's way to its server from outside any function. Keeps the shard and the coordinator
// alive. Thread-safe.
class Home final : public remote::Router {
 public:
  // Waits for a request's reply.
  using Reply = std::function<absl::StatusOr<remote::Packed>()>;

  Home(std::shared_ptr<ClusterCoordinator> owner, ServerPeer& server, LeasePtr lease)
      : owner_(std::move(owner)), server_(server), lease_(std::move(lease)) {}

  ServerPeer& server() const { return server_; }
  const LeasePtr& lease() const { return lease_; }

  // Applies at once, and exactly once. UNAVAILABLE while the server needs a restore.
  Storage::Pending Start(const remote::VariableId& id, const Operation& operation) override;

  // These two work on a server that needs a restore, too.
  Storage::Pending StartRegardless(const Operation& operation) const;
  Reply Create(const remote::ShardRecipe& recipe) const;

 private:
  Reply Send(bool create, absl::StatusOr<remote::Packed> body) const;

  const std::shared_ptr<ClusterCoordinator> owner_;
  ServerPeer& server_;
  const LeasePtr lease_;
};

// The shards of a variable that some coordinator in this process made. Empty for any other value.
std::vector<std::shared_ptr<remote::RemoteStorage>> HomeStoragesOf(const Value& leaf);
// Of such a shard.
const Home& HomeOf(const remote::RemoteStorage& storage);

}  // namespace shardwise::coordinator

#endif  // SHARDWISE_CC_COORDINATOR_PLACEMENT_H_
