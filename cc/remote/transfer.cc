#include "cc/remote/transfer.h"

namespace shardwise::remote {

void ToWire(const ShardLoad& load, wire::Transfer::Load* out) {
  for (const auto& [slot, name] : load.parts) {
    out->add_slots(slot);
    out->add_names(name);
  }
  for (const int64_t start : load.region.offset) out->add_offset(start);
  for (const int64_t extent : load.region.extents) out->add_extents(extent);
  out->set_table_shard(load.table_shard);
  out->set_table_shards(load.table_shards);
}

absl::StatusOr<ShardLoad> FromWire(const wire::Transfer::Load& load) {
  if (load.slots_size() != load.names_size() || load.table_shards() > int64_t{1} << 20) {
    return absl::DataLossError("a message about a checkpoint is damaged");
  }
  ShardLoad result = {{},
                      {Shape(load.offset().begin(), load.offset().end()),
                       Shape(load.extents().begin(), load.extents().end())},
                      load.table_shard(),
                      load.table_shards()};
  for (int i = 0; i < load.slots_size(); ++i)
    result.parts.push_back({load.slots(i), load.names(i)});
  return result;
}

}  // namespace shardwise::remote
