#include "cc/layout/mesh/mesh.h"

#include <algorithm>
#include <iterator>
#include <numeric>

#include "absl/strings/str_cat.h"
#include "cc/base/limits.h"
#include "cc/base/status.h"
#include "cc/layout/mesh/device_name.h"
#include "cc/layout/text/names.h"

namespace shardwise {

struct Mesh::Rep {
  MeshOptions options;
  std::string single_device;
  int64_t num_positions = 1;
  Shape strides;
  std::vector<int64_t> local_positions;
  std::vector<std::string> devices;  // Canonical, by position; empty where unknown.
  std::string device_type;

  absl::Status CheckIds();
  absl::Status NameDevice(int64_t position, absl::string_view name);
  absl::Status NameDevices();
};

absl::StatusOr<int64_t> CheckedMeshSize(absl::Span<const MeshDim> dims) {
  if (dims.empty() || dims.size() > kMaxRank) {
    return InvalidArgument("a mesh has 1 to ", kMaxRank, " dimensions, not ", dims.size());
  }
  int64_t size = 1;
  for (const MeshDim& dim : dims) {
    SW_RETURN_IF_ERROR(CheckDimName(dim.name));
    if (std::any_of(dims.data(), &dim, [&](const MeshDim& d) { return d.name == dim.name; })) {
      return InvalidArgument("the mesh has two dimensions named ", Quote(dim.name));
    }
    if (dim.size < 1) {
      return InvalidArgument("mesh dimension ", Quote(dim.name), " has size ", dim.size,
                             "; it must be at least 1");
    }
    if (dim.size > kMaxMeshSize / size) {
      return InvalidArgument("a mesh has at most ", kMaxMeshSize, " devices; dimension ",
                             Quote(dim.name), " of size ", dim.size, " takes it past that");
    }
    size *= dim.size;
  }
  return size;
}

absl::Status Mesh::Rep::CheckIds() {
  std::vector<int64_t>& ids = options.global_ids;
  if (ids.empty()) {
    ids.resize(num_positions);
    std::iota(ids.begin(), ids.end(), 0);
  }
  if (static_cast<int64_t>(ids.size()) != num_positions) {
    return InvalidArgument("the mesh has ", num_positions, " positions but ", ids.size(),
                           " global ids");
  }
  for (int64_t i = 0; i < num_positions; ++i) {
    if (ids[i] < 0 || ids[i] - ids[0] != i) {
      return InvalidArgument("global ids must not be negative and must rise by 1; id ", i, " is ",
                             ids[i]);
    }
  }
  if (options.local_ids.size() != options.local_devices.size()) {
    return InvalidArgument("the mesh has ", options.local_ids.size(), " local ids but ",
                           options.local_devices.size(), " local devices");
  }
  for (const int64_t id : options.local_ids) {
    if (id < ids.front() || id > ids.back()) {
      return InvalidArgument("local id ", id, " is not among the global ids, ", ids.front(), " to ",
                             ids.back());
    }
    local_positions.push_back(id - ids.front());
  }
  std::sort(local_positions.begin(), local_positions.end());
  const auto repeat = std::adjacent_find(local_positions.begin(), local_positions.end());
  if (repeat != local_positions.end()) {
    return InvalidArgument("local id ", *repeat + ids.front(), " is listed twice");
  }
  return absl::OkStatus();
}

absl::Status Mesh::Rep::NameDevice(int64_t position, absl::string_view name) {
  SW_ASSIGN_OR_RETURN(const DeviceName parsed, DeviceName::Parse(name));
  if (parsed.type.empty()) {
    return InvalidArgument("mesh device ", Quote(name), " needs a type, as in 'CPU:0'");
  }
  if (device_type.empty()) device_type = parsed.type;
  if (parsed.type != device_type) {
    return InvalidArgument("a mesh's devices must have one type, not both ", device_type, " and ",
                           parsed.type);
  }
  std::string canonical = parsed.Canonical().ToString();
  if (!devices[position].empty() && devices[position] != canonical) {
    return InvalidArgument("position ", position, " has the global device ", devices[position],
                           " but the local device ", canonical);
  }
  devices[position] = std::move(canonical);
  return absl::OkStatus();
}

absl::Status Mesh::Rep::NameDevices() {
  const auto num_global = static_cast<int64_t>(options.global_devices.size());
  if (num_global == 0 && options.local_devices.empty()) {
    return InvalidArgument("a mesh needs local or global devices");
  }
  if (num_global != 0 && num_global != num_positions) {
    return InvalidArgument("the mesh has ", num_positions, " positions but ", num_global,
                           " global devices");
  }
  devices.resize(num_positions);
  for (int64_t position = 0; position < num_global; ++position) {
    SW_RETURN_IF_ERROR(NameDevice(position, options.global_devices[position]));
  }
  for (size_t i = 0; i < options.local_ids.size(); ++i) {
    SW_RETURN_IF_ERROR(
        NameDevice(options.local_ids[i] - options.global_ids[0], options.local_devices[i]));
  }

  std::vector<absl::string_view> named;
  std::copy_if(devices.begin(), devices.end(), std::back_inserter(named),
               [](const std::string& name) { return !name.empty(); });
  std::sort(named.begin(), named.end());
  const auto repeat = std::adjacent_find(named.begin(), named.end());
  const bool all_one_cpu = device_type == "CPU" && named.front() == named.back();
  if (repeat != named.end() && !all_one_cpu) {
    return InvalidArgument("the mesh lists ", *repeat,
                           " twice; its devices must all differ, or all be one CPU");
  }
  return absl::OkStatus();
}

absl::StatusOr<Mesh> Mesh::FromOptions(MeshOptions options) {
  auto rep = std::make_shared<Rep>();
  SW_RETURN_IF_ERROR(CheckMeshName(options.name));
  SW_ASSIGN_OR_RETURN(rep->num_positions, CheckedMeshSize(options.dims));
  int64_t stride = rep->num_positions;
  for (const MeshDim& dim : options.dims) rep->strides.push_back(stride /= dim.size);
  rep->options = std::move(options);
  SW_RETURN_IF_ERROR(rep->CheckIds());
  SW_RETURN_IF_ERROR(rep->NameDevices());
  if (rep->options.use_xla_spmd && rep->device_type != "TPU") {
    return InvalidArgument("use_xla_spmd needs TPU devices, not ", rep->device_type);
  }
  return Mesh(std::move(rep));
}

absl::StatusOr<Mesh> Mesh::Create(std::vector<MeshDim> dims, std::vector<std::string> devices,
                                  std::string name) {
  SW_ASSIGN_OR_RETURN(const int64_t size, CheckedMeshSize(dims));
  if (devices.empty()) {
    for (int64_t i = 0; i < size; ++i) {
      devices.push_back(absl::StrCat("/job:localhost/replica:0/task:0/device:CPU:", i));
    }
  }
  if (static_cast<int64_t>(devices.size()) != size) {
    return InvalidArgument("the mesh has ", size, " positions but ", devices.size(), " devices");
  }
  MeshOptions options;
  options.name = std::move(name);
  options.dims = std::move(dims);
  options.local_ids.resize(size);
  std::iota(options.local_ids.begin(), options.local_ids.end(), 0);
  options.local_devices = std::move(devices);
  return FromOptions(std::move(options));
}

absl::StatusOr<Mesh> Mesh::SingleDevice(absl::string_view device) {
  SW_ASSIGN_OR_RETURN(const DeviceName parsed, DeviceName::Parse(device));
  if (parsed == DeviceName()) {
    return InvalidArgument("a single-device layout needs a device, such as 'CPU:0'");
  }
  auto rep = std::make_shared<Rep>();
  rep->single_device = std::string(device);
  rep->local_positions = {0};
  rep->devices = {parsed.Canonical().ToString()};
  rep->device_type = parsed.Canonical().type;
  return Mesh(std::move(rep));
}

const MeshOptions& Mesh::options() const { return rep_->options; }
int64_t Mesh::num_positions() const { return rep_->num_positions; }
absl::Span<const int64_t> Mesh::strides() const { return rep_->strides; }
absl::Span<const int64_t> Mesh::local_positions() const { return rep_->local_positions; }
const std::string& Mesh::device(int64_t position) const { return rep_->devices[position]; }
const std::string& Mesh::device_type() const { return rep_->device_type; }
const std::string& Mesh::single_device() const { return rep_->single_device; }

std::optional<int> Mesh::FindDim(absl::string_view name) const {
  for (int dim = 0; dim < rank(); ++dim) {
    if (dims()[dim].name == name) return dim;
  }
  return std::nullopt;
}

absl::Status Mesh::CheckPosition(int64_t position) const {
  if (position >= 0 && position < num_positions()) return absl::OkStatus();
  return InvalidArgument("position ", position, " is not in the mesh, whose positions are 0 to ",
                         num_positions() - 1);
}

int64_t Mesh::Coordinate(int64_t position, int dim) const {
  return position / rep_->strides[dim] % dims()[dim].size;
}

Shape Mesh::Coordinates(int64_t position) const {
  Shape coordinates(rank());
  for (int dim = 0; dim < rank(); ++dim) coordinates[dim] = Coordinate(position, dim);
  return coordinates;
}

int64_t Mesh::SizeAlong(absl::Span<const int> dims) const {
  int64_t size = 1;
  for (const int dim : dims) size *= options().dims[dim].size;
  return size;
}

int64_t Mesh::IndexAlong(absl::Span<const int> dims, int64_t position) const {
  int64_t index = 0;
  for (const int dim : dims) index = index * options().dims[dim].size + Coordinate(position, dim);
  return index;
}

int64_t Mesh::PositionAlong(absl::Span<const int> dims, int64_t index) const {
  int64_t position = 0;
  for (auto dim = dims.rbegin(); dim != dims.rend(); ++dim) {
    const int64_t size = options().dims[*dim].size;
    position += index % size * rep_->strides[*dim];
    index /= size;
  }
  return position;
}

bool Mesh::is_fully_local() const {
  return static_cast<int64_t>(local_positions().size()) == num_positions();
}

std::optional<int64_t> Mesh::LocalIndex(int64_t position) const {
  const absl::Span<const int64_t> local = local_positions();
  const auto* found = std::lower_bound(local.begin(), local.end(), position);
  if (found == local.end() || *found != position) return std::nullopt;
  return found - local.begin();
}

absl::StatusOr<Mesh> Mesh::HostMesh() const {
  const auto to_cpu = [](std::string& device) -> absl::Status {
    SW_ASSIGN_OR_RETURN(DeviceName name, DeviceName::Parse(device));
    if (name.type != "CPU") {
      name.type = "CPU";
      device = name.ToString();
    }
    return absl::OkStatus();
  };
  if (is_single_device()) {
    std::string device = single_device();
    SW_RETURN_IF_ERROR(to_cpu(device));
    return SingleDevice(device);
  }
  MeshOptions host = options();
  host.name.clear();
  host.use_xla_spmd = false;
  for (std::string& device : host.local_devices) SW_RETURN_IF_ERROR(to_cpu(device));
  for (std::string& device : host.global_devices) SW_RETURN_IF_ERROR(to_cpu(device));
  SW_ASSIGN_OR_RETURN(const Mesh mesh, FromOptions(std::move(host)));
  return mesh.WithGroup(group_);
}

Mesh Mesh::WithGroup(std::shared_ptr<Object> group) const {
  Mesh mesh(rep_);
  mesh.group_ = std::move(group);
  return mesh;
}

bool operator==(const Mesh& a, const Mesh& b) {
  if (a.rep_ == b.rep_) return true;
  const MeshOptions& x = a.options();
  const MeshOptions& y = b.options();
  return x.name == y.name && x.dims == y.dims && x.global_ids == y.global_ids &&
         x.local_ids == y.local_ids && x.use_xla_spmd == y.use_xla_spmd &&
         x.global_devices.size() == y.global_devices.size() && a.rep_->devices == b.rep_->devices;
}

uint64_t Mesh::Hash() const {
  uint64_t hash = MixHash(MixHash(0, name()), device(0));
  for (const MeshDim& dim : dims()) hash = MixHash(hash + dim.size, dim.name);
  return hash;
}

}  // namespace shardwise
