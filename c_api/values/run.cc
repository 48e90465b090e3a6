// Operations on variables.

#include "c_api/values/handles.h"
#include "cc/device/slice.h"
#include "cc/values/distributed_variable.h"
#include "cc/values/raw.h"

namespace shardwise::c_api {
namespace {

static_assert(SW_OP_POOLED_MEAN == static_cast<int>(OpCode::kPooledMean));
static_assert(SW_SLICE_NEW_AXIS == static_cast<int>(SliceItem::kNewAxis));

const OpInfo* FindPublicOp(sw_op op) {
  const auto code = static_cast<OpCode>(op);
  return IsBasic(code) ? FindOp(code) : nullptr;
}

absl::StatusOr<std::shared_ptr<DistributedVariable>> DistributedArg(const sw_variable* variable) {
  std::shared_ptr<DistributedVariable> distributed = AsDistributed(Unwrap(variable));
  if (distributed != nullptr) return distributed;
  return InvalidArgument("'", Unwrap(variable)->options().name, "' is not a distributed variable");
}

}  // namespace

extern "C" {

const char* sw_op_name(sw_op op) {
  const OpInfo* info = FindPublicOp(op);
  return info == nullptr ? nullptr : info->name;
}

uint8_t sw_op_writes(sw_op op) {
  const OpInfo* info = FindPublicOp(op);
  return info != nullptr && info->writes ? 1 : 0;
}

sw_error* sw_variable_run(const sw_variable* variable, const sw_scope* scope, sw_op op,
                          const sw_tensor* indices, const sw_tensor* value, uint8_t read_value,
                          sw_tensor** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(variable);
    const Operation operation{static_cast<OpCode>(op), OptionalArg(indices), OptionalArg(value),
                              read_value != 0};
    const OpInfo* info = FindOp(operation.code);
    if (info != nullptr && !IsBasic(operation.code))
      return InvalidArgument("unknown operation ", op);
    if (info != nullptr && (operation.read_back || !info->writes)) SW_REQUIRE(out);
    OpResult result = Unwrap(variable)->Run(ScopeArg(scope), operation);
    if (!result.ok()) return result.status();
    if (out == nullptr) return absl::OkStatus();
    *out = nullptr;
    return result->has_value() ? Give(**std::move(result), out) : absl::OkStatus();
  });
}

sw_error* sw_variable_reduce(const sw_variable* variable, const sw_scope* scope,
                             sw_aggregation aggregation, sw_tensor** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(variable, out);
    SW_ASSIGN_OR_RETURN(const auto distributed, DistributedArg(variable));
    std::optional<Aggregation> chosen;
    if (aggregation != SW_AGGREGATION_NONE) chosen = static_cast<Aggregation>(aggregation);
    return Give(distributed->Reduce(ScopeArg(scope), chosen), out);
  });
}

sw_error* sw_variable_broadcast(const sw_variable* variable, const sw_scope* scope,
                                const sw_tensor* value) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(variable);
    SW_ASSIGN_OR_RETURN(const auto distributed, DistributedArg(variable));
    return distributed->Broadcast(ScopeArg(scope), OptionalArg(value));
  });
}

sw_error* sw_variable_initialize(const sw_variable* variable, const sw_scope* scope) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(variable);
    return Unwrap(variable)->Initialize(ScopeArg(scope));
  });
}

sw_error* sw_variable_handle(const sw_variable* variable, const sw_scope* scope,
                             sw_variable** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(variable, out);
    if (Unwrap(variable)->kind() != VariableKind::kDistributed) return Give(Unwrap(variable), out);
    return Give(AsDistributed(Unwrap(variable))->Handle(ScopeArg(scope)), out);
  });
}

sw_error* sw_variable_resolve(const sw_variable* variable, const sw_scope* scope,
                              sw_variable** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(variable, out);
    const std::shared_ptr<DistributedVariable> distributed = AsDistributed(Unwrap(variable));
    if (distributed == nullptr) return Give(Unwrap(variable), out);
    return Give(distributed->Resolve(ScopeArg(scope)), out);
  });
}

sw_error* sw_variable_prepare_raw(const sw_variable* variable, const sw_scope* scope,
                                  const sw_tensor* value, uint8_t use_handle, sw_scope** out_scope,
                                  sw_variable** out_target, sw_tensor** out_value) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(variable, value, out_scope, out_target, out_value);
    SW_ASSIGN_OR_RETURN(const RawCall call, PrepareRawCall(ScopeArg(scope), Unwrap(variable),
                                                           Unwrap(value), use_handle != 0));
    SW_RETURN_IF_ERROR(Give(call.scope, out_scope));
    SW_RETURN_IF_ERROR(Give(call.target, out_target));
    return Give(call.value, out_value);
  });
}

sw_error* sw_variable_raw_assign(const sw_variable* variable, const sw_scope* scope,
                                 const sw_function* kernel, const sw_tensor* value,
                                 uint8_t use_handle, uint8_t read_value, sw_value** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(variable, kernel, value, out);
    return Give(RawAssign(ScopeArg(scope), *Unwrap(kernel), Unwrap(variable), Unwrap(value),
                          use_handle != 0, read_value != 0),
                out);
  });
}

sw_error* sw_variable_raw_scatter(const sw_variable* variable, const sw_scope* scope,
                                  const sw_function* kernel, const sw_tensor* indices,
                                  const sw_tensor* value, sw_tensor** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(variable, kernel, indices, value, out);
    return Give(RawScatter(ScopeArg(scope), *Unwrap(kernel), Unwrap(variable), Unwrap(indices),
                           Unwrap(value)),
                out);
  });
}

}  // extern "C"
}  // namespace shardwise::c_api
