// Reads the folders of torch.distributed.checkpoint, which hold each tensor as boxes.

#ifndef SHARDWISE_CC_RESHARD_READERS_DCP_READER_H_
#define SHARDWISE_CC_RESHARD_READERS_DCP_READER_H_

#include "absl/status/status.h"
#include "cc/reshard/readers/checkpoint.h"
#include "cc/reshard/readers/parts.h"

namespace shardwise {

inline constexpr char kDcpMetadataName[] = ".metadata";

// Fills in `folder` from its default form: a pickle of metadata, and .distcp files, each of which
// strings together what torch.save made of each box.
absl::Status ReadDcpFolder(const OpenOptions& options, Checkpoint& folder);

// The same from the safetensors files of HuggingFaceStorageWriter.
absl::Status JoinDcpSafetensors(const Parts& parts, Checkpoint& folder);

}  // namespace shardwise

#endif  // SHARDWISE_CC_RESHARD_READERS_DCP_READER_H_
