// The one save or restore in progress, and what it holds up.
//
//   kIdle -- BeginSave ----> kSaving ---------------------------------- End --> kIdle
//   kIdle -- BeginRestore -> kChecking -- BeginWriting --> kRestoring -- End --> kIdle

#ifndef SHARDWISE_CC_COORDINATOR_SAVING_CHECKPOINTER_H_
#define SHARDWISE_CC_COORDINATOR_SAVING_CHECKPOINTER_H_

#include <cstdint>
#include <functional>
#include <thread>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "cc/coordinator/commits/catalog.h"
#include "cc/coordinator/common/trace.h"
#include "cc/rpc/clock.h"

namespace shardwise::coordinator {

// Not thread-safe.
class Checkpointer {
 public:
  enum class Phase : uint8_t {
    kIdle,
    kSaving,     // Work goes on, unless the save holds commits back.
    kChecking,   // A restore reads its checkpoint. Nothing has changed, and work goes on.
    kRestoring,  // It has cancelled all work and begun to write. No function is sent out.
  };

  // `rewind` cancels all work, and fences off the attempts from before it.
  Checkpointer(Catalog& catalog, Trace& trace, rpc::Clock& clock, std::function<void()> rewind)
      : catalog_(catalog), trace_(trace), clock_(clock), rewind_(std::move(rewind)) {}

  Phase phase() const { return phase_; }
  bool in_restore() const { return phase_ >= Phase::kChecking; }

  // These two need kIdle.
  void BeginSave();
  void BeginRestore(std::vector<uint64_t> shards);

  // For a save that cannot use snapshots: until its end no function commits, and only this thread
  // may write.
  void HoldCommits() { holder_ = std::this_thread::get_id(); }
  bool holds_commits() const { return holder_ != std::thread::id(); }
  bool holds_this_thread() const {
    return holds_commits() && holder_ != std::this_thread::get_id();
  }
  // Call it before any variable or iterator is set back. It rewinds, once in a restore.
  void BeginWriting();
  // Gives a restore's verdict. If it failed after it began to write, its shards are damaged.
  absl::Status Conclude(absl::Status outcome);
  // Returns to kIdle. A restore that was not concluded has failed.
  void End();

 private:
  Catalog& catalog_;
  Trace& trace_;
  rpc::Clock& clock_;
  const std::function<void()> rewind_;
  Phase phase_ = Phase::kIdle;
  std::thread::id holder_;
  absl::Duration start_;
  std::vector<uint64_t> shards_;  // Of a restore, until it is concluded.
};

}  // namespace shardwise::coordinator

#endif  // SHARDWISE_CC_COORDINATOR_SAVING_CHECKPOINTER_H_
