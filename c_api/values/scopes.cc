// The scopes that variables heed, and lazy trackers.

#include "cc/values/scopes.h"

#include "c_api/values/handles.h"
#include "cc/values/creation.h"

namespace shardwise::c_api {
namespace {

Value RequestToValue(const VariableRequest& request) {
  const VariableOptions& options = request.options;
  std::vector<Value> shape;
  for (const int64_t extent : request.shape) shape.push_back(Value::Int(extent));
  std::vector<std::pair<std::string, Value>> fields = {
      {"dtype", Value::Int(static_cast<int>(request.dtype))},
      {"shape", Value::Tuple(std::move(shape))},
      {"initializer", request.initializer.ToValue()},
      {"name", Value::String(options.name)},
      {"device", Value::String(request.device)},
      {"synchronization", Value::Int(static_cast<int>(options.synchronization))},
      {"aggregation", Value::Int(static_cast<int>(options.aggregation))},
      {"constraint", options.constraint == nullptr ? Value() : Value(options.constraint)},
      {"tracker", request.tracker == nullptr ? Value() : Value(request.tracker)},
      {"non_trainable", Value::Bool(!options.trainable)},
  };
  // A creator that was written for 1.0 may take no other keys.
  if (options.optimizer) fields.emplace_back("optimizer", Optimizer::ToValue(options.optimizer));
  return Value::Dict(std::move(fields));
}

VariableCreator CreatorOf(std::shared_ptr<Function> function) {
  return [function = std::move(function)](
             const Scope& scope,
             const VariableRequest& request) -> absl::StatusOr<std::shared_ptr<AbstractVariable>> {
    SW_ASSIGN_OR_RETURN(const Value made,
                        function->Call(scope, Value::Tuple({RequestToValue(request)})));
    if (auto variable = made.object<AbstractVariable>()) return variable;
    return InvalidArgument("a variable creator must return a variable, not ", made.ToString());
  };
}

}  // namespace

extern "C" {

sw_error* sw_scope_with_device(const sw_scope* scope, const char* device, size_t device_size,
                               sw_scope** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(out);
    SW_ASSIGN_OR_RETURN(const absl::string_view name, StringArg(device, device_size, "device"));
    return Give(WithDevice(ScopeArg(scope), name), out);
  });
}

sw_error* sw_scope_device(const sw_scope* scope, sw_value** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(out);
    return Give(Value::String(CurrentDevice(ScopeArg(scope))), out);
  });
}

sw_error* sw_scope_with_non_distributed_saving(const sw_scope* scope, sw_scope** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(out);
    return Give(WithNonDistributedSaving(ScopeArg(scope)), out);
  });
}

sw_error* sw_scope_with_variable_creator(const sw_scope* scope, const sw_function* creator,
                                         sw_scope** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(creator, out);
    return Give(WithVariableCreator(ScopeArg(scope), CreatorOf(Unwrap(creator))), out);
  });
}

sw_error* sw_scope_with_mirrored_variables(const sw_scope* scope, const char* const* devices,
                                           const size_t* device_sizes, size_t device_count,
                                           uint8_t packed, sw_scope** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(out);
    SW_ASSIGN_OR_RETURN(auto names, StringsArg(devices, device_sizes, device_count, "devices"));
    return Give(WithVariableCreator(ScopeArg(scope), MirroredCreator(names, packed != 0)), out);
  });
}

sw_error* sw_lazy_tracker_create(sw_lazy_tracker** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(out);
    return Give(std::make_shared<LazyVariableTracker>(), out);
  });
}

sw_error* sw_scope_with_lazy_variables(const sw_scope* scope, const sw_lazy_tracker* tracker,
                                       sw_scope** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(tracker, out);
    return Give(WithVariableCreator(ScopeArg(scope), LazyCreator(Unwrap(tracker))), out);
  });
}

sw_error* sw_lazy_tracker_num_waiting(const sw_lazy_tracker* tracker, int64_t* out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(tracker, out);
    *out = Unwrap(tracker)->size();
    return absl::OkStatus();
  });
}

sw_error* sw_lazy_tracker_initialize_all(const sw_lazy_tracker* tracker, const sw_scope* scope) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(tracker);
    return Unwrap(tracker)->InitializeAll(ScopeArg(scope));
  });
}

sw_error* sw_lazy_tracker_to_value(const sw_lazy_tracker* tracker, sw_value** out) {
  return ObjectToValue(tracker, out);
}

sw_error* sw_lazy_tracker_from_value(const sw_value* value, sw_lazy_tracker** out) {
  return ObjectFromValue(value, "a lazy variable tracker", out);
}

void sw_lazy_tracker_release(sw_lazy_tracker* tracker) { Release(tracker); }

}  // extern "C"
}  // namespace shardwise::c_api
