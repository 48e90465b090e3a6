#include "cc/checkpoint/state_outline.h"

#include <utility>
#include <vector>

#include "cc/base/status.h"
#include "cc/checkpoint/leaves.h"
#include "cc/formats/outline.h"

namespace shardwise {

namespace {

Value Derive(const Value& state) {
  if (state.is_leaf()) {
    const std::optional<LeafKind> kind = KindOfLeaf(state);
    return kind ? OutlineOfLeaf(*kind) : Value();
  }
  std::vector<Value> items;
  for (size_t i = 0; i < state.items().size(); ++i) {
    if (state.kind() == Value::Kind::kDict) items.push_back(Value::String(state.keys()[i]));
    items.push_back(Derive(state.items()[i]));
  }
  return OutlineOfContainer(state.kind(), std::move(items));
}

bool IsOfKind(const Value& leaf, LeafKind kind) {
  if (kind == LeafKind::kScalar) return leaf.is_tensor() && leaf.tensor().shape().empty();
  if (kind != LeafKind::kBigInt) return KindOfLeaf(leaf) == kind;
  return leaf.kind() == Value::Kind::kString && IsBigIntText(leaf.data());
}

}  // namespace

absl::StatusOr<Value> OutlineOfState(const Value& state, const std::optional<Value>& stated) {
  if (!stated) return Derive(state);
  const auto number = [](const std::string& /*name*/, LeafKind kind) {
    return Value::Int(static_cast<int64_t>(kind));
  };
  SW_ASSIGN_OR_RETURN(const Value nest, FillOutline(*stated, number));
  if (!SameStructure(nest, state))
    return InvalidArgument("the outline has other containers or keys than the state");
  const std::vector<Value> kinds = Flatten(nest);
  const std::vector<NamedLeaf> leaves = NameLeaves(state);
  for (size_t i = 0; i < leaves.size(); ++i) {
    const Value& leaf = leaves[i].value;
    if (kinds[i].is_none() ? leaf.is_none()
                           : IsOfKind(leaf, static_cast<LeafKind>(kinds[i].int_value())))
      continue;
    return InvalidArgument("the outline has another kind of leaf than the state at ",
                           QuoteName(leaves[i].name));
  }
  return *stated;
}

absl::StatusOr<std::set<std::string>> NamesOfBigInts(const Checkpoint& checkpoint) {
  std::set<std::string> names;
  if (checkpoint.outline.empty()) return names;
  SW_ASSIGN_OR_RETURN(const Value outline, ParseOutline(checkpoint.outline, checkpoint.path));
  const auto note = [&](const std::string& name, LeafKind kind) {
    if (kind == LeafKind::kBigInt) names.insert(name);
    return Value();
  };
  SW_RETURN_IF_ERROR(FillOutline(outline, note).status());
  return names;
}

}  // namespace shardwise
