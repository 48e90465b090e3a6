// Reads a folder of per-rank files, whose layout the caller states.

#ifndef SHARDWISE_CC_RESHARD_READERS_RANK_READER_H_
#define SHARDWISE_CC_RESHARD_READERS_RANK_READER_H_

#include "absl/status/status.h"
#include "cc/reshard/readers/checkpoint.h"

namespace shardwise {

// Fills in `folder`, whose `files` are in order of rank.
absl::Status ReadRanks(const OpenOptions& options, Checkpoint& folder);

}  // namespace shardwise

#endif  // SHARDWISE_CC_RESHARD_READERS_RANK_READER_H_
