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
#include "cc/layout/layout.h"

namespace shardwise {

inline constexpr char kLoneLeafName[] = "value";

struct NamedLeaf {
  std::string name;
  Value value;
};

// In flatten order.
std::vector<NamedLeaf> NameLeaves(const Value& state);

// The names under which differing components, and the states of differing ranks, are saved.
std::string ComponentName(absl::string_view name, size_t index);
std::string RankName(absl::string_view name, size_t rank);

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
