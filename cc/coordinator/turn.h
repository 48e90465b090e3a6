// What saves, restores, a job's checkpoints and comparisons of copies share. One runs at a time.

#ifndef SHARDWISE_CC_COORDINATOR_TURN_H_
#define SHARDWISE_CC_COORDINATOR_TURN_H_

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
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

// Calls `save(false)`, and then `save(true)` if a server had no room for its snapshot. That is to
// hold commits back, so that there is nothing to keep.
absl::Status HoldCommitsIfNoRoom(absl::FunctionRef<absl::Status(bool hold)> save);

}  // namespace shardwise::coordinator

#endif  // SHARDWISE_CC_COORDINATOR_TURN_H_
