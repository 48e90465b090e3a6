#include "cc/server/worker/task.h"

#include <optional>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "cc/base/status.h"
#include "cc/columns/leaf_spec.h"
#include "cc/context/frame.h"
#include "cc/data/distribute.h"
#include "cc/remote/arguments.h"
#include "cc/server/worker/lent_iterator.h"
#include "cc/server/worker/worker.h"
#include "cc/table/table.h"
#include "cc/values/variable.h"

namespace shardwise {
namespace {

using server::Attempt;
using server::Worker;

absl::StatusOr<Value> Open(server::Definition& definition, remote::Revive revive) {
  if (definition.object.is_none()) {
    SW_ASSIGN_OR_RETURN(definition.object, remote::Unpack(definition.packed, revive));
    definition.packed = {};
  }
  return definition.object;
}

// A per-worker value is its id, and so is a variable or table that was sent before. An iterator is
// its own id, and then its datasets'.
absl::StatusOr<Value> Revive(Worker& worker, const remote::Reference& reference) {
  if (reference.tag == remote::Tag::kSentObject) {
    const auto definition = worker.FindObject(reference.fields.int_value());
    if (definition == nullptr) return absl::CancelledError("the coordinator has gone");
    return Open(*definition, remote::RefuseReference);
  }
  if (reference.tag == remote::Tag::kPerWorkerValue) {
    return worker.FindKept(reference.fields.int_value());
  }
  const absl::Span<const Value> ids = reference.fields.items();
  if (reference.tag != remote::Tag::kPerWorkerIterator || ids.size() < 2) {
    return remote::RefuseReference(reference);
  }
  std::vector<Dataset> datasets;
  for (const Value& id : ids.subspan(1)) {
    SW_ASSIGN_OR_RETURN(Dataset dataset, AsDataset(worker.FindKept(id.int_value())));
    datasets.push_back(std::move(dataset));
  }
  return Value(server::NewLentIterator(ids[0].int_value(), std::move(datasets)));
}

absl::StatusOr<Value> Count(Worker& worker, const Attempt& attempt, const Dataset& dataset) {
  SW_ASSIGN_OR_RETURN(const int64_t cardinality, dataset.Cardinality());
  if (cardinality != kUnknownCardinality) return Value::Int(cardinality);
  DatasetReader reader(dataset);
  for (Cursor cursor;;) {
    SW_RETURN_IF_ERROR(worker.Check(attempt));
    const absl::Status read = reader.Read(cursor).status();
    if (absl::IsOutOfRange(read)) return Value::Int(cursor.position);
    SW_RETURN_IF_ERROR(read);
  }
}

// What the coordinator learns of a value that stays here.
absl::StatusOr<Value> SpecOf(const Value& value) {
  return MapLeaves(value, [](const Value& leaf) -> absl::StatusOr<Value> {
    if (leaf.is_tensor()) return Value(leaf.tensor().spec());
    if (const auto ragged = leaf.object<Ragged>()) return LeafSpec::Of(*ragged).ToValue();
    if (const auto variable = leaf.object<AbstractVariable>()) {
      return Value(TensorSpec{variable->dtype(), variable->shape()});
    }
    if (leaf.kind() == Value::Kind::kBool) return Value(TensorSpec{DType::kBool, {}});
    if (leaf.kind() == Value::Kind::kInt) return Value(TensorSpec{DType::kInt64, {}});
    if (leaf.kind() == Value::Kind::kFloat) return Value(TensorSpec{DType::kFloat64, {}});
    return Value();
  });
}

// A per-worker value may stand in for an object of the worker's own language, which only it can
// describe, or turn into a value. docs/bindings.md has the convention.
absl::StatusOr<Value> LookInside(const Scope& scope, const Value& value, bool whole) {
  const auto function = value.object<Function>();
  if (function == nullptr || !absl::StartsWith(function->name(), "shardwise/kept/")) return value;
  return function->Call(scope, Value::Tuple({Value::Bool(whole)}));
}

absl::StatusOr<remote::Packed> PackResult(const Scope& scope, const wire::Task& task,
                                          const absl::StatusOr<Value>& result) {
  SW_RETURN_IF_ERROR(result.status());
  if (task.discard_result()) return remote::Packed();
  if (task.builtin() == wire::Task::MAKE_DATASET) SW_RETURN_IF_ERROR(AsDataset(result).status());
  const bool kept = task.keep_as() != 0;
  const bool read = task.builtin() == wire::Task::READ;
  SW_ASSIGN_OR_RETURN(const Value nest, kept || read ? LookInside(scope, *result, read) : result);
  const auto bring = [&](const Value& leaf) -> absl::StatusOr<Value> {
    if (leaf.kind() != Value::Kind::kObject) return leaf;
    if (const auto variable = leaf.object<AbstractVariable>()) {
      SW_ASSIGN_OR_RETURN(Tensor value, variable->Read(scope));
      return Value(std::move(value));
    }
    if (const auto table = leaf.object<Table>(); table != nullptr && !read) {
      return InvalidArgument(table->options().label(), " cannot be a result; return its export");
    }
    return read ? Value() : leaf;
  };
  SW_ASSIGN_OR_RETURN(const Value value, kept ? SpecOf(nest) : MapLeaves(nest, bring));
  return remote::Pack(value, remote::Tensors::kHandOver);
}

}  // namespace

Task::Task(std::shared_ptr<Worker> worker, std::shared_ptr<Attempt> attempt)
    : worker_(std::move(worker)),
      attempt_(std::move(attempt)),
      scope_(WithFrame(Scope(), "scheduled function").With(attempt_)) {
  if (attempt_->timeline != nullptr) scope_ = scope_.With(attempt_->timeline);
}

Task::~Task() {
  if (finished_ || worker_->forked()) return;
  worker_->Finish(*attempt_, absl::AbortedError("the worker dropped the task unfinished"), Value());
}

std::unique_ptr<Task> Task::Prepare(std::shared_ptr<Worker> worker,
                                    std::shared_ptr<Attempt> attempt) {
  std::unique_ptr<Task> task(new Task(std::move(worker), std::move(attempt)));
  const wire::Task& order = task->attempt_->task;
  if (const absl::Status read = task->ReadArguments(); !read.ok()) {
    task->Finish(read).IgnoreError();
    return nullptr;
  }
  if (order.builtin() != wire::Task::CALL && order.builtin() != wire::Task::MAKE_DATASET) {
    task->Finish(task->RunBuiltin()).IgnoreError();
    return nullptr;
  }
  if (task->function_ == nullptr)
    task->function_ = Function::FromRef({order.function_name(), Value()});
  return task;
}

absl::Status Task::ReadArguments() {
  const Timeline::Span span(attempt_->timeline, Timeline::Phase::kInput);
  const wire::Task& order = attempt_->task;
  const auto revive = [&](const remote::Reference& reference) {
    return Revive(*worker_, reference);
  };
  if (const auto received = std::exchange(attempt_->function, nullptr)) {
    SW_ASSIGN_OR_RETURN(const Value function, Open(*received, revive));
    function_ = function.object<Function>();
  }
  SW_ASSIGN_OR_RETURN(args_, remote::Unpack(std::exchange(attempt_->args, {}), revive));
  if (order.builtin() == wire::Task::MAKE_DATASET) {
    scope_ = DatasetFunctionScope(scope_);
    args_ = remote::Prepend(InputContext{order.num_pipelines(), order.index()}.ToValue(), args_);
  } else if (order.dataset() != 0) {
    SW_ASSIGN_OR_RETURN(const Dataset dataset, AsDataset(worker_->FindKept(order.dataset())));
    Cursor cursor{order.index()};
    absl::StatusOr<Value> element = worker_->FindReader(order.dataset(), 0, dataset)->Read(cursor);
    if (absl::IsOutOfRange(element.status())) {
      return FailedPrecondition("the dataset has no element ", order.index(), " on ",
                                worker_->name(), "; it must be the same on every worker and pass");
    }
    SW_RETURN_IF_ERROR(element.status());
    args_ = remote::Prepend(*std::move(element), args_);
  }
  return absl::OkStatus();
}

absl::StatusOr<Value> Task::RunBuiltin() const {
  switch (attempt_->task.builtin()) {
    case wire::Task::IDENTITY:
    case wire::Task::READ:
      return args_;
    case wire::Task::MAKE_VARIABLE: {
      if (!args_.is_tensor()) break;
      SW_ASSIGN_OR_RETURN(auto variable, Variable::FromTensor(Scope(), args_.tensor()));
      return Value(std::move(variable));
    }
    case wire::Task::CHOOSE:
      if (const Value* id = args_.Find(worker_->name())) return worker_->FindKept(id->int_value());
      return FailedPrecondition("it joined after these per-worker values were chosen");
    case wire::Task::SHARD: {
      SW_ASSIGN_OR_RETURN(const Dataset dataset, AsDataset(args_));
      SW_ASSIGN_OR_RETURN(const Dataset shard,
                          dataset.Shard(attempt_->task.num_pipelines(), attempt_->task.index()));
      return shard.ToValue();
    }
    case wire::Task::COUNT: {
      SW_ASSIGN_OR_RETURN(const Dataset dataset, AsDataset(args_));
      return Count(*worker_, *attempt_, dataset);
    }
    default:
      break;
  }
  return absl::UnimplementedError("a task is of an unknown kind");
}

absl::Status Task::Finish(const absl::StatusOr<Value>& result) {
  if (finished_) return FailedPrecondition("the task is already finished");
  SW_RETURN_IF_ERROR(attempt_->LockWorker().status());
  absl::StatusOr<remote::Packed> packed = PackResult(scope_, attempt_->task, result);
  const bool keep = packed.ok() && attempt_->task.keep_as() != 0;
  finished_ = true;
  worker_->Finish(*attempt_, std::move(packed), keep ? *result : Value());
  return absl::OkStatus();
}

Value DescribeCurrentTask(const Scope& scope) {
  const auto* attempt = scope.Find<Attempt>();
  if (attempt == nullptr) return {};
  const std::shared_ptr<Worker> worker = attempt->LockWorker().value_or(nullptr);
  return Value::Dict(
      {{"worker", Value::String(worker != nullptr ? worker->name() : "")},
       {"attempt", Value::Int(static_cast<int64_t>(attempt->task.attempt()))},
       {"cancelled", Value::Bool(worker == nullptr || !worker->Check(*attempt).ok())}});
}

}  // namespace shardwise
