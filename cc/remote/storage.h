// Storage on a parameter server. An ordinary Variable or Table sits on it, and so has every
// operation.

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

  // As Storage::StartTogether, for one part or more. Copies the operands, unless they are frozen.
  virtual std::vector<Storage::Pending> Start(absl::Span<const Part> parts) = 0;
};

class RemoteStorage final : public Storage {
 public:
  // `home` serves scopes that have no Router. A worker's storage has none.
  RemoteStorage(VariableId id, const TensorSpec& spec, std::string device,
                const std::optional<Optimizer>& optimizer = std::nullopt,
                std::shared_ptr<Router> home = nullptr);

  const VariableId& id() const { return id_; }
  const std::shared_ptr<Router>& home() const { return home_; }

  uint64_t identity() const override { return id_.session ^ id_.number; }
  bool is_remote() const override { return true; }
  OpResult Run(const Scope& scope, const Operation& operation) override;
  Pending Start(const Scope& scope, const Operation& operation) override;
  std::vector<Pending> StartTogether(const Scope& scope, absl::Span<const Part> parts) override;

 private:
  std::vector<Pending> Route(const Scope& scope, absl::Span<const Router::Part> parts) const;

  const VariableId id_;
  const std::shared_ptr<Router> home_;
};

// What Router::Start gives for parts that need no waiting: they have failed, or are staged writes.
std::vector<Storage::Pending> Resolved(absl::Span<const Router::Part> parts,
                                       const absl::Status& status);

// The storage of each shard of a variable or table. INVALID_ARGUMENT unless it is on parameter
// servers. Empty for any other value.
absl::StatusOr<std::vector<std::shared_ptr<RemoteStorage>>> RemoteStoragesOf(const Value& leaf);

}  // namespace shardwise::remote

#endif  // SHARDWISE_CC_REMOTE_STORAGE_H_
