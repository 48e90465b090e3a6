#include "cc/server/ps/shard_store.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "cc/base/status.h"
#include "cc/device/host.h"
#include "cc/server/ps/shard_snapshot.h"
#include "cc/server/ps/written_rows.h"

namespace shardwise::server {
namespace {

int64_t BytesOf(const Shard& shard) { return shard.memory.bytes() + shard.last_seen.bytes; }

}  // namespace

void Shard::Apply(const PlannedWrite& write, int32_t slot) noexcept {
  for (const std::weak_ptr<ShardSnapshot>& weak : snapshots) {
    if (const auto snapshot = weak.lock()) snapshot->Keep(write, slot);
  }
  if (const Tensor& target = array_at(slot); changed_rows && target.rank() > 0) {
    ForEachWrittenRange(target, write.prepared(), [&](int64_t begin, int64_t end) {
      if (end - begin == target.num_bytes()) return changed_rows->MarkAll();
      const int64_t row_bytes = target.num_bytes() / target.shape()[0];
      for (int64_t row = begin / row_bytes; row * row_bytes < end; ++row) changed_rows->Mark(row);
    });
  }
  if (IsGradient(write.prepared().info->code)) {
    ApplyGradient(array, *state, write.prepared());
  } else {
    write.ApplyTo(array_at(slot));
  }
  ++version;
}

absl::StatusOr<ShardPtr> ShardStore::Add(uint64_t id, const TensorSpec& spec,
                                         const std::optional<Optimizer>& optimizer) {
  SW_ASSIGN_OR_RETURN(int64_t bytes, CheckedByteSize(spec.shape, DTypeSize(spec.dtype)));
  if (optimizer) {
    SW_RETURN_IF_ERROR(CheckedByteSize({bytes, kMaxSlots + 2}).status());
    for (const StateArray& array : DescribeState(*optimizer, spec)) {
      bytes += NumElements(array.spec.shape) * DTypeSize(array.spec.dtype);
    }
  }
  auto shard = std::make_shared<Shard>();
  shard->id = id;
  shard->spec = spec;
  shard->optimizer = optimizer;
  SW_ASSIGN_OR_RETURN(shard->memory, memory_.ReserveShard(bytes));
  Put(shard);
  return shard;
}

absl::StatusOr<ShardPtr> ShardStore::AddTable(uint64_t id, const TableOptions& options) {
  auto shard = std::make_shared<Shard>();
  shard->id = id;
  const auto grant = [&memory = memory_](int64_t bytes) { return memory.ReserveShard(bytes); };
  SW_ASSIGN_OR_RETURN(shard->table, TableShard::Create(options, grant));
  Put(shard);
  return shard;
}

void ShardStore::Put(const ShardPtr& shard) {
  ShardPtr& place = shards_[shard->id];
  bytes_ += BytesOf(*shard) - (place != nullptr ? BytesOf(*place) : 0);
  place = shard;
  damage_.erase(shard->id);
}

bool ShardStore::Update(Shard& shard, const TableState& state) noexcept {
  const auto size = [](const TableState& of) {
    return std::tie(of.rows, of.bytes, of.admissions, of.evictions);
  };
  if (size(state) == size(shard.last_seen)) return false;
  const auto found = shards_.find(shard.id);
  if (found == shards_.end() || found->second.get() != &shard) return false;
  bytes_ += state.bytes - shard.last_seen.bytes;
  shard.last_seen = state;
  return true;
}

std::vector<Shard*> ShardStore::all() const {
  std::vector<Shard*> all;
  all.reserve(shards_.size());
  for (const auto& [id, shard] : shards_) all.push_back(shard.get());
  std::sort(all.begin(), all.end(), [](auto* a, auto* b) { return a->id < b->id; });
  return all;
}

ShardPtr ShardStore::FindOrNull(uint64_t id) const noexcept {
  const auto found = shards_.find(id);
  return found != shards_.end() ? found->second : nullptr;
}

void ShardStore::MarkAllDiverged() noexcept {
  for (const auto& [id, shard] : shards_) shard->diverged = true;
}

absl::StatusOr<ShardPtr> ShardStore::Find(uint64_t id) const {
  if (ShardPtr shard = FindOrNull(id)) return shard;
  if (const auto found = damage_.find(id); found != damage_.end()) return found->second;
  return absl::UnavailableError(
      "has restarted and lost this variable; restore it from a checkpoint, which a job does when "
      "its program is run again");
}

void ShardStore::Remove(uint64_t id) noexcept {
  damage_.erase(id);
  const auto found = shards_.find(id);
  if (found == shards_.end()) return;
  bytes_ -= BytesOf(*found->second);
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
