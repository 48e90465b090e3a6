// What plain, distributed and sharded variables have in common.

#ifndef SHARDWISE_CC_VALUES_ABSTRACT_VARIABLE_H_
#define SHARDWISE_CC_VALUES_ABSTRACT_VARIABLE_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "cc/base/dtype.h"
#include "cc/base/shape.h"
#include "cc/base/tensor.h"
#include "cc/base/value.h"
#include "cc/context/function.h"
#include "cc/context/scope.h"
#include "cc/device/operation.h"

namespace shardwise {

class Variable;

// The numbers in these three are part of the C ABI.
enum class VariableKind : int32_t {
  kPlain = 1,
  kDistributed = 2,
  kSharded = 3,
  kPackedHandle = 4,
  kReplicatedHandle = 5,
};

// Whether a distributed variable's components are meant to be equal (kAuto, kOnWrite), to be terms
// that a reduction combines (kOnRead), or to be unrelated (kNone).
enum class Synchronization : int32_t { kAuto = 0, kNone = 1, kOnWrite = 2, kOnRead = 3 };

// How a reduction combines components.
enum class Aggregation : int32_t { kNone = 0, kSum = 1, kMean = 2, kOnlyFirstReplica = 3 };

struct VariableOptions {
  std::string name = "Variable";
  bool trainable = true;
  Synchronization synchronization = Synchronization::kAuto;
  Aggregation aggregation = Aggregation::kNone;
  // Kept for the caller's own optimizer to apply after a step. No operation here does.
  std::shared_ptr<Function> constraint;
  // What applies its gradients, where its data is. It takes no constraint.
  std::optional<Optimizer> optimizer = std::nullopt;
};

// A mutable array of fixed type and shape. Thread-safe: each operation is atomic, a read is a
// snapshot, and an operation that is refused changes nothing.
//
//   SW_RETURN_IF_ERROR(variable.Write(scope, {OpCode::kScatterAdd, rows, updates}));
//   SW_ASSIGN_OR_RETURN(Tensor picked, variable.Read(scope, {OpCode::kSparseRead, rows}));
class AbstractVariable : public Object, public std::enable_shared_from_this<AbstractVariable> {
 public:
  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  const VariableOptions& options() const { return options_; }
  virtual VariableKind kind() const = 0;

  // The plain variables that hold the data in this process. A plain variable has none.
  virtual absl::Span<const std::shared_ptr<Variable>> components() const = 0;

  // Runs any operation. `scope` picks a distributed variable's component, and is passed to storage.
  virtual OpResult Run(const Scope& scope, const Operation& operation) = 0;

  // Run, for an operation that has a result (by default the whole value), and for one without.
  absl::StatusOr<Tensor> Read(const Scope& scope, const Operation& operation = {});
  absl::Status Write(const Scope& scope, const Operation& operation);

  // These need an optimizer, and are FAILED_PRECONDITION without one.
  absl::Status CheckHasOptimizer() const;
  // An array of its state (cc/optim/state.h), as a variable of this kind that shares the memory.
  absl::StatusOr<std::shared_ptr<AbstractVariable>> StateVariable(const Scope& scope, int number);
  // A copy of each slot, in a dict.
  absl::StatusOr<Value> Slots(const Scope& scope);
  // A distributed variable's rate is set for all components.
  absl::Status SetLearningRate(const Scope& scope, double rate);
  absl::StatusOr<double> LearningRate(const Scope& scope);
  absl::StatusOr<int64_t> Steps(const Scope& scope);

  // An independent variable with the same value, devices and options. A copy of what lies on a
  // server is in this process, on the current device.
  virtual absl::StatusOr<std::shared_ptr<AbstractVariable>> DeepCopy(const Scope& scope) = 0;

  // Whether every component has its storage. Initialize gives it to those that wait for it.
  virtual bool initialized() const;
  virtual absl::Status Initialize(const Scope& scope);

  // One line per component. Reads no values and initializes nothing.
  virtual std::string ToString() const = 0;

  const char* type_name() const final { return "variable"; }

 protected:
  AbstractVariable(DType dtype, Shape shape, VariableOptions options)
      : dtype_(dtype), shape_(std::move(shape)), options_(std::move(options)) {}

  // Called only on an initialized variable with an optimizer.
  virtual absl::StatusOr<std::shared_ptr<AbstractVariable>> MakeStateVariable(int number) = 0;

  // "<title 'name' float32[2,3]<details>>", then a line for each component.
  std::string Describe(absl::string_view title, absl::string_view details) const;

 private:
  const DType dtype_;
  const Shape shape_;
  const VariableOptions options_;
};

// INVALID_ARGUMENT for a synchronization or aggregation that has no name, and for an optimizer
// beside a constraint.
absl::Status CheckVariableOptions(const VariableOptions& options);

}  // namespace shardwise

#endif  // SHARDWISE_CC_VALUES_ABSTRACT_VARIABLE_H_
