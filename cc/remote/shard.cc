#include "cc/remote/shard.h"

#include <utility>

#include "cc/base/status.h"

namespace shardwise::remote {

absl::StatusOr<Packed> PackShardRecipe(const ShardRecipe& recipe) {
  const DType dtype = recipe.whole.dtype;
  return Pack(Value::Tuple(
      {Value(recipe.whole), Value(TensorSpec{dtype, recipe.offset}),
       Value(TensorSpec{dtype, recipe.extents}),
       Value::List({recipe.initializer.ToValue(), Optimizer::ToValue(recipe.optimizer)})}));
}

absl::StatusOr<Packed> PackTableRecipe(const TableOptions& options) {
  return Pack(Value::Dict({{"table", options.ToValue()}}));
}

absl::StatusOr<AnyRecipe> UnpackRecipe(const Packed& packed) {
  using Kind = Value::Kind;
  SW_ASSIGN_OR_RETURN(const Value value, Unpack(packed));
  if (const Value* table = value.Find("table")) return TableOptions::FromValue(*table);
  const absl::Span<const Value> fields = value.items();
  if (!HasFields(value, {Kind::kSpec, Kind::kSpec, Kind::kSpec, Kind::kList}) ||
      fields[3].items().empty()) {
    return InvalidArgument("a request to create a variable is damaged");
  }
  const absl::Span<const Value> start = fields[3].items();
  ShardRecipe recipe{fields[0].spec(), fields[1].spec().shape, fields[2].spec().shape, {}};
  SW_ASSIGN_OR_RETURN(recipe.initializer, Initializer::FromValue(start[0]));
  if (start.size() > 1) {  // A coordinator of 1.0 says nothing of an optimizer.
    SW_ASSIGN_OR_RETURN(recipe.optimizer, Optimizer::FromValue(start[1]));
  }
  return recipe;
}

}  // namespace shardwise::remote
