// Runs one function at every position of a mesh.
//
//   auto sum = Function::Create([](const Scope& scope, const Value& args) -> absl::StatusOr<Value>
//   {
//     const Tensor& shard = args.items()[0].tensor();
//     SW_ASSIGN_OR_RETURN(Tensor total,
//                         EnclosingTpuContext(scope)->Run({CollectiveKind::kAllReduce}, shard));
//     return Value(total);
//   });
//   SW_ASSIGN_OR_RETURN(auto totals, Replicate(scope, *sum, mesh, Value::Tuple({Value(dtensor)})));

#ifndef SHARDWISE_CC_TPU_REPLICATE_H_
#define SHARDWISE_CC_TPU_REPLICATE_H_

#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "cc/base/value.h"
#include "cc/collective/rendezvous.h"
#include "cc/context/function.h"
#include "cc/context/scope.h"
#include "cc/layout/mesh/mesh.h"
#include "cc/tpu/replica.h"

namespace shardwise {

// One run over a mesh, for a caller who brings the threads, or has just one: open each replica, do
// its work, finish it, and join. Thread-safe.
class Replicas {
 public:
  // Each replica gets `inputs` with a distributed tensor replaced by its own component (a sparse
  // one, made dense). Arrays are shared, not copied, and so are read-only. INVALID_ARGUMENT for a
  // tensor on another mesh. Collective if the mesh is on a group.
  static absl::StatusOr<std::unique_ptr<Replicas>> Create(
      const Scope& scope, const Mesh& mesh, const Value& inputs,
      Rendezvous::Exchanges exchanges = Rendezvous::Exchanges::kOnAnyThread);

  // Fails the replicas that were never opened, and on a group those that still run.
  ~Replicas();

  // How many replicas this process has, which may be none.
  int64_t size() const { return static_cast<int64_t>(unopened_.size()); }

  // The replica of mesh.local_positions()[index]. FAILED_PRECONDITION the second time.
  absl::StatusOr<std::shared_ptr<Replica>> Open(int64_t index);

  // Makes every collective that has not met, now or later, CANCELLED.
  void Cancel();

  // See Rendezvous::Join.
  absl::StatusOr<bool> Join(absl::Duration timeout) { return rendezvous_->Join(timeout); }

 private:
  Replicas() = default;

  std::shared_ptr<Rendezvous> rendezvous_;
  std::mutex mutex_;
  std::vector<std::shared_ptr<Replica>> unopened_;  // Null once opened.
};

// Calls `function` with each local replica's inputs as its arguments, each on a thread of its own
// (a lone replica on the caller's), and returns their results in mesh order. If any fails, returns
// the first failure, naming the replica, once all have ended. On a group it is collective, fails on
// all ranks or none, and talks to other ranks only on the calling thread.
absl::StatusOr<std::vector<Value>> Replicate(const Scope& scope, const Function& function,
                                             const Mesh& mesh, const Value& inputs);

}  // namespace shardwise

#endif  // SHARDWISE_CC_TPU_REPLICATE_H_
