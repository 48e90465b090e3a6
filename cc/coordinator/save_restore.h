// What a job's checkpoints share with the program's own saves and restores.

#ifndef SHARDWISE_CC_COORDINATOR_SAVE_RESTORE_H_
#define SHARDWISE_CC_COORDINATOR_SAVE_RESTORE_H_

#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "cc/checkpoint/checkpoint.h"
#include "cc/coordinator/core.h"

namespace shardwise::coordinator {

// Holds the checkpointer for one save or restore.
class Turn {
 public:
  explicit Turn(Core& core) : core_(core) {}
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;
  ~Turn();

  // Waits for any other to end, and then calls `begin`.
  absl::Status Take(absl::FunctionRef<void(Checkpointer&)> begin);
  absl::Status TakeToSave() {
    return Take([](Checkpointer& checkpointer) { checkpointer.BeginSave(); });
  }

 private:
  Core& core_;
  bool taken_ = false;
};

// Calls `work` again for as long as it is UNAVAILABLE and copies have been taken out meanwhile.
absl::Status RepeatIfCopiesAreLost(Core& core, absl::FunctionRef<absl::Status()> work);

// As ClusterCoordinator::Restore.
absl::StatusOr<Value> RestoreOn(Core& core, const Scope& scope, const std::string& path,
                                const Value& state, const RestoreOptions& options);

}  // namespace shardwise::coordinator

#endif  // SHARDWISE_CC_COORDINATOR_SAVE_RESTORE_H_
