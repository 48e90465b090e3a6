// Gives the shards of a variable or table their places, and makes the handles that use them.

#ifndef SHARDWISE_CC_COORDINATOR_OBJECTS_H_
#define SHARDWISE_CC_COORDINATOR_OBJECTS_H_

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "cc/coordinator/core.h"
#include "cc/coordinator/job/object_spec.h"
#include "cc/remote/storage.h"

namespace shardwise::coordinator {

// None of these may be called under the coordinator's lock, but for AddToCatalog, which needs it.

struct ShardSpec {
  TensorSpec spec;  // A table's has no rows.
  Shape offset;     // Within a variable.
  remote::Packed blank;
  int64_t bytes;
};
absl::StatusOr<std::vector<ShardSpec>> ShardsOf(const ObjectSpec& object);

// The members that are parameter servers.
int64_t CountServers(Core& core);

struct PlaceOptions {
  std::string server = {};  // Of each shard's first copy. By default the emptiest ones.
  bool one_copy = false;    // The others are left to refills.
  int64_t shard_bytes = 0;  // What each shard of a table is to get. It counts until CreateBlank.
};
// The shards go round the servers, and have no value yet. Waits for servers that are starting.
absl::StatusOr<PlacedObject> Place(Core& core, const ObjectSpec& object,
                                   const PlaceOptions& options = {});

// For a shard whose `servers` have been chosen.
void AddToCatalog(Core& core, const PlacedObject& object, size_t index, const ShardSpec& shard,
                  std::vector<Peer*> servers, bool has_value);

// A variable or a table. It keeps `core` alive.
absl::StatusOr<Value> Open(const CorePtr& core, const PlacedObject& object);

// Makes each of its shards, empty or zeros.
absl::Status CreateBlank(const Value& object);

}  // namespace shardwise::coordinator

#endif  // SHARDWISE_CC_COORDINATOR_OBJECTS_H_
