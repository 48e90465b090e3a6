#include "cc/values/abstract_variable.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "cc/base/status.h"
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
  return absl::OkStatus();
}

}  // namespace shardwise
