#include "cc/remote/storage.h"

#include <utility>

#include "cc/base/status.h"
#include "cc/values/variable.h"

namespace shardwise::remote {

RemoteStorage::RemoteStorage(VariableId id, const TensorSpec& spec, std::string device,
                             std::shared_ptr<Router> home)
    : Storage(spec.dtype, spec.shape, std::move(device)),
      id_(std::move(id)),
      home_(std::move(home)) {}

OpResult RemoteStorage::Run(const Scope& scope, const Operation& operation) {
  return Start(scope, operation)();
}

Storage::Pending RemoteStorage::Start(const Scope& scope, const Operation& operation) {
  return Route(scope, {{this, &operation}});
}

Storage::Pending RemoteStorage::StartAtomicWrite(const Scope& scope,
                                                 absl::Span<const Write> writes) {
  std::vector<Router::Part> parts;
  for (const Write& write : writes) {
    const auto* storage = dynamic_cast<const RemoteStorage*>(write.storage);
    if (storage == nullptr || storage->id_.session != id_.session) return nullptr;
    parts.push_back({storage, write.operation});
  }
  return Route(scope, parts);
}

Storage::Pending RemoteStorage::Route(const Scope& scope,
                                      absl::Span<const Router::Part> parts) const {
  for (const auto& [storage, operation] : parts) {
    absl::Status checked = CheckOperation(storage->dtype(), storage->shape(), *operation);
    if (!checked.ok()) return Resolved(std::move(checked));
  }
  auto* router = scope.Find<Router>();
  if (router == nullptr) router = home_.get();
  if (router == nullptr) {
    return Resolved(
        FailedPrecondition("on a worker, a variable on ", id_.server,
                           " can be used only within a scheduled function's scope, which "
                           "its threads must enter, and which a dataset's functions lack"));
  }
  return router->Start(parts);
}

Storage::Pending Resolved(OpResult result) {
  return [result = std::move(result)] { return result; };
}

absl::StatusOr<std::vector<std::shared_ptr<RemoteStorage>>> RemoteStoragesOf(
    AbstractVariable& variable) {
  std::vector<std::shared_ptr<RemoteStorage>> storages;
  const auto add = [&](const Variable& shard) {
    storages.push_back(std::dynamic_pointer_cast<RemoteStorage>(shard.storage()));
    return storages.back() != nullptr;
  };
  bool remote = variable.kind() == VariableKind::kSharded;
  if (const auto* plain = dynamic_cast<const Variable*>(&variable)) remote = add(*plain);
  for (const auto& shard : variable.components()) remote = remote && add(*shard);
  if (remote && !storages.empty()) return storages;
  return InvalidArgument("variable '", variable.options().name,
                         "' lives in this process, where another cannot update it; make it with "
                         "the coordinator's create_variable, or pass its value");
}

}  // namespace shardwise::remote
