// Meshes and layouts as PyTorch prints them.
//
//   LayoutFromTorch("(Shard(dim=0), Replicate())", mesh, {10, 6});
//
// An extent of `shape` may be unknown. Bad text, and whatever the other side cannot express, is
// INVALID_ARGUMENT.

#ifndef SHARDWISE_CC_LAYOUT_INTEROP_TORCH_H_
#define SHARDWISE_CC_LAYOUT_INTEROP_TORCH_H_

#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "cc/base/shape.h"
#include "cc/layout/layout.h"
#include "cc/layout/mesh/mesh.h"

namespace shardwise {

// The grid alone, as in "DeviceMesh((dp=2, tp=4), 'cpu', stride=(4, 1))".
absl::StatusOr<Mesh> MeshFromTorch(absl::string_view text);
absl::StatusOr<std::string> MeshToTorch(const Mesh& mesh);

// Placements. `_StridedShard` orders an axis's dimensions unlike the mesh's, or makes equal
// segments.
absl::StatusOr<Layout> LayoutFromTorch(absl::string_view text, const Mesh& mesh, ShapeView shape);
absl::StatusOr<std::string> LayoutToTorch(const Layout& layout, ShapeView shape);

}  // namespace shardwise

#endif  // SHARDWISE_CC_LAYOUT_INTEROP_TORCH_H_
