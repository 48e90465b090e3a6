// A variable on one device.
//
//   SW_ASSIGN_OR_RETURN(auto weights, Variable::FromTensor(scope, array, "CPU:1"));
//   SW_RETURN_IF_ERROR(weights->Write(scope, {OpCode::kAssignSub, std::nullopt, step}));

#ifndef SHARDWISE_CC_VALUES_VARIABLE_H_
#define SHARDWISE_CC_VALUES_VARIABLE_H_

#include <atomic>
#include <memory>
#include <mutex>
#include <shared_mutex>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "cc/device/storage.h"
#include "cc/values/abstract_variable.h"
#include "cc/values/initializer.h"

namespace shardwise {

class LazyVariableTracker;

// All that it takes to make a variable.
struct VariableRequest {
  DType dtype = DType::kFloat32;
  Shape shape;
  Initializer initializer;
  std::string device;  // Laid over the scope's current device.
  VariableOptions options;
  // If set, nothing is allocated until this variable, or another of the tracker's, is touched.
  std::shared_ptr<LazyVariableTracker> tracker;
};

class Variable final : public AbstractVariable {
 public:
  // These two ignore variable creators (CreateVariable in creation.h does not), but fail where
  // creation is forbidden.
  static absl::StatusOr<std::shared_ptr<Variable>> Create(const Scope& scope,
                                                          const VariableRequest& request);
  // Copies `value`.
  static absl::StatusOr<std::shared_ptr<Variable>> FromTensor(const Scope& scope,
                                                              const Tensor& value,
                                                              absl::string_view device = "",
                                                              VariableOptions options = {});

  // It has the storage's optimizer, whatever the options say.
  static std::shared_ptr<Variable> FromStorage(std::shared_ptr<Storage> storage,
                                               VariableOptions options = {});

  const std::string& device() const { return device_; }  // Canonical.

  // Null until the variable is initialized; never changes after that.
  std::shared_ptr<Storage> storage() const { return initialized() ? storage_ : nullptr; }

  // The latest distributed or sharded variable made of this one, or null once that is gone.
  std::shared_ptr<AbstractVariable> container() const;
  void set_container(const std::shared_ptr<AbstractVariable>& container);

  // Holds back gradients, for a reader who wants the value and the optimizer's state of one moment.
  std::shared_mutex& gradient_hold() const { return gradient_hold_; }

  VariableKind kind() const override { return VariableKind::kPlain; }
  absl::Span<const std::shared_ptr<Variable>> components() const override { return {}; }
  OpResult Run(const Scope& scope, const Operation& operation) override;
  absl::StatusOr<std::shared_ptr<AbstractVariable>> DeepCopy(const Scope& scope) override;
  bool initialized() const override { return initialized_.load(std::memory_order_acquire); }
  absl::Status Initialize(const Scope& scope) override;
  std::string ToString() const override;

 private:
  friend class LazyVariableTracker;

  Variable(DType dtype, Shape shape, std::string device, VariableOptions options);

  absl::StatusOr<std::shared_ptr<AbstractVariable>> MakeStateVariable(int number) override;

  const std::string device_;
  std::shared_ptr<Storage> storage_;  // Written once, before `initialized_`.
  std::atomic<bool> initialized_{false};
  std::shared_ptr<LazyVariableTracker> tracker_;  // Set at creation, for a lazy variable.
  Initializer initializer_;                       // Held only while it waits.

  mutable std::shared_mutex gradient_hold_;
  mutable std::mutex container_mutex_;
  std::weak_ptr<AbstractVariable> container_;
};

// StateVariable of each of `components`, which are initialized.
absl::StatusOr<std::vector<std::shared_ptr<Variable>>> StateOfEach(
    absl::Span<const std::shared_ptr<Variable>> components, int number);

}  // namespace shardwise

#endif  // SHARDWISE_CC_VALUES_VARIABLE_H_
