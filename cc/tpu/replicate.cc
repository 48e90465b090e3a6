#include "cc/tpu/replicate.h"

#include <thread>
#include <utility>

#include "cc/base/status.h"
#include "cc/collective/mesh_group.h"
#include "cc/context/frame.h"
#include "cc/dtensor/dtensor.h"

namespace shardwise {
namespace {

// What each local replica gets for one leaf of the inputs.
absl::StatusOr<std::vector<Value>> ShareOut(const Scope& scope, const Mesh& mesh,
                                            const Value& leaf) {
  const std::shared_ptr<DTensor> tensor = leaf.object<DTensor>();
  if (tensor == nullptr) {
    return std::vector<Value>(mesh.local_positions().size(),
                              leaf.is_tensor() ? Value(leaf.tensor().AsReadOnly()) : leaf);
  }
  if (tensor->layout().mesh() != mesh) {
    return InvalidArgument("an input is on mesh ", DescribeForRanks(tensor->layout().mesh()),
                           ", but the replicas are on ", DescribeForRanks(mesh),
                           "; relayout it first");
  }
  SW_ASSIGN_OR_RETURN(const std::vector<Tensor> components, tensor->Components(scope));
  std::vector<Value> shares;
  shares.reserve(components.size());
  for (const Tensor& component : components) shares.emplace_back(component.AsReadOnly());
  return shares;
}

absl::StatusOr<std::vector<Value>> InputsByReplica(const Scope& scope, const Mesh& mesh,
                                                   const Value& inputs) {
  std::vector<std::vector<Value>> leaves(mesh.local_positions().size());
  for (const Value& leaf : Flatten(inputs)) {
    SW_ASSIGN_OR_RETURN(std::vector<Value> shares, ShareOut(scope, mesh, leaf));
    for (size_t i = 0; i < leaves.size(); ++i) leaves[i].push_back(std::move(shares[i]));
  }
  std::vector<Value> nests(leaves.size());
  for (size_t i = 0; i < leaves.size(); ++i) {
    SW_ASSIGN_OR_RETURN(nests[i], PackAs(inputs, leaves[i]));
  }
  return nests;
}

absl::StatusOr<Value> CallInside(Replica& replica, const Function& function) {
  try {
    return function.Call(replica.Enter(), replica.inputs());
  } catch (const std::exception&) {
    return CurrentExceptionToStatus();
  }
}

// Joins its threads however the block is left.
class Threads {
 public:
  explicit Threads(size_t count) { threads_.reserve(count); }
  ~Threads() {
    for (std::thread& thread : threads_) thread.join();
  }

  template <typename Body>
  absl::Status Start(Body body) {
    try {
      threads_.emplace_back(std::move(body));
      return absl::OkStatus();
    } catch (const std::exception& error) {
      return Error(absl::StatusCode::kResourceExhausted, "cannot start a thread for it (",
                   error.what(), "); use a smaller mesh, or drive the replicas from one thread");
    }
  }

 private:
  std::vector<std::thread> threads_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Replicas>> Replicas::Create(const Scope& scope, const Mesh& mesh,
                                                           const Value& inputs,
                                                           Rendezvous::Exchanges exchanges) {
  const absl::StatusOr<std::vector<Value>> shares = InputsByReplica(scope, mesh, inputs);
  std::unique_ptr<Replicas> run(new Replicas);
  SW_ASSIGN_OR_RETURN(run->rendezvous_, Rendezvous::Create(mesh, exchanges, shares.status()));
  const Scope outer = WithFrame(scope, "replicate");
  for (const Value& share : *shares) {
    run->unopened_.push_back(
        std::make_shared<Replica>(run->rendezvous_, run->size(), outer, share));
  }
  return run;
}

Replicas::~Replicas() {
  // No one is left to join, and it may be Join that runs the exchanges between ranks.
  if (rendezvous_ != nullptr && GroupOf(rendezvous_->mesh()) != nullptr) Cancel();
}

absl::StatusOr<std::shared_ptr<Replica>> Replicas::Open(int64_t index) {
  if (index < 0 || index >= size()) {
    return InvalidArgument("this process has ", size(), " replicas, and none at index ", index);
  }
  const std::lock_guard<std::mutex> lock(mutex_);
  if (unopened_[index] == nullptr) {
    return FailedPrecondition("the replica at index ", index, " has already been opened");
  }
  return std::exchange(unopened_[index], nullptr);
}

void Replicas::Cancel() { rendezvous_->Cancel(absl::CancelledError("replicate was cancelled")); }

absl::StatusOr<std::vector<Value>> Replicate(const Scope& scope, const Function& function,
                                             const Mesh& mesh, const Value& inputs) {
  std::vector<absl::StatusOr<Value>> results(mesh.local_positions().size());
  {
    Threads threads(results.size());  // Outlives `run`, whose end would let them all finish.
    SW_ASSIGN_OR_RETURN(
        const std::unique_ptr<Replicas> run,
        Replicas::Create(scope, mesh, inputs, Rendezvous::Exchanges::kOnCreatingThread));
    for (int64_t i = 0; i < run->size(); ++i) {
      SW_ASSIGN_OR_RETURN(const std::shared_ptr<Replica> replica, run->Open(i));
      const auto body = [&function, replica, &result = results[i]] {
        result = CallInside(*replica, function);
        replica->Finish(result.status()).IgnoreError();  // The function may have done so itself.
      };
      if (run->size() == 1) {
        body();
      } else if (const absl::Status started = threads.Start(body); !started.ok()) {
        replica->Finish(started).IgnoreError();
      }
    }
    SW_RETURN_IF_ERROR(run->Join(absl::InfiniteDuration()).status());
  }
  std::vector<Value> values(results.size());
  for (size_t i = 0; i < results.size(); ++i) {
    SW_ASSIGN_OR_RETURN(values[i], std::move(results[i]));
  }
  return values;
}

}  // namespace shardwise
