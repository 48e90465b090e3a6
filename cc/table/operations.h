// The operations on a shard of a table, as one process and a server both run them. `indices` are
// int64 keys, on one axis, and those of a write are distinct.
//
//   Read                   Takes                              Gives
//   kTableLookup...        keys                               their rows
//   kTableContains         keys                               a bool for each
//   kTableState                                               a TableState
//   kTableExport           `slot` 0 for rows, 1 for slots     uint8: for each row, its key and
//   those kTableColumn           a `slot`; [first, count, moves]    those entries; ABORTED if they
//   moved
//
//   Write                  `value`                            `extra`, which is optional
//   kTableAssign           rows, or the entries of a `slot`   ages
//   kTableRemove
//   kTablePush             gradients, of SumType              int32: how often each key occurred
//   kTableSetCounts        int32 counts                       ages
//   kTableSetLearningRate  a float64, and no keys
//   kTableReset            a TableState, and no keys

#ifndef SHARDWISE_CC_TABLE_OPERATIONS_H_
#define SHARDWISE_CC_TABLE_OPERATIONS_H_

#include <cstdint>
#include <map>
#include <memory>
#include <optional>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "cc/device/operation.h"
#include "cc/table/shard.h"

namespace shardwise {

// What a lookup gives for a key that has no row. The numbers are part of the C ABI.
enum class Missing : int32_t { kInitial = 0, kZeros = 1, kError = 2 };

OpCode LookupCode(Missing missing);

// A write in three steps, of which the last cannot fail. It shares the operands, which nobody may
// change meanwhile.
class TableWrite {
 public:
  // What a caller in the shard's own process can give, to save work.
  struct Shortcuts {
    RowNumbers found;  // By a read of the same keys.
    // In the place of a push's gradients: a bag for each key, whose sum is known to be finite.
    std::shared_ptr<const Pooling> unsummed;
  };

  // Checks `write`, without touching any shard.
  static absl::StatusOr<TableWrite> Create(const TableOptions& options, Operation write,
                                           Shortcuts shortcuts = {});
  // Finds room in the shard, which it keeps until it is applied or destroyed.
  absl::Status Reserve(TableShard& shard);
  bool has_room() const { return room_.has_value(); }
  // Once, and only with room.
  void ApplyTo(TableShard& shard) noexcept;

  const Operation& operation() const { return operation_; }
  // About how many bytes of a shard it touches, and the memory that it holds besides the operands.
  int64_t cost() const { return cost_; }
  int64_t extra_bytes() const { return found_.numbers.num_bytes(); }

 private:
  TableWrite() = default;

  absl::Status Check(const TableOptions& options);

  Operation operation_;
  RowNumbers found_;
  std::shared_ptr<const Pooling> unsummed_;
  TableState state_;  // These two are for a reset.
  std::shared_ptr<const InitialRows> initial_rows_;
  std::optional<TableShard::Room> room_;
  int64_t cost_ = 0;
};

// What a function has assigned and removed, for its own reads to see before it commits. Evictions,
// like gradients, come only with the commit.
struct TableOverlay {
  struct Change {
    const char* row = nullptr;  // In a write's operand. Null if the key was removed.
    bool was_removed = false;   // So that it has new slots.
  };

  // `write` must outlive this.
  void Add(const TableOptions& options, const Operation& write);

  std::map<int64_t, Change> changes;
  std::optional<double> learning_rate;
  bool was_reset = false;  // Then no read can be answered.
};

// The rows of some keys, without a copy of those that are in the shard.
class FoundRows {
 public:
  // Good until the shard is next changed. NOT_FOUND, with a key, for Missing::kError.
  static absl::StatusOr<FoundRows> Create(const TableShard& shard, Keys keys, Missing missing,
                                          const TableOverlay* overlay,
                                          RowNumbers* numbers = nullptr);

  const char* const* rows() const { return addresses_.as<const char*>(); }

 private:
  Tensor addresses_;
  Tensor initial_rows_;
};

// Checks a read, and gives about how large its result is.
absl::StatusOr<int64_t> SizeOfRead(const TableOptions& options, const TableState& state,
                                   const Operation& read);

// The rows of a lookup are put in memory from `allocate`.
using Allocate = absl::FunctionRef<absl::StatusOr<Tensor>(DType, ShapeView)>;
absl::StatusOr<Tensor> ReadShard(const TableShard& shard, const Operation& read,
                                 const TableOverlay* overlay = nullptr,
                                 Allocate allocate = Tensor::Allocate);

}  // namespace shardwise

#endif  // SHARDWISE_CC_TABLE_OPERATIONS_H_
