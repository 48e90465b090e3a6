// The properties of variables.

#include "c_api/layout/handles.h"
#include "c_api/values/handles.h"
#include "cc/values/distributed_variable.h"
#include "cc/values/sharded_variable.h"

namespace shardwise::c_api {
namespace {

static_assert(SW_VARIABLE_REPLICATED_HANDLE == static_cast<int>(VariableKind::kReplicatedHandle));
static_assert(SW_SYNCHRONIZATION_ON_READ == static_cast<int>(Synchronization::kOnRead));
static_assert(SW_AGGREGATION_ONLY_FIRST_REPLICA ==
              static_cast<int>(Aggregation::kOnlyFirstReplica));

// Null for a null handle, or one of another kind.
template <typename Kind>
const Kind* As(const sw_variable* variable) {
  return variable == nullptr ? nullptr : dynamic_cast<const Kind*>(Unwrap(variable).get());
}

}  // namespace

extern "C" {

sw_variable_kind sw_variable_get_kind(const sw_variable* variable) {
  return variable == nullptr ? 0 : static_cast<sw_variable_kind>(Unwrap(variable)->kind());
}

uint64_t sw_variable_id(const sw_variable* variable) {
  return reinterpret_cast<uintptr_t>(As<AbstractVariable>(variable));
}

sw_dtype sw_variable_dtype(const sw_variable* variable) {
  return variable == nullptr ? 0 : static_cast<sw_dtype>(Unwrap(variable)->dtype());
}

const int64_t* sw_variable_shape(const sw_variable* variable, size_t* out_rank) {
  if (out_rank != nullptr) *out_rank = variable == nullptr ? 0 : Unwrap(variable)->shape().size();
  return variable == nullptr ? nullptr : Unwrap(variable)->shape().data();
}

const char* sw_variable_name(const sw_variable* variable, size_t* out_size) {
  return LendString(variable == nullptr ? nullptr : &Unwrap(variable)->options().name, out_size);
}

const char* sw_variable_device(const sw_variable* variable) {
  const auto* plain = As<Variable>(variable);
  return plain == nullptr ? nullptr : plain->device().c_str();
}

uint8_t sw_variable_is_trainable(const sw_variable* variable) {
  return variable != nullptr && Unwrap(variable)->options().trainable ? 1 : 0;
}

sw_synchronization sw_variable_synchronization(const sw_variable* variable) {
  return variable == nullptr ? 0 : static_cast<int>(Unwrap(variable)->options().synchronization);
}

sw_aggregation sw_variable_aggregation(const sw_variable* variable) {
  return variable == nullptr ? 0 : static_cast<int>(Unwrap(variable)->options().aggregation);
}

sw_error* sw_variable_constraint(const sw_variable* variable, sw_function** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(variable, out);
    *out = nullptr;
    const std::shared_ptr<Function>& constraint = Unwrap(variable)->options().constraint;
    return constraint == nullptr ? absl::OkStatus() : Give(constraint, out);
  });
}

uint8_t sw_variable_is_initialized(const sw_variable* variable) {
  return variable != nullptr && Unwrap(variable)->initialized() ? 1 : 0;
}

uint8_t sw_variable_is_packed(const sw_variable* variable) {
  const auto distributed = variable == nullptr ? nullptr : AsDistributed(Unwrap(variable));
  return distributed != nullptr && distributed->packed() ? 1 : 0;
}

uint8_t sw_variable_is_mirrored(const sw_variable* variable) {
  const auto distributed = variable == nullptr ? nullptr : AsDistributed(Unwrap(variable));
  return distributed != nullptr && distributed->mirrored() ? 1 : 0;
}

sw_error* sw_variable_components(const sw_variable* variable, sw_value** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(variable, out);
    std::vector<Value> items;
    for (const auto& component : Unwrap(variable)->components()) items.emplace_back(component);
    return Give(Value::Tuple(std::move(items)), out);
  });
}

sw_error* sw_variable_container(const sw_variable* variable, sw_variable** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(variable, out);
    *out = nullptr;
    const auto* plain = As<Variable>(variable);
    const auto container = plain == nullptr ? nullptr : plain->container();
    return container == nullptr ? absl::OkStatus() : Give(container, out);
  });
}

sw_error* sw_variable_layout(const sw_variable* variable, sw_layout** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(variable, out);
    *out = nullptr;
    const auto* sharded = As<ShardedVariable>(variable);
    return sharded == nullptr ? absl::OkStatus() : Give(sharded->layout(), out);
  });
}

sw_error* sw_variable_to_string(const sw_variable* variable, sw_value** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(variable, out);
    return Give(Value::String(Unwrap(variable)->ToString()), out);
  });
}

}  // extern "C"
}  // namespace shardwise::c_api
