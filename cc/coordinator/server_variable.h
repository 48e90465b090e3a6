// Variables on parameter servers, as the coordinator itself makes and uses them.

#ifndef SHARDWISE_CC_COORDINATOR_SERVER_VARIABLE_H_
#define SHARDWISE_CC_COORDINATOR_SERVER_VARIABLE_H_

#include <functional>
#include <memory>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "cc/coordinator/commits/catalog.h"
#include "cc/coordinator/common/lease.h"
#include "cc/coordinator/coordinator.h"
#include "cc/remote/shard.h"
#include "cc/remote/storage.h"

namespace shardwise::coordinator {

// One shard's way to its server from outside any function. Keeps the shard and the coordinator
// alive. Thread-safe.
class Home final : public remote::Router {
 public:
  // Waits for a request's reply.
  using Reply = std::function<absl::StatusOr<remote::Packed>()>;

  Home(std::shared_ptr<ClusterCoordinator> owner, LeasePtr lease)
      : owner_(std::move(owner)), lease_(std::move(lease)) {}

  const LeasePtr& lease() const { return lease_; }

  // The parts may be for any of the coordinator's shards. UNAVAILABLE if one is damaged.
  Storage::Pending Start(absl::Span<const Part> parts) override;
  Storage::Pending StartAs(Catalog::User user, absl::Span<const Part> parts) const;

  // Gives the shard a value, in place of any that it has.
  Reply Create(const remote::ShardRecipe& recipe) const;

 private:
  // Calls `send` under the lock, unless the coordinator has ended. `leases` last until the reply.
  Reply Request(std::vector<LeasePtr> leases, bool writes,
                absl::FunctionRef<void(OnReply)> send) const;

  const std::shared_ptr<ClusterCoordinator> owner_;
  const LeasePtr lease_;
};

// The shards of a variable that some coordinator in this process made. Empty for any other value.
std::vector<std::shared_ptr<remote::RemoteStorage>> HomeStoragesOf(const Value& leaf);
// Of such a shard.
const Home& HomeOf(const remote::RemoteStorage& storage);

}  // namespace shardwise::coordinator

#endif  // SHARDWISE_CC_COORDINATOR_SERVER_VARIABLE_H_
