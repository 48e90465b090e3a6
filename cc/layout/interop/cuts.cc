#include "cc/layout/interop/cuts.h"

#include <algorithm>
#include <vector>

#include "cc/base/status.h"
#include "cc/layout/text/names.h"
#include "cc/layout/text/notation.h"

namespace shardwise {
namespace {

bool AlwaysAgree(const AxisLayout& ours, const AxisLayout& theirs) {
  if (!ours.sizes.empty() || ours.segments != theirs.segments) return false;
  return ours.split == SplitRule::kEven || (ours.split == theirs.split && ours.unit == theirs.unit);
}

bool AgreeAt(const Layout& ours, const Layout& theirs, int64_t extent) {
  if (!theirs.CheckShape({extent}).ok()) return false;
  const std::vector<AxisRange> a = ours.Pieces(0, extent);
  const std::vector<AxisRange> b = theirs.Pieces(0, extent);
  return std::equal(a.begin(), a.end(), b.begin(), b.end(),
                    [](const AxisRange& x, const AxisRange& y) {
                      return x.extent == y.extent && x.first_holder == y.first_holder &&
                             x.num_holders == y.num_holders;
                    });
}

}  // namespace

absl::Status CheckIsGrid(const Mesh& mesh, absl::string_view framework) {
  if (!mesh.is_single_device()) return absl::OkStatus();
  return InvalidArgument("a single-device layout has no ", framework,
                         " mesh; use a replicated layout on a mesh of one device");
}

absl::Status CheckSameCuts(const Layout& layout, ShapeView shape, int axis,
                           const AxisLayout& theirs, absl::string_view limit) {
  if (AlwaysAgree(layout.axes()[axis], theirs)) return absl::OkStatus();
  SW_ASSIGN_OR_RETURN(const Layout ours, Layout::Create({layout.axes()[axis]}, layout.mesh()));
  SW_ASSIGN_OR_RETURN(const Layout other, Layout::Create({theirs}, layout.mesh()));
  if (shape[axis] == kUnknownExtent) {
    return InvalidArgument(limit, ", and axis ", axis, ", laid out as ", Quote(FormatSpec(ours)),
                           ", may be cut otherwise; give the shape, or relayout first");
  }
  if (AgreeAt(ours, other, shape[axis])) return absl::OkStatus();
  return InvalidArgument(limit, ", but axis ", axis, " of size ", shape[axis], ", laid out as ",
                         Quote(FormatSpec(ours)), ", is cut otherwise; relayout first");
}

}  // namespace shardwise
