#include "cc/values/variable.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "cc/base/status.h"
#include "cc/device/backend.h"
#include "cc/layout/mesh/device_name.h"
#include "cc/values/lazy_tracker.h"
#include "cc/values/scopes.h"

namespace shardwise {

Variable::Variable(DType dtype, Shape shape, std::string device, VariableOptions options)
    : AbstractVariable(dtype, std::move(shape), std::move(options)), device_(std::move(device)) {}

absl::StatusOr<std::shared_ptr<Variable>> Variable::Create(const Scope& scope,
                                                           const VariableRequest& request) {
  SW_RETURN_IF_ERROR(CheckVariableCreation(scope));
  SW_RETURN_IF_ERROR(CheckVariableOptions(request.options));
  SW_RETURN_IF_ERROR(request.initializer.Check(request.dtype, request.shape));
  SW_ASSIGN_OR_RETURN(std::string device,
                      CanonicalDeviceName(request.device, CurrentDevice(scope)));
  SW_RETURN_IF_ERROR(FindBackend(device).status());
  const std::optional<Optimizer>& optimizer = request.options.optimizer;
  SW_RETURN_IF_ERROR(CheckOptimizerPlace(optimizer, request.dtype, device));
  if (request.tracker == nullptr) {
    SW_ASSIGN_OR_RETURN(Tensor value,
                        request.initializer.MakeWhole(scope, request.dtype, request.shape));
    SW_ASSIGN_OR_RETURN(std::shared_ptr<Storage> storage,
                        Place(device, std::move(value), optimizer));
    return FromStorage(std::move(storage), request.options);
  }
  std::shared_ptr<Variable> variable(
      new Variable(request.dtype, request.shape, std::move(device), request.options));
  variable->initializer_ = request.initializer;
  variable->tracker_ = request.tracker;
  request.tracker->Add(variable);
  return variable;
}

absl::StatusOr<std::shared_ptr<Variable>> Variable::FromTensor(const Scope& scope,
                                                               const Tensor& value,
                                                               absl::string_view device,
                                                               VariableOptions options) {
  return Create(scope, {value.dtype(), value.shape(), Initializer::Array(value),
                        std::string(device), std::move(options), nullptr});
}

std::shared_ptr<Variable> Variable::FromStorage(std::shared_ptr<Storage> storage,
                                                VariableOptions options) {
  options.optimizer = storage->optimizer();
  std::shared_ptr<Variable> variable(
      new Variable(storage->dtype(), storage->shape(), storage->device(), std::move(options)));
  variable->storage_ = std::move(storage);
  variable->initialized_ = true;
  return variable;
}

std::shared_ptr<AbstractVariable> Variable::container() const {
  const std::lock_guard lock(container_mutex_);
  return container_.lock();
}

void Variable::set_container(const std::shared_ptr<AbstractVariable>& container) {
  const std::lock_guard lock(container_mutex_);
  container_ = container;
}

OpResult Variable::Run(const Scope& scope, const Operation& operation) {
  if (!initialized()) SW_RETURN_IF_ERROR(Initialize(scope));
  if (!IsGradient(operation.code)) return storage_->Run(scope, operation);
  const std::unique_lock hold(gradient_hold_);
  return storage_->Run(scope, operation);
}

absl::StatusOr<std::shared_ptr<AbstractVariable>> Variable::MakeStateVariable(int number) {
  VariableOptions own = options();
  own.aggregation = Aggregation::kNone;  // The components' states are no terms of a sum.
  return FromStorage(StateOf(storage_, number), std::move(own));
}

absl::StatusOr<std::shared_ptr<AbstractVariable>> Variable::DeepCopy(const Scope& scope) {
  SW_RETURN_IF_ERROR(CheckVariableCreation(scope));
  SW_RETURN_IF_ERROR(Initialize(scope));
  const bool remote = storage_->is_remote();  // There only a coordinator can create variables.
  const std::shared_lock hold(gradient_hold_);
  SW_ASSIGN_OR_RETURN(std::shared_ptr<Storage> copy,
                      CopyTo(scope, *storage_, remote ? CurrentDevice(scope) : device_));
  return FromStorage(std::move(copy), options());
}

absl::Status Variable::Initialize(const Scope& scope) {
  return initialized() ? absl::OkStatus() : tracker_->InitializeFor(scope, *this);
}

std::string Variable::ToString() const {
  return Describe("Variable",
                  absl::StrCat(" on ", device_, initialized() ? "" : ", uninitialized"));
}

absl::StatusOr<std::vector<std::shared_ptr<Variable>>> StateOfEach(
    absl::Span<const std::shared_ptr<Variable>> components, int number) {
  std::vector<std::shared_ptr<Variable>> parts;
  for (const std::shared_ptr<Variable>& component : components) {
    SW_ASSIGN_OR_RETURN(const auto part, component->StateVariable(Scope(), number));
    parts.push_back(std::static_pointer_cast<Variable>(part));
  }
  return parts;
}

}  // namespace shardwise
