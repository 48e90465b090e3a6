#include "cc/layout/plan/tiling.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "cc/base/status.h"
#include "cc/layout/plan/cover.h"

namespace shardwise {

absl::StatusOr<Tiling> TileBoxes(ShapeView shape, absl::Span<const Box> boxes) {
  SW_ASSIGN_OR_RETURN(Cover cover, CoverWithBoxes(shape, boxes));
  if (cover.owners.size() <= 1) return Tiling{Layout::Whole(), std::move(cover.owners)};

  std::vector<MeshDim> dims;
  std::vector<AxisLayout> axes(shape.size());
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const std::vector<int64_t>& cuts = cover.cuts[axis];
    if (cuts.size() == 2) continue;
    dims.push_back({absl::StrCat("axis", axis), static_cast<int64_t>(cuts.size()) - 1});
    axes[axis].dims = {dims.back().name};
    for (size_t i = 1; i < cuts.size(); ++i) axes[axis].sizes.push_back(cuts[i] - cuts[i - 1]);
  }
  SW_ASSIGN_OR_RETURN(Mesh mesh, Mesh::Create(std::move(dims)));
  SW_ASSIGN_OR_RETURN(Layout layout, Layout::Create(std::move(axes), std::move(mesh)));
  return Tiling{std::move(layout), std::move(cover.owners)};
}

}  // namespace shardwise
