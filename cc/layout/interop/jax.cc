#include "cc/layout/interop/jax.h"

#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "cc/base/status.h"
#include "cc/layout/interop/cuts.h"
#include "cc/layout/interop/scanner.h"
#include "cc/layout/text/notation.h"

namespace shardwise {
namespace {

// One name, or several in brackets.
absl::Status ReadNames(Scanner& in, std::vector<std::string>& names) {
  const auto read_name = [&]() -> absl::Status {
    SW_ASSIGN_OR_RETURN(names.emplace_back(), in.String());
    return absl::OkStatus();
  };
  return in.Sees("([{") ? in.Items(read_name) : read_name();
}

absl::Status ReadEntry(Scanner& in, LayoutSpec& spec) {
  if (in.Sees("(['\"")) return ReadNames(in, spec.axes.emplace_back().dims);
  const absl::string_view word = in.Word();
  if (word == "None") {
    spec.axes.emplace_back();
    return absl::OkStatus();
  }
  if (word == "UNCONSTRAINED") {
    return InvalidArgument("UNCONSTRAINED leaves axis ", spec.axes.size(),
                           " to JAX's compiler; translate the sharding of an actual array");
  }
  if (word != "unreduced" && word != "reduced") return in.Expected("None, a name or a tuple");
  SW_RETURN_IF_ERROR(in.Expect("="));
  std::vector<std::string> reduced;  // They hold replicas; the mark matters only to gradients.
  return ReadNames(in, word == "unreduced" ? spec.partial.dims : reduced);
}

std::vector<std::string> Quoted(std::vector<std::string> names) {
  for (std::string& name : names) name = PythonString(name);
  return names;
}

}  // namespace

absl::StatusOr<Mesh> MeshFromJax(absl::string_view text) {
  Scanner in(text);
  if (const absl::string_view word = in.Word(); word != "Mesh" && word != "AbstractMesh") {
    return in.Expected("a mesh such as Mesh('x': 2)");
  }
  std::vector<MeshDim> dims;
  SW_RETURN_IF_ERROR(in.Items([&]() -> absl::Status {
    if (!dims.empty() && !in.Sees("'\"")) return in.SkipItems();
    MeshDim& dim = dims.emplace_back();
    SW_ASSIGN_OR_RETURN(dim.name, in.String());
    SW_RETURN_IF_ERROR(in.Expect(":"));
    SW_ASSIGN_OR_RETURN(dim.size, in.Integer());
    return absl::OkStatus();
  }));
  SW_RETURN_IF_ERROR(in.ExpectEnd());
  return Mesh::Create(std::move(dims));
}

absl::StatusOr<std::string> MeshToJax(const Mesh& mesh) {
  SW_RETURN_IF_ERROR(CheckIsGrid(mesh, "JAX"));
  const auto format = [](std::string* out, const MeshDim& dim) {
    absl::StrAppend(out, PythonString(dim.name), ": ", dim.size);
  };
  return absl::StrCat("Mesh(", absl::StrJoin(mesh.dims(), ", ", format), ")");
}

absl::StatusOr<Layout> LayoutFromJax(absl::string_view text, const Mesh& mesh, ShapeView shape) {
  Scanner in(text);
  if (const absl::string_view word = in.Word(); word != "PartitionSpec" && word != "P") {
    return in.Expected("a spec such as PartitionSpec('x', None)");
  }
  LayoutSpec spec;
  SW_RETURN_IF_ERROR(in.Items([&] { return ReadEntry(in, spec); }));
  SW_RETURN_IF_ERROR(in.ExpectEnd());
  if (spec.axes.size() > shape.size()) {
    return InvalidArgument("the PartitionSpec has ", spec.axes.size(), " entries, but the shape ",
                           ShapeToString(shape), " has rank ", shape.size());
  }
  spec.axes.resize(shape.size());
  spec.partial.op = PartialOp::kSum;
  SW_ASSIGN_OR_RETURN(Layout layout,
                      Layout::Create(std::move(spec.axes), mesh, std::move(spec.partial)));
  SW_RETURN_IF_ERROR(layout.CheckPartlyKnownShape(shape));
  return layout;
}

absl::StatusOr<std::string> LayoutToJax(const Layout& layout, ShapeView shape) {
  SW_RETURN_IF_ERROR(CheckIsGrid(layout.mesh(), "JAX"));
  SW_RETURN_IF_ERROR(layout.CheckPartlyKnownShape(shape));
  std::vector<std::string> entries;
  for (int axis = 0; axis < layout.rank(); ++axis) {
    AxisLayout even;
    even.dims = layout.axes()[axis].dims;
    SW_RETURN_IF_ERROR(CheckSameCuts(layout, shape, axis, even,
                                     "JAX cuts an axis only into equal, contiguous shards"));
    const std::vector<std::string> names = Quoted(even.dims);
    entries.push_back(names.empty() ? "None" : absl::StrJoin(names, ", "));
    if (names.size() > 1) entries.back() = PythonTuple(names);
  }
  if (layout.is_partial()) {
    if (layout.partial().op != PartialOp::kSum) {
      return InvalidArgument("JAX's unreduced values await a sum, not a ",
                             PartialOpName(layout.partial().op), "; relayout first");
    }
    entries.push_back(
        absl::StrCat("unreduced={", absl::StrJoin(Quoted(layout.partial().dims), ", "), "}"));
  }
  return absl::StrCat("PartitionSpec(", absl::StrJoin(entries, ", "), ")");
}

}  // namespace shardwise
