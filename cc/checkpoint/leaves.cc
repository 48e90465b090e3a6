#include "cc/checkpoint/leaves.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "cc/base/status.h"
#include "cc/collective/mesh_group.h"
#include "cc/dtensor/dtensor.h"
#include "cc/formats/saveable.h"
#include "cc/table/table.h"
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

std::optional<LeafKind> KindOfLeaf(const Value& leaf) {
  if (leaf.kind() == Value::Kind::kBool) return LeafKind::kBool;
  if (leaf.kind() == Value::Kind::kInt) return LeafKind::kInt;
  if (leaf.kind() == Value::Kind::kFloat) return LeafKind::kFloat;
  if (leaf.kind() == Value::Kind::kString) return LeafKind::kString;
  if (leaf.is_tensor() || leaf.object<DTensor>() || leaf.object<AbstractVariable>())
    return LeafKind::kArray;
  if (leaf.object<Table>()) return LeafKind::kTable;
  if (leaf.kind() == Value::Kind::kBytes || leaf.object<Saveable>()) return LeafKind::kBytes;
  return std::nullopt;
}

std::optional<TensorSpec> SpecOfKind(LeafKind kind) {
  if (kind == LeafKind::kArray || kind == LeafKind::kScalar || kind == LeafKind::kTable) {
    return std::nullopt;
  }
  if (kind == LeafKind::kBool) return TensorSpec{DType::kBool, {}};
  if (kind == LeafKind::kInt) return TensorSpec{DType::kInt64, {}};
  if (kind == LeafKind::kFloat) return TensorSpec{DType::kFloat64, {}};
  return TensorSpec{DType::kUint8, {kUnknownExtent}};
}

bool Fits(const TensorSpec& saved, const TensorSpec& wanted) {
  const auto fits = [](int64_t extent, int64_t want) {
    return want == extent || want == kUnknownExtent;
  };
  return saved.dtype == wanted.dtype &&
         (wanted.unknown_rank || std::equal(saved.shape.begin(), saved.shape.end(),
                                            wanted.shape.begin(), wanted.shape.end(), fits));
}

absl::StatusOr<Value> LeafOfTensor(LeafKind kind, Tensor tensor) {
  if (kind == LeafKind::kArray || kind == LeafKind::kScalar) return Value(std::move(tensor));
  if (kind == LeafKind::kBool) return Value::Bool(*tensor.data() != 0);
  if (kind == LeafKind::kInt) return Value::Int(*tensor.as<int64_t>());
  if (kind == LeafKind::kFloat) return Value::Float(*tensor.as<double>());
  if (kind == LeafKind::kBytes) return Value::Bytes(std::string(tensor.bytes()));
  if (kind == LeafKind::kBigInt && !IsBigIntText(tensor.bytes())) {
    return Error(absl::StatusCode::kDataLoss, "its outline says an integer, and it is not one");
  }
  return Value::String(std::string(tensor.bytes()));
}

bool IsBigIntText(absl::string_view text) {
  absl::ConsumePrefix(&text, "-");
  return absl::ConsumePrefix(&text, "0x") && !text.empty() &&
         std::all_of(text.begin(), text.end(), absl::ascii_isxdigit);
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
  return InvalidArgument(
      "a checkpoint holds tensors, variables, tables, iterators, numbers, strings and ",
      "bytes, but not ", leaf.ToString());
}

}  // namespace shardwise
