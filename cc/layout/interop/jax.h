// Meshes and layouts as JAX prints them.
//
//   LayoutFromJax("P(('x', 'y'), None)", mesh, {8, kUnknownExtent});
//
// An extent of `shape` may be unknown. Bad text, and whatever the other side cannot express, is
// INVALID_ARGUMENT.

#ifndef SHARDWISE_CC_LAYOUT_INTEROP_JAX_H_
#define SHARDWISE_CC_LAYOUT_INTEROP_JAX_H_

#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "cc/base/shape.h"
#include "cc/layout/layout.h"
#include "cc/layout/mesh/mesh.h"

namespace shardwise {

// The grid alone, as in "Mesh('x': 2, 'y': 4)".
absl::StatusOr<Mesh> MeshFromJax(absl::string_view text);
absl::StatusOr<std::string> MeshToJax(const Mesh& mesh);

// A PartitionSpec. `unreduced` dimensions are a partial sum.
absl::StatusOr<Layout> LayoutFromJax(absl::string_view text, const Mesh& mesh, ShapeView shape);
absl::StatusOr<std::string> LayoutToJax(const Layout& layout, ShapeView shape);

}  // namespace shardwise

#endif  // SHARDWISE_CC_LAYOUT_INTEROP_JAX_H_
