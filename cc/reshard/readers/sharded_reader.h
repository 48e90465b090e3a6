// Opens Shardwise's sharded folder.

#ifndef SHARDWISE_CC_RESHARD_READERS_SHARDED_READER_H_
#define SHARDWISE_CC_RESHARD_READERS_SHARDED_READER_H_

#include <string>

#include "absl/status/statusor.h"
#include "cc/reshard/readers/checkpoint.h"

namespace shardwise {

// Checks the manifest, and each file's size and header against it.
absl::StatusOr<Checkpoint> ReadShardedFolder(const std::string& path);

}  // namespace shardwise

#endif  // SHARDWISE_CC_RESHARD_READERS_SHARDED_READER_H_
