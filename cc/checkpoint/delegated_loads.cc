#include "cc/checkpoint/delegated_loads.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "cc/base/status.h"
#include "cc/values/variable.h"

namespace shardwise {
namespace {

// Nothing if the position holds several boxes.
std::optional<Region> BoxAt(const Layout& layout, ShapeView shape, int64_t position) {
  Region box = {Shape(shape.size(), 0), layout.ShapeAt(shape, position)};
  for (int axis = 0; box.size() > 0 && axis < layout.rank(); ++axis) {
    const AxisRanges ranges = layout.Ranges(axis, shape[axis], layout.ShardIndex(position, axis));
    if (ranges.size() != 1) return std::nullopt;
    box.offset[axis] = ranges[0].offset;
  }
  return box;
}

}  // namespace

bool DelegatedLoads::TakeArray(const NamedArray& array, const Layout& layout,
                               absl::Span<const std::shared_ptr<AbstractVariable>> shards) {
  if (servers_ == nullptr || static_cast<int64_t>(shards.size()) != layout.num_positions())
    return false;
  std::vector<ServerLoaders::Job> jobs;
  for (int64_t position = 0; position < layout.num_positions(); ++position) {
    const auto* variable = dynamic_cast<const Variable*>(shards[position].get());
    if (variable == nullptr || variable->storage() == nullptr) return false;
    const auto [shard, slot] = variable->storage()->owner();
    std::optional<Region> box = BoxAt(layout, array.spec.shape, position);
    if (!box || !servers_->CanLoad(*shard)) return false;
    jobs.push_back({shard, {{{slot, array.name}}, *std::move(box)}});
  }
  jobs_.insert(jobs_.end(), jobs.begin(), jobs.end());
  return true;
}

bool DelegatedLoads::TakeTable(const Table& table, absl::Span<const ShardLoad> loads) {
  const auto& shards = table.remote_shards();
  const auto can_load = [&](const auto& shard) { return servers_->CanLoad(*shard); };
  if (servers_ == nullptr || shards.empty() || !std::all_of(shards.begin(), shards.end(), can_load))
    return false;
  for (const ShardLoad& whole : loads) {
    const NamedArray& keys = *checkpoint_.Find(whole.parts[0].name);
    std::vector<Region> saved;
    int64_t entries = 0;
    for (int64_t position = 0; position < keys.layout.num_positions(); ++position) {
      const std::optional<Region> run = BoxAt(keys.layout, keys.spec.shape, position);
      if (!run || (run->size() > 0 && run->offset[0] != entries)) break;
      entries += saved.emplace_back(*run).size();
    }
    const bool guesses = saved.size() == shards.size() && entries == whole.region.size();
    if (guesses) guesses_.push_back({jobs_.size(), jobs_.size() + shards.size(), whole.region});
    for (int64_t shard = 0; shard < table.num_shards(); ++shard) {
      jobs_.push_back(
          {shards[shard].get(),
           {whole.parts, guesses ? saved[shard] : whole.region, shard, table.num_shards()}});
    }
  }
  return true;
}

absl::Status DelegatedLoads::Check(Progress& progress) {
  if (jobs_.empty()) return absl::OkStatus();
  SW_ASSIGN_OR_RETURN(const std::vector<int64_t> foreign_keys, servers_->Check(jobs_, progress));
  // Between them they have checked every byte, so a wrong guess needs no second check.
  for (const auto& [first, end, whole] : guesses_) {
    const bool was_right = std::all_of(&foreign_keys[first], foreign_keys.data() + end,
                                       [](int64_t count) { return count == 0; });
    for (size_t job = first; !was_right && job < end; ++job) jobs_[job].load.region = whole;
  }
  return absl::OkStatus();
}

absl::Status DelegatedLoads::Load() const {
  return jobs_.empty() ? absl::OkStatus() : servers_->Load(jobs_);
}

}  // namespace shardwise
