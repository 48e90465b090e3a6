// A save holds back the workers' reports, so nothing commits; and its reads follow the earlier
// commits on each server's stream. What it sees of variables and cursors is therefore one cut.
//
// A restore touches nothing until the checkpoint has been checked. At its first write it starts a
// new generation, which fences off every attempt from before.

#include <mutex>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "cc/base/interrupt.h"
#include "cc/base/status.h"
#include "cc/checkpoint/checkpoint.h"
#include "cc/coordinator/calls.h"
#include "cc/coordinator/coordinator.h"
#include "cc/coordinator/core.h"
#include "cc/coordinator/placement.h"

namespace shardwise {
namespace {

using coordinator::Core;
using coordinator::HomeOf;
using coordinator::ServerPeer;
using Storages = std::vector<std::shared_ptr<remote::RemoteStorage>>;

// An absent server may just have been started again. This spans several attempts to connect.
constexpr absl::Duration kLastChance = absl::Seconds(2);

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

// The one save or restore in progress.
class Turn {
 public:
  explicit Turn(Core& core) : core_(core) {}
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;

  absl::Status Take(bool saving) {
    Core::Section section(core_);
    SW_RETURN_IF_ERROR(section.Await([&] { return !core_.checkpointing; }));
    taken_ = core_.checkpointing = true;
    core_.restoring = !saving;
    start_ = core_.context.clock->Now();
    core_.HoldReports(saving);
    return absl::OkStatus();
  }

  ~Turn() {
    if (!taken_) return;
    const Core::Section section(core_);
    core_.context.trace.Span(coordinator::Trace::kCoordinatorTrack,
                             core_.restoring ? "restore" : "save", start_,
                             core_.context.clock->Now() - start_, "ended");
    core_.checkpointing = core_.restoring = core_.rewound = false;
    core_.HoldReports(false);
  }

 private:
  Core& core_;
  bool taken_ = false;
  absl::Duration start_;
};

// Waits until the server has answered something, so that a death nobody had noticed is noticed.
absl::Status Reach(Core& core, ServerPeer& server) {
  Core::Section section(core);
  while (true) {
    SW_RETURN_IF_ERROR(section.Await([&] { return server.up() || server.absent(); }));
    section.Await(kLastChance, [&] { return server.up(); });
    SW_RETURN_IF_ERROR(core.ended());
    if (!server.up()) return server.Unavailable();
    const auto answer = std::make_shared<std::optional<bool>>();
    wire::Request nothing;
    nothing.set_kind(wire::Request::SETTLE);
    server.Send(std::move(nothing), {}, [answer](const auto& reply) { *answer = reply.ok(); });
    SW_RETURN_IF_ERROR(section.Await([&] { return answer->has_value(); }));
    if (answer->value_or(false)) return absl::OkStatus();
  }
}

// Carries a restore's writes.
class Restorer final : public remote::Router {
 public:
  Restorer(Core& core, Storages storages) : core_(core), storages_(std::move(storages)) {}

  Storage::Pending Start(const remote::VariableId& id, const Operation& operation) override {
    if (absl::Status begun = Begin(); !begun.ok()) return remote::Resolved(std::move(begun));
    for (const auto& storage : storages_) {
      if (storage->id().number == id.number) return HomeOf(*storage).StartRegardless(operation);
    }
    return remote::Resolved(absl::InternalError("a restore wrote to a variable outside its state"));
  }

  // Rewinds, and makes again the shards that a restarted server has lost. Acts once.
  absl::Status Begin() {
    const std::lock_guard lock(mutex_);
    if (std::exchange(begun_, true)) return status_;
    Storages missing;
    {
      const Core::Section section(core_);
      core_.Rewind();
      for (const auto& storage : storages_) {
        ServerPeer& server = HomeOf(*storage).server();
        server.Spoil("was left half restored");
        if (!server.shards[storage->id().number].exists) missing.push_back(storage);
      }
    }
    for (const auto& storage : missing) {
      const Shape& shape = storage->shape();
      const remote::ShardRecipe zeros{{storage->dtype(), shape}, Shape(shape.size(), 0), shape, {}};
      status_.Update(HomeOf(*storage).Create(zeros)().status());
    }
    return status_;
  }

  // Puts the servers back in service, unless one has restarted meanwhile.
  absl::Status Finish() {
    const ScopedInterruptCheck uninterrupted;
    SW_RETURN_IF_ERROR(Begin());
    Core::Section section(core_);
    for (const auto& server : core_.context.servers) {
      SW_RETURN_IF_ERROR(section.Await([&] { return server->caught_up() || server->gone(); }));
    }
    SW_RETURN_IF_ERROR(core_.ended());
    for (const auto& storage : storages_) {
      ServerPeer& server = HomeOf(*storage).server();
      if (!server.shards[storage->id().number].exists) return server.Health();
    }
    for (const auto& server : core_.context.servers) server->Heal();
    return absl::OkStatus();
  }

 private:
  Core& core_;
  const Storages storages_;
  std::mutex mutex_;
  bool begun_ = false;
  absl::Status status_;
};

}  // namespace

absl::Status ClusterCoordinator::Save(const Scope& scope, const std::string& path,
                                      const Value& state, const SaveOptions& options) {
  SW_RETURN_IF_ERROR(StoragesOf(*core_, state).status());
  Turn turn(*core_);
  SW_RETURN_IF_ERROR(turn.Take(/*saving=*/true));
  return shardwise::Save(scope, path, state, options);
}

absl::StatusOr<Value> ClusterCoordinator::Restore(const Scope& scope, const std::string& path,
                                                  const Value& state,
                                                  const RestoreOptions& options) {
  SW_ASSIGN_OR_RETURN(const Storages storages, StoragesOf(*core_, state));
  Turn turn(*core_);
  SW_RETURN_IF_ERROR(turn.Take(/*saving=*/false));
  std::set<int> reached;
  for (const auto& storage : storages) {
    ServerPeer& server = HomeOf(*storage).server();
    if (reached.insert(server.index).second) SW_RETURN_IF_ERROR(Reach(*core_, server));
  }
  const auto restorer = std::make_shared<Restorer>(*core_, storages);
  SW_ASSIGN_OR_RETURN(Value restored,
                      shardwise::Restore(scope.With(restorer), path, state, options));
  SW_RETURN_IF_ERROR(restorer->Finish());
  return restored;
}

}  // namespace shardwise
