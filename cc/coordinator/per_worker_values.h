// Something that each worker has its own of: a function's result, a variable or a dataset. As an
// argument it is the running worker's. It is built on workers that join, and rebuilt on those that
// restart; a failure to build it is silent until a function takes it.
//
//   SW_ASSIGN_OR_RETURN(auto dataset, PerWorkerValues::FromDataset(coordinator, rows, {true}));
//   SW_ASSIGN_OR_RETURN(auto batches, dataset->Iterate(scope));
//   SW_RETURN_IF_ERROR(coordinator->Schedule(step, Value::Tuple({Value(batches)})).status());

#ifndef SHARDWISE_CC_COORDINATOR_PER_WORKER_VALUES_H_
#define SHARDWISE_CC_COORDINATOR_PER_WORKER_VALUES_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "cc/base/value.h"
#include "cc/context/function.h"
#include "cc/context/scope.h"
#include "cc/coordinator/common/lease.h"
#include "cc/coordinator/common/options.h"
#include "cc/coordinator/common/run_plan.h"
#include "cc/coordinator/remote_value.h"
#include "cc/data/dataset.h"
#include "cc/data/iterator.h"
#include "proto/job/job.pb.h"

namespace shardwise {
namespace coordinator {
struct Call;
class Ledger;
}  // namespace coordinator

// Thread-safe. Making one does not block. The workers free theirs when nothing needs it.
class PerWorkerValues final : public Object, public std::enable_shared_from_this<PerWorkerValues> {
 public:
  // The numbers are those of the C ABI.
  enum class Kind : uint8_t { kValue = 1, kVariable = 2, kDataset = 3 };

  using Owner = std::shared_ptr<ClusterCoordinator>;
  using Result = absl::StatusOr<std::shared_ptr<PerWorkerValues>>;

  // What `function` returns on each worker.
  static Result FromFunction(const Owner& owner, const std::shared_ptr<Function>& function,
                             const Value& args);
  // A variable that starts as a copy of `initial`. Its updates are no part of any commit.
  static Result FromInitialValue(const Owner& owner, const Tensor& initial);
  // The dataset's arrays are shared, and reach each worker once.
  static Result FromDataset(const Owner& owner, const Dataset& dataset,
                            const PerWorkerDatasetOptions& options = {});
  // `function(context, args...)` must return the same dataset each time, and may not create
  // variables. Unless an element spec is given it is also called here, once.
  static Result FromDatasetFunction(const Owner& owner, const Scope& scope,
                                    const std::shared_ptr<Function>& function, const Value& args,
                                    const PerWorkerDatasetOptions& options = {});
  // INVALID_ARGUMENT unless these are Components() of per-worker values, one for each worker.
  static Result FromComponents(const std::vector<std::shared_ptr<RemoteValue>>& components);

  const char* type_name() const override { return "per_worker_values"; }
  Kind kind() const { return kind_; }
  const Owner& owner() const { return owner_; }

  // A tuple with a RemoteValue for each worker that the cluster has now.
  absl::StatusOr<Value> Components() const;
  // Likewise, for a fresh read. It waits for an absent worker up to the absence timeout.
  absl::StatusOr<Value> Read() const;
  // A list of the workers whose value was lost: they restarted, so that it started over, or left.
  absl::StatusOr<Value> LostWorkers() const;

  // A nest of specs: of a dataset's elements, of a variable, or of the first worker's value, which
  // alone needs waiting for.
  absl::StatusOr<std::optional<Value>> Spec(
      absl::Duration timeout = absl::InfiniteDuration()) const;

  // A fresh iterator over a dataset, to pass to functions or to save. FAILED_PRECONDITION while
  // tracing. In a job, one with a `name` goes on where that has got to.
  absl::StatusOr<std::shared_ptr<Iterator>> Iterate(const Scope& scope,
                                                    const std::string& name = "") const;

  // One for each slot of a dataset, and otherwise one.
  const std::vector<coordinator::LeasePtr>& leases() const { return leases_; }

 private:
  friend class ClusterCoordinator;
  friend class RemoteValue;

  PerWorkerValues(Owner owner, Kind kind) : owner_(std::move(owner)), kind_(kind) {}
  static Result Create(const Owner& owner, Kind kind, std::vector<coordinator::Call> builds);

  coordinator::RunPlan PlanRuns() const;
  coordinator::Ledger NewLedger() const;
  // As AttachPosition, for this dataset.
  absl::StatusOr<stored::Position> Attach(const std::string& name, stored::Position::Kind kind,
                                          int64_t length) const;
  // The number of a dataset's elements, if that is known here.
  std::optional<int64_t> KnownCount() const;
  // Likewise, but counted on a worker if need be. Nothing if time runs out.
  absl::StatusOr<std::optional<int64_t>> Count(absl::Duration timeout);

  const Owner owner_;
  const Kind kind_;
  std::vector<coordinator::LeasePtr> leases_;
  std::shared_ptr<const coordinator::Call> read_call_;
  std::optional<absl::StatusOr<Value>> spec_;  // Unless only a worker, or `dataset_`, knows.
  std::optional<Dataset> dataset_;             // As it is here, if it is.
  bool shard_ = false;
  uint64_t fingerprint_ = 0;
  mutable std::atomic<uint64_t> hash_of_arrays_{0};  // Until a name needs it.

  // Guarded by the coordinator's lock.
  std::shared_ptr<RemoteValue> count_;
};

}  // namespace shardwise

#endif  // SHARDWISE_CC_COORDINATOR_PER_WORKER_VALUES_H_
