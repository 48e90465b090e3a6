#include "cc/remote/shard.h"

#include <utility>

#include "cc/base/status.h"

namespace shardwise::remote {

absl::StatusOr<Packed> PackShardRecipe(const ShardRecipe& recipe) {
  const DType dtype = recipe.whole.dtype;
  return Pack(Value::Tuple({Value(recipe.whole), Value(TensorSpec{dtype, recipe.offset}),
                            Value(TensorSpec{dtype, recipe.extents}),
                            Value::List({recipe.initializer.ToValue()})}));
}

absl::StatusOr<ShardRecipe> UnpackShardRecipe(const Packed& packed) {
  using Kind = Value::Kind;
  SW_ASSIGN_OR_RETURN(const Value value, Unpack(packed));
  const absl::Span<const Value> fields = value.items();
  if (!HasFields(value, {Kind::kSpec, Kind::kSpec, Kind::kSpec, Kind::kList}) ||
      fields[3].items().empty()) {
    return InvalidArgument("a request to create a variable is damaged");
  }
  SW_ASSIGN_OR_RETURN(Initializer initializer, Initializer::FromValue(fields[3].items()[0]));
  return ShardRecipe{fields[0].spec(), fields[1].spec().shape, fields[2].spec().shape,
                     std::move(initializer)};
}

}  // namespace shardwise::remote
