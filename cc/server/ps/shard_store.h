// The shards that a parameter server holds.

#ifndef SHARDWISE_CC_SERVER_PS_SHARD_STORE_H_
#define SHARDWISE_CC_SERVER_PS_SHARD_STORE_H_

#include <cstdint>
#include <memory>
#include <unordered_map>

#include "absl/status/statusor.h"
#include "cc/base/tensor.h"
#include "cc/server/ps/executor.h"
#include "cc/server/session/memory.h"

namespace shardwise::server {

// Jobs keep it alive, so it may outlast its place in the store.
struct Shard : Executor::Strand {
  // Constant.
  TensorSpec spec;
  Memory::Reservation memory;

  // Only the shard's jobs touch these.
  Tensor array;          // Without a value until it is initialized, or if that failed.
  uint64_t version = 0;  // Rises with each change of the array.
};

using ShardPtr = std::shared_ptr<Shard>;

// Not thread-safe.
class ShardStore {
 public:
  explicit ShardStore(Memory& memory) : memory_(memory) {}

  // Reserves a shard's memory, and puts it in place of whatever had that id. A job must then give
  // it its array.
  absl::StatusOr<ShardPtr> Add(uint64_t id, const TensorSpec& spec);
  // UNAVAILABLE for one that is damaged or unknown.
  absl::StatusOr<ShardPtr> Find(uint64_t id) const;

  void Remove(uint64_t id) noexcept;
  // The same, unless the id has been given to another shard since.
  void Remove(uint64_t id, const Shard& shard) noexcept;
  // Frees the shard, and keeps `why` for whoever asks for it.
  void Damage(uint64_t id, absl::Status why);
  void Clear() noexcept;

  int64_t count() const { return static_cast<int64_t>(shards_.size()); }
  int64_t bytes() const { return bytes_; }

 private:
  Memory& memory_;
  std::unordered_map<uint64_t, ShardPtr> shards_;
  std::unordered_map<uint64_t, absl::Status> damage_;
  int64_t bytes_ = 0;
};

}  // namespace shardwise::server

#endif  // SHARDWISE_CC_SERVER_PS_SHARD_STORE_H_
