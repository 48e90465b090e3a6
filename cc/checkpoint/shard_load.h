// What one shard of a variable or table takes from a checkpoint, as plain data. Whoever sees the
// checkpoint can carry it out: the process that restores, or the server that has the shard.

#ifndef SHARDWISE_CC_CHECKPOINT_SHARD_LOAD_H_
#define SHARDWISE_CC_CHECKPOINT_SHARD_LOAD_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "cc/device/operation.h"
#include "cc/reshard/readers/checkpoint.h"

namespace shardwise {

struct ShardLoad {
  struct Part {
    int32_t slot;      // As in an Operation.
    std::string name;  // Of a tensor.
  };

  bool is_table() const { return table_shards > 0; }

  // A variable has one. A table has columns that are read side by side: keys first, and the rows
  // before their slots.
  std::vector<Part> parts;
  // A variable's box. For a table it has one axis, and is a run of entries.
  Region region;
  // Which of how many shards of a table it is for.
  int64_t table_shard = 0;
  int64_t table_shards = 0;
};

// Reads and checks it all, in bounded memory, and gives `write` the operations that put it in
// place. A table's may have keys that repeat, or are other shards'. Returns how many are the
// latter.
absl::StatusOr<int64_t> RunShardLoad(const Checkpoint& checkpoint, const ShardLoad& load,
                                     Progress& progress,
                                     absl::FunctionRef<absl::Status(const Operation&)> write);

// Only reads and checks.
absl::StatusOr<int64_t> CheckShardLoad(const Checkpoint& checkpoint, const ShardLoad& load,
                                       Progress& progress);

}  // namespace shardwise

#endif  // SHARDWISE_CC_CHECKPOINT_SHARD_LOAD_H_
