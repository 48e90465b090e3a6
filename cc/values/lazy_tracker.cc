#include "cc/values/lazy_tracker.h"

#include <algorithm>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "cc/base/status.h"
#include "cc/device/backend.h"
#include "cc/values/variable.h"

namespace shardwise {

int64_t LazyVariableTracker::size() const { return static_cast<int64_t>(Waiting().size()); }

void LazyVariableTracker::Add(const std::shared_ptr<Variable>& variable) {
  const std::lock_guard lock(queue_mutex_);
  queue_.push_back(variable);
}

std::vector<std::shared_ptr<Variable>> LazyVariableTracker::Waiting() const {
  std::vector<std::shared_ptr<Variable>> waiting;
  const std::lock_guard lock(queue_mutex_);
  for (const std::weak_ptr<Variable>& entry : queue_) {
    std::shared_ptr<Variable> variable = entry.lock();
    if (variable != nullptr && !variable->initialized()) waiting.push_back(std::move(variable));
  }
  queue_.assign(waiting.begin(), waiting.end());
  return waiting;
}

absl::Status LazyVariableTracker::InitializeAll(const Scope& scope) {
  const std::lock_guard lock(batch_mutex_);
  if (!making_.empty()) return FailedPrecondition("an initializer cannot initialize all variables");
  return InitializeWaiting(scope, nullptr);
}

absl::Status LazyVariableTracker::InitializeFor(const Scope& scope, Variable& variable) {
  const std::lock_guard lock(batch_mutex_);
  if (variable.initialized()) return absl::OkStatus();
  if (making_.empty()) return InitializeWaiting(scope, &variable);

  // An initializer is reading this variable, so it cannot wait for the batch.
  if (std::find(making_.begin(), making_.end(), &variable) != making_.end()) {
    return FailedPrecondition("the initial value of variable '", variable.options().name,
                              "' depends on itself");
  }
  SW_RETURN_IF_ERROR(Send());
  SW_RETURN_IF_ERROR(Make(scope, std::static_pointer_cast<Variable>(variable.shared_from_this())));
  return Send();
}

absl::Status LazyVariableTracker::InitializeWaiting(const Scope& scope, const Variable* reported) {
  made_.clear();  // Of a batch that an exception ended.
  absl::Status status;
  for (const std::shared_ptr<Variable>& variable : Waiting()) {
    const absl::Status made = Make(scope, variable);
    if (reported == nullptr || reported == variable.get()) status.Update(made);
  }
  status.Update(Send());
  return status;
}

absl::Status LazyVariableTracker::Make(const Scope& scope,
                                       const std::shared_ptr<Variable>& variable) {
  if (variable->initialized()) return absl::OkStatus();
  making_.push_back(variable.get());
  const absl::Cleanup done = [this] { making_.pop_back(); };
  absl::StatusOr<Tensor> value =
      variable->initializer_.MakeWhole(scope, variable->dtype(), variable->shape());
  if (!value.ok()) {
    return Annotate(value.status(), absl::StrCat("initializing '", variable->options().name, "'"));
  }
  made_.push_back({variable, *std::move(value)});
  return absl::OkStatus();
}

absl::Status LazyVariableTracker::Send() {
  const std::vector<Made> batch = std::exchange(made_, {});
  std::vector<Placement> placements;
  placements.reserve(batch.size());
  for (const auto& [variable, value] : batch) {
    placements.push_back({variable->device(), value, variable->options().optimizer});
  }
  SW_ASSIGN_OR_RETURN(auto storages, Place(std::move(placements)));
  for (size_t i = 0; i < batch.size(); ++i) {
    Variable& variable = *batch[i].variable;
    variable.storage_ = std::move(storages[i]);
    variable.initializer_ = Initializer();
    variable.initialized_.store(true, std::memory_order_release);
  }
  return absl::OkStatus();
}

}  // namespace shardwise
