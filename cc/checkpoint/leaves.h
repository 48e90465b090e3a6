// What saving and restoring agree on about the leaves of a nest.

#ifndef SHARDWISE_CC_CHECKPOINT_LEAVES_H_
#define SHARDWISE_CC_CHECKPOINT_LEAVES_H_

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "cc/base/value.h"
#include "cc/collective/group.h"
#include "cc/formats/outline.h"
#include "cc/layout/layout.h"

namespace shardwise {

struct NamedLeaf {
  std::string name;
  Value value;
};

// In flatten order.
std::vector<NamedLeaf> NameLeaves(const Value& state);

// The names under which differing components, and the states of differing ranks, are saved.
std::string ComponentName(absl::string_view name, size_t index);
std::string RankName(absl::string_view name, size_t rank);

// Nothing for none, and for what a checkpoint cannot hold. A Saveable is saved as bytes.
std::optional<LeafKind> KindOfLeaf(const Value& leaf);

// What a leaf of this kind is saved as. Nothing for arrays and tables, which have their own.
std::optional<TensorSpec> SpecOfKind(LeafKind kind);
bool Fits(const TensorSpec& saved, const TensorSpec& wanted);

// The leaf that was saved as `tensor`, which fits its kind.
absl::StatusOr<Value> LeafOfTensor(LeafKind kind, Tensor tensor);

// Whether `text` is how LeafKind::kBigInt is saved.
bool IsBigIntText(absl::string_view text);

// That of a DTensor or a sharded variable, or null.
const Layout* LayoutOfLeaf(const Value& leaf);

// The group that the leaves' meshes are on, or null. INVALID_ARGUMENT if there are several.
absl::StatusOr<std::shared_ptr<Group>> GroupOfLeaves(const std::vector<NamedLeaf>& leaves);

// Group::Agree, or without a group just `local`.
absl::Status AgreeIfGrouped(const std::shared_ptr<Group>& group, absl::string_view operation,
                            const absl::Status& local);

absl::Status CheckNotPartial(const Layout& layout);
absl::Status UnsupportedLeaf(const Value& leaf);

}  // namespace shardwise

#endif  // SHARDWISE_CC_CHECKPOINT_LEAVES_H_
