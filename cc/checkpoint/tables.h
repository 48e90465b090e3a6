// A table in a checkpoint: plain tensors, as docs/formats.md lists them. Each column has the
// shards' entries one after another, and nothing else depends on the number of shards.

#ifndef SHARDWISE_CC_CHECKPOINT_TABLES_H_
#define SHARDWISE_CC_CHECKPOINT_TABLES_H_

#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "cc/checkpoint/shard_load.h"
#include "cc/reshard/readers/checkpoint.h"
#include "cc/table/table.h"

namespace shardwise {

// One shard of a table, for a save.
struct TableShardSource {
  TableState state;
  std::function<SourcePtr(const Column& column, const TensorSpec& spec)> column;
};

// From a snapshot, which is taken now. With `read_once`, that frees what has been read.
TableShardSource SnapshotOfLocalTable(const std::shared_ptr<Table>& table, bool read_once);
// From servers, a piece at a time, when its turn comes. That is ABORTED if a row has been removed
// by then.
absl::StatusOr<std::vector<TableShardSource>> LiveShardsOfTable(
    const Scope& scope, const std::shared_ptr<Table>& table);

absl::Status AddTableArrays(const std::string& name, const TableOptions& options,
                            absl::Span<const TableShardSource> shards,
                            std::vector<NamedArray>& arrays);

// All that can follow the name of a table, or of a variable with an optimizer, and a dot.
std::vector<const char*> AllPartNames();

// The tensors that `checkpoint` has of the table `name`.
std::vector<const NamedArray*> SavedPartsOfTable(const Checkpoint& checkpoint,
                                                 const std::string& name);

// The `count` entries of the tensors called `keys` and `rows`, for a table of any number of shards.
ShardLoad LoadOfRows(std::string keys, std::string rows, int64_t count);

// Assigns those rows, and then removes the keys of `stale` that were not among them. So a key
// that stays is never absent, even for a moment.
absl::Status OverwriteRows(const Scope& scope, Table& table, const Checkpoint& checkpoint,
                           const ShardLoad& rows, std::vector<int64_t> stale);

// Restores in steps, in bounded memory.
class TableRestore {
 public:
  // Checks all but the columns' elements, and changes nothing.
  static absl::StatusOr<TableRestore> Prepare(const Checkpoint& checkpoint, const std::string& name,
                                              std::shared_ptr<Table> table);

  // The table has an optimizer, whose state was not saved.
  bool starts_afresh() const { return starts_afresh_; }
  // What it takes from the checkpoint: its rows, and its counts.
  const std::vector<ShardLoad>& loads() const { return loads_; }

  // Empties the table, and gives it the saved tallies. The loads come next.
  absl::Status Reset(const Scope& scope) const;
  // For a table that is being served, in place of Reset and the loads: OverwriteRows. It restores
  // nothing else, so it suits only a table that has rows, and the saved initializer.
  absl::StatusOr<bool> CanOverwrite(const Scope& scope) const;
  absl::Status Overwrite(const Scope& scope, const Checkpoint& checkpoint) const;
  // After the loads: warns if it could not keep every row.
  absl::Status WarnOfLostRows(const Scope& scope, Warnings& warnings) const;

 private:
  absl::Status ReadState(const Checkpoint& checkpoint);

  std::string name_;
  std::shared_ptr<Table> table_;
  int64_t rows_ = 0;
  TableState state_;
  bool starts_afresh_ = false;
  std::vector<ShardLoad> loads_;
};

}  // namespace shardwise

#endif  // SHARDWISE_CC_CHECKPOINT_TABLES_H_
