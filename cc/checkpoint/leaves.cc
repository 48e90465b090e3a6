#include "cc/checkpoint/leaves.h"

#include <utility>

#include "cc/base/status.h"
#include "cc/collective/mesh_group.h"
#include "cc/dtensor/dtensor.h"
#include "cc/values/sharded_variable.h"

namespace shardwise {
namespace {

void AddLeaves(const Value& container, const std::string& prefix, std::vector<NamedLeaf>& leaves) {
  for (size_t i = 0; i < container.items().size(); ++i) {
    const Value& item = container.items()[i];
    std::string name = prefix + (container.keys().empty() ? absl::StrCat(i) : container.keys()[i]);
    if (item.is_leaf()) {
      leaves.push_back({std::move(name), item});
    } else {
      AddLeaves(item, name + ".", leaves);
    }
  }
}

}  // namespace

std::vector<NamedLeaf> NameLeaves(const Value& state) {
  if (state.is_leaf()) return {{kLoneLeafName, state}};
  std::vector<NamedLeaf> leaves;
  AddLeaves(state, "", leaves);
  return leaves;
}

std::string ComponentName(absl::string_view name, size_t index) {
  return absl::StrCat(name, "@", index);
}

std::string RankName(absl::string_view name, size_t rank) {
  return absl::StrCat(name, "@rank", rank);
}

const Layout* LayoutOfLeaf(const Value& leaf) {
  if (const auto tensor = leaf.object<DTensor>()) return &tensor->layout();
  if (const auto variable = leaf.object<ShardedVariable>()) return &variable->layout();
  return nullptr;
}

absl::StatusOr<std::shared_ptr<Group>> GroupOfLeaves(const std::vector<NamedLeaf>& leaves) {
  std::shared_ptr<Group> found;
  for (const NamedLeaf& leaf : leaves) {
    const Layout* layout = LayoutOfLeaf(leaf.value);
    std::shared_ptr<Group> group = layout != nullptr ? GroupOf(layout->mesh()) : nullptr;
    if (group == nullptr) continue;
    if (found != nullptr && group != found) {
      return InvalidArgument("the state has meshes over two groups; give each its own checkpoint");
    }
    found = std::move(group);
  }
  return found;
}

absl::Status AgreeIfGrouped(const std::shared_ptr<Group>& group, absl::string_view operation,
                            const absl::Status& local) {
  return group != nullptr ? group->Agree(operation, local) : local;
}

absl::Status CheckNotPartial(const Layout& layout) {
  if (!layout.is_partial()) return absl::OkStatus();
  return InvalidArgument("a checkpoint holds no partial values; resolve it with relayout first");
}

absl::Status UnsupportedLeaf(const Value& leaf) {
  return InvalidArgument("a checkpoint holds tensors, variables, iterators, numbers, strings and ",
                         "bytes, but not ", leaf.ToString());
}

}  // namespace shardwise
