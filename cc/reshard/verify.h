// Checks every byte of a checkpoint, in bounded memory.

#ifndef SHARDWISE_CC_RESHARD_VERIFY_H_
#define SHARDWISE_CC_RESHARD_VERIFY_H_

#include "absl/status/status.h"
#include "cc/reshard/readers/checkpoint.h"

namespace shardwise {

// Reads every shard, and checks each checksum and that copies agree. If `against` is not null, it
// is checked too and must have the same names, dtypes, shapes and bits. Blocks. A failed check is
// DATA_LOSS. Gives the report that sw_checkpoint_verify describes.
absl::StatusOr<Value> VerifyCheckpoint(const Checkpoint& checkpoint,
                                       const Checkpoint* against = nullptr,
                                       const ProgressCallback& progress = nullptr);

}  // namespace shardwise

#endif  // SHARDWISE_CC_RESHARD_VERIFY_H_
