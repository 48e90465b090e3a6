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
#include "cc/coordinator/core.h"
#include "cc/remote/shard.h"
#include "cc/remote/storage.h"

namespace shardwise::coordinator {

// One shard's way to its servers from outside any function. Keeps the shard and the coordinator
// alive. Thread-safe.
class Home final : public remote::Router {
 public:
  // Waits for a request's reply.
  using Reply = std::function<absl::StatusOr<remote::Packed>()>;

  // With `needs_1_1`, a server of 1.0 cannot hold it.
  Home(CorePtr core, LeasePtr lease, bool needs_1_1)
      : core_(std::move(core)), lease_(std::move(lease)), needs_1_1_(needs_1_1) {}

  const LeasePtr& lease() const { return lease_; }

  // The parts may be for any of the coordinator's shards. UNAVAILABLE if one is damaged.
  std::vector<Storage::Pending> Start(absl::Span<const Part> parts) override;
  std::vector<Storage::Pending> StartAs(Catalog::User user, absl::Span<const Part> parts) const;

  // Gives the shard a value, in place of any that it has.
  Reply Create(const absl::StatusOr<remote::Packed>& recipe) const;
  Reply CreateBlank() const;

 private:
  // Sets `on_reply` to what makes the reply ready. `leases` last until then.
  Reply Expect(std::vector<LeasePtr> leases, bool writes, OnReply& on_reply) const;

  const CorePtr core_;
  const LeasePtr lease_;
  const bool needs_1_1_;
};

// The shards of a variable or table that some coordinator in this process made. Empty for any other
// value.
std::vector<std::shared_ptr<remote::RemoteStorage>> HomeStoragesOf(const Value& leaf);
// Of such a shard.
const Home& HomeOf(const remote::RemoteStorage& storage);

}  // namespace shardwise::coordinator

#endif  // SHARDWISE_CC_COORDINATOR_HOME_H_
