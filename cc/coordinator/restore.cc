// A restore touches nothing until the checkpoint has been checked. At its first write it starts a
// new generation, which fences off every attempt from before. If it fails after that, the variables
// in its state are damaged until another restores them.

#include "cc/coordinator/restore.h"

#include <algorithm>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "cc/base/interrupt.h"
#include "cc/base/mutex.h"
#include "cc/base/status.h"
#include "cc/checkpoint/checkpoint.h"
#include "cc/coordinator/calls.h"
#include "cc/coordinator/cluster_loaders.h"
#include "cc/coordinator/coordinator.h"
#include "cc/coordinator/core.h"
#include "cc/coordinator/home.h"
#include "cc/coordinator/job.h"
#include "cc/coordinator/turn.h"

namespace shardwise {
namespace {

using coordinator::Checkpointer;
using coordinator::Core;
using coordinator::HomeOf;
using coordinator::Peer;
using coordinator::Storages;
using coordinator::Turn;

// An absent server may just have been started again. This spans several attempts to connect.
constexpr absl::Duration kLastChance = absl::Seconds(2);

// Waits until the shards' servers have each answered something, so that a death that nobody had
// noticed is noticed.
absl::Status ReachServers(Core& core, absl::Span<const uint64_t> shards) {
  Core::Section section(core);
  std::set<const Peer*> reached;
  const coordinator::Catalog& catalog = core.catalog();
  for (const uint64_t shard : shards) {
    for (Peer* server : std::vector(catalog.shard(shard).current)) {
      const auto is_out = [&] { return !catalog.shard(shard).IsOn(*server); };
      while (reached.count(server) == 0) {
        SW_RETURN_IF_ERROR(
            section.Await([&] { return server->up() || server->absent() || is_out(); }));
        section.Await(kLastChance, [&] { return server->up() || is_out(); });
        SW_RETURN_IF_ERROR(core.ended());
        if (is_out()) break;
        if (!server->up()) return server->Unavailable();
        const auto answer = std::make_shared<std::optional<bool>>();
        core.log().Ping(*server, [answer](const auto& reply) { *answer = reply.ok(); });
        SW_RETURN_IF_ERROR(section.Await([&] { return answer->has_value(); }));
        if (answer->value_or(false)) reached.insert(server);
      }
    }
  }
  return absl::OkStatus();
}

// Carries a restore's writes.
class Restorer final : public remote::Router {
 public:
  Restorer(Core& core, Storages storages) : core_(core), storages_(std::move(storages)) {}

  std::vector<Storage::Pending> Start(absl::Span<const Part> parts) override {
    if (absl::Status begun = Begin(); !begun.ok()) return remote::Resolved(parts, begun);
    if (parts[0].storage->home() == nullptr) {
      return remote::Resolved(parts,
                              InvalidArgument("a restore needs the coordinator's own variables"));
    }
    return HomeOf(*parts[0].storage).StartAs(coordinator::Catalog::User::kRestore, parts);
  }

  // Rewinds, and makes the damaged shards again. Acts once.
  absl::Status Begin() {
    const MutexLock lock(mutex_);
    if (std::exchange(begun_, true)) return status_;
    Storages damaged;
    {
      const Core::Section section(core_);
      core_.checkpointer().BeginWriting();
      for (const auto& storage : storages_) {
        if (!core_.catalog().shard(storage->id().number).has_value) damaged.push_back(storage);
      }
      // A job's anchor has nothing to restore, so any restore mends it.
      coordinator::Catalog& catalog = core_.catalog();
      if (const uint64_t anchor = catalog.anchor();
          anchor != 0 && !catalog.shard(anchor).has_value) {
        catalog.Create(anchor, catalog.shard(anchor).blank, [](const auto& /*reply*/) {});
      }
    }
    for (const auto& storage : damaged) status_.Update(HomeOf(*storage).CreateBlank()().status());
    return status_;
  }

  // Puts the variables back in service or, after an error that came too late, takes them out.
  absl::Status Finish(absl::Status outcome) {
    const ScopedInterruptCheck uninterrupted;
    if (outcome.ok()) outcome = Begin();
    Core::Section section(core_);
    if (core_.checkpointer().phase() != Checkpointer::Phase::kRestoring) return outcome;
    const auto await_servers = [&, &log = core_.log(), &catalog = core_.catalog(),
                                &servers = core_.membership().servers()] {
      return section.Await([&] {
        return std::all_of(servers.begin(), servers.end(), [&](const auto& server) {
          return log.caught_up(*server) || server->gone() ||
                 (server->doubted() && !catalog.HasCopies(*server));
        });
      });
    };
    outcome.Update(await_servers());
    outcome.Update(core_.ended());
    outcome = core_.checkpointer().Conclude(std::move(outcome));
    if (!outcome.ok()) await_servers().IgnoreError();
    if (core_.log().gate_closed()) outcome.Update(AwaitRecord(core_, section));
    return outcome;
  }

 private:
  Core& core_;
  const Storages storages_;
  Mutex mutex_;
  bool begun_ ABSL_GUARDED_BY(mutex_) = false;
  absl::Status status_ ABSL_GUARDED_BY(mutex_);
};

absl::StatusOr<Value> RestoreOnce(Core& core, const Scope& scope, const std::string& path,
                                  const Value& state, const RestoreOptions& options) {
  SW_ASSIGN_OR_RETURN(const Storages storages, StoragesOf(core, state));
  std::vector<uint64_t> shards;
  for (const auto& storage : storages) shards.push_back(storage->id().number);
  Turn turn(core);
  SW_RETURN_IF_ERROR(
      turn.Take([&](Checkpointer& checkpointer) { checkpointer.BeginRestore(shards); }));
  SW_RETURN_IF_ERROR(ReachServers(core, shards));
  const auto restorer = std::make_shared<Restorer>(core, storages);
  auto loaders = std::make_unique<coordinator::ClusterLoaders>(core, storages,
                                                               [&] { return restorer->Begin(); });
  RestoreOptions with_servers = options;
  with_servers.servers = loaders.get();
  absl::StatusOr<Value> restored = Restore(scope.With(restorer), path, state, with_servers);
  loaders = nullptr;
  SW_RETURN_IF_ERROR(restorer->Finish(restored.status()));
  return restored;
}

}  // namespace

namespace coordinator {

absl::StatusOr<Storages> StoragesOf(const Core& core, const Value& state) {
  Storages storages;
  for (const Value& leaf : Flatten(state)) {
    SW_RETURN_IF_ERROR(CheckOwner(core, leaf));
    if (leaf.object<PerWorkerValues>() != nullptr) {
      return InvalidArgument(
          "per-worker variables and datasets are no part of a checkpoint; save "
          "variables on servers, and iterators");
    }
    for (auto& storage : coordinator::HomeStoragesOf(leaf)) storages.push_back(std::move(storage));
  }
  return storages;
}

absl::StatusOr<Value> RestoreOn(Core& core, const Scope& scope, const std::string& path,
                                const Value& state, const RestoreOptions& options) {
  Value restored;
  SW_RETURN_IF_ERROR(RepeatIfCopiesAreLost(core, [&]() -> absl::Status {
    SW_ASSIGN_OR_RETURN(restored, RestoreOnce(core, scope, path, state, options));
    return absl::OkStatus();
  }));
  return restored;
}

}  // namespace coordinator

absl::StatusOr<Value> ClusterCoordinator::Restore(const Scope& scope, const std::string& path,
                                                  const Value& state,
                                                  const RestoreOptions& options) {
  SW_RETURN_IF_ERROR(coordinator::CheckNoWriteInOnce("restore after it has written"));
  return RestoreOn(*core_, scope, path, state, options);
}

}  // namespace shardwise
