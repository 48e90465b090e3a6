#include "cc/values/abstract_variable.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "cc/base/status.h"
#include "cc/optim/state.h"
#include "cc/values/variable.h"

namespace shardwise {

absl::StatusOr<Tensor> AbstractVariable::Read(const Scope& scope, const Operation& operation) {
  if (operation.writes() && !operation.read_back) {
    return InvalidArgument(FindOp(operation.code)->name, " has no result without read_back");
  }
  SW_ASSIGN_OR_RETURN(std::optional<Tensor> result, Run(scope, operation));
  return std::move(result).value_or(Tensor());
}

absl::Status AbstractVariable::Write(const Scope& scope, const Operation& operation) {
  return Run(scope, operation).status();
}

absl::Status AbstractVariable::CheckHasOptimizer() const {
  if (options_.optimizer) return absl::OkStatus();
  return FailedPrecondition("variable '", options_.name,
                            "' has no optimizer; give it one when it is created");
}

absl::StatusOr<std::shared_ptr<AbstractVariable>> AbstractVariable::StateVariable(
    const Scope& scope, int number) {
  SW_RETURN_IF_ERROR(CheckHasOptimizer());
  SW_RETURN_IF_ERROR(Initialize(scope));
  return MakeStateVariable(number);
}

absl::StatusOr<Value> AbstractVariable::Slots(const Scope& scope) {
  SW_RETURN_IF_ERROR(CheckHasOptimizer());
  std::vector<std::pair<std::string, Value>> slots;
  for (const Slot& slot : options_.optimizer->slots()) {
    SW_ASSIGN_OR_RETURN(const auto array, StateVariable(scope, static_cast<int>(slots.size()) + 1));
    SW_ASSIGN_OR_RETURN(Tensor value, array->Read(scope));
    slots.emplace_back(slot.name, Value(std::move(value)));
  }
  return Value::Dict(std::move(slots));
}

absl::Status AbstractVariable::SetLearningRate(const Scope& scope, double rate) {
  SW_RETURN_IF_ERROR(CheckHasOptimizer());
  SW_RETURN_IF_ERROR(options_.optimizer->CheckLearningRate(rate));
  SW_ASSIGN_OR_RETURN(const auto array,
                      StateVariable(scope, LearningRateNumber(*options_.optimizer)));
  Operation assign{OpCode::kAssign};
  SW_ASSIGN_OR_RETURN(assign.value, Tensor::FromValues<double>({}, {rate}));
  if (array->kind() != VariableKind::kDistributed) return array->Write(scope, assign);
  for (const auto& part : array->components()) SW_RETURN_IF_ERROR(part->Write(scope, assign));
  return absl::OkStatus();
}

absl::StatusOr<double> AbstractVariable::LearningRate(const Scope& scope) {
  SW_RETURN_IF_ERROR(CheckHasOptimizer());
  SW_ASSIGN_OR_RETURN(const auto array,
                      StateVariable(scope, LearningRateNumber(*options_.optimizer)));
  SW_ASSIGN_OR_RETURN(const Tensor rate, array->Read(scope));
  return *rate.as<double>();
}

absl::StatusOr<int64_t> AbstractVariable::Steps(const Scope& scope) {
  SW_RETURN_IF_ERROR(CheckHasOptimizer());
  SW_ASSIGN_OR_RETURN(const auto array, StateVariable(scope, StepsNumber(*options_.optimizer)));
  SW_ASSIGN_OR_RETURN(const Tensor steps, array->Read(scope));
  return *steps.as<int64_t>();
}

bool AbstractVariable::initialized() const {
  const auto parts = components();
  return std::all_of(parts.begin(), parts.end(), [](auto& part) { return part->initialized(); });
}

absl::Status AbstractVariable::Initialize(const Scope& scope) {
  for (const auto& component : components()) SW_RETURN_IF_ERROR(component->Initialize(scope));
  return absl::OkStatus();
}

std::string AbstractVariable::Describe(absl::string_view title, absl::string_view details) const {
  std::string text = absl::StrCat("<", title, " '", options_.name, "' ",
                                  TensorSpec{dtype_, shape_}.ToString(), details);
  int index = 0;
  for (const auto& component : components()) {
    absl::StrAppend(&text, "\n  ", index++, ": ", component->ToString());
  }
  return text + ">";
}

absl::Status CheckVariableOptions(const VariableOptions& options) {
  if (options.synchronization < Synchronization::kAuto ||
      options.synchronization > Synchronization::kOnRead) {
    return InvalidArgument("unknown synchronization ", static_cast<int>(options.synchronization));
  }
  if (options.aggregation < Aggregation::kNone ||
      options.aggregation > Aggregation::kOnlyFirstReplica) {
    return InvalidArgument("unknown aggregation ", static_cast<int>(options.aggregation));
  }
  if (options.optimizer && options.constraint != nullptr) {
    return InvalidArgument("an optimizer applies no constraint; give one or the other");
  }
  if (options.optimizer && !options.trainable) {
    return InvalidArgument("a variable that is not trainable takes no optimizer; leave one out");
  }
  return absl::OkStatus();
}

}  // namespace shardwise
