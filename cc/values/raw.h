// Runs the caller's own assign or scatter kernel the way a built-in operation runs.
//
//   SW_ASSIGN_OR_RETURN(Value after, RawAssign(scope, *kernel, variable, delta));

#ifndef SHARDWISE_CC_VALUES_RAW_H_
#define SHARDWISE_CC_VALUES_RAW_H_

#include <memory>

#include "absl/status/statusor.h"
#include "cc/base/value.h"
#include "cc/context/function.h"
#include "cc/context/scope.h"
#include "cc/values/abstract_variable.h"

namespace shardwise {

// What such a kernel is called with.
struct RawCall {
  // On a packed variable's device; and for a handle used outside any function, in its own frame.
  Scope scope;
  std::shared_ptr<AbstractVariable> target;  // The variable's handle, or the variable.
  Tensor value;                              // Cast to the variable's type.
};

// The first half of the two functions below, for a caller that would rather not be called back.
absl::StatusOr<RawCall> PrepareRawCall(const Scope& scope,
                                       const std::shared_ptr<AbstractVariable>& variable,
                                       const Tensor& value, bool use_handle);

// Calls `kernel(target, value)`. Returns a later read of the variable, or without `read_value` what
// the kernel returned.
absl::StatusOr<Value> RawAssign(const Scope& scope, const Function& kernel,
                                const std::shared_ptr<AbstractVariable>& variable,
                                const Tensor& value, bool use_handle = true,
                                bool read_value = true);

// Calls `kernel(handle, indices, value)`, and returns a later read.
absl::StatusOr<Tensor> RawScatter(const Scope& scope, const Function& kernel,
                                  const std::shared_ptr<AbstractVariable>& variable,
                                  const Tensor& indices, const Tensor& value);

}  // namespace shardwise

#endif  // SHARDWISE_CC_VALUES_RAW_H_
