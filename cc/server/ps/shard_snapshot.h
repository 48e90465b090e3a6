// A shard of a variable or table as it was at one entry of the log, while commits to it go on.

#ifndef SHARDWISE_CC_SERVER_PS_SHARD_SNAPSHOT_H_
#define SHARDWISE_CC_SERVER_PS_SHARD_SNAPSHOT_H_

#include <cstdint>
#include <memory>
#include <vector>

#include "absl/status/status.h"
#include "cc/device/planned_write.h"
#include "cc/device/undo_log.h"
#include "cc/server/ps/shard_store.h"
#include "cc/server/ps/snapshot_changes.h"

namespace shardwise::server {

// Only its shard's jobs may call its methods. It may be destroyed on any thread.
class ShardSnapshot : public std::enable_shared_from_this<ShardSnapshot> {
 public:
  // What has changed is kept in `memory`.
  ShardSnapshot(ShardPtr shard, MemorySource memory)
      : shard_(std::move(shard)), memory_(std::move(memory)) {}

  const ShardPtr& shard() const { return shard_; }

  // Fixes the moment. It copies nothing.
  absl::Status Take();
  // Follows Take in the same job. As SNAPSHOT's fields of these names.
  void TakeChanges(uint64_t mark, uint64_t since) noexcept {
    changes_ = SnapshotChanges::Take(*shard_, mark, since, memory_);
  }
  remote::ShardChanges changes() const {
    return changes_ != nullptr ? changes_->summary() : remote::ShardChanges();
  }

  // `slot` is as in a SnapshotRead. With `release`, nothing before `offset` will be read again.
  absl::Status Read(int32_t slot, int64_t offset, int64_t size, bool release, char* out);
  // The same without a read, for a slot that has been read.
  void Release(int32_t slot, int64_t offset) noexcept;
  absl::StatusOr<TableState> TableStateThen() const;

  // For a variable's shard, before it applies `write` to the array `slot`.
  void Keep(const PlannedWrite& write, int32_t slot) noexcept;

 private:
  void KeepRows(int32_t slot, const PreparedOperation& write) noexcept;
  absl::Status CheckArray(int32_t slot) const;
  absl::Status ReadChanges(int32_t slot, int64_t offset, int64_t size, char* out);

  const ShardPtr shard_;
  const MemorySource memory_;
  std::vector<UndoLog> arrays_;  // A variable's, by slot.
  std::shared_ptr<TableSnapshot> table_;
  std::unique_ptr<SnapshotChanges> changes_;  // Null if they are not known.
};

}  // namespace shardwise::server

#endif  // SHARDWISE_CC_SERVER_PS_SHARD_SNAPSHOT_H_
