// A shard of a table as it was at one moment, while writes to it go on.

#ifndef SHARDWISE_CC_TABLE_SNAPSHOT_H_
#define SHARDWISE_CC_TABLE_SNAPSHOT_H_

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "cc/device/undo_log.h"
#include "cc/table/options.h"

namespace shardwise {

class TableShard;

// TableShard::Snapshot makes one. Its methods must not run beside a write to the shard, nor beside
// each other on one column. It may be destroyed at any time.
class TableSnapshot {
 public:
  // Which columns of a row or a count a write is about to change.
  enum class Change : uint8_t { kValues, kRowsOnly, kAllOfARow, kAllOfACount };

  TableSnapshot(const TableShard& shard, const MemorySource& memory);

  const TableState& state() const { return state_; }

  // Copies bytes of a column. RESOURCE_EXHAUSTED if there was no room for what has changed.
  absl::Status Read(const TableShard& shard, int32_t column, int64_t offset, int64_t size,
                    char* out) const;
  // The same for the entries with these numbers, which rise.
  absl::Status Gather(const TableShard& shard, int32_t column, absl::Span<const uint32_t> numbers,
                      char* out) const;
  // As UndoLog::Release.
  void Release(int32_t column, int64_t offset) noexcept;

  // For the shard, before it changes the records with these numbers. Absent ones are passed over.
  void Keep(const TableShard& shard, Change change, absl::Span<const uint32_t> numbers) noexcept;

 private:
  struct KeptColumn {
    Column column;
    int64_t entry_bytes;
    UndoLog log;
  };

  absl::StatusOr<const KeptColumn*> Find(const TableShard& shard, int32_t column) const;

  const TableState state_;
  std::vector<KeptColumn> columns_;
};

}  // namespace shardwise

#endif  // SHARDWISE_CC_TABLE_SNAPSHOT_H_
