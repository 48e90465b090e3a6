// Cuts an axis of a quantized weight so that its blocks, and its packed words, stay whole.

#ifndef SHARDWISE_CC_RESHARD_RULES_BLOCKS_H_
#define SHARDWISE_CC_RESHARD_RULES_BLOCKS_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "cc/layout/layout.h"
#include "cc/reshard/rules/weight.h"

namespace shardwise {

// Moves the cuts of `axis`, of `extent` features, to multiples of `block`, if its split rule allows
// unequal shards and each then has a block. Gives whether it had to.
absl::StatusOr<bool> AlignToBlocks(const Mesh& mesh, int64_t extent, int64_t block,
                                   AxisLayout& axis);

// The layout of a stored axis of `elements` that follows, by `map`, one of `features` that is laid
// out as `axis`. INVALID_ARGUMENT if that cuts a block.
absl::StatusOr<AxisLayout> FollowAxis(const Mesh& mesh, const AxisLayout& axis, int64_t features,
                                      const AxisMap& map, int64_t elements);

// Whether the two give every position the same elements of an array of `shape`, which fits both.
bool CutAlike(const Layout& a, const Layout& b, ShapeView shape);

}  // namespace shardwise

#endif  // SHARDWISE_CC_RESHARD_RULES_BLOCKS_H_
