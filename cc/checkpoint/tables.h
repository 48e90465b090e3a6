// A table in a checkpoint: plain tensors, as docs/formats.md lists them. Each column has the
// shards' entries one after another, and nothing else depends on the number of shards.

#ifndef SHARDWISE_CC_CHECKPOINT_TABLES_H_
#define SHARDWISE_CC_CHECKPOINT_TABLES_H_

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "cc/reshard/readers/checkpoint.h"
#include "cc/table/table.h"

namespace shardwise {

// The columns are read from the table a piece at a time, when their turn comes. That is ABORTED if
// a row has been removed by then.
absl::Status AddTableArrays(const Scope& scope, const std::string& name,
                            const std::shared_ptr<Table>& table, std::vector<NamedArray>& arrays);

// The tensors that `checkpoint` has of the table `name`.
std::vector<const NamedArray*> SavedPartsOfTable(const Checkpoint& checkpoint,
                                                 const std::string& name);

// Restores in two halves, in bounded memory. Its arguments must outlive it.
class TableRestore {
 public:
  // Reads and checks all that is needed, and changes nothing.
  static absl::StatusOr<TableRestore> Prepare(const Checkpoint& checkpoint, const std::string& name,
                                              std::shared_ptr<Table> table, Progress& progress);

  // The table has an optimizer, whose state was not saved.
  bool starts_afresh() const { return starts_afresh_; }

  // Replaces all that the table holds. Warns if it cannot keep every row.
  absl::Status Apply(const Scope& scope, Warnings* warnings) const;

 private:
  // Columns of one length, which are read side by side.
  struct Columns {
    int64_t length = 0;
    SourcePtr keys;
    SourcePtr ages;  // May be null.
    std::vector<std::pair<Column, SourcePtr>> values;
  };

  absl::Status ReadState(const Checkpoint& checkpoint, int64_t rows);
  absl::Status Fill(const Scope& scope, const Columns& columns) const;

  std::string name_;
  std::shared_ptr<Table> table_;
  TableState state_;
  bool starts_afresh_ = false;
  Columns rows_;
  Columns counts_;
};

}  // namespace shardwise

#endif  // SHARDWISE_CC_CHECKPOINT_TABLES_H_
