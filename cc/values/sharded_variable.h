// A variable cut up by a layout, addressed with global indices.
//
// Every operation gives the bits that an unsharded variable would. It is checked whole, then sent
// to the shards that it concerns: a write to each copy, a read to one.
//
// On a mesh over a process group every operation is collective. All ranks call the same one, each
// with its own indices and values; writes land in rank order; all ranks fail or none does.
//
//   SW_ASSIGN_OR_RETURN(auto table, ShardedVariable::Create(scope, layout, DType::kFloat32,
//                                                           {rows, 64}, Initializer()));
//   SW_ASSIGN_OR_RETURN(Tensor vectors, table->Read(scope, {OpCode::kSparseRead, ids}));

#ifndef SHARDWISE_CC_VALUES_SHARDED_VARIABLE_H_
#define SHARDWISE_CC_VALUES_SHARDED_VARIABLE_H_

#include <memory>
#include <mutex>
#include <shared_mutex>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "cc/device/read_write_mutex.h"
#include "cc/layout/layout.h"
#include "cc/values/abstract_variable.h"
#include "cc/values/initializer.h"
#include "cc/values/variable.h"

namespace shardwise {

class Group;
class ShardRouter;
struct ShardTask;

class ShardedVariable final : public AbstractVariable {
 public:
  // Makes the local shards one by one, so the whole array never exists in one place.
  static absl::StatusOr<std::shared_ptr<ShardedVariable>> Create(const Scope& scope,
                                                                 const Layout& layout, DType dtype,
                                                                 const Shape& shape,
                                                                 const Initializer& initializer,
                                                                 VariableOptions options = {});

  // The same from a request, which names no device or tracker. One that failed to be made is an
  // error on every rank.
  static absl::StatusOr<std::shared_ptr<ShardedVariable>> Create(
      const Scope& scope, const Layout& layout, const absl::StatusOr<VariableRequest>& request);

  // From one variable per local position, in rising order, each of that position's local shape.
  // They may be on any devices, whatever the mesh says. Not collective.
  static absl::StatusOr<std::shared_ptr<ShardedVariable>> FromComponents(
      const Layout& layout, DType dtype, const Shape& shape,
      std::vector<std::shared_ptr<Variable>> components, VariableOptions options = {});

  ~ShardedVariable() override;

  const Layout& layout() const { return layout_; }

  // Taken shared, it holds back writes, for a reader of components() that wants one cut. The
  // variables of its optimizer's state have the same one.
  std::shared_mutex& write_hold() const { return locks_->hold; }

  // Holds back its reads too, for a writer of components() whose update must be seen whole.
  using Exclusion =
      std::pair<std::unique_lock<std::shared_mutex>, std::unique_lock<ReadWriteMutex>>;
  Exclusion Exclude() { return {std::unique_lock(locks_->hold), std::unique_lock(locks_->mutex)}; }

  // For a caller that runs an operation's tasks itself, beside those of other variables.
  const ShardRouter& router() const { return *router_; }

  VariableKind kind() const override { return VariableKind::kSharded; }
  // In the order of layout().mesh().local_positions(). Operations on them are never collective.
  absl::Span<const std::shared_ptr<Variable>> components() const override { return components_; }
  OpResult Run(const Scope& scope, const Operation& operation) override;
  absl::StatusOr<std::shared_ptr<AbstractVariable>> DeepCopy(const Scope& scope) override;
  std::string ToString() const override;

 private:
  ShardedVariable(const Layout& layout, DType dtype, const Shape& shape,
                  std::vector<std::shared_ptr<Variable>> components, VariableOptions options);

  struct Locks {
    std::shared_mutex hold;  // Writers take it first, and readers not at all.
    ReadWriteMutex mutex;
  };

  absl::StatusOr<std::shared_ptr<AbstractVariable>> MakeStateVariable(int number) override;
  OpResult RunHere(const Scope& scope, const Operation& operation);
  OpResult RunOnGroup(const Scope& scope, Group& group, const Operation& operation);
  absl::StatusOr<Tensor> ReadWhole(const Scope& scope);  // Takes no lock.
  // Keeps a caller from repeating a write, if only reading it back failed.
  static OpResult AfterWrite(OpResult read);
  // Runs tasks on local components, overlapped, and returns what the reads among them gave.
  absl::StatusOr<std::vector<Tensor>> RunTasks(const Scope& scope,
                                               absl::Span<const ShardTask> tasks);

  const Layout layout_;
  const std::vector<std::shared_ptr<Variable>> components_;
  const std::unique_ptr<const ShardRouter> router_;
  const std::string description_;  // What ranks must agree on.
  std::shared_ptr<Locks> locks_ = std::make_shared<Locks>();
};

}  // namespace shardwise

#endif  // SHARDWISE_CC_VALUES_SHARDED_VARIABLE_H_
