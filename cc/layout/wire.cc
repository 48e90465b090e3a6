#include "cc/layout/wire.h"

#include <climits>
#include <utility>
#include <vector>

#include "cc/base/arena_message.h"
#include "cc/base/status.h"
#include "proto/layout/layout.pb.h"

namespace shardwise {
namespace {

template <typename Items, typename Field>
void AddAll(const Items& items, Field* field) {
  field->Add(items.begin(), items.end());
}

template <typename Field>
std::vector<typename Field::value_type> ToVector(const Field& field) {
  return {field.begin(), field.end()};
}

absl::Status Parse(absl::string_view bytes, google::protobuf::MessageLite& message) {
  if (bytes.size() <= INT_MAX &&
      message.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))) {
    return absl::OkStatus();
  }
  return InvalidArgument("the bytes are not a serialized ", std::string(message.GetTypeName()));
}

void WriteMesh(const Mesh& mesh, MeshProto& proto) {
  const MeshOptions& options = mesh.options();
  for (const MeshDim& dim : options.dims) {
    MeshProto::Dimension* out = proto.add_mesh_dimensions();
    out->set_name(dim.name);
    out->set_size(dim.size);
  }
  proto.set_name(options.name);
  AddAll(options.global_ids, proto.mutable_global_device_ids());
  AddAll(options.local_ids, proto.mutable_local_device_ids());
  AddAll(options.local_devices, proto.mutable_local_devices());
  AddAll(options.global_devices, proto.mutable_global_devices());
  proto.set_use_xla_spmd(options.use_xla_spmd);
  proto.set_single_device(mesh.single_device());
}

absl::StatusOr<Mesh> ReadMesh(const MeshProto& proto) {
  if (!proto.single_device().empty()) {
    if (!proto.mesh_dimensions().empty()) {
      return InvalidArgument("the mesh has both dimensions and a single device");
    }
    return Mesh::SingleDevice(proto.single_device());
  }
  if (proto.global_device_ids().empty()) return InvalidArgument("the mesh has no global ids");
  MeshOptions options;
  options.name = proto.name();
  for (const MeshProto::Dimension& dim : proto.mesh_dimensions()) {
    options.dims.push_back({dim.name(), dim.size()});
  }
  options.global_ids = ToVector(proto.global_device_ids());
  options.local_ids = ToVector(proto.local_device_ids());
  options.local_devices = ToVector(proto.local_devices());
  options.global_devices = ToVector(proto.global_devices());
  options.use_xla_spmd = proto.use_xla_spmd();
  return Mesh::FromOptions(std::move(options));
}

void WriteExtended(const Layout& layout, ExtendedLayoutProto& proto) {
  proto.set_version(layout.extended_version());
  for (const AxisLayout& axis : layout.axes()) {
    ExtendedLayoutProto::Axis* out = proto.add_axes();
    AddAll(axis.dims, out->mutable_dims());
    out->set_split(static_cast<int32_t>(axis.split));
    AddAll(axis.sizes, out->mutable_sizes());
    AddAll(axis.segments, out->mutable_segments());
    out->set_unit(axis.unit);
  }
  proto.set_partial_op(static_cast<int32_t>(layout.partial().op));
  AddAll(layout.partial().dims, proto.mutable_partial_dims());
  proto.set_parted(layout.is_parted());
}

absl::StatusOr<Layout> ReadExtended(const LayoutProto& proto) {
  const ExtendedLayoutProto& extended = proto.extended();
  SW_RETURN_IF_ERROR(CheckExtendedLayoutVersion(extended.version()));
  if (proto.type() != LayoutProto::EXTENDED || !proto.sharding_specs().empty()) {
    return InvalidArgument("the layout is both plain and extended");
  }
  SW_ASSIGN_OR_RETURN(Mesh mesh, ReadMesh(proto.mesh_config()));
  std::vector<AxisLayout> axes;
  for (const ExtendedLayoutProto::Axis& axis : extended.axes()) {
    axes.push_back({ToVector(axis.dims()), static_cast<SplitRule>(axis.split()),
                    ToVector(axis.sizes()), ToVector(axis.segments()), axis.unit()});
  }
  return Layout::Create(
      std::move(axes), std::move(mesh),
      {static_cast<PartialOp>(extended.partial_op()), ToVector(extended.partial_dims())},
      extended.parted());
}

}  // namespace

std::string SerializeMesh(const Mesh& mesh) {
  const ArenaMessage<MeshProto> proto;
  WriteMesh(mesh, *proto);
  return proto->SerializeAsString();
}

absl::StatusOr<Mesh> DeserializeMesh(absl::string_view bytes) {
  const ArenaMessage<MeshProto> proto;
  SW_RETURN_IF_ERROR(Parse(bytes, *proto));
  return ReadMesh(*proto);
}

std::string SerializeLayout(const Layout& layout) {
  const ArenaMessage<LayoutProto> proto;
  WriteMesh(layout.mesh(), *proto->mutable_mesh_config());
  if (layout.is_single_device()) {
    proto->set_type(LayoutProto::SINGLE_DEVICE);
  } else if (layout.is_extended()) {
    proto->set_type(LayoutProto::EXTENDED);
    WriteExtended(layout, *proto->mutable_extended());
  } else {
    proto->set_type(layout.is_parted() ? LayoutProto::PARTED : LayoutProto::STATIC);
    for (const AxisLayout& axis : layout.axes()) {
      proto->add_sharding_specs()->set_sharding_spec(axis.dims.empty() ? kUnsharded : axis.dims[0]);
    }
  }
  return proto->SerializeAsString();
}

absl::StatusOr<Layout> DeserializeLayout(absl::string_view bytes) {
  const ArenaMessage<LayoutProto> proto;
  SW_RETURN_IF_ERROR(Parse(bytes, *proto));
  if (proto->has_extended() || proto->type() == LayoutProto::EXTENDED) return ReadExtended(*proto);
  if (!LayoutProto::Type_IsValid(proto->type())) {
    return InvalidArgument("there is no layout type ", static_cast<int>(proto->type()));
  }
  SW_ASSIGN_OR_RETURN(Mesh mesh, ReadMesh(proto->mesh_config()));
  if (proto->type() != LayoutProto::UNKNOWN &&
      (proto->type() == LayoutProto::SINGLE_DEVICE) != mesh.is_single_device()) {
    return InvalidArgument("the layout and its mesh disagree on being single-device");
  }
  std::vector<AxisLayout> axes;
  for (const LayoutProto::ShardingSpec& spec : proto->sharding_specs()) {
    axes.emplace_back().dims = {spec.sharding_spec()};
  }
  return Layout::Create(std::move(axes), std::move(mesh), {}, proto->type() == LayoutProto::PARTED);
}

}  // namespace shardwise
