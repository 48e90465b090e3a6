// What has changed in a shard between two snapshots, for an increment of a checkpoint.

#ifndef SHARDWISE_CC_SERVER_PS_SNAPSHOT_CHANGES_H_
#define SHARDWISE_CC_SERVER_PS_SNAPSHOT_CHANGES_H_

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "cc/remote/transfer.h"
#include "cc/server/ps/shard_store.h"

namespace shardwise::server {

// Not thread-safe.
class SnapshotChanges {
 public:
  // Has the shard track its changes afresh, under the name `mark`, if there is memory for that.
  // Returns what it has tracked so far, or null unless that is all since the mark `since`.
  static std::unique_ptr<SnapshotChanges> Take(Shard& shard, uint64_t mark, uint64_t since,
                                               const MemorySource& memory) noexcept;

  remote::ShardChanges summary() const;
  // Of the rows that have changed, or of a table's counts. Rising.
  absl::StatusOr<absl::Span<const uint32_t>> Numbers(bool of_counts);
  // Bytes of one of the lists in cc/remote/transfer.h. The range is not negative.
  absl::Status ReadList(int32_t slot, int64_t offset, int64_t size, char* out);

 private:
  // Of rows or of counts.
  struct List {
    const ChangedRows* changed = nullptr;
    int64_t length = 0;
    std::optional<std::vector<uint32_t>> numbers = {};  // Made when they are first read.
    ByteBudget::Reservation room = {};
  };

  MemorySource memory_;
  std::optional<ChangedRows> variable_;  // One of these two.
  std::unique_ptr<TableChanges> table_;
  std::array<List, 2> lists_;
  int64_t steps_ = 0;
};

}  // namespace shardwise::server

#endif  // SHARDWISE_CC_SERVER_PS_SNAPSHOT_CHANGES_H_
