// Turns boxes that came without a layout, such as another framework's checkpoint chunks, into one.
//
//   SW_ASSIGN_OR_RETURN(Tiling tiling, TileBoxes(shape, chunks));
//   SW_ASSIGN_OR_RETURN(ReshardPlan plan, ReshardPlan::Create(shape, tiling.layout, target));
//   // A transfer t reads chunk c = tiling.owners[t.source], at t.offset - chunks[c].offset.

#ifndef SHARDWISE_CC_LAYOUT_PLAN_TILING_H_
#define SHARDWISE_CC_LAYOUT_PLAN_TILING_H_

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "cc/layout/box.h"
#include "cc/layout/layout.h"

namespace shardwise {

struct Tiling {
  // The coarsest grid whose every cell lies within one box; a position is a cell.
  Layout layout;
  // By position, the index of that box. Empty if the array has no elements.
  std::vector<int64_t> owners;
};

// Checks that `boxes` cover `shape` exactly. Empty boxes, repeats of an earlier box and
// `local_offset` are ignored. A gap, an overlap or a box out of bounds is INVALID_ARGUMENT, and the
// message names an element.
absl::StatusOr<Tiling> TileBoxes(ShapeView shape, absl::Span<const Box> boxes);

}  // namespace shardwise

#endif  // SHARDWISE_CC_LAYOUT_PLAN_TILING_H_
