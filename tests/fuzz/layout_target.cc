// Device names, meshes and layouts, in every notation. The whole input is tried as each form that
// stands alone; and its first line as a mesh, with the rest as a layout on it.

#include <string>
#include <utility>

#include "absl/strings/str_split.h"
#include "cc/layout/interop/jax.h"
#include "cc/layout/interop/torch.h"
#include "cc/layout/mesh/device_name.h"
#include "cc/layout/text/notation.h"
#include "cc/layout/wire.h"
#include "tests/fuzz/laws.h"
#include "tests/fuzz/targets.h"

namespace shardwise::fuzz {
namespace {

constexpr int64_t kExtents[] = {0, 10, 24};

void CheckDevice(const DeviceName& name) {
  SW_LAW(SW_MUST(DeviceName::Parse(name.ToString())) == name, name.ToString());
  const std::string canonical = name.Canonical().ToString();
  SW_LAW(SW_MUST(CanonicalDeviceName(canonical)) == canonical, canonical);
}

void CheckMesh(const Mesh& mesh) {
  const std::string text = mesh.ToString();
  const Mesh parsed = SW_MUST(Mesh::FromString(text));
  SW_LAW(parsed == mesh && parsed.Hash() == mesh.Hash(), text);
  SW_LAW(SW_MUST(DeserializeMesh(SerializeMesh(mesh))) == mesh, text);
  if (mesh.is_single_device()) return;
  SW_LAW(SW_MUST(ParseMeshDims(FormatMeshDims(mesh.dims()))) == mesh.dims(), text);
  if (const auto jax = MeshToJax(mesh); jax.ok()) {
    SW_LAW(SW_MUST(MeshFromJax(*jax)).dims() == mesh.dims(), *jax);
  }
  if (const auto torch = MeshToTorch(mesh); torch.ok()) {
    SW_LAW(SW_MUST(MeshFromTorch(*torch)).dims() == mesh.dims(), *torch);
  }
}

// A shard's boxes fill it and lie inside the array, and a translation gives it the same ones.
void CheckShards(const Layout& layout, const Shape& shape) {
  std::vector<Layout> translated;
  if (const auto text = LayoutToJax(layout, shape); text.ok()) {
    translated.push_back(SW_MUST(LayoutFromJax(*text, layout.mesh(), shape)));
  }
  if (const auto text = LayoutToTorch(layout, shape); text.ok()) {
    translated.push_back(SW_MUST(LayoutFromTorch(*text, layout.mesh(), shape)));
  }
  int64_t in_all = 0;
  for (int64_t position = 0; position < layout.num_positions(); ++position) {
    const std::vector<Box> boxes = SW_MUST(layout.Boxes(shape, position));
    int64_t held = 0;
    for (const Box& box : boxes) {
      held += NumElements(box.extents);
      for (size_t axis = 0; axis < shape.size(); ++axis) {
        SW_LAW(box.offset[axis] >= 0 && box.extents[axis] > 0 &&
                   box.offset[axis] + box.extents[axis] <= shape[axis],
               layout.ToString());
      }
    }
    SW_LAW(held == NumElements(SW_MUST(layout.LocalShape(shape, position))), layout.ToString());
    in_all += held;
    for (const Layout& other : translated) {
      SW_LAW(SW_MUST(other.Boxes(shape, position)) == boxes, other.ToString());
    }
  }
  SW_LAW(in_all >= NumElements(shape), layout.ToString());
}

void CheckLayout(const Layout& layout) {
  const std::string text = layout.ToString();
  const Layout parsed = SW_MUST(Layout::FromString(text));
  SW_LAW(parsed == layout && parsed.Hash() == layout.Hash(), text);
  SW_LAW(SW_MUST(DeserializeLayout(SerializeLayout(layout))) == layout, text);
  if (layout.is_single_device()) return;
  const Layout from_spec = SW_MUST(ParseLayout(FormatSpec(layout), layout.mesh()));
  SW_LAW(from_spec.axes() == layout.axes(), text);
  if (layout.rank() > 4 || layout.num_positions() > 32) return;
  for (const int64_t extent : kExtents) {
    const Shape shape(layout.rank(), extent);
    if (layout.CheckShape(shape).ok()) CheckShards(layout, shape);
  }
}

}  // namespace

absl::Status FuzzLayout(absl::string_view input) {
  if (NamesLargeMesh(input)) return TooCostly();
  absl::Status verdict = absl::InvalidArgumentError("no parser takes it");
  const auto judge = [&](const auto& parsed, auto check) {
    SW_LAW(parsed.ok() || absl::IsInvalidArgument(parsed.status()) ||
               absl::IsUnimplemented(parsed.status()),
           parsed.status().ToString());
    if (!parsed.ok()) return;
    check(*parsed);
    verdict = absl::OkStatus();
  };
  judge(DeviceName::Parse(input), CheckDevice);
  judge(Mesh::FromString(input), CheckMesh);
  judge(DeserializeMesh(input), CheckMesh);
  judge(Layout::FromString(input), CheckLayout);
  judge(DeserializeLayout(input), CheckLayout);

  const std::pair<absl::string_view, absl::string_view> lines =
      absl::StrSplit(input, absl::MaxSplits('\n', 1));
  for (const auto parse : {ParseMesh, MeshFromJax, MeshFromTorch}) {
    const absl::StatusOr<Mesh> mesh = parse(lines.first);
    if (!mesh.ok()) continue;
    CheckMesh(*mesh);
    judge(ParseLayout(lines.second, *mesh), CheckLayout);
    for (const Shape& shape : {Shape{24, 10}, Shape(3, kUnknownExtent)}) {
      judge(LayoutFromJax(lines.second, *mesh, shape), CheckLayout);
      judge(LayoutFromTorch(lines.second, *mesh, shape), CheckLayout);
    }
  }
  return verdict;
}

}  // namespace shardwise::fuzz
