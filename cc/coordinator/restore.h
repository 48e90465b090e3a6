// Restores a state whose variables and tables are on parameter servers.

#ifndef SHARDWISE_CC_COORDINATOR_RESTORE_H_
#define SHARDWISE_CC_COORDINATOR_RESTORE_H_

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "cc/checkpoint/checkpoint.h"
#include "cc/coordinator/core.h"
#include "cc/remote/storage.h"

namespace shardwise::coordinator {

using Storages = std::vector<std::shared_ptr<remote::RemoteStorage>>;

// Those of a state's shards. INVALID_ARGUMENT if it has what this coordinator's checkpoints cannot.
absl::StatusOr<Storages> StoragesOf(const Core& core, const Value& state);

// As ClusterCoordinator::Restore.
absl::StatusOr<Value> RestoreOn(Core& core, const Scope& scope, const std::string& path,
                                const Value& state, const RestoreOptions& options);

}  // namespace shardwise::coordinator

#endif  // SHARDWISE_CC_COORDINATOR_RESTORE_H_
