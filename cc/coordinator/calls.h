// Turns functions and arguments into Calls. These may run a caller's serializer, and take the
// coordinator's lock themselves.

#ifndef SHARDWISE_CC_COORDINATOR_CALLS_H_
#define SHARDWISE_CC_COORDINATOR_CALLS_H_

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "cc/base/value.h"
#include "cc/context/function.h"
#include "cc/coordinator/common/options.h"
#include "cc/coordinator/core.h"
#include "cc/coordinator/scheduling/closure.h"

namespace shardwise::coordinator {

// Copies `args`. INVALID_ARGUMENT for one that cannot travel, or is another coordinator's.
absl::StatusOr<Call> FunctionCall(Core& core, const std::shared_ptr<Function>& function,
                                  const Value& args, const ScheduleOptions& options);

absl::StatusOr<Call> BuiltinCall(Core& core, wire::Task::Builtin builtin, std::string label,
                                 const Value& argument);

// A copy of `call` for each of `slots` input pipelines.
std::vector<Call> ForEachSlot(const Call& call, int slots);

// INVALID_ARGUMENT if `leaf` is a variable, table, value or iterator of another coordinator.
absl::Status CheckOwner(const Core& core, const Value& leaf);

}  // namespace shardwise::coordinator

#endif  // SHARDWISE_CC_COORDINATOR_CALLS_H_
