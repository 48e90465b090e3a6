#include "cc/server/ps/shard_store.h"

#include <utility>

#include "cc/base/status.h"

namespace shardwise::server {

absl::StatusOr<ShardPtr> ShardStore::Add(uint64_t id, const TensorSpec& spec) {
  SW_ASSIGN_OR_RETURN(const int64_t bytes, CheckedByteSize(spec.shape, DTypeSize(spec.dtype)));
  auto shard = std::make_shared<Shard>();
  shard->spec = spec;
  SW_ASSIGN_OR_RETURN(shard->memory, memory_.ReserveShard(bytes));
  ShardPtr& place = shards_[id];
  bytes_ += bytes - (place != nullptr ? place->memory.bytes() : 0);
  place = shard;
  damage_.erase(id);
  return shard;
}

absl::StatusOr<ShardPtr> ShardStore::Find(uint64_t id) const {
  if (const auto found = shards_.find(id); found != shards_.end()) return found->second;
  if (const auto found = damage_.find(id); found != damage_.end()) return found->second;
  return absl::UnavailableError(
      "has restarted and lost this variable; restore it from a checkpoint");
}

void ShardStore::Remove(uint64_t id) noexcept {
  damage_.erase(id);
  const auto found = shards_.find(id);
  if (found == shards_.end()) return;
  bytes_ -= found->second->memory.bytes();
  shards_.erase(found);
}

void ShardStore::Remove(uint64_t id, const Shard& shard) noexcept {
  const auto found = shards_.find(id);
  if (found != shards_.end() && found->second.get() == &shard) Remove(id);
}

void ShardStore::Damage(uint64_t id, absl::Status why) {
  Remove(id);
  damage_[id] = std::move(why);
}

void ShardStore::Clear() noexcept {
  shards_.clear();
  damage_.clear();
  bytes_ = 0;
}

}  // namespace shardwise::server
