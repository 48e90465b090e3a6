// A variable with one component per device. Components are never synchronized unless asked.
//
// An operation touches one component, which the scope picks. The first rule that applies wins:
//   1. When saving as non-distributed, the primary.
//   2. In a replicate context, the replica's: the one on its device, or else the one at its index
//      if there are as many components as replicas. Having neither is INVALID_ARGUMENT.
//   3. The one on the current device, or else the primary.
//
//   SW_ASSIGN_OR_RETURN(auto steps, DistributedVariable::Create(scope, {on_cpu0, on_cpu1}));
//   SW_RETURN_IF_ERROR(steps->Write(scope, {OpCode::kAssignAdd, std::nullopt, one}));
//   SW_ASSIGN_OR_RETURN(Tensor total, steps->Reduce(scope, Aggregation::kSum));

#ifndef SHARDWISE_CC_VALUES_DISTRIBUTED_VARIABLE_H_
#define SHARDWISE_CC_VALUES_DISTRIBUTED_VARIABLE_H_

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "cc/values/abstract_variable.h"
#include "cc/values/variable.h"

namespace shardwise {

class DistributedVariable final : public AbstractVariable {
 public:
  // The first component is the primary, and gives the options. INVALID_ARGUMENT if there is none,
  // if types, shapes or optimizers differ, if two are on one device, or when packing while tracing.
  static absl::StatusOr<std::shared_ptr<DistributedVariable>> Create(
      const Scope& scope, std::vector<std::shared_ptr<Variable>> components, bool packed = false);

  const std::shared_ptr<Variable>& primary() const { return components_.front(); }
  bool packed() const { return packed_; }
  // Whether replicas may take the components to be equal.
  bool mirrored() const { return options().synchronization != Synchronization::kOnRead; }

  // The component that `scope` picks.
  absl::StatusOr<std::shared_ptr<Variable>> Resolve(const Scope& scope) const;

  // What operations go through in `scope`. In a replicate context it is a replicated handle, and
  // when tracing a packed variable its packed handle. Anywhere else it is the component.
  absl::StatusOr<std::shared_ptr<AbstractVariable>> Handle(const Scope& scope);

  // `scope`, moved to the primary's device if the variable is packed and has no component on the
  // current one.
  absl::StatusOr<Scope> DeviceScope(const Scope& scope) const;

  // Combines the components in order, by `aggregation` or else the variable's own. With
  // Aggregation::kNone, components that are meant to be equal give the primary's value, and others
  // are INVALID_ARGUMENT.
  absl::StatusOr<Tensor> Reduce(const Scope& scope, std::optional<Aggregation> aggregation = {});

  // Gives `value` to every component; by default the primary's value. Terms (kOnRead) are instead
  // set so that Reduce gives `value`, by default what it gives now: for a sum, the primary gets the
  // value and the others zeros.
  absl::Status Broadcast(const Scope& scope, std::optional<Tensor> value = {});

  VariableKind kind() const override { return VariableKind::kDistributed; }
  absl::Span<const std::shared_ptr<Variable>> components() const override { return components_; }
  OpResult Run(const Scope& scope, const Operation& operation) override;
  absl::StatusOr<std::shared_ptr<AbstractVariable>> DeepCopy(const Scope& scope) override;
  absl::Status Initialize(const Scope& scope) override;
  std::string ToString() const override;

 private:
  DistributedVariable(std::vector<std::shared_ptr<Variable>> components, bool packed);

  absl::StatusOr<std::shared_ptr<AbstractVariable>> MakeStateVariable(int number) override;
  absl::StatusOr<size_t> Pick(const Scope& scope) const;
  std::optional<size_t> FindDevice(absl::string_view device) const;

  const std::vector<std::shared_ptr<Variable>> components_;
  const bool packed_;
};

// A packed or replicated handle: it stands for all components, and picks one wherever it is used.
class VariableHandle final : public AbstractVariable {
 public:
  VariableHandle(VariableKind kind, std::shared_ptr<DistributedVariable> variable, Scope frame);

  const std::shared_ptr<DistributedVariable>& variable() const { return variable_; }
  const Scope& frame() const { return frame_; }  // The scope that it was made in.

  VariableKind kind() const override { return kind_; }
  absl::Span<const std::shared_ptr<Variable>> components() const override {
    return variable_->components();
  }
  OpResult Run(const Scope& scope, const Operation& operation) override {
    return variable_->Run(scope, operation);
  }
  absl::StatusOr<std::shared_ptr<AbstractVariable>> DeepCopy(const Scope& scope) override {
    return variable_->DeepCopy(scope);
  }
  std::string ToString() const override;

 private:
  absl::StatusOr<std::shared_ptr<AbstractVariable>> MakeStateVariable(int number) override {
    return variable_->StateVariable(frame_, number);
  }

  const VariableKind kind_;
  const std::shared_ptr<DistributedVariable> variable_;
  const Scope frame_;
};

// The distributed variable that `variable` is or is a handle of; null for any other.
std::shared_ptr<DistributedVariable> AsDistributed(
    const std::shared_ptr<AbstractVariable>& variable);

}  // namespace shardwise

#endif  // SHARDWISE_CC_VALUES_DISTRIBUTED_VARIABLE_H_
