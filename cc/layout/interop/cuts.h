// Whether another framework would cut an axis where a layout does.

#ifndef SHARDWISE_CC_LAYOUT_INTEROP_CUTS_H_
#define SHARDWISE_CC_LAYOUT_INTEROP_CUTS_H_

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "cc/base/shape.h"
#include "cc/layout/layout.h"

namespace shardwise {

// Refuses the mesh of a single-device layout, which `framework` has no words for.
absl::Status CheckIsGrid(const Mesh& mesh, absl::string_view framework);

// Checks that `theirs` gives each shard what `layout` does along `axis` of a checked `shape`: for
// its extent, or if that is unknown for every extent that `layout` accepts. `limit` says, for the
// error, what the framework can do.
absl::Status CheckSameCuts(const Layout& layout, ShapeView shape, int axis,
                           const AxisLayout& theirs, absl::string_view limit);

}  // namespace shardwise

#endif  // SHARDWISE_CC_LAYOUT_INTEROP_CUTS_H_
