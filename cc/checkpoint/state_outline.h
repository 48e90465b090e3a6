// The outline of a state that is being saved or restored.

#ifndef SHARDWISE_CC_CHECKPOINT_STATE_OUTLINE_H_
#define SHARDWISE_CC_CHECKPOINT_STATE_OUTLINE_H_

#include <optional>
#include <set>
#include <string>

#include "absl/status/statusor.h"
#include "cc/base/value.h"
#include "cc/reshard/readers/checkpoint.h"

namespace shardwise {

// `stated` if there is one, and else the outline that follows from `state`. INVALID_ARGUMENT if
// `stated` has other containers or other kinds of leaves.
absl::StatusOr<Value> OutlineOfState(const Value& state, const std::optional<Value>& stated);

// The leaves that its outline calls big ints.
absl::StatusOr<std::set<std::string>> NamesOfBigInts(const Checkpoint& checkpoint);

}  // namespace shardwise

#endif  // SHARDWISE_CC_CHECKPOINT_STATE_OUTLINE_H_
