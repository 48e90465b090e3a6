// The shards that a parameter server holds.

#ifndef SHARDWISE_CC_SERVER_PS_SHARD_STORE_H_
#define SHARDWISE_CC_SERVER_PS_SHARD_STORE_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <unordered_map>
#include <vector>

#include "absl/status/statusor.h"
#include "cc/base/tensor.h"
#include "cc/device/changed_rows.h"
#include "cc/device/planned_write.h"
#include "cc/optim/state.h"
#include "cc/server/ps/executor.h"
#include "cc/server/session/memory.h"
#include "cc/table/shard.h"

namespace shardwise::server {

class ShardSnapshot;

// Of a variable or of a table. Jobs keep it alive, so it may outlast its place in the store.
struct Shard : Executor::Strand {
  // A variable's array, or one of its optimizer's.
  const Tensor& array_at(int32_t slot) const { return slot == 0 ? array : state->array(slot); }
  // Applies a write to that array, or a gradient.
  void Apply(const PlannedWrite& write, int32_t slot) noexcept;

  // Constant.
  uint64_t id = 0;
  TensorSpec spec;
  std::optional<Optimizer> optimizer;
  Memory::Reservation memory;  // A table reserves its own as it grows.

  // Only the shard's jobs touch these, but for a table's options.
  Tensor array;  // Without a value until it is initialized, or if that failed.
  std::optional<OptimizerState> state;
  uint64_t version = 0;                                 // Rises with each change of the arrays.
  std::vector<std::weak_ptr<ShardSnapshot>> snapshots;  // Of the arrays.
  std::unique_ptr<TableShard> table;                    // If set, it has no arrays.
  // The name of the moment since which it has tracked its changes, and a variable's.
  uint64_t mark = 0;
  std::optional<ChangedRows> changed_rows;

  // The server's lock guards these.
  TableState last_seen;        // A table's, after its last job.
  uint64_t min_placement = 0;  // An earlier placement knew nothing of this copy.
  bool diverged = false;       // It may lack a commit, so no later coordinator may use it.
};

using ShardPtr = std::shared_ptr<Shard>;

// Not thread-safe.
class ShardStore {
 public:
  explicit ShardStore(Memory& memory) : memory_(memory) {}

  // Reserves a shard's memory, and puts it in place of whatever had that id. A job must then give
  // it its array.
  absl::StatusOr<ShardPtr> Add(uint64_t id, const TensorSpec& spec,
                               const std::optional<Optimizer>& optimizer = std::nullopt);
  // The same for an empty table, which needs no job.
  absl::StatusOr<ShardPtr> AddTable(uint64_t id, const TableOptions& options);
  // UNAVAILABLE for one that is damaged or unknown.
  absl::StatusOr<ShardPtr> Find(uint64_t id) const;
  ShardPtr FindOrNull(uint64_t id) const noexcept;

  void Remove(uint64_t id) noexcept;
  // The same, unless the id has been given to another shard since.
  void Remove(uint64_t id, const Shard& shard) noexcept;
  // Frees the shard, and keeps `why` for whoever asks for it.
  void Damage(uint64_t id, absl::Status why);
  void Clear() noexcept;
  void MarkAllDiverged() noexcept;

  // Notes a table's state. True if it is still in the store, and its size has changed.
  bool Update(Shard& shard, const TableState& state) noexcept;
  // In order of id.
  std::vector<Shard*> all() const;

  int64_t count() const { return static_cast<int64_t>(shards_.size()); }
  int64_t bytes() const { return bytes_; }

 private:
  void Put(const ShardPtr& shard);

  Memory& memory_;
  std::unordered_map<uint64_t, ShardPtr> shards_;
  std::unordered_map<uint64_t, absl::Status> damage_;
  int64_t bytes_ = 0;
};

}  // namespace shardwise::server

#endif  // SHARDWISE_CC_SERVER_PS_SHARD_STORE_H_
