#include <string>
#include <utility>
#include <vector>

#include "c_api/layout/calls.h"
#include "cc/layout/mesh/device_name.h"
#include "cc/layout/text/description.h"
#include "cc/layout/text/notation.h"
#include "cc/layout/wire.h"

namespace shardwise::c_api {
namespace {

absl::StatusOr<std::vector<MeshDim>> DimsArg(const char* const* dim_names,
                                             const size_t* dim_name_sizes, const int64_t* shape,
                                             size_t rank) {
  SW_ASSIGN_OR_RETURN(std::vector<std::string> names,
                      StringsArg(dim_names, dim_name_sizes, rank, "dim_names"));
  SW_ASSIGN_OR_RETURN(const ShapeView sizes, ArrayArg(shape, rank, "shape"));
  std::vector<MeshDim> result(rank);
  for (size_t i = 0; i < rank; ++i) result[i] = {std::move(names[i]), sizes[i]};
  return result;
}

absl::StatusOr<MeshOptions> OptionsArg(const sw_mesh_options* given) {
  SW_ASSIGN_OR_RETURN(const sw_mesh_options in, ReadOptions(given));
  MeshOptions options;
  SW_ASSIGN_OR_RETURN(const absl::string_view name, StringArg(in.name, in.name_size, "name"));
  options.name = std::string(name);
  SW_ASSIGN_OR_RETURN(ShapeView ids, ArrayArg(in.global_ids, in.num_global_ids, "global_ids"));
  options.global_ids.assign(ids.begin(), ids.end());
  SW_ASSIGN_OR_RETURN(ids, ArrayArg(in.local_ids, in.num_local_ids, "local_ids"));
  options.local_ids.assign(ids.begin(), ids.end());
  SW_ASSIGN_OR_RETURN(options.local_devices,
                      StringsArg(in.local_devices, nullptr, in.num_local_devices, "local_devices"));
  SW_ASSIGN_OR_RETURN(options.global_devices, StringsArg(in.global_devices, nullptr,
                                                         in.num_global_devices, "global_devices"));
  options.use_xla_spmd = in.use_xla_spmd != 0;
  return options;
}

const MeshDim* FindDim(const sw_mesh* mesh, size_t dim) {
  return dim < sw_mesh_rank(mesh) ? &Unwrap(mesh).dims()[dim] : nullptr;
}

}  // namespace

extern "C" {

sw_error* sw_device_name_parse(const char* name, size_t name_size, sw_value** out) {
  return GiveFromText(name, name_size, out, [](absl::string_view text) -> absl::StatusOr<Value> {
    SW_ASSIGN_OR_RETURN(const DeviceName parsed, DeviceName::Parse(text));
    return DescribeDeviceName(parsed);
  });
}

sw_error* sw_device_name_canonicalize(const char* name, size_t name_size, const char* default_name,
                                      size_t default_name_size, sw_value** out) {
  return GiveFromText(name, name_size, out, [&](absl::string_view text) -> absl::StatusOr<Value> {
    SW_ASSIGN_OR_RETURN(const absl::string_view base,
                        StringArg(default_name, default_name_size, "default_name"));
    return TextValue(CanonicalDeviceName(text, base));
  });
}

sw_error* sw_mesh_create(const char* const* dim_names, const size_t* dim_name_sizes,
                         const int64_t* shape, size_t rank, const char* const* devices,
                         const size_t* device_sizes, size_t num_devices, const char* name,
                         size_t name_size, sw_mesh** out) {
  return GiveFromText(name, name_size, out, [&](absl::string_view text) -> absl::StatusOr<Mesh> {
    SW_ASSIGN_OR_RETURN(std::vector<MeshDim> grid, DimsArg(dim_names, dim_name_sizes, shape, rank));
    SW_ASSIGN_OR_RETURN(std::vector<std::string> names,
                        StringsArg(devices, device_sizes, num_devices, "devices"));
    return Mesh::Create(std::move(grid), std::move(names), std::string(text));
  });
}

sw_error* sw_mesh_create_with_options(const char* const* dim_names, const size_t* dim_name_sizes,
                                      const int64_t* shape, size_t rank,
                                      const sw_mesh_options* options, sw_mesh** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(out);
    SW_ASSIGN_OR_RETURN(MeshOptions fields, OptionsArg(options));
    SW_ASSIGN_OR_RETURN(fields.dims, DimsArg(dim_names, dim_name_sizes, shape, rank));
    return Give(Mesh::FromOptions(std::move(fields)), out);
  });
}

sw_error* sw_mesh_parse(const char* text, size_t text_size, sw_mesh** out) {
  return GiveFromText(text, text_size, out, ParseMesh);
}

sw_error* sw_mesh_format(const sw_mesh* mesh, sw_value** out) {
  return GiveFrom(mesh, out, [](const Mesh& m) { return Value::String(FormatMeshDims(m.dims())); });
}

sw_error* sw_mesh_from_string(const char* text, size_t text_size, sw_mesh** out) {
  return GiveFromText(text, text_size, out, Mesh::FromString);
}

sw_error* sw_mesh_to_string(const sw_mesh* mesh, sw_value** out) {
  return GiveFrom(mesh, out, [](const Mesh& m) { return Value::String(m.ToString()); });
}

sw_error* sw_mesh_from_proto(const void* data, size_t data_size, sw_mesh** out) {
  return GiveFromText(data, data_size, out, DeserializeMesh);
}

sw_error* sw_mesh_to_proto(const sw_mesh* mesh, sw_value** out) {
  return GiveFrom(mesh, out, [](const Mesh& m) { return Value::Bytes(SerializeMesh(m)); });
}

sw_error* sw_mesh_host_mesh(const sw_mesh* mesh, sw_mesh** out) {
  return GiveFrom(mesh, out, [](const Mesh& m) { return m.HostMesh(); });
}

sw_error* sw_mesh_share(const sw_mesh* mesh, sw_mesh** out) {
  return GiveFrom(mesh, out, [](const Mesh& m) { return m; });
}

void sw_mesh_release(sw_mesh* mesh) { Release(mesh); }

uint8_t sw_mesh_equal(const sw_mesh* mesh, const sw_mesh* other) {
  return mesh != nullptr && other != nullptr && Unwrap(mesh) == Unwrap(other);
}

int64_t sw_mesh_hash(const sw_mesh* mesh) {
  return mesh == nullptr ? 0 : static_cast<int64_t>(Unwrap(mesh).Hash());
}

size_t sw_mesh_rank(const sw_mesh* mesh) { return mesh == nullptr ? 0 : Unwrap(mesh).rank(); }
int64_t sw_mesh_size(const sw_mesh* mesh) { return mesh == nullptr ? 0 : Unwrap(mesh).size(); }
uint8_t sw_mesh_is_remote(const sw_mesh* mesh) {
  return mesh != nullptr && Unwrap(mesh).is_remote();
}

const char* sw_mesh_dim_name(const sw_mesh* mesh, size_t dim, size_t* out_size) {
  const MeshDim* found = FindDim(mesh, dim);
  return LendString(found == nullptr ? nullptr : &found->name, out_size);
}

int64_t sw_mesh_dim_size(const sw_mesh* mesh, size_t dim) {
  const MeshDim* found = FindDim(mesh, dim);
  return found == nullptr ? 0 : found->size;
}

const char* sw_mesh_device_type(const sw_mesh* mesh, size_t* out_size) {
  return LendString(mesh == nullptr ? nullptr : &Unwrap(mesh).device_type(), out_size);
}

const int64_t* sw_mesh_local_positions(const sw_mesh* mesh, size_t* out_count) {
  return LendNumbers(mesh == nullptr ? ShapeView() : Unwrap(mesh).local_positions(), out_count);
}

sw_error* sw_mesh_device(const sw_mesh* mesh, int64_t position, sw_value** out) {
  return GiveFrom(mesh, out, [&](const Mesh& m) -> absl::StatusOr<Value> {
    SW_RETURN_IF_ERROR(m.CheckPosition(position));
    return m.device(position).empty() ? Value() : Value::String(m.device(position));
  });
}

sw_error* sw_mesh_coordinates(const sw_mesh* mesh, int64_t position, sw_value** out) {
  return GiveFrom(mesh, out, [&](const Mesh& m) -> absl::StatusOr<Value> {
    SW_RETURN_IF_ERROR(m.CheckPosition(position));
    return DescribeShape(m.Coordinates(position));
  });
}

sw_error* sw_mesh_describe(const sw_mesh* mesh, sw_value** out) {
  return GiveFrom(mesh, out, DescribeMesh);
}

}  // extern "C"
}  // namespace shardwise::c_api
