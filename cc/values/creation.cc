#include "cc/values/creation.h"

#include <mutex>
#include <utility>

#include "absl/strings/str_cat.h"
#include "cc/base/status.h"
#include "cc/values/distributed_variable.h"
#include "cc/values/scopes.h"

namespace shardwise {
namespace {

using Made = absl::StatusOr<std::shared_ptr<AbstractVariable>>;

// Without a creator, it marks the end of the chain.
struct CreatorScope final : ScopePayload {
  VariableCreator creator;
  std::shared_ptr<ScopePayload> outer;
};

// Components must start equal even if the function gives something new each time.
Initializer CalledOnce(const Initializer& initializer) {
  if (initializer.kind() != Initializer::Kind::kFunction) return initializer;
  struct Memory {
    std::recursive_mutex mutex;
    Value result;
  };
  return Initializer::OfBox(
      Function::Create([function = initializer.function(), memory = std::make_shared<Memory>()](
                           const Scope& scope, const Value& args) -> absl::StatusOr<Value> {
        const std::lock_guard lock(memory->mutex);
        if (memory->result.is_none()) {
          SW_ASSIGN_OR_RETURN(memory->result, function->Call(scope, args));
        }
        return memory->result;
      }));
}

}  // namespace

Made CreateVariable(const Scope& scope, const VariableRequest& request) {
  SW_RETURN_IF_ERROR(CheckVariableCreation(scope));
  const auto* innermost = scope.Find<CreatorScope>();
  if (innermost == nullptr || !innermost->creator) return Variable::Create(scope, request);
  return innermost->creator(scope.With(innermost->outer), request);
}

Scope WithVariableCreator(const Scope& scope, VariableCreator creator) {
  auto payload = std::make_shared<CreatorScope>();
  payload->creator = std::move(creator);
  const Scope* outer = scope.FindScope<CreatorScope>();
  payload->outer = outer != nullptr ? outer->payload() : std::make_shared<CreatorScope>();
  return scope.With(std::move(payload));
}

VariableCreator MirroredCreator(std::vector<std::string> devices, bool packed) {
  return [devices = std::move(devices), packed](const Scope& scope,
                                                const VariableRequest& request) -> Made {
    VariableRequest each = request;
    each.initializer = CalledOnce(request.initializer);
    std::vector<std::shared_ptr<Variable>> components;
    for (const std::string& device : devices) {
      each.device = device;
      if (!components.empty()) {
        each.options.name = absl::StrCat(request.options.name, "/replica_", components.size());
      }
      SW_ASSIGN_OR_RETURN(const auto made, CreateVariable(scope, each));
      if (made->kind() != VariableKind::kPlain) {
        return InvalidArgument("mirroring needs plain variables, but an outer creator made ",
                               made->ToString());
      }
      components.push_back(std::static_pointer_cast<Variable>(made));
    }
    return DistributedVariable::Create(scope, std::move(components), packed);
  };
}

VariableCreator LazyCreator(std::shared_ptr<LazyVariableTracker> tracker) {
  return [tracker = std::move(tracker)](const Scope& scope, VariableRequest request) {
    if (request.tracker == nullptr) request.tracker = tracker;
    return CreateVariable(scope, request);
  };
}

}  // namespace shardwise
