// Reads a folder of any kind.

#ifndef SHARDWISE_CC_RESHARD_READERS_FOLDER_READER_H_
#define SHARDWISE_CC_RESHARD_READERS_FOLDER_READER_H_

#include <string>

#include "absl/status/statusor.h"
#include "cc/reshard/readers/checkpoint.h"

namespace shardwise {

// `index`, unless empty, is the name of the index to go by.
absl::StatusOr<Checkpoint> ReadFolder(const std::string& path, const OpenOptions& options,
                                      const std::string& index = "");

}  // namespace shardwise

#endif  // SHARDWISE_CC_RESHARD_READERS_FOLDER_READER_H_
