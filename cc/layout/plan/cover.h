// Checks that boxes cover an array exactly.

#ifndef SHARDWISE_CC_LAYOUT_PLAN_COVER_H_
#define SHARDWISE_CC_LAYOUT_PLAN_COVER_H_

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "cc/base/shape.h"
#include "cc/layout/box.h"

namespace shardwise {

// The grid that the boxes' faces cut the array into.
struct Cover {
  std::vector<std::vector<int64_t>> cuts;  // By axis, rising from 0 to the extent.
  std::vector<int64_t> owners;             // By cell, row-major: the index of its box.
};

// Ignores empty boxes, repeats of an earlier box and `local_offset`. A gap, an overlap or a box out
// of bounds is INVALID_ARGUMENT. Takes time linear in the number of cells, up to a limit.
absl::StatusOr<Cover> CoverWithBoxes(ShapeView shape, absl::Span<const Box> boxes);

}  // namespace shardwise

#endif  // SHARDWISE_CC_LAYOUT_PLAN_COVER_H_
