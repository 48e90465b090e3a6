// What has changed in a shard of a table since some moment, for an increment of a checkpoint.

#ifndef SHARDWISE_CC_TABLE_CHANGES_H_
#define SHARDWISE_CC_TABLE_CHANGES_H_

#include <cstdint>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "cc/device/changed_rows.h"
#include "cc/table/key_index.h"
#include "cc/table/options.h"
#include "cc/table/snapshot.h"

namespace shardwise {

// Not thread-safe.
class TableChanges {
 public:
  // For a shard that is in `state` now.
  static absl::StatusOr<std::unique_ptr<TableChanges>> Create(const TableState& state,
                                                              MemorySource memory);

  // As TableSnapshot::Keep. `keys` are those of the shard's rows. False if memory has run out.
  bool Note(TableSnapshot::Change change, absl::Span<const uint32_t> numbers,
            const KeyIndex& keys) noexcept;

  int64_t steps_then() const { return steps_then_; }
  const ChangedRows& rows() const { return rows_; }
  const ChangedRows& counts() const { return counts_; }
  // The keys of that moment whose rows have since been removed, or moved to another number.
  Keys displaced_keys() const { return displaced_keys_; }

 private:
  TableChanges() = default;

  absl::Status AddDisplaced(int64_t key);

  MemorySource memory_;
  int64_t steps_then_ = 0;
  ChangedRows rows_;
  ChangedRows counts_;
  ChangedRows displaced_;
  std::vector<int64_t> displaced_keys_;
  ByteBudget::Reservation room_for_keys_;
};

}  // namespace shardwise

#endif  // SHARDWISE_CC_TABLE_CHANGES_H_
