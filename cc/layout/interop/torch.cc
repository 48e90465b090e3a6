// PyTorch applies placements in mesh order, each to what the earlier ones left. Think of an index
// along an axis as digits, major first. Shard takes the leading digit that is still local;
// _StridedShard with split factor f first passes over local digits worth f. Once all are applied,
// the digits that were taken give the order of the axis's mesh dimensions, and those that were
// passed over, which must lead, give equal segments.

#include "cc/layout/interop/torch.h"

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "cc/base/status.h"
#include "cc/layout/interop/cuts.h"
#include "cc/layout/interop/scanner.h"
#include "cc/layout/text/names.h"

namespace shardwise {
namespace {

struct Placement {
  std::optional<int64_t> axis;  // Set if it shards.
  int64_t split_factor = 1;
  PartialOp op = PartialOp::kNone;
};

// Skips "keyword=", if any of `keywords` is next.
absl::Status SkipKeyword(Scanner& in, std::initializer_list<absl::string_view> keywords) {
  for (const absl::string_view keyword : keywords) {
    if (in.Accept(keyword)) return in.Expect("=");
  }
  return absl::OkStatus();
}

absl::StatusOr<Placement> ReadShard(Scanner& in, bool strided) {
  Placement placement;
  SW_RETURN_IF_ERROR(SkipKeyword(in, {"dim"}));
  SW_ASSIGN_OR_RETURN(placement.axis, in.Integer());
  if (strided) {
    SW_RETURN_IF_ERROR(in.Expect(","));
    SW_RETURN_IF_ERROR(SkipKeyword(in, {"sf", "split_factor"}));
    SW_ASSIGN_OR_RETURN(placement.split_factor, in.Integer());
    if (placement.split_factor < 1) return in.Expected("a positive split factor");
  }
  return placement;
}

absl::StatusOr<Placement> ReadPartial(Scanner& in) {
  SW_RETURN_IF_ERROR(SkipKeyword(in, {"reduce_op"}));
  std::string name = "sum";
  if (in.Sees("'\"")) {
    SW_ASSIGN_OR_RETURN(name, in.String());
  } else if (!in.Sees(")")) {
    name = std::string(in.Word());
  }
  Placement placement;
  SW_ASSIGN_OR_RETURN(placement.op, ParsePartialOp(name));
  return placement;
}

absl::Status ReadPlacement(Scanner& in, Placement& placement) {
  const absl::string_view word = in.Word();
  if (word == "R") return absl::OkStatus();
  const bool strided = word == "_StridedShard" || word == "_S";
  if (strided || word == "Shard" || word == "S") {
    SW_RETURN_IF_ERROR(in.Expect("("));
    SW_ASSIGN_OR_RETURN(placement, ReadShard(in, strided));
  } else if (word == "Partial" || word == "P") {
    SW_RETURN_IF_ERROR(in.Expect("("));
    SW_ASSIGN_OR_RETURN(placement, ReadPartial(in));
  } else if (word == "Replicate") {
    SW_RETURN_IF_ERROR(in.Expect("("));
  } else {
    return InvalidArgument("the placement ", Quote(word), " is none of Shard, _StridedShard, ",
                           "Replicate and Partial; redistribute the tensor first");
  }
  return in.Expect(")");
}

struct Digit {
  int64_t size;
  const MeshDim* dim;  // Null while it is local.
};

// Gives `dim` its digit. False if that would straddle another dimension's.
bool TakeDigit(const MeshDim& dim, int64_t split_factor, std::vector<Digit>& digits) {
  int64_t to_pass = split_factor;
  for (auto digit = digits.begin(); digit != digits.end(); ++digit) {
    if (digit->dim != nullptr) continue;
    if (to_pass % digit->size == 0) {
      to_pass /= digit->size;
      continue;
    }
    if (digit->size % to_pass != 0 || digit->size / to_pass % dim.size != 0) return false;
    digit->size /= to_pass * dim.size;
    digits.insert(digit, {{to_pass, nullptr}, {dim.size, &dim}});
    return true;
  }
  digits.insert(digits.end(), {{to_pass, nullptr}, {dim.size, &dim}});
  return true;
}

absl::StatusOr<AxisLayout> AxisFromPlacements(const std::vector<Placement>& placements,
                                              const Mesh& mesh, int axis, int64_t extent) {
  const auto inexpressible = [&] {
    return InvalidArgument("the split factors on axis ", axis, " amount to neither an order of ",
                           "mesh dimensions nor equal segments; redistribute the tensor first");
  };
  std::vector<Digit> digits;
  bool strided = false;
  for (int dim = 0; dim < mesh.rank(); ++dim) {
    if (placements[dim].axis != axis) continue;
    if (!TakeDigit(mesh.dims()[dim], placements[dim].split_factor, digits)) return inexpressible();
    strided |= placements[dim].split_factor > 1;
  }
  AxisLayout result;
  int64_t num_shards = 1;
  int64_t num_segments = 1;
  int64_t passed = 1;  // Local digits since the last dimension that cuts.
  for (const Digit& digit : digits) {
    if (digit.dim == nullptr) {
      if (digit.size > kMaxBoxesPerShard / passed) return inexpressible();
      passed *= digit.size;
      continue;
    }
    result.dims.push_back(digit.dim->name);
    if (digit.size == 1) continue;
    if (num_shards > 1 && passed > 1) return inexpressible();
    num_segments *= std::exchange(passed, 1);
    num_shards *= digit.size;
  }
  result.segments.assign(num_segments, 1);
  const bool even = extent != kUnknownExtent && extent % (num_shards * num_segments) == 0;
  if (strided && !even && extent != kUnknownExtent) {
    return InvalidArgument("axis ", axis, " has size ", extent, ", which its _StridedShard does ",
                           "not divide evenly; redistribute the tensor first");
  }
  if (!strided && !even) result.split = SplitRule::kCeil;
  return result;
}

// The split factor that puts the `index`th of `dims`, which are in the axis's order, in its place.
int64_t SplitFactor(const Mesh& mesh, absl::Span<const int> dims, size_t index) {
  int64_t factor = 1;
  for (const int major : dims.first(index)) {
    if (major > dims[index]) factor *= mesh.dims()[major].size;
  }
  return factor;
}

absl::Status PlaceAxis(const Layout& layout, ShapeView shape, int axis,
                       std::vector<std::string>& placements) {
  const AxisLayout& ours = layout.axes()[axis];
  AxisLayout theirs;
  theirs.dims = ours.dims;
  theirs.split = SplitRule::kCeil;
  if (std::all_of(ours.segments.begin(), ours.segments.end(), [](int64_t r) { return r == 1; })) {
    theirs.segments = ours.segments;
  }
  const auto num_segments = std::max<int64_t>(1, static_cast<int64_t>(theirs.segments.size()));
  const absl::Span<const int> dims = layout.mesh_dims(axis);
  for (size_t i = 0; i < dims.size(); ++i) {
    const int64_t factor = num_segments * SplitFactor(layout.mesh(), dims, i);
    placements[dims[i]] = absl::StrCat("Shard(dim=", axis, ")");
    if (factor > 1) {
      placements[dims[i]] = absl::StrCat("_StridedShard(dim=", axis, ", sf=", factor, ")");
      theirs.split = SplitRule::kEven;
    }
  }
  return CheckSameCuts(layout, shape, axis, theirs,
                       "PyTorch cuts an axis by the rule 'ceil', or evenly if it has equal "
                       "segments or its dimensions are not in mesh order");
}

}  // namespace

absl::StatusOr<Mesh> MeshFromTorch(absl::string_view text) {
  Scanner in(text);
  if (in.Word() != "DeviceMesh") return in.Expected("a mesh such as DeviceMesh((dp=2), 'cpu')");
  SW_RETURN_IF_ERROR(in.Expect("("));
  if (!in.Sees("(")) return in.Expected("the dimensions in parentheses");
  std::vector<MeshDim> dims;
  SW_RETURN_IF_ERROR(in.Items([&]() -> absl::Status {
    MeshDim dim{absl::StrCat("dim", dims.size()), 0};
    if (!in.Sees("0123456789")) {
      dim.name = std::string(in.Until("=,)"));
      SW_RETURN_IF_ERROR(in.Expect("="));
    }
    SW_ASSIGN_OR_RETURN(dim.size, in.Integer());
    dims.push_back(std::move(dim));
    return absl::OkStatus();
  }));
  SW_RETURN_IF_ERROR(in.SkipItems());
  SW_RETURN_IF_ERROR(in.Expect(")"));
  SW_RETURN_IF_ERROR(in.ExpectEnd());
  return Mesh::Create(std::move(dims));
}

absl::StatusOr<std::string> MeshToTorch(const Mesh& mesh) {
  SW_RETURN_IF_ERROR(CheckIsGrid(mesh, "PyTorch"));
  std::vector<std::string> dims;
  std::vector<std::string> strides;
  for (int dim = 0; dim < mesh.rank(); ++dim) {
    const std::string& name = mesh.dims()[dim].name;
    if (absl::ascii_isdigit(name[0]) || absl::StripAsciiWhitespace(name) != name ||
        name.find(')') != std::string::npos) {
      return InvalidArgument("PyTorch writes names without quotes, so its text cannot hold ",
                             Quote(name), "; rename that mesh dimension");
    }
    dims.push_back(absl::StrCat(name, "=", mesh.dims()[dim].size));
    strides.push_back(absl::StrCat(mesh.strides()[dim]));
  }
  const std::string type =
      mesh.device_type() == "GPU" ? "cuda" : absl::AsciiStrToLower(mesh.device_type());
  return absl::StrCat("DeviceMesh((", absl::StrJoin(dims, ", "), "), ", PythonString(type),
                      ", stride=", PythonTuple(strides), ")");
}

absl::StatusOr<Layout> LayoutFromTorch(absl::string_view text, const Mesh& mesh, ShapeView shape) {
  Scanner in(text);
  std::vector<Placement> placements;
  SW_RETURN_IF_ERROR(in.Items([&] { return ReadPlacement(in, placements.emplace_back()); }));
  SW_RETURN_IF_ERROR(in.ExpectEnd());
  if (placements.size() != mesh.dims().size()) {
    return InvalidArgument("there are ", placements.size(), " placements for a mesh of ",
                           mesh.rank(), " dimensions");
  }
  const int rank = static_cast<int>(shape.size());
  Partial partial;
  for (int dim = 0; dim < mesh.rank(); ++dim) {
    Placement& placement = placements[dim];
    if (placement.axis) {
      SW_ASSIGN_OR_RETURN(placement.axis, ResolveLayoutAxis(*placement.axis, rank));
    } else if (placement.op != PartialOp::kNone) {
      SW_RETURN_IF_ERROR(partial.Add(mesh.dims()[dim].name, placement.op));
    }
  }
  std::vector<AxisLayout> axes(rank);
  for (int axis = 0; axis < rank; ++axis) {
    SW_ASSIGN_OR_RETURN(axes[axis], AxisFromPlacements(placements, mesh, axis, shape[axis]));
  }
  SW_ASSIGN_OR_RETURN(Layout layout, Layout::Create(std::move(axes), mesh, std::move(partial)));
  SW_RETURN_IF_ERROR(layout.CheckPartlyKnownShape(shape));
  return layout;
}

absl::StatusOr<std::string> LayoutToTorch(const Layout& layout, ShapeView shape) {
  SW_RETURN_IF_ERROR(CheckIsGrid(layout.mesh(), "PyTorch"));
  SW_RETURN_IF_ERROR(layout.CheckPartlyKnownShape(shape));
  std::vector<std::string> placements(layout.mesh().rank(), "Replicate()");
  for (int axis = 0; axis < layout.rank(); ++axis) {
    SW_RETURN_IF_ERROR(PlaceAxis(layout, shape, axis, placements));
  }
  for (const int dim : layout.partial_dims()) {
    placements[dim] = absl::StrCat("Partial(", PartialOpName(layout.partial().op), ")");
  }
  return PythonTuple(placements);
}

}  // namespace shardwise
