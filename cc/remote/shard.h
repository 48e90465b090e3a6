// What a parameter server needs in order to make a shard's first value.

#ifndef SHARDWISE_CC_REMOTE_SHARD_H_
#define SHARDWISE_CC_REMOTE_SHARD_H_

#include "absl/status/statusor.h"
#include "cc/base/shape.h"
#include "cc/remote/codec.h"
#include "cc/values/initializer.h"

namespace shardwise::remote {

struct ShardRecipe {
  TensorSpec whole;
  Shape offset;
  Shape extents;
  Initializer initializer;
};

absl::StatusOr<Packed> PackShardRecipe(const ShardRecipe& recipe);
absl::StatusOr<ShardRecipe> UnpackShardRecipe(const Packed& packed);

}  // namespace shardwise::remote

#endif  // SHARDWISE_CC_REMOTE_SHARD_H_
