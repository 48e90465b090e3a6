// A save takes a snapshot, and has that written while work goes on.

#include <memory>
#include <utility>

#include "cc/base/status.h"
#include "cc/checkpoint/checkpoint.h"
#include "cc/checkpoint/prepared_save.h"
#include "cc/coordinator/cluster_snapshot.h"
#include "cc/coordinator/coordinator.h"
#include "cc/coordinator/restore.h"
#include "cc/coordinator/turn.h"

namespace shardwise {
namespace {

using coordinator::ClusterSnapshot;
using coordinator::Core;
using coordinator::Turn;

// A save from its cut on. Its members end in the reverse order.
struct ClusterSave {
  // Returns at the cut. `hold` is as for ClusterSnapshot.
  static absl::StatusOr<std::shared_ptr<ClusterSave>> Begin(
      const std::shared_ptr<ClusterCoordinator>& owner, const Scope& scope, const std::string& path,
      const Value& state, const SaveOptions& options, PreparedSave::Writing writing, bool hold) {
    const auto save = std::make_shared<ClusterSave>(owner);
    Core& core = owner->core();
    SW_RETURN_IF_ERROR(save->turn.TakeToSave());
    SW_RETURN_IF_ERROR(RepeatIfCopiesAreLost(core, [&]() -> absl::Status {
      SW_ASSIGN_OR_RETURN(
          save->snapshot,
          ClusterSnapshot::Take(core, state, {hold, /*may_fail_over=*/!IsOnGroup(state)}));
      return absl::OkStatus();
    }));
    // Without snapshots, the program's own writes would get into a save that it did not wait for.
    if (save->snapshot->holds_commits() || IsOnGroup(state)) writing = PreparedSave::Writing::kNow;
    save->must_wait = writing == PreparedSave::Writing::kNow;
    SW_ASSIGN_OR_RETURN(save->prepared,
                        PreparedSave::Create(scope, path, save->snapshot->state(), options, writing,
                                             save->snapshot.get()));
    return save;
  }

  explicit ClusterSave(std::shared_ptr<ClusterCoordinator> coordinator)
      : owner(std::move(coordinator)), turn(owner->core()) {}

  absl::Status Write() const {
    absl::Status written = prepared->Write();
    while (absl::IsUnavailable(written) && snapshot->FailOver()) written = prepared->Write();
    return written;
  }

  const std::shared_ptr<ClusterCoordinator> owner;
  Turn turn;
  std::unique_ptr<ClusterSnapshot> snapshot;
  std::unique_ptr<PreparedSave> prepared;
  bool must_wait = false;
};

Saving::Threads ThreadsOf(const std::shared_ptr<rpc::Clock>& clock) {
  Saving::Threads threads;
  threads.spawn = [clock](std::function<void()> body) { clock->Spawn(std::move(body)); };
  threads.await = [clock](auto& lock, auto& changed, absl::Duration timeout, auto ready) {
    return clock->Await(lock, changed, timeout, ready);
  };
  return threads;
}

}  // namespace

absl::Status ClusterCoordinator::Save(const Scope& scope, const std::string& path,
                                      const Value& state, const SaveOptions& options) {
  SW_RETURN_IF_ERROR(StoragesOf(*core_, state).status());
  SW_RETURN_IF_ERROR(saves_.Drain());
  return coordinator::HoldCommitsIfNoRoom([&](bool hold) -> absl::Status {
    SW_ASSIGN_OR_RETURN(const auto save,
                        ClusterSave::Begin(shared_from_this(), scope, path, state, options,
                                           PreparedSave::Writing::kNow, hold));
    return save->Write();
  });
}

absl::StatusOr<std::shared_ptr<Saving>> ClusterCoordinator::StartSave(const Scope& scope,
                                                                      const std::string& path,
                                                                      const Value& state,
                                                                      const SaveOptions& options) {
  SW_RETURN_IF_ERROR(StoragesOf(*core_, state).status());
  SW_RETURN_IF_ERROR(saves_.Drain());
  SW_ASSIGN_OR_RETURN(auto save, ClusterSave::Begin(shared_from_this(), scope, path, state, options,
                                                    PreparedSave::Writing::kLater, /*hold=*/false));
  if (save->must_wait) {
    SW_RETURN_IF_ERROR(save->Write());
    return Saving::Succeeded();
  }
  return saves_.Start(
      path, [save = std::move(save)] { return save->Write(); }, ThreadsOf(core_->shared_clock()));
}

}  // namespace shardwise
