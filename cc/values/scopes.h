// The scopes that variables heed.

#ifndef SHARDWISE_CC_VALUES_SCOPES_H_
#define SHARDWISE_CC_VALUES_SCOPES_H_

#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "cc/context/scope.h"

namespace shardwise {

// A scope whose current device is `device`, laid over that of `scope`.
absl::StatusOr<Scope> WithDevice(const Scope& scope, absl::string_view device);

// The canonical name of the current device: by default CPU:0, and in a replica its own. Valid
// while `scope` is.
const std::string& CurrentDevice(const Scope& scope);

// Where a replica runs.
struct ReplicaPlacement {
  int64_t index = 0;   // Among the replicas of this process,
  int64_t count = 1;   // of which there are this many.
  std::string device;  // Canonical.
};

// A scope in which variables resolve to the components of `replica`; with none, one in which they
// behave as outside any replicate context.
Scope WithReplica(const Scope& scope, std::optional<ReplicaPlacement> replica);

// Null outside a replicate context. Valid while `scope` is.
const ReplicaPlacement* CurrentReplica(const Scope& scope);

// A scope in which a distributed variable is its primary.
Scope WithNonDistributedSaving(const Scope& scope);
bool IsSavingNonDistributed(const Scope& scope);

// A scope in which creating a variable is INVALID_ARGUMENT. `place` ends the message "variables
// cannot be created in ...".
Scope WithoutVariableCreation(const Scope& scope, std::string place);
absl::Status CheckVariableCreation(const Scope& scope);

}  // namespace shardwise

#endif  // SHARDWISE_CC_VALUES_SCOPES_H_
