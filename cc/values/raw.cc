#include "cc/values/raw.h"

#include <utility>

#include "cc/base/status.h"
#include "cc/context/frame.h"
#include "cc/kernels/update/cast.h"
#include "cc/values/distributed_variable.h"
#include "cc/values/scopes.h"

namespace shardwise {

absl::StatusOr<RawCall> PrepareRawCall(const Scope& scope,
                                       const std::shared_ptr<AbstractVariable>& variable,
                                       const Tensor& value, bool use_handle) {
  RawCall call{scope, variable, {}};
  SW_ASSIGN_OR_RETURN(call.value, Cast(value, variable->dtype()));
  const auto* handle = dynamic_cast<const VariableHandle*>(variable.get());
  if (handle != nullptr && !IsTracing(scope)) call.scope = handle->frame();
  if (const std::shared_ptr<DistributedVariable> distributed = AsDistributed(variable)) {
    SW_ASSIGN_OR_RETURN(call.scope, distributed->DeviceScope(call.scope));
    if (use_handle && handle == nullptr) {
      SW_ASSIGN_OR_RETURN(call.target, distributed->Handle(call.scope));
    }
  }
  return call;
}

absl::StatusOr<Value> RawAssign(const Scope& scope, const Function& kernel,
                                const std::shared_ptr<AbstractVariable>& variable,
                                const Tensor& value, bool use_handle, bool read_value) {
  SW_ASSIGN_OR_RETURN(const RawCall call, PrepareRawCall(scope, variable, value, use_handle));
  absl::StatusOr<Value> result =
      kernel.Call(call.scope, Value::Tuple({Value(call.target), Value(call.value)}));
  if (!result.ok() || !read_value) return result;
  SW_ASSIGN_OR_RETURN(Tensor after, variable->Read(call.scope));
  return Value(std::move(after));
}

absl::StatusOr<Tensor> RawScatter(const Scope& scope, const Function& kernel,
                                  const std::shared_ptr<AbstractVariable>& variable,
                                  const Tensor& indices, const Tensor& value) {
  SW_ASSIGN_OR_RETURN(const RawCall call, PrepareRawCall(scope, variable, value, true));
  const Value args = Value::Tuple({Value(call.target), Value(indices), Value(call.value)});
  SW_RETURN_IF_ERROR(kernel.Call(call.scope, args).status());
  return variable->Read(call.scope);
}

}  // namespace shardwise
