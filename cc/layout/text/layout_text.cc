// The text form of a layout. The first three are TensorFlow's; it refuses the last two.
//
//   sharding_specs:x,unsharded, mesh:MESH
//   parted:x,unsharded, mesh:MESH
//   maximal:true, mesh:DEVICE
//   layout_v1:SPEC mesh:MESH
//   parted_v1:SPEC mesh:MESH

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "cc/base/status.h"
#include "cc/layout/layout.h"
#include "cc/layout/text/names.h"
#include "cc/layout/text/notation.h"

namespace shardwise {
namespace {

constexpr absl::string_view kMeshMarker = " mesh:";
constexpr absl::string_view kSingleDevice = "maximal:true,";

absl::StatusOr<LayoutSpec> ParsePlainSpecs(absl::string_view text) {
  LayoutSpec spec;
  if (text.empty()) return spec;
  if (!absl::ConsumeSuffix(&text, ",")) return InvalidArgument("a comma must end every spec");
  for (const absl::string_view name : absl::StrSplit(text, ',')) {
    spec.axes.emplace_back().dims = {std::string(name)};
  }
  return spec;
}

absl::StatusOr<LayoutSpec> ParseSpecs(absl::string_view kind, absl::string_view text) {
  if (kind == "sharding_specs" || kind == "parted") return ParsePlainSpecs(text);
  if (!absl::ConsumePrefix(&kind, "layout_v") && !absl::ConsumePrefix(&kind, "parted_v")) {
    return InvalidArgument("it must start with 'sharding_specs:', 'parted:', 'maximal:true,', ",
                           "'layout_v1:' or 'parted_v1:'");
  }
  SW_ASSIGN_OR_RETURN(const int64_t version, ParseCount(kind));
  SW_RETURN_IF_ERROR(CheckExtendedLayoutVersion(version));
  return ParseSpec(text);
}

absl::StatusOr<Layout> ParseLayoutText(absl::string_view text) {
  const size_t marker = text.find(kMeshMarker);
  if (marker == absl::string_view::npos) {
    return InvalidArgument("expected a form such as 'sharding_specs:x, mesh:|x=2|*CPU'");
  }
  const absl::string_view head = text.substr(0, marker);
  const absl::string_view tail = text.substr(marker + kMeshMarker.size());
  if (head == kSingleDevice) return Layout::SingleDevice(tail);

  const std::vector<absl::string_view> parts = absl::StrSplit(head, absl::MaxSplits(':', 1));
  if (parts.size() != 2) return InvalidArgument("a colon must follow ", Quote(head));
  SW_ASSIGN_OR_RETURN(LayoutSpec spec, ParseSpecs(parts[0], parts[1]));
  SW_ASSIGN_OR_RETURN(Mesh mesh, Mesh::FromString(tail));
  if (mesh.is_single_device()) {
    return InvalidArgument("a layout on one device starts with 'maximal:true,'");
  }
  return Layout::Create(std::move(spec.axes), std::move(mesh), std::move(spec.partial),
                        /*parted=*/absl::StartsWith(head, "parted"));
}

}  // namespace

absl::Status CheckExtendedLayoutVersion(int64_t version) {
  if (version < 1) return InvalidArgument("there is no layout version ", version);
  if (version > kExtendedLayoutVersion) {
    return Error(absl::StatusCode::kUnimplemented, "the layout has version ", version,
                 ", and this library reads up to ", kExtendedLayoutVersion, "; upgrade Shardwise");
  }
  return absl::OkStatus();
}

int Layout::extended_version() const {
  const auto is_grouped = [](const AxisLayout& axis) { return axis.split == SplitRule::kGrouped; };
  return std::any_of(axes().begin(), axes().end(), is_grouped) ? 2 : 1;
}

absl::StatusOr<Layout> Layout::FromString(absl::string_view text) {
  absl::StatusOr<Layout> layout = ParseLayoutText(text);
  if (!layout.ok()) return Annotate(layout.status(), absl::StrCat("bad layout ", Quote(text)));
  return layout;
}

std::string Layout::ToString() const {
  std::string text;
  if (is_single_device()) {
    text = std::string(kSingleDevice);
  } else if (is_extended()) {
    text = absl::StrCat(is_parted() ? "parted_v" : "layout_v", extended_version(), ":",
                        FormatSpec(*this));
  } else {
    text = is_parted() ? "parted:" : "sharding_specs:";
    for (const AxisLayout& axis : axes()) {
      absl::StrAppend(&text, axis.dims.empty() ? kUnsharded : axis.dims[0], ",");
    }
  }
  return absl::StrCat(text, kMeshMarker, mesh_.ToString());
}

}  // namespace shardwise
