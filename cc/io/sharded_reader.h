// Opens Shardwise's sharded folder.

#ifndef SHARDWISE_CC_IO_SHARDED_READER_H_
#define SHARDWISE_CC_IO_SHARDED_READER_H_

#include <string>

#include "absl/status/statusor.h"
#include "cc/io/checkpoint.h"

namespace shardwise {

// Checks the manifest, and each file's size and header against it.
absl::StatusOr<Checkpoint> ReadShardedFolder(const std::string& path);

}  // namespace shardwise

#endif  // SHARDWISE_CC_IO_SHARDED_READER_H_
