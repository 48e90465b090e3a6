// Runs functions on a cluster's workers, with variables on its parameter servers.
//
// A function may run twice, but one attempt commits: its updates to variables on servers and its
// draws from per-worker iterators count together, once. docs/guarantees.md has the exact limits.
//
//   SW_ASSIGN_OR_RETURN(auto coordinator, ClusterCoordinator::Create(cluster));
//   SW_ASSIGN_OR_RETURN(auto w, coordinator->CreateVariable(scope, DType::kFloat32, {8}, {}));
//   SW_RETURN_IF_ERROR(coordinator->Schedule(step, Value::Tuple({Value(w)})).status());
//   SW_RETURN_IF_ERROR(coordinator->Join().status());

#ifndef SHARDWISE_CC_COORDINATOR_COORDINATOR_H_
#define SHARDWISE_CC_COORDINATOR_COORDINATOR_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "cc/base/mutex.h"
#include "cc/base/progress_bar.h"
#include "cc/base/value.h"
#include "cc/checkpoint/checkpoint.h"
#include "cc/context/function.h"
#include "cc/context/scope.h"
#include "cc/coordinator/common/options.h"
#include "cc/coordinator/common/progress_meter.h"
#include "cc/coordinator/per_worker_values.h"
#include "cc/coordinator/remote_value.h"
#include "cc/rpc/clock.h"
#include "cc/rpc/cluster.h"
#include "cc/table/table.h"
#include "cc/values/abstract_variable.h"
#include "cc/values/initializer.h"

namespace shardwise {
namespace coordinator {
class Core;
}  // namespace coordinator

// Thread-safe. What it makes keeps it alive, and it keeps its cluster alive until it is closed.
// Running out of a `timeout` is no error, and the call can be made again.
class ClusterCoordinator : public std::enable_shared_from_this<ClusterCoordinator> {
 public:
  // Starts connecting, without waiting. Displaces any earlier coordinator, with its variables.
  // With a job it waits until that has been taken over, restored or begun.
  static absl::StatusOr<std::shared_ptr<ClusterCoordinator>> Create(
      std::shared_ptr<rpc::Cluster> cluster, CoordinatorOptions options = {},
      std::shared_ptr<rpc::Clock> clock = rpc::NewSystemClock());

  ClusterCoordinator(const ClusterCoordinator&) = delete;
  ClusterCoordinator& operator=(const ClusterCoordinator&) = delete;
  ~ClusterCoordinator();

  // Waits for a save in the background. Then cancels all work, frees what it made in the cluster,
  // which takes up to a second, and ends the trace. Returns a failure of the save that nobody has
  // had, or else of the trace. Later calls are FAILED_PRECONDITION.
  //
  // A job first takes a checkpoint. If that fails, or if this is destroyed without being closed,
  // the servers keep the job for its next coordinator.
  absl::Status Close();

  // Waits until all members with `role` are connected. UNAVAILABLE for one that is absent.
  absl::StatusOr<bool> WaitFor(rpc::Role role, absl::Duration timeout = absl::InfiniteDuration());

  // Queues a call, copying `args`. Waits only while the queue is full; null if time ran out. If an
  // earlier function has failed, this acts as Join and queues nothing.
  absl::StatusOr<std::shared_ptr<RemoteValue>> Schedule(
      const std::shared_ptr<Function>& function, const Value& args = Value::Tuple({}),
      const ScheduleOptions& options = {}, absl::Duration timeout = absl::InfiniteDuration());

  // Queues `function(element, args...)` for each element of a finite dataset, made with `shard` and
  // one slot, and gives a list of RemoteValues in its order. Waits as Schedule does, and for a
  // worker to count the elements if their number is unknown. One with a name must discard its
  // results.
  absl::StatusOr<std::optional<Value>> Map(const std::shared_ptr<Function>& function,
                                           PerWorkerValues& dataset,
                                           const Value& args = Value::Tuple({}),
                                           const ScheduleOptions& options = {},
                                           absl::Duration timeout = absl::InfiniteDuration());

  // Calls `function` on this thread as one attempt, unless that has committed under `name` in this
  // job. Returns whether it did. It is called again if a copy is added or taken out meanwhile.
  absl::StatusOr<bool> Once(const Scope& scope, const std::string& name, const Function& function,
                            const Value& args = Value::Tuple({}));

  // True once all that was scheduled has ended. If a function has failed, it instead cancels the
  // rest, waits for those that are running, and returns the first error, once.
  absl::StatusOr<bool> Join(absl::Duration timeout = absl::InfiniteDuration());
  // While this is on, Join draws a bar on standard error, if that is a terminal. Turning it off
  // leaves the bar's last state there.
  void ShowProgress(bool show);
  // Join, waiting only if there is an error to return.
  absl::StatusOr<bool> Done();
  bool failing() const;

  // Cancels all that has not committed. Does not block.
  void Cancel();

  // A variable on the parameter servers, which make its first value themselves unless that is an
  // array, or a function with a body here. Waits for them, up to the absence timeout. In a job,
  // this and the next attach to the object of that name, if there is one.
  absl::StatusOr<std::shared_ptr<AbstractVariable>> CreateVariable(
      const Scope& scope, DType dtype, const Shape& shape, const Initializer& initializer,
      const PlacementOptions& options = {});

  // An empty table on the parameter servers. With no number of `shards`, each has one.
  absl::StatusOr<std::shared_ptr<Table>> CreateTable(TableOptions options, int64_t shards = 0);

  // Saves a nest of variables, tables, iterators and arrays as one cut of the order of commits,
  // while work goes on. It first waits for an earlier save, and returns a failure of that which
  // nobody has had in place of saving.
  absl::Status Save(const Scope& scope, const std::string& path, const Value& state,
                    const SaveOptions& options = {});
  // The same, but it returns at the cut, as StartSave in cc/checkpoint does. If a server of 1.0 has
  // a part of the state, it returns at the end.
  absl::StatusOr<std::shared_ptr<Saving>> StartSave(const Scope& scope, const std::string& path,
                                                    const Value& state,
                                                    const SaveOptions& options = {});
  // Checks the checkpoint; then cancels all work, forgets any error, and rewinds the variables and
  // iterators in `state`, also on a server that has restarted. Returns as Restore in cc/checkpoint.
  absl::StatusOr<Value> Restore(const Scope& scope, const std::string& path, const Value& state,
                                const RestoreOptions& options = {});

  // Has a checkpoint of the job hold all that has committed, and gives its folder.
  absl::StatusOr<std::string> Checkpoint();
  Resumed resumed() const;
  // Compares all current copies of each shard at one cut, while work goes on. DATA_LOSS if two
  // differ. Gives a dict of how many "shards" and "copies" there are.
  absl::StatusOr<Value> CheckCopies();
  // Those since the last call, with `keep_warnings`.
  Warnings TakeWarnings();

  // A dict of counters, with the lists "workers", "servers" and "tables".
  Value Status() const;

  // For this package alone.
  coordinator::Core& core() const { return *core_; }

 private:
  ClusterCoordinator() = default;

  absl::Status Leave(bool say_goodbye);
  // Says whether a bar is shown.
  bool DrawProgress();
  // The core, as a pointer that keeps this alive.
  std::shared_ptr<coordinator::Core> KeptCore() { return {shared_from_this(), core_.get()}; }

  std::shared_ptr<coordinator::Core> core_;
  BackgroundSaves saves_;
  Mutex cluster_mutex_;
  std::shared_ptr<rpc::Cluster> cluster_ ABSL_GUARDED_BY(cluster_mutex_);  // Null once closed.
  int64_t watch_ = 0;
  std::atomic<bool> closing_{false};

  struct ShownProgress {
    explicit ShownProgress(const coordinator::ProgressMeter::Sample& first) : meter(first) {}

    coordinator::ProgressMeter meter;
    ProgressBar bar;
  };
  Mutex progress_mutex_;
  std::optional<ShownProgress> progress_ ABSL_GUARDED_BY(progress_mutex_);
};

}  // namespace shardwise

#endif  // SHARDWISE_CC_COORDINATOR_COORDINATOR_H_
