#include "cc/device/backend.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <utility>

#include "absl/strings/match.h"
#include "cc/base/status.h"
#include "cc/device/host.h"
#include "cc/layout/mesh/device_name.h"

namespace shardwise {
namespace {

using Storages = std::vector<std::shared_ptr<Storage>>;

struct Registry {
  std::mutex mutex;
  std::map<std::string, std::shared_ptr<Backend>> by_type;
};

Registry& TheRegistry() {
  static auto* const registry = new Registry;
  return *registry;
}

Backend* HostBackend() {
  static const auto* const host = new std::shared_ptr<Backend>(NewHostBackend());
  return host->get();
}

// Meshes name their devices in this form, and parsing it again would dominate a small pack.
bool IsCanonicalHostName(absl::string_view device) {
  constexpr absl::string_view kPrefix = "/job:localhost/replica:0/task:0/device:CPU:";
  if (!absl::StartsWith(device, kPrefix)) return false;
  const absl::string_view index = device.substr(kPrefix.size());
  return !index.empty() && index.size() < 9 && (index.size() == 1 || index[0] != '0') &&
         std::all_of(index.begin(), index.end(), [](char c) { return c >= '0' && c <= '9'; });
}

// Makes `device` canonical, and returns its back end.
absl::StatusOr<Backend*> Resolve(std::string& device) {
  if (IsCanonicalHostName(device)) return HostBackend();
  SW_ASSIGN_OR_RETURN(DeviceName name, DeviceName::Parse(device));
  name = name.Canonical();
  device = name.ToString();
  if (name.type == "CPU") return HostBackend();
  Registry& registry = TheRegistry();
  const std::lock_guard lock(registry.mutex);
  const auto found = registry.by_type.find(name.type);
  if (found == registry.by_type.end()) {
    return Error(absl::StatusCode::kNotFound, "nothing serves ", device,
                 "; load a PJRT plug-in for ", name.type, " devices first, or use a CPU device");
  }
  return found->second.get();
}

}  // namespace

absl::Status RegisterBackend(absl::string_view device_type, std::shared_ptr<Backend> backend) {
  Registry& registry = TheRegistry();
  const std::lock_guard lock(registry.mutex);
  if (device_type == "CPU" ||
      !registry.by_type.emplace(std::string(device_type), std::move(backend)).second) {
    return Error(absl::StatusCode::kAlreadyExists, device_type, " devices have a back end already");
  }
  return absl::OkStatus();
}

absl::StatusOr<Backend*> FindBackend(absl::string_view device) {
  if (IsCanonicalHostName(device)) return HostBackend();
  std::string name(device);
  return Resolve(name);
}

bool IsHostDevice(absl::string_view device) {
  const absl::StatusOr<Backend*> backend = FindBackend(device);
  return backend.ok() && *backend == HostBackend();
}

absl::StatusOr<Storages> Place(std::vector<Placement> placements) {
  std::vector<Backend*> backends(placements.size());
  for (size_t i = 0; i < placements.size(); ++i) {
    SW_ASSIGN_OR_RETURN(backends[i], Resolve(placements[i].device));
    const auto& [device, tensor, optimizer] = placements[i];
    SW_RETURN_IF_ERROR(CheckOptimizerPlace(optimizer, tensor.dtype(), device));
  }
  if (!backends.empty() && std::equal(backends.begin() + 1, backends.end(), backends.begin())) {
    return backends[0]->Place(placements);
  }
  Storages storages(placements.size());
  for (size_t first = 0; first < placements.size(); ++first) {
    if (storages[first] != nullptr) continue;
    std::vector<size_t> members;
    std::vector<Placement> batch;
    for (size_t i = first; i < placements.size(); ++i) {
      if (backends[i] != backends[first]) continue;
      members.push_back(i);
      batch.push_back(std::move(placements[i]));
    }
    SW_ASSIGN_OR_RETURN(Storages placed, backends[first]->Place(batch));
    for (size_t i = 0; i < members.size(); ++i) storages[members[i]] = std::move(placed[i]);
  }
  return storages;
}

absl::StatusOr<std::shared_ptr<Storage>> Place(absl::string_view device, Tensor tensor,
                                               const std::optional<Optimizer>& optimizer) {
  SW_ASSIGN_OR_RETURN(Storages storages,
                      Place({{std::string(device), std::move(tensor), optimizer}}));
  return std::move(storages[0]);
}

absl::Status CheckOptimizerPlace(const std::optional<Optimizer>& optimizer, DType dtype,
                                 absl::string_view device) {
  if (!optimizer) return absl::OkStatus();
  if (IsHostDevice(device)) return CheckTrainable(dtype);
  return InvalidArgument("optimizers run in host memory, not on ", device, "; use a CPU device");
}

absl::StatusOr<std::shared_ptr<Storage>> CopyTo(const Scope& scope, Storage& source,
                                                absl::string_view device) {
  std::string name(device);
  SW_ASSIGN_OR_RETURN(Backend* const backend, Resolve(name));
  const Shape origin(source.shape().size(), 0);
  const Assembly whole{
      name, {source.dtype(), source.shape()}, {{&source, origin, origin, source.shape()}}};
  SW_ASSIGN_OR_RETURN(const Storages copies, backend->Assemble({&whole, 1}));
  if (!copies.empty()) return copies[0];
  SW_ASSIGN_OR_RETURN(std::optional<Tensor> value, source.Run(scope, Operation()));
  if (!source.optimizer() || backend != HostBackend()) return Place(name, *std::move(value));
  SW_ASSIGN_OR_RETURN(auto copy, Place(name, *std::move(value), source.optimizer()));
  Operation read;
  Operation write{OpCode::kAssign};
  while (read.slot < StepsNumber(*source.optimizer())) {
    write.slot = ++read.slot;
    SW_ASSIGN_OR_RETURN(write.value, source.Run(scope, read));
    SW_RETURN_IF_ERROR(copy->Run(scope, write).status());
  }
  return copy;
}

absl::StatusOr<std::vector<Tensor>> ViewOnHost(
    const Scope& scope, absl::Span<const std::shared_ptr<Storage>> storages) {
  const Operation read;
  std::vector<Tensor> tensors(storages.size());
  std::vector<std::pair<size_t, Storage::Pending>> downloads;
  for (size_t i = 0; i < storages.size(); ++i) {
    if (std::optional<Tensor> view = storages[i]->HostView()) {
      tensors[i] = *std::move(view);
    } else {
      downloads.emplace_back(i, storages[i]->Start(scope, read));
    }
  }
  absl::Status status;
  for (auto& [i, wait] : downloads) {
    OpResult result = wait();
    status.Update(result.status());
    if (result.ok()) tensors[i] = **std::move(result);
  }
  SW_RETURN_IF_ERROR(status);
  return tensors;
}

}  // namespace shardwise
