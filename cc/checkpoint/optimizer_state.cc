#include "cc/checkpoint/optimizer_state.h"

#include <algorithm>
#include <utility>

#include "cc/base/status.h"
#include "cc/values/abstract_variable.h"

namespace shardwise {

absl::StatusOr<std::vector<StateLeaf>> OptimizerStateOf(const Scope& scope, const NamedLeaf& leaf) {
  std::vector<StateLeaf> state;
  const auto variable = leaf.value.object<AbstractVariable>();
  if (variable == nullptr || !variable->options().optimizer) return state;
  const TensorSpec spec{variable->dtype(), variable->shape()};
  for (const StateArray& array : DescribeState(*variable->options().optimizer, spec)) {
    SW_ASSIGN_OR_RETURN(auto part,
                        variable->StateVariable(scope, static_cast<int>(state.size()) + 1));
    state.push_back({{absl::StrCat(leaf.name, ".", array.name), Value(std::move(part))}, array});
  }
  return state;
}

absl::StatusOr<std::optional<double>> FindOptimizerState(const Checkpoint& checkpoint,
                                                         const std::string& name,
                                                         const Optimizer& optimizer,
                                                         const TensorSpec& spec) {
  const auto find = [&](const char* part) {
    return checkpoint.Find(absl::StrCat(name, ".", part));
  };
  for (const StateArray& array : DescribeState(optimizer, spec)) {
    const NamedArray* saved = find(array.name);
    if (saved == nullptr || saved->spec != array.spec) return std::nullopt;
  }
  const size_t slots = std::count_if(std::begin(kAllSlotNames), std::end(kAllSlotNames), find);
  if (slots != optimizer.slots().size()) return std::nullopt;
  SW_ASSIGN_OR_RETURN(const Tensor rate, checkpoint.Read(find(kLearningRateName)->name));
  SW_RETURN_IF_ERROR(optimizer.CheckLearningRate(*rate.as<double>()));
  return *rate.as<double>();
}

std::string FreshSlotsWarning(const Checkpoint& checkpoint, const std::vector<std::string>& names) {
  return absl::StrCat(
      checkpoint.path, " has no state of the same kind of optimizer for ",
      ListSome(names.size(), [&](size_t index) { return QuoteName(names[index]); }),
      "; the values are restored, but the slots, the steps and the learning rate start afresh");
}

}  // namespace shardwise
