#include "cc/remote/storage.h"

#include <utility>

#include "cc/base/status.h"
#include "cc/table/table.h"
#include "cc/values/variable.h"

namespace shardwise::remote {
namespace {

// A staged write is not waited for, so its caller must hear of a mistake here. The library's own
// operations were checked as they were made.
absl::Status Check(const Storage& storage, const Operation& operation) {
  if (!IsBasic(operation.code)) return absl::OkStatus();
  if (operation.slot == 0) return CheckOperation(storage.dtype(), storage.shape(), operation);
  SW_ASSIGN_OR_RETURN(const TensorSpec spec, SpecOfTarget({storage.dtype(), storage.shape()},
                                                          storage.optimizer(), operation));
  return CheckOperation(spec.dtype, spec.shape, operation);
}

}  // namespace

RemoteStorage::RemoteStorage(VariableId id, const TensorSpec& spec, std::string device,
                             const std::optional<Optimizer>& optimizer,
                             std::shared_ptr<Router> home)
    : Storage(spec.dtype, spec.shape, std::move(device), optimizer),
      id_(std::move(id)),
      home_(std::move(home)) {}

OpResult RemoteStorage::Run(const Scope& scope, const Operation& operation) {
  return Start(scope, operation)();
}

Storage::Pending RemoteStorage::Start(const Scope& scope, const Operation& operation) {
  return std::move(Route(scope, {{this, &operation}})[0]);
}

std::vector<Storage::Pending> RemoteStorage::StartTogether(const Scope& scope,
                                                           absl::Span<const Part> parts) {
  std::vector<Router::Part> routed;
  for (const Part& part : parts) {
    const auto* storage = dynamic_cast<const RemoteStorage*>(part.storage);
    if (storage == nullptr || storage->id_.session != id_.session) return {};
    routed.push_back({storage, part.operation});
  }
  return Route(scope, routed);
}

std::vector<Storage::Pending> RemoteStorage::Route(const Scope& scope,
                                                   absl::Span<const Router::Part> parts) const {
  for (const auto& [storage, operation] : parts) {
    if (absl::Status checked = Check(*storage, *operation); !checked.ok()) {
      return Resolved(parts, checked);
    }
  }
  auto* router = scope.Find<Router>();
  if (router == nullptr) router = home_.get();
  if (router == nullptr) {
    return Resolved(
        parts, FailedPrecondition("on a worker, a variable or table on ", id_.server,
                                  " can be used only within a scheduled function's scope, which "
                                  "its threads must enter, and which a dataset's functions lack"));
  }
  return router->Start(parts);
}

std::vector<Storage::Pending> Resolved(absl::Span<const Router::Part> parts,
                                       const absl::Status& status) {
  const auto outcome = [status] { return status.ok() ? OpResult(std::nullopt) : status; };
  return std::vector<Storage::Pending>(parts[0].operation->writes() ? 1 : parts.size(), outcome);
}

absl::StatusOr<std::vector<std::shared_ptr<RemoteStorage>>> RemoteStoragesOf(const Value& leaf) {
  std::vector<std::shared_ptr<RemoteStorage>> storages;
  const auto add = [&](const std::shared_ptr<Storage>& shard) {
    return storages.emplace_back(std::dynamic_pointer_cast<RemoteStorage>(shard)) != nullptr;
  };
  if (const auto table = leaf.object<Table>()) {
    for (const auto& shard : table->remote_shards()) add(shard);
    if (!storages.empty()) return storages;
    return InvalidArgument(table->options().label(),
                           " lives in this process, where another cannot update it; make it with "
                           "the coordinator's create_table");
  }
  const auto variable = leaf.object<AbstractVariable>();
  if (variable == nullptr) return storages;
  bool remote = variable->kind() == VariableKind::kSharded;
  if (const auto* plain = dynamic_cast<const Variable*>(variable.get())) {
    remote = add(plain->storage());
  }
  for (const auto& shard : variable->components()) remote = remote && add(shard->storage());
  if (remote && !storages.empty()) return storages;
  return InvalidArgument("variable '", variable->options().name,
                         "' lives in this process, where another cannot update it; make it with "
                         "the coordinator's create_variable, or pass its value");
}

}  // namespace shardwise::remote
