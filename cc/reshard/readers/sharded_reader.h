// Opens Shardwise's sharded folder.

#ifndef SHARDWISE_CC_RESHARD_READERS_SHARDED_READER_H_
#define SHARDWISE_CC_RESHARD_READERS_SHARDED_READER_H_

#include <string>

#include "absl/status/statusor.h"
#include "cc/fs/file.h"
#include "cc/reshard/readers/checkpoint.h"

namespace shardwise {

// Checks the manifest, and each file's size and header against it. By default the files stay open
// if they are few.
absl::StatusOr<Checkpoint> ReadShardedFolder(const std::string& path,
                                             File::Handle at_most = File::Handle::kKeep);

}  // namespace shardwise

#endif  // SHARDWISE_CC_RESHARD_READERS_SHARDED_READER_H_
