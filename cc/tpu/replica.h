// The replicate context: what one replica knows, and its way to the others.

#ifndef SHARDWISE_CC_TPU_REPLICA_H_
#define SHARDWISE_CC_TPU_REPLICA_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "cc/base/value.h"
#include "cc/collective/collective.h"
#include "cc/collective/rendezvous.h"
#include "cc/context/frame.h"
#include "cc/context/scope.h"
#include "cc/layout/mesh/mesh.h"

namespace shardwise {

// Thread-safe, and tied to no thread. It has one collective at a time. If it is destroyed before
// Finish, it fails, so that no other replica waits for it.
class Replica final : public std::enable_shared_from_this<Replica> {
 public:
  // `outer` is the scope around the context. See Replicas::Open.
  Replica(std::shared_ptr<Rendezvous> rendezvous, int64_t local_index, Scope outer, Value inputs);
  ~Replica();
  Replica(const Replica&) = delete;
  Replica& operator=(const Replica&) = delete;

  const Mesh& mesh() const { return rendezvous_->mesh(); }
  int64_t id() const { return id_; }  // Its position in the mesh.
  const Shape& coordinates() const { return coordinates_; }
  const std::string& device() const { return mesh().device(id_); }
  int64_t local_index() const { return local_index_; }  // Among this process's replicas.

  // The run's inputs, with each distributed tensor replaced by this replica's component.
  const Value& inputs() const { return inputs_; }

  // The scope for this replica's work. In it, this is the enclosing context, the current device is
  // the replica's, and distributed variables resolve to its components (their Handle is the
  // replicated one).
  Scope Enter();
  const Scope& outer() const { return outer_; }

  // Runs a collective and waits for its result, a new array. See Collective and Rendezvous.
  absl::StatusOr<Tensor> Run(const Collective& collective, Tensor input = {});

  // The same in two steps, neither of which need block.
  absl::Status Start(const Collective& collective, Tensor input = {});
  absl::StatusOr<std::optional<Tensor>> Wait(absl::Duration timeout);

  // Ends the replica with `status`. FAILED_PRECONDITION the second time.
  absl::Status Finish(absl::Status status);

 private:
  const std::shared_ptr<Rendezvous> rendezvous_;
  const int64_t local_index_;
  const int64_t id_;
  const Shape coordinates_;
  const Scope outer_;
  const Value inputs_;
};

// The innermost replicate context, through any scopes and frames inside it, or null.
std::shared_ptr<Replica> EnclosingTpuContext(const Scope& scope);

// The same with the frame that it lies directly in. All replicas of a run share that frame.
struct ContextAndFrame {
  std::shared_ptr<Replica> context;
  std::shared_ptr<Frame> frame;
};
ContextAndFrame EnclosingTpuContextAndFrame(const Scope& scope);

// `scope` without its innermost replicate context, so that the context's parent encloses it. The
// scopes entered since, and the frame, stay. Without a context, `scope` itself.
Scope OutsideOrSkipTpuContext(const Scope& scope);

}  // namespace shardwise

#endif  // SHARDWISE_CC_TPU_REPLICA_H_
