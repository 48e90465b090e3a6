#include "cc/values/sharded_variable.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <numeric>
#include <utility>

#include "absl/strings/str_cat.h"
#include "cc/base/status.h"
#include "cc/collective/mesh_group.h"
#include "cc/device/backend.h"
#include "cc/device/host.h"
#include "cc/optim/state.h"
#include "cc/values/scopes.h"
#include "cc/values/shard_router.h"

namespace shardwise {
namespace {

using Components = std::vector<std::shared_ptr<Variable>>;

absl::Status CheckLayout(const Layout& layout, DType dtype, const Shape& shape) {
  SW_RETURN_IF_ERROR(CheckedByteSize(shape, DTypeSize(dtype)).status());
  if (layout.is_partial()) return InvalidArgument("a variable's layout cannot be partial");
  return layout.CheckShape(shape);
}

absl::Status CheckOptimizerLayout(const std::optional<Optimizer>& optimizer, const Layout& layout) {
  for (int axis = 1; optimizer && optimizer->row_wise && axis < layout.rank(); ++axis) {
    if (layout.num_shards(axis) == 1) continue;
    return InvalidArgument("row-wise Adagrad needs whole rows, but the layout cuts axis ", axis,
                           "; shard only the first axis, or turn row_wise off");
  }
  return absl::OkStatus();
}

// What ranks must agree on before they create a variable or use it.
std::string Identity(const Layout& layout, DType dtype, const Shape& shape,
                     const VariableOptions& options) {
  if (GroupOf(layout.mesh()) == nullptr) return "";
  return absl::StrCat(
      "variable '", options.name, "' ", TensorSpec{dtype, shape}.ToString(), " on ",
      DescribeForRanks(layout),
      options.optimizer ? " with " + Optimizer::ToValue(options.optimizer).ToString() : "");
}

bool IsOnHost(const std::shared_ptr<Variable>& component) {
  const std::shared_ptr<Storage> storage = component->storage();
  return storage != nullptr && storage->HostView().has_value();
}

// Gives every rank the same outcome.
absl::Status Agree(const Layout& layout, absl::string_view what, const absl::Status& local) {
  const std::shared_ptr<Group> group = GroupOf(layout.mesh());
  return group == nullptr ? local : group->Agree(what, local);
}

absl::StatusOr<Components> MakeComponents(const Scope& scope, const Layout& layout, DType dtype,
                                          const Shape& shape, const Initializer& initializer,
                                          const VariableOptions& options) {
  SW_RETURN_IF_ERROR(CheckVariableCreation(scope));
  SW_RETURN_IF_ERROR(CheckVariableOptions(options));
  SW_RETURN_IF_ERROR(CheckLayout(layout, dtype, shape));
  SW_RETURN_IF_ERROR(CheckOptimizerLayout(options.optimizer, layout));
  if (options.optimizer) SW_RETURN_IF_ERROR(CheckTrainable(dtype));
  SW_RETURN_IF_ERROR(initializer.Check(dtype, shape));
  Components components;
  std::map<Shape, std::shared_ptr<Storage>> first_copies;  // By shard indices.
  for (const int64_t position : layout.mesh().local_positions()) {
    const std::string& device = layout.mesh().device(position);
    std::shared_ptr<Storage>& first = first_copies[layout.ShardIndices(position)];
    std::shared_ptr<Storage> storage;
    SW_RETURN_IF_ERROR(CheckOptimizerPlace(options.optimizer, dtype, device));
    if (first != nullptr) {
      SW_ASSIGN_OR_RETURN(storage, CopyTo(scope, *first, device));
    } else {
      SW_ASSIGN_OR_RETURN(Tensor shard,
                          initializer.MakeShard(scope, dtype, shape, layout, position));
      SW_ASSIGN_OR_RETURN(storage, Place(device, std::move(shard), options.optimizer));
      first = storage;
    }
    VariableOptions own = options;
    absl::StrAppend(&own.name, "/part_", position);
    components.push_back(Variable::FromStorage(std::move(storage), std::move(own)));
  }
  return components;
}

}  // namespace

ShardedVariable::ShardedVariable(const Layout& layout, DType dtype, const Shape& shape,
                                 Components components, VariableOptions options)
    : AbstractVariable(dtype, shape, std::move(options)),
      layout_(layout),
      components_(std::move(components)),
      router_(std::make_unique<ShardRouter>(layout, dtype, shape)),
      description_(Identity(layout, dtype, shape, this->options())) {}

ShardedVariable::~ShardedVariable() = default;

absl::StatusOr<std::shared_ptr<ShardedVariable>> ShardedVariable::Create(
    const Scope& scope, const Layout& layout, DType dtype, const Shape& shape,
    const Initializer& initializer, VariableOptions options) {
  return Create(scope, layout,
                VariableRequest{dtype, shape, initializer, "", std::move(options), nullptr});
}

absl::StatusOr<std::shared_ptr<ShardedVariable>> ShardedVariable::Create(
    const Scope& scope, const Layout& layout, const absl::StatusOr<VariableRequest>& request) {
  if (!request.ok()) return Agree(layout, "creation of a variable", request.status());
  const auto& [dtype, shape, initializer, device, options, tracker] = *request;
  absl::StatusOr<Components> components =
      InvalidArgument("a sharded variable takes its devices from its layout, and cannot be lazy");
  if (device.empty() && tracker == nullptr) {
    components = MakeComponents(scope, layout, dtype, shape, initializer, options);
  }
  SW_RETURN_IF_ERROR(
      Agree(layout, "creation of " + Identity(layout, dtype, shape, options), components.status()));
  return FromComponents(layout, dtype, shape, *std::move(components), options);
}

absl::StatusOr<std::shared_ptr<ShardedVariable>> ShardedVariable::FromComponents(
    const Layout& layout, DType dtype, const Shape& shape, Components components,
    VariableOptions options) {
  SW_RETURN_IF_ERROR(CheckLayout(layout, dtype, shape));
  const absl::Span<const int64_t> positions = layout.mesh().local_positions();
  if (components.size() != positions.size()) {
    return InvalidArgument("the mesh has ", positions.size(), " local positions, but there are ",
                           components.size(), " components");
  }
  for (size_t i = 0; i < positions.size(); ++i) {
    TensorSpec wanted{dtype, {}};
    SW_ASSIGN_OR_RETURN(wanted.shape, layout.LocalShape(shape, positions[i]));
    if (const TensorSpec own{components[i]->dtype(), components[i]->shape()}; own != wanted) {
      return InvalidArgument("component ", i, " is ", own.ToString(), ", not ", wanted.ToString());
    }
  }
  std::shared_ptr<ShardedVariable> variable(
      new ShardedVariable(layout, dtype, shape, std::move(components), std::move(options)));
  for (const auto& component : variable->components_) component->set_container(variable);
  return variable;
}

absl::StatusOr<std::vector<Tensor>> ShardedVariable::RunTasks(const Scope& scope,
                                                              absl::Span<const ShardTask> tasks) {
  absl::InlinedVector<Storage::Part, 8> parts;
  for (const ShardTask& task : tasks) {
    const std::optional<int64_t> index = layout_.mesh().LocalIndex(task.position);
    if (!index.has_value()) {
      return FailedPrecondition("position ", task.position, " of the mesh is in another process; ",
                                "put the mesh on a group to reach it");
    }
    SW_RETURN_IF_ERROR(components_[*index]->Initialize(scope));
    parts.push_back({components_[*index]->storage().get(), &task.operation});
  }
  return AwaitAll(StartAll(scope, parts));
}

absl::StatusOr<std::shared_ptr<AbstractVariable>> ShardedVariable::MakeStateVariable(int number) {
  const StateArray array = DescribeState(*options().optimizer, {dtype(), shape()})[number - 1];
  // It has the first axes of the data, cut in the same way.
  std::vector<int64_t> lacks(
      std::max(layout_.rank() - static_cast<int>(array.spec.shape.size()), 0));
  std::iota(lacks.begin(), lacks.end(), array.spec.shape.size());
  SW_ASSIGN_OR_RETURN(const Layout layout, lacks.empty() ? layout_ : layout_.Delete(lacks));
  SW_ASSIGN_OR_RETURN(Components parts, StateOfEach(components_, number));
  VariableOptions own;
  own.name = absl::StrCat(options().name, "/", array.name);
  SW_ASSIGN_OR_RETURN(const auto state, FromComponents(layout, array.spec.dtype, array.spec.shape,
                                                       std::move(parts), std::move(own)));
  state->locks_ = locks_;
  return state;
}

OpResult ShardedVariable::RunHere(const Scope& scope, const Operation& operation) {
  PreparedOperation prepared;
  SW_RETURN_IF_ERROR(PrepareOperation(dtype(), shape(), operation, prepared));
  SW_ASSIGN_OR_RETURN(const ShardRouter::Route route, router_->Split(prepared));
  if (!prepared.info->writes) {
    std::shared_lock lock(locks_->mutex);
    SW_ASSIGN_OR_RETURN(const std::vector<Tensor> results, RunTasks(scope, route.tasks));
    lock.unlock();
    return router_->Join(prepared, route, results);
  }
  const Exclusion exclusion = Exclude();
  if (prepared.read_back && std::all_of(components_.begin(), components_.end(), IsOnHost)) {
    // The host's result can be worked out beforehand, so having no room for it changes nothing.
    SW_ASSIGN_OR_RETURN(Tensor result, ReadWhole(scope));
    const Operation write{operation.code, operation.indices, operation.value};
    SW_RETURN_IF_ERROR(ApplyOperation(result, write).status());
    SW_RETURN_IF_ERROR(RunTasks(scope, route.tasks).status());
    return result;
  }
  SW_RETURN_IF_ERROR(RunTasks(scope, route.tasks).status());
  if (!prepared.read_back) return std::nullopt;
  return AfterWrite(ReadWhole(scope));
}

absl::StatusOr<Tensor> ShardedVariable::ReadWhole(const Scope& scope) {
  PreparedOperation read;
  read.info = FindOp(OpCode::kReadValue);
  SW_ASSIGN_OR_RETURN(const ShardRouter::Route route, router_->Split(read));
  SW_ASSIGN_OR_RETURN(const std::vector<Tensor> results, RunTasks(scope, route.tasks));
  return router_->Join(read, route, results);
}

OpResult ShardedVariable::AfterWrite(OpResult read) {
  if (read.ok()) return read;
  return Annotate(read.status(), "the write was made, but its result could not be read");
}

OpResult ShardedVariable::Run(const Scope& scope, const Operation& operation) {
  const std::shared_ptr<Group> group = GroupOf(layout_.mesh());
  return group == nullptr ? RunHere(scope, operation) : RunOnGroup(scope, *group, operation);
}

absl::StatusOr<std::shared_ptr<AbstractVariable>> ShardedVariable::DeepCopy(const Scope& scope) {
  Components copies;
  const auto copy_all = [&]() -> absl::Status {
    const std::shared_lock hold(write_hold());
    for (const std::shared_ptr<Variable>& component : components_) {
      SW_ASSIGN_OR_RETURN(const auto copy, component->DeepCopy(scope));
      copies.push_back(std::static_pointer_cast<Variable>(copy));
    }
    return absl::OkStatus();
  };
  SW_RETURN_IF_ERROR(Agree(layout_, "copy of " + description_, copy_all()));
  return FromComponents(layout_, dtype(), shape(), std::move(copies), options());
}

std::string ShardedVariable::ToString() const { return Describe("ShardedVariable", ""); }

}  // namespace shardwise
