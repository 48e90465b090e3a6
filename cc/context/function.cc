#include "cc/context/function.h"

#include <map>
#include <utility>

#include "cc/base/status.h"

namespace shardwise {
namespace {

struct Registry {
  std::mutex mutex;
  std::map<std::string, std::shared_ptr<Function>> functions;
};

// Never destroyed: a function's language may be gone by the time that the process exits.
Registry& TheRegistry() {
  static auto* const registry = new Registry;
  return *registry;
}

absl::StatusOr<std::shared_ptr<Function>> FindRegistered(const std::string& name) {
  Registry& registry = TheRegistry();
  const std::lock_guard lock(registry.mutex);
  if (const auto at = registry.functions.find(name); at != registry.functions.end()) {
    return at->second;
  }
  if (name == "shardwise/python-pickle") {
    return Error(absl::StatusCode::kNotFound, "no function '", name,
                 "' is registered: this worker ",
                 "cannot run Python; start it with `python -m shardwise.worker`");
  }
  std::string known;
  for (const auto& entry : registry.functions) {
    absl::StrAppend(&known, known.empty() ? "" : ", ", "'", entry.first, "'");
  }
  return Error(absl::StatusCode::kNotFound, "no function '", name,
               "' is registered in the process that was to run it (it has ",
               known.empty() ? "none" : known, "); register it there before serving");
}

bool AreArguments(const Value& args) {
  if (args.kind() == Value::Kind::kTuple) return true;
  const Value* positional = args.Find("args");
  const Value* keywords = args.Find("kwargs");
  return args.items().size() == 2 && positional != nullptr && keywords != nullptr &&
         positional->kind() == Value::Kind::kTuple && keywords->kind() == Value::Kind::kDict;
}

}  // namespace

absl::Status CheckArguments(const Value& args) {
  if (AreArguments(args)) return absl::OkStatus();
  return InvalidArgument("a function's arguments must be a tuple, or a dict of 'args' and ",
                         "'kwargs', not ", args.ToString());
}

std::shared_ptr<Function> Function::Create(Body body, std::string name, Serializer serializer) {
  std::shared_ptr<Function> function(new Function);
  function->body_ = std::move(body);
  function->name_ = std::move(name);
  function->serializer_ = std::move(serializer);
  return function;
}

std::shared_ptr<Function> Function::FromRef(FunctionRef ref) {
  std::shared_ptr<Function> function = Create(nullptr, ref.name);
  function->ref_ = std::make_unique<FunctionRef>(std::move(ref));
  return function;
}

absl::StatusOr<Value> Function::Call(const Scope& scope, const Value& args) const {
  if (!body_) {
    SW_ASSIGN_OR_RETURN(const std::shared_ptr<Function> target, Resolve());
    return target->Call(scope, args);
  }
  SW_RETURN_IF_ERROR(CheckArguments(args));
  // NOLINTNEXTLINE(performance-unnecessary-copy-initialization)
  const Scope own = scope;  // `scope` may be the thread's, which is about to change.
  const ScopeGuard guard(own);
  return body_(own, args);
}

absl::StatusOr<std::shared_ptr<Function>> Function::Resolve() const {
  if (ref_->payload.is_none()) return FindRegistered(name_);
  if (const std::lock_guard lock(mutex_); loaded_) return loaded_;

  SW_ASSIGN_OR_RETURN(const std::shared_ptr<Function> loader, FindRegistered(name_));
  SW_ASSIGN_OR_RETURN(const Value result, loader->Call(Scope(), Value::Tuple({ref_->payload})));
  std::shared_ptr<Function> loaded = result.object<Function>();
  if (!loaded) {
    return InvalidArgument("the loader '", name_, "' gave ", result.ToString(), ", not a function");
  }
  const std::lock_guard lock(mutex_);
  if (!loaded_) loaded_ = std::move(loaded);
  return loaded_;
}

absl::StatusOr<const FunctionRef*> Function::Ref() const {
  if (const std::lock_guard lock(mutex_); ref_) return ref_.get();
  if (name_.empty()) {
    return FailedPrecondition("a function without a name cannot be sent to another process; give ",
                              "it a name, and register it under that name there");
  }
  FunctionRef ref{name_, Value()};
  if (serializer_) {
    SW_ASSIGN_OR_RETURN(ref.payload, serializer_());
  }
  const std::lock_guard lock(mutex_);
  if (!ref_) ref_ = std::make_unique<FunctionRef>(std::move(ref));
  return ref_.get();
}

absl::Status RegisterFunction(const std::string& name, std::shared_ptr<Function> function) {
  if (name.empty()) return InvalidArgument("a function's name must not be empty");
  if (function && !function->has_body()) {
    return InvalidArgument("'", name, "' must be registered with a body, not with a reference to '",
                           function->name(), "'");
  }
  Registry& registry = TheRegistry();
  const std::lock_guard lock(registry.mutex);
  // `function` takes the old one with it, so that is released after the lock.
  std::shared_ptr<Function>& entry = registry.functions[name];
  entry.swap(function);
  if (!entry) registry.functions.erase(name);
  return absl::OkStatus();
}

}  // namespace shardwise
