// Finds the saved leaves that a restore would not take.

#ifndef SHARDWISE_CC_CHECKPOINT_LEFT_BEHIND_H_
#define SHARDWISE_CC_CHECKPOINT_LEFT_BEHIND_H_

#include <vector>

#include "absl/status/status.h"
#include "cc/checkpoint/checkpoint.h"
#include "cc/checkpoint/leaves.h"

namespace shardwise {

// Fails or warns, as `options` say. `leaves` are those of `state`.
absl::Status CheckLeftBehind(const Checkpoint& checkpoint, const Value& state,
                             const std::vector<NamedLeaf>& leaves, const RestoreOptions& options);

}  // namespace shardwise

#endif  // SHARDWISE_CC_CHECKPOINT_LEFT_BEHIND_H_
