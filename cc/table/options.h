// What a table is made with, and the columns that follow from it.

#ifndef SHARDWISE_CC_TABLE_OPTIONS_H_
#define SHARDWISE_CC_TABLE_OPTIONS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "cc/base/value.h"
#include "cc/optim/optimizer.h"
#include "cc/table/initial_rows.h"

namespace shardwise {

inline constexpr int64_t kMaxTableDim = int64_t{1} << 20;
inline constexpr int64_t kMaxMinCount = INT32_MAX;
// Steps and ages stop here, so that their sums cannot overflow.
inline constexpr int64_t kMaxSteps = int64_t{1} << 61;

// An array with an entry for each row of a table, or for each key that is being counted.
struct Column {
  // These are an Operation's `slot`. The optimizer's slots are 1 and 2.
  enum Number : int32_t { kRows = 0, kKeys = 8, kAges, kCountedKeys, kCounts, kCountAges };

  bool is_of_counts() const { return number >= kCountedKeys; }
  int64_t entry_bytes() const { return NumElements(entry.shape) * DTypeSize(entry.dtype); }
  // Of `count` entries.
  TensorSpec spec(int64_t count) const;

  int32_t number;
  const char* name;
  TensorSpec entry;
};

struct TableOptions {
  // Checks them, and chooses the initializer if there is none. Errors name the table.
  static absl::StatusOr<TableOptions> Complete(TableOptions options, int64_t shards);
  // Those of one of `shards`, which has its share of `max_rows`.
  TableOptions ForShard(int64_t shards) const;

  // The form in which complete options travel.
  Value ToValue() const;
  static absl::StatusOr<TableOptions> FromValue(const Value& value);

  int64_t row_bytes() const { return dim * DTypeSize(dtype); }
  // "table 'name'", to begin a message.
  std::string label() const { return "table '" + name + "'"; }

  // Rows, slots and keys; ages if it evicts; and the counts if `min_count` needs them.
  std::vector<Column> columns() const;
  // The rows for `slot` 0, and otherwise all the slots together, as bytes.
  Column exported(int32_t slot) const;
  // INVALID_ARGUMENT if it has none with that number.
  absl::StatusOr<Column> column(int32_t number) const;

  std::string name = "Table";
  DType dtype = DType::kFloat32;
  int64_t dim = 0;
  std::optional<Optimizer> optimizer = std::nullopt;
  std::optional<RowRecipe> initializer = std::nullopt;
  bool initializer_is_default = false;  // Then a restore replaces it with the saved one.
  int64_t min_count = 1;
  int64_t ttl = 0;       // 0 is for ever.
  int64_t max_rows = 0;  // 0 is any number.
};

// All of a shard but its columns. It travels as these words.
struct TableState {
  absl::StatusOr<Tensor> ToTensor() const;
  static absl::StatusOr<TableState> FromTensor(const Tensor& tensor);

  int64_t rows = 0;
  int64_t counted = 0;     // Keys that have a count, and no row yet.
  int64_t bytes = 0;       // Of memory, with the index and the room to grow.
  int64_t admissions = 0;  // Rows that pushes have made.
  int64_t evictions = 0;   // Rows that `ttl` and `max_rows` have ended.
  int64_t steps = 0;
  int64_t moves = 0;  // Rises whenever an entry of the columns goes or changes its place.
  double learning_rate = 0;
  RowRecipe initializer;
};

// The state of a whole table, from those of its shards.
TableState Total(absl::Span<const TableState> shards);

}  // namespace shardwise

#endif  // SHARDWISE_CC_TABLE_OPTIONS_H_
