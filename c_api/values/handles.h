// What the handles of variable.h and variable_scope.h stand for.

#ifndef SHARDWISE_C_API_VALUES_HANDLES_H_
#define SHARDWISE_C_API_VALUES_HANDLES_H_

#include <memory>

#include "c_api/core/support.h"
#include "cc/values/abstract_variable.h"
#include "cc/values/lazy_tracker.h"
#include "cc/values/variable.h"
#include "shardwise/variable.h"

namespace shardwise::c_api {

SW_DEFINE_HANDLE(sw_variable, std::shared_ptr<AbstractVariable>);
SW_DEFINE_HANDLE(sw_lazy_tracker, std::shared_ptr<LazyVariableTracker>);

// Null and none are no optimizer.
absl::StatusOr<std::optional<Optimizer>> OptimizerArg(const sw_value* optimizer);

// The arguments that every way of creating a variable shares.
absl::StatusOr<VariableRequest> RequestArg(sw_dtype dtype, const int64_t* shape, size_t rank,
                                           const sw_value* initializer,
                                           const sw_variable_options* options);

}  // namespace shardwise::c_api

#endif  // SHARDWISE_C_API_VALUES_HANDLES_H_
