// One attempt's writes to one shard of a variable, until the attempt is decided.

#ifndef SHARDWISE_CC_SERVER_PS_STAGED_WRITES_H_
#define SHARDWISE_CC_SERVER_PS_STAGED_WRITES_H_

#include <cstdint>
#include <map>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "cc/base/mutex.h"
#include "cc/device/planned_write.h"
#include "cc/server/ps/overlay.h"
#include "cc/server/ps/shard_store.h"
#include "cc/server/session/memory.h"

namespace shardwise::server {

struct StagedWrite {
  PlannedWrite plan;
  int32_t slot;
  Memory::Reservation memory;  // For all but its payloads, which carry their own.
};

// Writes may be added while a job of the shard reads through the earlier ones.
class StagedWrites {
 public:
  explicit StagedWrites(Memory& memory) : memory_(memory) {}

  // Adds nothing if it throws.
  void Add(std::unique_ptr<StagedWrite> write) ABSL_LOCKS_EXCLUDED(mutex_);
  // If `write` is the last one over again, counts that once more and returns true. That takes no
  // memory, so a function may count in a loop for as long as it likes.
  bool Repeat(const PlannedWrite& write, int32_t slot) ABSL_LOCKS_EXCLUDED(mutex_);
  // With the repeats.
  size_t size() const ABSL_LOCKS_EXCLUDED(mutex_);

  // About how many bytes these touch: applying all the writes, and the next read through them.
  int64_t cost_to_apply() const ABSL_LOCKS_EXCLUDED(mutex_);
  int64_t cost_to_read(const Shard& shard) const ABSL_LOCKS_EXCLUDED(mutex_);

  // Only the shard's jobs may call the next two.

  void ApplyTo(Shard& shard) const noexcept;
  // What `read`, of `bytes`, gives after the first `count` writes. Each write is applied once, to
  // an overlay. If others have changed the shard, the overlay is made afresh, but only once the
  // reads since the last time have cost as much. So a function takes linear time, and yet sees,
  // sooner or later, what others commit to the rows that it has written. Gradients are left out,
  // since they are for the values that the commit finds.
  absl::StatusOr<Tensor> Read(const Shard& shard, size_t count, const PreparedOperation& read,
                              int64_t bytes, int32_t slot = 0);

 private:
  // The writes so far, applied.
  struct View {
    View(Memory& memory, uint64_t shard_version) : overlay(memory), version(shard_version) {}

    Overlay overlay;
    uint64_t version;
    size_t writes = 0;
    int64_t cost_of_writes = 0;
    int64_t cost_of_reads = 0;
  };

  // A write and its repeats.
  struct Run {
    std::unique_ptr<StagedWrite> write;
    size_t end;  // The number of writes in this run and all before it.
  };

  const StagedWrite& at(size_t index) const ABSL_LOCKS_EXCLUDED(mutex_);

  Memory& memory_;
  mutable Mutex mutex_;
  std::vector<Run> runs_ ABSL_GUARDED_BY(mutex_);
  int64_t cost_ ABSL_GUARDED_BY(mutex_) = 0;
  // Whether each write names rows of the first axis.
  bool only_rows_ ABSL_GUARDED_BY(mutex_) = true;
  std::map<int32_t, std::unique_ptr<View>> views_;  // By slot. Only the shard's jobs touch them.
};

}  // namespace shardwise::server

#endif  // SHARDWISE_CC_SERVER_PS_STAGED_WRITES_H_
