// What a parameter server needs in order to make a shard's first value.

#ifndef SHARDWISE_CC_REMOTE_SHARD_H_
#define SHARDWISE_CC_REMOTE_SHARD_H_

#include <optional>
#include <variant>

#include "absl/status/statusor.h"
#include "cc/base/shape.h"
#include "cc/remote/codec.h"
#include "cc/table/options.h"
#include "cc/values/initializer.h"

namespace shardwise::remote {

struct ShardRecipe {
  TensorSpec whole;
  Shape offset;
  Shape extents;
  Initializer initializer;
  std::optional<Optimizer> optimizer = std::nullopt;
};

absl::StatusOr<Packed> PackShardRecipe(const ShardRecipe& recipe);
// `options` are the shard's own.
absl::StatusOr<Packed> PackTableRecipe(const TableOptions& options);

using AnyRecipe = std::variant<ShardRecipe, TableOptions>;
absl::StatusOr<AnyRecipe> UnpackRecipe(const Packed& packed);

}  // namespace shardwise::remote

#endif  // SHARDWISE_CC_REMOTE_SHARD_H_
