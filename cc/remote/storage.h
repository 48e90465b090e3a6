// Storage on a parameter server. An ordinary Variable sits on it, and so has every operation.

#ifndef SHARDWISE_CC_REMOTE_STORAGE_H_
#define SHARDWISE_CC_REMOTE_STORAGE_H_

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "cc/context/scope.h"
#include "cc/device/storage.h"
#include "cc/values/abstract_variable.h"

namespace shardwise::remote {

struct VariableId {
  uint64_t session = 0;  // The coordinator that made it.
  uint64_t number = 0;
  std::string server;
};

class RemoteStorage;

// Carries checked operations to servers: for an attempt if it is in the scope, else for the
// coordinator. Thread-safe.
class Router : public ScopePayload {
 public:
  struct Part {
    const RemoteStorage* storage;
    const Operation* operation;
  };

  // Starts one operation, or the parts of a write to several shards, which land together or not at
  // all. Copies the operands.
  virtual Storage::Pending Start(absl::Span<const Part> parts) = 0;
};

class RemoteStorage final : public Storage {
 public:
  // `home` serves scopes that have no Router. A worker's storage has none.
  RemoteStorage(VariableId id, const TensorSpec& spec, std::string device,
                std::shared_ptr<Router> home = nullptr);

  const VariableId& id() const { return id_; }
  const std::shared_ptr<Router>& home() const { return home_; }

  OpResult Run(const Scope& scope, const Operation& operation) override;
  Pending Start(const Scope& scope, const Operation& operation) override;
  Pending StartAtomicWrite(const Scope& scope, absl::Span<const Write> writes) override;

 private:
  Pending Route(const Scope& scope, absl::Span<const Router::Part> parts) const;

  const VariableId id_;
  const std::shared_ptr<Router> home_;
};

// A Pending that needs no waiting.
Storage::Pending Resolved(OpResult result);

// The storage of each shard. INVALID_ARGUMENT unless the variable is on parameter servers.
absl::StatusOr<std::vector<std::shared_ptr<RemoteStorage>>> RemoteStoragesOf(
    AbstractVariable& variable);

}  // namespace shardwise::remote

#endif  // SHARDWISE_CC_REMOTE_STORAGE_H_
