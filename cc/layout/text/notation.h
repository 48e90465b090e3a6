// The short notation for meshes and layouts that the command line uses.
//
// A mesh is `x=2,y=4`. A SPEC has one entry per axis, separated by commas:
//
//   -          unsharded               tp@2:1:1   fused segments
//   tp         one mesh dimension      tp/128     units
//   dp+tp      several, major first    tp~ceil    a split rule
//   tp[7:3]    explicit sizes
//
// and may end with `;sum:x+y` (or min, max) for a partial value. Spaces around the parts are
// ignored. A character of a name that the notation uses itself is written %XX, in hexadecimal.

#ifndef SHARDWISE_CC_LAYOUT_TEXT_NOTATION_H_
#define SHARDWISE_CC_LAYOUT_TEXT_NOTATION_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "cc/layout/layout.h"
#include "cc/layout/mesh/mesh.h"

namespace shardwise {

// Every error here is INVALID_ARGUMENT.
absl::StatusOr<std::vector<MeshDim>> ParseMeshDims(absl::string_view text);
absl::StatusOr<Mesh> ParseMesh(absl::string_view text);  // On CPU:0, CPU:1, ...
std::string FormatMeshDims(absl::Span<const MeshDim> dims);

// A SPEC before it meets a mesh: pass the parts to Layout::Create.
struct LayoutSpec {
  std::vector<AxisLayout> axes;
  Partial partial;
};

// `default_split` is for the axes that state neither a rule nor sizes.
absl::StatusOr<LayoutSpec> ParseSpec(absl::string_view text,
                                     SplitRule default_split = SplitRule::kEven);
absl::StatusOr<Layout> ParseLayout(absl::string_view spec, const Mesh& mesh,
                                   SplitRule default_split = SplitRule::kEven);
std::string FormatSpec(const Layout& layout);

}  // namespace shardwise

#endif  // SHARDWISE_CC_LAYOUT_TEXT_NOTATION_H_
