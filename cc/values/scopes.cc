#include "cc/values/scopes.h"

#include <memory>
#include <utility>

#include "cc/base/status.h"
#include "cc/layout/mesh/device_name.h"

namespace shardwise {
namespace {

struct DeviceScope final : ScopePayload {
  explicit DeviceScope(std::string device) : device(std::move(device)) {}
  const std::string device;
};

struct ReplicaScope final : ScopePayload {
  explicit ReplicaScope(std::optional<ReplicaPlacement> replica) : replica(std::move(replica)) {}
  const std::optional<ReplicaPlacement> replica;
};

struct NonDistributedSaving final : ScopePayload {};

struct NoCreation final : ScopePayload {
  explicit NoCreation(std::string place) : place(std::move(place)) {}
  const std::string place;
};

}  // namespace

absl::StatusOr<Scope> WithDevice(const Scope& scope, absl::string_view device) {
  SW_ASSIGN_OR_RETURN(std::string name, CanonicalDeviceName(device, CurrentDevice(scope)));
  return scope.With(std::make_shared<DeviceScope>(std::move(name)));
}

const std::string& CurrentDevice(const Scope& scope) {
  static const auto* const first_cpu = new std::string(DeviceName().Canonical().ToString());
  const auto* on = scope.Find<DeviceScope>();
  return on != nullptr ? on->device : *first_cpu;
}

Scope WithReplica(const Scope& scope, std::optional<ReplicaPlacement> replica) {
  const Scope placed = replica ? scope.With(std::make_shared<DeviceScope>(replica->device)) : scope;
  return placed.With(std::make_shared<ReplicaScope>(std::move(replica)));
}

const ReplicaPlacement* CurrentReplica(const Scope& scope) {
  const auto* in = scope.Find<ReplicaScope>();
  return in != nullptr && in->replica ? &*in->replica : nullptr;
}

Scope WithNonDistributedSaving(const Scope& scope) {
  return scope.With(std::make_shared<NonDistributedSaving>());
}

bool IsSavingNonDistributed(const Scope& scope) {
  return scope.Find<NonDistributedSaving>() != nullptr;
}

Scope WithoutVariableCreation(const Scope& scope, std::string place) {
  return scope.With(std::make_shared<NoCreation>(std::move(place)));
}

absl::Status CheckVariableCreation(const Scope& scope) {
  const auto* ban = scope.Find<NoCreation>();
  if (ban == nullptr) return absl::OkStatus();
  return InvalidArgument("variables cannot be created in ", ban->place,
                         "; create them outside and pass them in");
}

}  // namespace shardwise
