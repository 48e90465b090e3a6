// Scopes that change what creating a variable does.
//
//   Scope mirrored = WithVariableCreator(scope, MirroredCreator({"CPU:0", "CPU:1"}));
//   SW_ASSIGN_OR_RETURN(auto weights, CreateVariable(mirrored, request));  // A
//   DistributedVariable.

#ifndef SHARDWISE_CC_VALUES_CREATION_H_
#define SHARDWISE_CC_VALUES_CREATION_H_

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "cc/context/scope.h"
#include "cc/values/abstract_variable.h"
#include "cc/values/variable.h"

namespace shardwise {

// Answers a request in any way it likes. In the scope that it is given, CreateVariable goes to the
// next creator outward.
using VariableCreator = std::function<absl::StatusOr<std::shared_ptr<AbstractVariable>>(
    const Scope& scope, const VariableRequest& request)>;

// Gives `request` to the innermost creator; without one, makes a plain variable.
absl::StatusOr<std::shared_ptr<AbstractVariable>> CreateVariable(const Scope& scope,
                                                                 const VariableRequest& request);

Scope WithVariableCreator(const Scope& scope, VariableCreator creator);

// Makes a DistributedVariable with an equal component on each of `devices`.
VariableCreator MirroredCreator(std::vector<std::string> devices, bool packed = false);

// Makes variables that wait in `tracker`.
VariableCreator LazyCreator(std::shared_ptr<LazyVariableTracker> tracker);

}  // namespace shardwise

#endif  // SHARDWISE_CC_VALUES_CREATION_H_
