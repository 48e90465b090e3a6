// Applies rules to a model.

#ifndef SHARDWISE_CC_RESHARD_RULES_LAYOUTS_H_
#define SHARDWISE_CC_RESHARD_RULES_LAYOUTS_H_

#include <vector>

#include "absl/status/statusor.h"
#include "cc/formats/array.h"
#include "cc/fs/messages.h"
#include "cc/reshard/rules/model.h"
#include "cc/reshard/rules/rules.h"
#include "cc/reshard/rules/sites.h"

namespace shardwise {

// A placement for each array, which fits it. The first rule that matches a weight lays it out with
// all that belongs to it, and a tensor that none matches is replicated. INVALID_ARGUMENT, naming
// the tensor, if it does not fit the configuration or if a block would be cut.
absl::StatusOr<std::vector<FilePlacement>> ApplyRules(const Rules& rules, Model model,
                                                      const Dealing& dealing, Warnings& warnings);

// For arrays that have a shard for each position, but the spec of the first: the shapes that they
// have if the rules cut them. The caller is to check that against every shard.
absl::StatusOr<std::vector<Shape>> InferShapes(const Rules& rules, Model model);

}  // namespace shardwise

#endif  // SHARDWISE_CC_RESHARD_RULES_LAYOUTS_H_
