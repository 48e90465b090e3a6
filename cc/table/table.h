// A map from any 64-bit key to a row, in this process or in shards on parameter servers.
//
//   SW_ASSIGN_OR_RETURN(auto users, Table::Create({"users", DType::kFloat32, 32, adagrad}));
//   SW_RETURN_IF_ERROR(users->Assign(scope, keys, rows));
//
// Lookups and gradients are in cc/exchange, which treats tables and variables alike.

#ifndef SHARDWISE_CC_TABLE_TABLE_H_
#define SHARDWISE_CC_TABLE_TABLE_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "cc/base/value.h"
#include "cc/device/read_write_mutex.h"
#include "cc/device/storage.h"
#include "cc/table/operations.h"
#include "cc/table/options.h"

namespace shardwise {

// Thread-safe. Each call is atomic on each shard, and one that fails changes nothing. Keys are
// integers of any type and shape.
class Table final : public Object {
 public:
  // An operation of operations.h, for one shard.
  struct Task {
    int64_t shard;
    Operation operation;
  };

  // In this process, as one shard.
  static absl::StatusOr<std::shared_ptr<Table>> Create(TableOptions options);
  // On servers. `options` are complete.
  static std::shared_ptr<Table> FromShards(TableOptions options,
                                           std::vector<std::shared_ptr<Storage>> shards);

  const TableOptions& options() const { return options_; }
  int64_t num_shards() const { return is_local() ? 1 : static_cast<int64_t>(remote_.size()); }
  bool is_local() const { return local_ != nullptr; }
  // Empty for a local table.
  const std::vector<std::shared_ptr<Storage>>& remote_shards() const { return remote_; }

  // `rows` has the table's dtype, and the shape of `keys` and then dim. Of a repeated key's rows
  // the last counts.
  absl::Status Assign(const Scope& scope, const Tensor& keys, const Tensor& rows);
  // Also forgets their counts. A key that is absent is no error.
  absl::Status Remove(const Scope& scope, const Tensor& keys);
  absl::StatusOr<Tensor> Contains(const Scope& scope, const Tensor& keys);

  // All keys, rising as int64, and their rows. Or for `slot` 1, all their slots as bytes.
  absl::StatusOr<std::pair<Tensor, Tensor>> Export(const Scope& scope, int32_t slot = 0);
  absl::StatusOr<std::vector<TableState>> States(const Scope& scope);
  // The dict of sw_table_status.
  absl::StatusOr<Value> Status(const Scope& scope);

  // These are FAILED_PRECONDITION without an optimizer. The slots are in Export's order, in a dict.
  absl::Status CheckHasOptimizer() const;
  absl::Status SetLearningRate(const Scope& scope, double rate);
  absl::StatusOr<Value> Slots(const Scope& scope);

  // For exchanges and checkpoints.

  // All are reads, and each gives a tensor; or all are writes.
  absl::StatusOr<std::vector<Tensor>> Run(const Scope& scope, absl::Span<const Task> tasks);
  // A task for each shard, with its share of the keys and of the operands, which have an entry for
  // each key. Only a push goes to a shard that has none of them.
  static std::vector<Task> Deal(const DistinctKeys& distinct, const Operation& operation);
  // The same for a write whose int64 keys may repeat: the last of each counts.
  static absl::StatusOr<std::vector<Task>> DealByKey(Operation write, int64_t shards);
  absl::Status WriteByKey(const Scope& scope, Operation write);

  // The rest is only for a local table.

  // Shows `read` where each key's row is. Nothing writes to the table meanwhile.
  absl::Status ReadInPlace(Keys keys, Missing missing, RowNumbers& numbers,
                           absl::FunctionRef<absl::Status(const char* const* rows)> read) const;
  absl::StatusOr<TableWrite> Plan(Operation write, TableWrite::Shortcuts shortcuts = {});
  void Apply(TableWrite& write) noexcept;
  std::shared_ptr<TableSnapshot> Snapshot();
  // As TableSnapshot::Read. With `release`, nothing up to its end will be read again.
  absl::Status ReadSnapshot(TableSnapshot& snapshot, int32_t column, int64_t offset, int64_t size,
                            char* out, bool release);

  const char* type_name() const override { return "table"; }

 private:
  explicit Table(TableOptions options) : options_(std::move(options)) {}

  absl::StatusOr<std::vector<Tensor>> RunOnAll(const Scope& scope, const Operation& operation);
  absl::StatusOr<Tensor> KeysArgument(const Tensor& keys) const;

  const TableOptions options_;
  std::vector<std::shared_ptr<Storage>> remote_;
  std::unique_ptr<TableShard> local_;
  mutable ReadWriteMutex mutex_;  // Guards `local_`.
};

}  // namespace shardwise

#endif  // SHARDWISE_CC_TABLE_TABLE_H_
