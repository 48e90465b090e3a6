#include "cc/values/distributed_variable.h"

#include <set>
#include <utility>

#include "cc/base/status.h"
#include "cc/context/frame.h"
#include "cc/kernels/update/reduce.h"
#include "cc/values/scopes.h"

namespace shardwise {

DistributedVariable::DistributedVariable(std::vector<std::shared_ptr<Variable>> components,
                                         bool packed)
    : AbstractVariable(components[0]->dtype(), components[0]->shape(), components[0]->options()),
      components_(std::move(components)),
      packed_(packed) {}

absl::StatusOr<std::shared_ptr<DistributedVariable>> DistributedVariable::Create(
    const Scope& scope, std::vector<std::shared_ptr<Variable>> components, bool packed) {
  if (components.empty()) return InvalidArgument("a distributed variable needs a component");
  if (packed && IsTracing(scope)) {
    return InvalidArgument("a handle cannot be packed inside a replicated or scheduled function");
  }
  const TensorSpec spec{components[0]->dtype(), components[0]->shape()};
  std::set<absl::string_view> devices;
  for (const std::shared_ptr<Variable>& component : components) {
    if (const TensorSpec own{component->dtype(), component->shape()}; own != spec) {
      return InvalidArgument("component ", devices.size(), " is ", own.ToString(),
                             ", but the primary is ", spec.ToString());
    }
    if (component->options().optimizer != components[0]->options().optimizer) {
      return InvalidArgument("component ", devices.size(),
                             " has another optimizer than the primary");
    }
    if (!devices.insert(component->device()).second) {
      return InvalidArgument("two components are on ", component->device(),
                             "; give each a device of its own");
    }
  }
  std::shared_ptr<DistributedVariable> variable(
      new DistributedVariable(std::move(components), packed));
  for (const auto& component : variable->components_) component->set_container(variable);
  return variable;
}

absl::StatusOr<std::shared_ptr<AbstractVariable>> DistributedVariable::MakeStateVariable(
    int number) {
  SW_ASSIGN_OR_RETURN(auto parts, StateOfEach(components_, number));
  return Create(Scope(), std::move(parts));
}

std::optional<size_t> DistributedVariable::FindDevice(absl::string_view device) const {
  for (size_t i = 0; i < components_.size(); ++i) {
    if (components_[i]->device() == device) return i;
  }
  return std::nullopt;
}

absl::StatusOr<size_t> DistributedVariable::Pick(const Scope& scope) const {
  if (IsSavingNonDistributed(scope)) return 0;
  const ReplicaPlacement* replica = CurrentReplica(scope);
  if (replica == nullptr) return FindDevice(CurrentDevice(scope)).value_or(0);
  if (const std::optional<size_t> own = FindDevice(replica->device)) return *own;
  if (replica->count == static_cast<int64_t>(components_.size())) return replica->index;
  return InvalidArgument("variable '", options().name, "' has no component on ", replica->device,
                         "; create it with one on each device of the mesh");
}

absl::StatusOr<std::shared_ptr<Variable>> DistributedVariable::Resolve(const Scope& scope) const {
  SW_ASSIGN_OR_RETURN(const size_t index, Pick(scope));
  return components_[index];
}

absl::StatusOr<std::shared_ptr<AbstractVariable>> DistributedVariable::Handle(const Scope& scope) {
  SW_ASSIGN_OR_RETURN(std::shared_ptr<Variable> component, Resolve(scope));
  const bool replicated = CurrentReplica(scope) != nullptr;
  if (IsSavingNonDistributed(scope) || !(replicated || (packed_ && IsTracing(scope)))) {
    return component;
  }
  return std::make_shared<VariableHandle>(
      replicated ? VariableKind::kReplicatedHandle : VariableKind::kPackedHandle,
      std::static_pointer_cast<DistributedVariable>(shared_from_this()), scope);
}

absl::StatusOr<Scope> DistributedVariable::DeviceScope(const Scope& scope) const {
  if (!packed_ || FindDevice(CurrentDevice(scope)).has_value()) return scope;
  return WithDevice(scope, primary()->device());
}

absl::StatusOr<Tensor> DistributedVariable::Reduce(const Scope& scope,
                                                   std::optional<Aggregation> aggregation) {
  VariableOptions chosen = options();
  chosen.aggregation = aggregation.value_or(chosen.aggregation);
  SW_RETURN_IF_ERROR(CheckVariableOptions(chosen));
  if (chosen.aggregation == Aggregation::kNone &&
      (!mirrored() || chosen.synchronization == Synchronization::kNone)) {
    return InvalidArgument("the components of '", chosen.name,
                           "' may differ, so reducing them needs an aggregation");
  }
  if (chosen.aggregation != Aggregation::kSum && chosen.aggregation != Aggregation::kMean) {
    return primary()->Read(scope);
  }
  std::vector<Tensor> terms;
  for (const std::shared_ptr<Variable>& component : components_) {
    SW_ASSIGN_OR_RETURN(terms.emplace_back(), component->Read(scope));
  }
  return shardwise::Reduce(
      chosen.aggregation == Aggregation::kSum ? Reduction::kSum : Reduction::kMean, terms);
}

absl::Status DistributedVariable::Broadcast(const Scope& scope, std::optional<Tensor> value) {
  const bool terms = !mirrored() && options().aggregation != Aggregation::kNone;
  if (!value.has_value()) {
    SW_ASSIGN_OR_RETURN(value, terms ? Reduce(scope) : primary()->Read(scope));
  }
  const Operation first{OpCode::kAssign, std::nullopt, value};
  Operation others = first;
  SW_RETURN_IF_ERROR(CheckOperation(dtype(), shape(), first));
  if (terms && options().aggregation == Aggregation::kSum) {
    SW_ASSIGN_OR_RETURN(others.value, Tensor::Zeros(dtype(), shape()));
  }
  SW_RETURN_IF_ERROR(AbstractVariable::Initialize(scope));
  for (const std::shared_ptr<Variable>& component : components_) {
    SW_RETURN_IF_ERROR(component->Write(scope, component == primary() ? first : others));
  }
  return absl::OkStatus();
}

OpResult DistributedVariable::Run(const Scope& scope, const Operation& operation) {
  SW_ASSIGN_OR_RETURN(const size_t index, Pick(scope));
  return components_[index]->Run(scope, operation);
}

absl::StatusOr<std::shared_ptr<AbstractVariable>> DistributedVariable::DeepCopy(
    const Scope& scope) {
  std::vector<std::shared_ptr<Variable>> copies;
  for (const std::shared_ptr<Variable>& component : components_) {
    SW_ASSIGN_OR_RETURN(const auto copy, component->DeepCopy(scope));
    copies.push_back(std::static_pointer_cast<Variable>(copy));
  }
  return Create(scope, std::move(copies), packed_);
}

absl::Status DistributedVariable::Initialize(const Scope& scope) {
  return IsSavingNonDistributed(scope) ? primary()->Initialize(scope)
                                       : AbstractVariable::Initialize(scope);
}

std::string DistributedVariable::ToString() const {
  return Describe("DistributedVariable", packed_ ? ", packed" : "");
}

VariableHandle::VariableHandle(VariableKind kind, std::shared_ptr<DistributedVariable> variable,
                               Scope frame)
    : AbstractVariable(variable->dtype(), variable->shape(), variable->options()),
      kind_(kind),
      variable_(std::move(variable)),
      frame_(std::move(frame)) {}

std::string VariableHandle::ToString() const {
  return Describe(kind_ == VariableKind::kPackedHandle ? "PackedHandle" : "ReplicatedHandle", "");
}

std::shared_ptr<DistributedVariable> AsDistributed(
    const std::shared_ptr<AbstractVariable>& variable) {
  const auto* handle = dynamic_cast<const VariableHandle*>(variable.get());
  return handle != nullptr ? handle->variable()
                           : std::dynamic_pointer_cast<DistributedVariable>(variable);
}

}  // namespace shardwise
