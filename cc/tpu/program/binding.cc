#include "cc/tpu/program/binding.h"

#include <utility>

#include "cc/base/status.h"
#include "cc/dtensor/dtensor.h"
#include "cc/values/distributed_variable.h"
#include "cc/values/scopes.h"
#include "cc/values/sharded_variable.h"

namespace shardwise {
namespace {

using Storages = std::vector<std::shared_ptr<Storage>>;

absl::Status CheckMesh(const Layout& layout, const Mesh& mesh) {
  if (layout.mesh() == mesh) return absl::OkStatus();
  return InvalidArgument("it is on another mesh; move it to the program's first");
}

absl::StatusOr<Storages> StoragesOf(const Scope& scope, const Mesh& mesh,
                                    const std::shared_ptr<AbstractVariable>& variable) {
  if (const auto* sharded = dynamic_cast<const ShardedVariable*>(variable.get())) {
    SW_RETURN_IF_ERROR(CheckMesh(sharded->layout(), mesh));
  }
  const std::shared_ptr<DistributedVariable> distributed = AsDistributed(variable);
  Storages storages;
  for (int64_t i = 0; i < mesh.num_positions(); ++i) {
    std::shared_ptr<Variable> component = std::dynamic_pointer_cast<Variable>(variable);
    if (distributed != nullptr) {
      const ReplicaPlacement replica{i, mesh.num_positions(), mesh.device(i)};
      SW_ASSIGN_OR_RETURN(component, distributed->Resolve(WithReplica(scope, replica)));
    } else if (component == nullptr) {
      component = variable->components()[i];
    }
    SW_RETURN_IF_ERROR(component->Initialize(scope));
    storages.push_back(component->storage());
  }
  return storages;
}

absl::StatusOr<Storages> StoragesOf(const Scope& scope, const Mesh& mesh, const Value& leaf,
                                    DType dtype) {
  if (const auto variable = leaf.object<AbstractVariable>())
    return StoragesOf(scope, mesh, variable);
  if (const auto tensor = leaf.object<DTensor>()) {
    SW_RETURN_IF_ERROR(CheckMesh(tensor->layout(), mesh));
    if (tensor->is_sparse()) return InvalidArgument("a program takes no sparse tensor");
    return tensor->storages();
  }
  Tensor array;
  if (leaf.is_tensor()) {
    array = leaf.tensor();
  } else {
    SW_ASSIGN_OR_RETURN(array, Initializer::Constant(leaf).MakeWhole(scope, dtype, {}));
  }
  std::vector<Placement> placements;
  for (const int64_t position : mesh.local_positions()) {
    placements.push_back({mesh.device(position), array});
  }
  return Place(std::move(placements));
}

}  // namespace

absl::StatusOr<Binding> Bind(const Scope& scope, const Mesh& mesh, const Value& leaf,
                             const TensorSpec& wanted, bool updated) {
  if (updated && leaf.object<AbstractVariable>() == nullptr) {
    return InvalidArgument("the program updates it, so it must be a variable");
  }
  SW_ASSIGN_OR_RETURN(const Storages storages, StoragesOf(scope, mesh, leaf, wanted.dtype));
  Binding binding;
  for (const std::shared_ptr<Storage>& storage : storages) {
    const std::string& device = mesh.device(static_cast<int64_t>(binding.size()));
    if (const TensorSpec given{storage->dtype(), storage->shape()}; given != wanted) {
      return InvalidArgument("the program takes ", wanted.ToString(),
                             " on each device, but replica ", binding.size(), " has ",
                             given.ToString());
    }
    auto placed = std::dynamic_pointer_cast<pjrt::DeviceStorage>(storage);
    if (placed == nullptr || placed->device() != device) {
      if (updated)
        return InvalidArgument("the program updates it, so it needs a component on ", device);
      SW_ASSIGN_OR_RETURN(const auto copy, CopyTo(scope, *storage, device));
      placed = std::static_pointer_cast<pjrt::DeviceStorage>(copy);
    }
    binding.push_back(std::move(placed));
  }
  return binding;
}

}  // namespace shardwise
