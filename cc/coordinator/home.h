// Shards on parameter servers, as the coordinator itself uses them.

#ifndef SHARDWISE_CC_COORDINATOR_HOME_H_
#define SHARDWISE_CC_COORDINATOR_HOME_H_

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

  // How to make the shard again, with nothing in it.
  struct Blank {
    remote::Packed recipe;
    bool needs_1_1;  // A server of 1.0 cannot hold it.
  };

  Home(std::shared_ptr<ClusterCoordinator> owner, LeasePtr lease, Blank blank)
      : owner_(std::move(owner)), lease_(std::move(lease)), blank_(std::move(blank)) {}

  const LeasePtr& lease() const { return lease_; }

  // The parts may be for any of the coordinator's shards. UNAVAILABLE if one is damaged.
  std::vector<Storage::Pending> Start(absl::Span<const Part> parts) override;
  std::vector<Storage::Pending> StartAs(Catalog::User user, absl::Span<const Part> parts) const;

  // Gives the shard a value, in place of any that it has.
  Reply Create(const absl::StatusOr<remote::Packed>& recipe) const;
  Reply CreateBlank() const { return Create(blank_.recipe); }

 private:
  // Sets `on_reply` to what makes the reply ready. `leases` last until then.
  Reply Expect(std::vector<LeasePtr> leases, bool writes, OnReply& on_reply) const;

  const std::shared_ptr<ClusterCoordinator> owner_;
  const LeasePtr lease_;
  const Blank blank_;
};

// The shards of a variable or table that some coordinator in this process made. Empty for any other
// value.
std::vector<std::shared_ptr<remote::RemoteStorage>> HomeStoragesOf(const Value& leaf);
// Of such a shard.
const Home& HomeOf(const remote::RemoteStorage& storage);

}  // namespace shardwise::coordinator

#endif  // SHARDWISE_CC_COORDINATOR_HOME_H_
