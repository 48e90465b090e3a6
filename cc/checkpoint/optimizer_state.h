// An optimizer's state in a checkpoint: for the leaf NAME, a tensor NAME.SLOT for each slot, and
// NAME.learning_rate and NAME.steps.

#ifndef SHARDWISE_CC_CHECKPOINT_OPTIMIZER_STATE_H_
#define SHARDWISE_CC_CHECKPOINT_OPTIMIZER_STATE_H_

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "cc/checkpoint/leaves.h"
#include "cc/context/scope.h"
#include "cc/optim/state.h"
#include "cc/reshard/readers/checkpoint.h"

namespace shardwise {

struct StateLeaf {
  NamedLeaf leaf;  // A variable.
  StateArray array;
};

// The state of a variable with an optimizer. Empty for any other leaf.
absl::StatusOr<std::vector<StateLeaf>> OptimizerStateOf(const Scope& scope, const NamedLeaf& leaf);

// The saved learning rate, if `checkpoint` has under `name` all that `optimizer` keeps for data of
// `spec`, and no other optimizer's slot. Nothing if the optimizer has to start afresh.
absl::StatusOr<std::optional<double>> FindOptimizerState(const Checkpoint& checkpoint,
                                                         const std::string& name,
                                                         const Optimizer& optimizer,
                                                         const TensorSpec& spec);

// The warning for leaves whose optimizers start afresh.
std::string FreshSlotsWarning(const Checkpoint& checkpoint, const std::vector<std::string>& names);

}  // namespace shardwise

#endif  // SHARDWISE_CC_CHECKPOINT_OPTIMIZER_STATE_H_
