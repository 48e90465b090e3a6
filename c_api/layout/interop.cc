#include "shardwise/interop.h"

#include "c_api/layout/calls.h"
#include "cc/layout/interop/jax.h"
#include "cc/layout/interop/torch.h"

namespace shardwise::c_api {
namespace {

using LayoutReader = absl::StatusOr<Layout> (*)(absl::string_view, const Mesh&, ShapeView);

sw_error* ReadLayout(LayoutReader read, const sw_mesh* mesh, const char* text, size_t text_size,
                     const int64_t* shape, size_t rank, sw_layout** out) {
  return GiveForShape(
      mesh, shape, rank, out, [&](const Mesh& m, ShapeView extents) -> absl::StatusOr<Layout> {
        SW_ASSIGN_OR_RETURN(const absl::string_view view, StringArg(text, text_size, "text"));
        return read(view, m, extents);
      });
}

}  // namespace

extern "C" {

sw_error* sw_mesh_from_jax(const char* text, size_t text_size, sw_mesh** out) {
  return GiveFromText(text, text_size, out, MeshFromJax);
}

sw_error* sw_mesh_to_jax(const sw_mesh* mesh, sw_value** out) {
  return GiveFrom(mesh, out, [](const Mesh& m) { return TextValue(MeshToJax(m)); });
}

sw_error* sw_layout_from_jax(const sw_mesh* mesh, const char* text, size_t text_size,
                             const int64_t* shape, size_t rank, sw_layout** out) {
  return ReadLayout(LayoutFromJax, mesh, text, text_size, shape, rank, out);
}

sw_error* sw_layout_to_jax(const sw_layout* layout, const int64_t* shape, size_t rank,
                           sw_value** out) {
  return GiveForShape(layout, shape, rank, out, [](const Layout& l, ShapeView view) {
    return TextValue(LayoutToJax(l, view));
  });
}

sw_error* sw_mesh_from_torch(const char* text, size_t text_size, sw_mesh** out) {
  return GiveFromText(text, text_size, out, MeshFromTorch);
}

sw_error* sw_mesh_to_torch(const sw_mesh* mesh, sw_value** out) {
  return GiveFrom(mesh, out, [](const Mesh& m) { return TextValue(MeshToTorch(m)); });
}

sw_error* sw_layout_from_torch(const sw_mesh* mesh, const char* text, size_t text_size,
                               const int64_t* shape, size_t rank, sw_layout** out) {
  return ReadLayout(LayoutFromTorch, mesh, text, text_size, shape, rank, out);
}

sw_error* sw_layout_to_torch(const sw_layout* layout, const int64_t* shape, size_t rank,
                             sw_value** out) {
  return GiveForShape(layout, shape, rank, out, [](const Layout& l, ShapeView view) {
    return TextValue(LayoutToTorch(l, view));
  });
}

}  // extern "C"
}  // namespace shardwise::c_api
