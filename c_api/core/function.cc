#include "c_api/core/support.h"

namespace shardwise::c_api {
namespace {

// What a callback returned. A result that it left beside an error is freed.
absl::StatusOr<Value> TakeOutcome(sw_error* error, sw_value* result) {
  Value value = TakeValue(result);
  if (error != nullptr) return TakeError(error);
  return value;
}

Function::Body BodyOf(sw_call_fn call, std::shared_ptr<void> user_data) {
  return [call, user_data = std::move(user_data)](const Scope& scope, const Value& args) {
    sw_value* result = nullptr;
    sw_error* error = call(user_data.get(), Lend<sw_scope>(scope), Lend<sw_value>(args), &result);
    return TakeOutcome(error, result);
  };
}

Function::Serializer SerializerOf(sw_serialize_fn serialize, std::shared_ptr<void> user_data) {
  return [serialize, user_data = std::move(user_data)]() -> absl::StatusOr<Value> {
    sw_value* result = nullptr;
    sw_error* error = serialize(user_data.get(), &result);
    SW_ASSIGN_OR_RETURN(Value payload, TakeOutcome(error, result));
    if (payload.is_none()) return InvalidArgument("a function's serializer gave nothing");
    return payload;
  };
}

absl::StatusOr<std::string> NameArg(const char* name, size_t size) {
  SW_ASSIGN_OR_RETURN(const absl::string_view text, StringArg(name, size, "name"));
  if (text.empty()) return InvalidArgument("a function's name must not be empty");
  return std::string(text);
}

}  // namespace

extern "C" {

sw_error* sw_function_create(const char* name, size_t name_size, sw_call_fn call, void* user_data,
                             sw_release_fn release, sw_function** out) {
  return Guard([&]() -> absl::Status {
    const std::shared_ptr<void> owned = OwnUserData(user_data, release);
    SW_REQUIRE(call, out);
    SW_ASSIGN_OR_RETURN(const absl::string_view text, StringArg(name, name_size, "name"));
    return Give(Function::Create(BodyOf(call, owned), std::string(text)), out);
  });
}

sw_error* sw_function_create_serializable(const char* loader, size_t loader_size, sw_call_fn call,
                                          sw_serialize_fn serialize, void* user_data,
                                          sw_release_fn release, sw_function** out) {
  return Guard([&]() -> absl::Status {
    const std::shared_ptr<void> owned = OwnUserData(user_data, release);
    SW_REQUIRE(call, serialize, out);
    SW_ASSIGN_OR_RETURN(std::string name, NameArg(loader, loader_size));
    return Give(
        Function::Create(BodyOf(call, owned), std::move(name), SerializerOf(serialize, owned)),
        out);
  });
}

sw_error* sw_function_from_name(const char* name, size_t name_size, sw_function** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(out);
    SW_ASSIGN_OR_RETURN(std::string text, NameArg(name, name_size));
    return Give(Function::FromRef({std::move(text), Value()}), out);
  });
}

sw_error* sw_register_function(const char* name, size_t name_size, const sw_function* function) {
  return Guard([&]() -> absl::Status {
    SW_ASSIGN_OR_RETURN(const std::string text, NameArg(name, name_size));
    return RegisterFunction(text, function == nullptr ? nullptr : Unwrap(function));
  });
}

sw_error* sw_function_call(const sw_function* function, const sw_scope* scope, const sw_value* args,
                           sw_value** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(function, out);
    const Value arguments = args == nullptr ? Value::Tuple({}) : Unwrap(args);
    return Give(Unwrap(function)->Call(ScopeArg(scope), arguments), out);
  });
}

const char* sw_function_name(const sw_function* function) {
  return function == nullptr ? nullptr : Unwrap(function)->name().c_str();
}

sw_error* sw_function_to_value(const sw_function* function, sw_value** out) {
  return ObjectToValue(function, out);
}

sw_error* sw_function_from_value(const sw_value* value, sw_function** out) {
  return ObjectFromValue(value, "a function", out);
}

void sw_function_release(sw_function* function) { Release(function); }

}  // extern "C"
}  // namespace shardwise::c_api
