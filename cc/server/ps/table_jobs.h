// The work that requests do on a shard of a table.
//
// Whether a write needs new memory depends on what the table holds, which only its jobs may look
// at. So staging a write has a job too, which finds the room, and the write is acknowledged after
// that.

#ifndef SHARDWISE_CC_SERVER_PS_TABLE_JOBS_H_
#define SHARDWISE_CC_SERVER_PS_TABLE_JOBS_H_

#include <cstdint>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "cc/base/mutex.h"
#include "cc/base/segment_pool.h"
#include "cc/server/ps/jobs.h"
#include "cc/table/operations.h"

namespace shardwise::server {

// One attempt's writes to one shard of a table, until the attempt is decided. Writes may be added
// while a job reads through the earlier ones.
class StagedTableWrites {
 public:
  struct Write {
    TableWrite plan;
    Memory::Reservation memory;  // For all but its payloads, which carry their own.
    // Set for a copy that is being filled, where the write finds its room when it is applied.
    std::shared_ptr<const void> unreserved = nullptr;
  };

  // Adds nothing if it throws.
  void Add(std::shared_ptr<Write> write) ABSL_LOCKS_EXCLUDED(mutex_);
  size_t size() const ABSL_LOCKS_EXCLUDED(mutex_);
  int64_t cost() const ABSL_LOCKS_EXCLUDED(mutex_);

  // Only the shard's jobs may call the next two.

  // Applies none unless all have room.
  absl::Status ApplyTo(TableShard& table) const noexcept;
  // What the first `count` writes change. It never goes back to fewer.
  absl::StatusOr<const TableOverlay*> OverlayAfter(size_t count, const TableOptions& options,
                                                   Memory& memory);

 private:
  Write& at(size_t index) const ABSL_LOCKS_EXCLUDED(mutex_);

  mutable Mutex mutex_;
  std::vector<std::shared_ptr<Write>> writes_ ABSL_GUARDED_BY(mutex_);
  int64_t cost_ ABSL_GUARDED_BY(mutex_) = 0;
  TableOverlay overlay_;
  size_t overlaid_ = 0;
  std::vector<Memory::Reservation> overlay_memory_;
};

// Reads the table as it would be after the writes that `staged`, which may be null, has now. Rows
// are put in `parcel`.
absl::StatusOr<JobPtr> NewTableReadJob(Memory& memory, ShardPtr shard, const Operation& read,
                                       std::shared_ptr<StagedTableWrites> staged,
                                       std::shared_ptr<Parcel> parcel);

// Finds room for a staged write.
JobPtr NewReserveJob(ShardPtr shard, std::shared_ptr<StagedTableWrites::Write> write);

// Applies a write that is no part of a commit.
absl::StatusOr<JobPtr> NewTableWriteJob(ShardPtr shard, const Operation& write);

// Applies all that `staged` has when it runs.
JobPtr NewTableCommitJob(ShardPtr shard, std::shared_ptr<const StagedTableWrites> staged);

}  // namespace shardwise::server

#endif  // SHARDWISE_CC_SERVER_PS_TABLE_JOBS_H_
