// Reads the files of a folder one by one, for the readers of each kind of folder.

#ifndef SHARDWISE_CC_RESHARD_READERS_PARTS_H_
#define SHARDWISE_CC_RESHARD_READERS_PARTS_H_

#include <vector>

#include "absl/status/statusor.h"
#include "cc/reshard/readers/checkpoint.h"

namespace shardwise {

using Parts = std::vector<Checkpoint>;

// A part for each of the folder's `files`. It also gathers their metadata and warnings in `folder`.
absl::StatusOr<Parts> ReadParts(Checkpoint& folder, const OpenOptions& options);

// RESOURCE_EXHAUSTED if they are too many for one folder.
absl::Status CheckFileCount(const std::string& folder, size_t count);

// Moves the parts' tensors, which are whole, into the folder. INVALID_ARGUMENT if two have one.
absl::Status AddDistinct(Parts parts, Checkpoint& folder);

}  // namespace shardwise

#endif  // SHARDWISE_CC_RESHARD_READERS_PARTS_H_
