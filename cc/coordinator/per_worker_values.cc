#include "cc/coordinator/per_worker_values.h"

#include <algorithm>
#include <map>
#include <string>
#include <utility>

#include "cc/base/status.h"
#include "cc/columns/leaf_spec.h"
#include "cc/context/frame.h"
#include "cc/coordinator/calls.h"
#include "cc/coordinator/coordinator.h"
#include "cc/coordinator/core.h"
#include "cc/coordinator/job.h"
#include "cc/coordinator/per_worker_iterator.h"
#include "cc/data/distribute.h"
#include "cc/remote/arguments.h"

namespace shardwise {
namespace {

using coordinator::Call;
using coordinator::Core;

absl::Status CheckDatasetOptions(const PerWorkerDatasetOptions& options) {
  if (options.slots < 1 || options.slots > coordinator::kMaxSlots) {
    return InvalidArgument("slots must be from 1 to ", coordinator::kMaxSlots, ", not ",
                           options.slots);
  }
  if (options.slots > 1 && !options.shard) return InvalidArgument("slots needs shard");
  for (const Value& leaf : Flatten(options.element_spec.value_or(Value::Tuple({})))) {
    if (LeafSpec::FromValue(leaf)) continue;
    return InvalidArgument("an element spec must be a nest of specs, but has ", leaf.ToString());
  }
  return absl::OkStatus();
}

int64_t CountMembers(const coordinator::Peers& workers) {
  return std::count_if(workers.begin(), workers.end(), [](const auto& w) { return w->member(); });
}

}  // namespace

PerWorkerValues::Result PerWorkerValues::Create(const Owner& owner, Kind kind,
                                                std::vector<Call> builds) {
  std::shared_ptr<PerWorkerValues> values(new PerWorkerValues(owner, kind));
  Core& core = owner->core();
  {
    const Core::Section section(core);
    SW_RETURN_IF_ERROR(core.ended());
    for (Call& build : builds) {
      values->leases_.push_back(core.ids().NewLease());
      build.keep_as = values->leases_.back()->id();
      if (build.num_pipelines == 0) build.num_pipelines = CountMembers(core.membership().workers());
      core.scheduler().builds().Add(std::make_shared<Call>(std::move(build)));
    }
  }
  const Value subject = kind == Kind::kDataset ? Value() : Value(values);  // A dataset stays there.
  SW_ASSIGN_OR_RETURN(Call read, BuiltinCall(core, wire::Task::READ, "read", subject));
  values->read_call_ = std::make_shared<Call>(std::move(read));
  return values;
}

PerWorkerValues::Result PerWorkerValues::FromFunction(const Owner& owner,
                                                      const std::shared_ptr<Function>& function,
                                                      const Value& args) {
  SW_ASSIGN_OR_RETURN(Call build, FunctionCall(owner->core(), function, args, {}));
  return Create(owner, Kind::kValue, {std::move(build)});
}

PerWorkerValues::Result PerWorkerValues::FromInitialValue(const Owner& owner,
                                                          const Tensor& initial) {
  SW_ASSIGN_OR_RETURN(Call build, BuiltinCall(owner->core(), wire::Task::MAKE_VARIABLE,
                                              "create variable", Value(initial)));
  SW_ASSIGN_OR_RETURN(auto values, Create(owner, Kind::kVariable, {std::move(build)}));
  values->spec_ = Value(initial.spec());
  return values;
}

PerWorkerValues::Result PerWorkerValues::FromDataset(const Owner& owner, const Dataset& dataset,
                                                     const PerWorkerDatasetOptions& options) {
  SW_RETURN_IF_ERROR(CheckDatasetOptions(options));
  // Slots are cut from one copy on the worker.
  SW_ASSIGN_OR_RETURN(Call whole, BuiltinCall(owner->core(), wire::Task::IDENTITY, "create dataset",
                                              dataset.ToValue()));
  SW_ASSIGN_OR_RETURN(auto values, Create(owner, Kind::kDataset, {std::move(whole)}));
  if (options.slots > 1) {
    SW_ASSIGN_OR_RETURN(const Call cut, BuiltinCall(owner->core(), wire::Task::SHARD,
                                                    "shard dataset", Value(values)));
    SW_ASSIGN_OR_RETURN(values, Create(owner, Kind::kDataset, ForEachSlot(cut, options.slots)));
  }
  if (options.element_spec) values->spec_ = *options.element_spec;
  values->dataset_ = dataset;
  values->shard_ = options.shard;
  values->fingerprint_ = dataset.Fingerprint();
  return values;
}

PerWorkerValues::Result PerWorkerValues::FromDatasetFunction(
    const Owner& owner, const Scope& scope, const std::shared_ptr<Function>& function,
    const Value& args, const PerWorkerDatasetOptions& options) {
  SW_RETURN_IF_ERROR(CheckDatasetOptions(options));
  Core& core = owner->core();
  SW_ASSIGN_OR_RETURN(Call build, FunctionCall(core, function, args, {"create dataset"}));
  build.builtin = wire::Task::MAKE_DATASET;

  absl::StatusOr<Dataset> local;
  if (!options.element_spec) {
    InputContext context{options.slots};
    if (const Core::Section section(core); !options.shard) {
      context.num_workers = std::max<int64_t>(1, CountMembers(core.membership().workers()));
    }
    local = AsDataset(
        function->Call(DatasetFunctionScope(scope), remote::Prepend(context.ToValue(), args)));
    // A misuse is the same everywhere. Other failures may be this machine's alone.
    if (absl::IsInvalidArgument(local.status())) return local.status();
  }
  SW_ASSIGN_OR_RETURN(auto values, Create(owner, Kind::kDataset,
                                          options.shard ? ForEachSlot(build, options.slots)
                                                        : std::vector<Call>{build}));
  values->shard_ = options.shard;
  if (options.element_spec) {
    values->spec_ = *options.element_spec;
  } else if (local.ok()) {
    values->dataset_ = *local;
    values->fingerprint_ = options.shard ? local->Fingerprint() : 0;
  } else {
    values->spec_ = Annotate(
        local.status(), "the dataset function fails on the coordinator, so state its element spec");
  }
  return values;
}

PerWorkerValues::Result PerWorkerValues::FromComponents(
    const std::vector<std::shared_ptr<RemoteValue>>& components) {
  if (components.empty()) return InvalidArgument("per-worker values need a value for each worker");
  const Owner& owner = components[0]->owner_;
  std::map<std::string, Value> ids;
  std::vector<coordinator::LeasePtr> leases;
  Kind kind = Kind::kValue;
  {
    const Core::Section section(owner->core());
    for (const auto& component : components) {
      const std::shared_ptr<const PerWorkerValues>& parent = component->parent_;
      if (parent == nullptr || component->owner_ != owner) {
        return InvalidArgument(
            "only the components of one coordinator's per-worker values can be "
            "joined; a scheduled function's result belongs to no worker");
      }
      if (parent->kind_ == Kind::kVariable) kind = Kind::kVariable;
      leases.push_back(parent->leases_[0]);
      if (!component->closure_->worker->member()) continue;
      ids[component->closure_->worker->name()] =
          Value::Int(static_cast<int64_t>(leases.back()->id()));
    }
    const auto workers = static_cast<size_t>(CountMembers(owner->core().membership().workers()));
    if (ids.size() != workers || components.size() != workers) {
      return InvalidArgument("per-worker values need one value for each of the ", workers,
                             " workers, but got ", components.size(), " for ", ids.size());
    }
  }
  SW_ASSIGN_OR_RETURN(Call choose, BuiltinCall(owner->core(), wire::Task::CHOOSE, "choose",
                                               Value::Dict({ids.begin(), ids.end()})));
  choose.args.leases = std::move(leases);
  return Create(owner, kind, {std::move(choose)});
}

absl::StatusOr<Value> PerWorkerValues::Components() const {
  Core& core = owner_->core();
  std::vector<Value> components;
  const Core::Section section(core);
  SW_RETURN_IF_ERROR(core.ended());
  for (const auto& worker : core.membership().workers()) {
    if (!worker->member()) continue;
    components.emplace_back(std::make_shared<RemoteValue>(
        owner_, core.scheduler().builds().closure(*worker, leases_[0]->id()), shared_from_this()));
  }
  return Value::Tuple(std::move(components));
}

absl::StatusOr<Value> PerWorkerValues::Read() const {
  Core& core = owner_->core();
  std::vector<Value> reads;
  const Core::Section section(core);
  SW_RETURN_IF_ERROR(core.ended());
  for (const auto& worker : core.membership().workers()) {
    if (!worker->member()) continue;
    reads.emplace_back(
        std::make_shared<RemoteValue>(owner_, core.scheduler().builds().Pin(*worker, read_call_)));
  }
  return Value::Tuple(std::move(reads));
}

absl::StatusOr<Value> PerWorkerValues::LostWorkers() const {
  Core& core = owner_->core();
  const Core::ReadSection section(core);
  SW_RETURN_IF_ERROR(core.ended());
  std::vector<Value> names;
  for (std::string& name : core.scheduler().builds().LostOn(leases_[0]->id())) {
    names.push_back(Value::String(std::move(name)));
  }
  return Value::List(std::move(names));
}

absl::StatusOr<std::optional<Value>> PerWorkerValues::Spec(absl::Duration timeout) const {
  if (spec_) return *spec_;
  if (dataset_) return dataset_->ElementSpec();
  SW_ASSIGN_OR_RETURN(const Value components, Components());
  if (components.items().empty()) return FailedPrecondition("the cluster has no worker");
  // A build's own result is its value's spec.
  return RemoteValue(owner_, components.items()[0].object<RemoteValue>()->closure_).Get(timeout);
}

absl::StatusOr<std::shared_ptr<Iterator>> PerWorkerValues::Iterate(const Scope& scope,
                                                                   const std::string& name) const {
  if (kind_ != Kind::kDataset) return InvalidArgument("only a per-worker dataset can be iterated");
  if (IsTracing(scope)) {
    return FailedPrecondition(
        "a per-worker dataset cannot be iterated inside a function; make the "
        "iterator on the coordinator, and pass it as an argument");
  }
  Core& core = owner_->core();
  coordinator::NameClaim claim(core);
  if (!name.empty()) SW_RETURN_IF_ERROR(claim.Take(name));
  coordinator::Ledger ledger = NewLedger();
  uint64_t id = 0;
  if (!name.empty() && !core.options().job.empty()) {
    SW_ASSIGN_OR_RETURN(
        const stored::Position position,
        Attach(name, stored::Position::ITERATOR, shard_ ? KnownCount().value_or(-1) : -1));
    SW_ASSIGN_OR_RETURN(ledger, ledger.Restored(position.cursors()));
    id = position.id();
  }
  const Core::Section section(core);
  SW_RETURN_IF_ERROR(core.ended());
  coordinator::LeasePtr lease = id != 0 ? core.ids().LeaseOn(id) : core.ids().NewLease();
  core.lender().Set(lease->id(), std::move(ledger));
  claim.Keep();
  return std::make_shared<coordinator::PerWorkerIterator>(shared_from_this(), std::move(lease));
}

coordinator::Ledger PerWorkerValues::NewLedger() const {
  coordinator::Ledger ledger(shard_ ? static_cast<int>(leases_.size()) : 0, fingerprint_,
                             dataset_ && fingerprint_ != 0 ? dataset_->Contents() : 0);
  if (const coordinator::RunPlan plan = PlanRuns(); dataset_ && plan.has_runs()) {
    ledger.LendInRuns(plan, dataset_->Cardinality().value_or(kInfiniteCardinality));
  }
  return ledger;
}

absl::StatusOr<stored::Position> PerWorkerValues::Attach(const std::string& name,
                                                         stored::Position::Kind kind,
                                                         int64_t length) const {
  stored::Position fresh;
  fresh.set_name(name);
  fresh.set_kind(kind);
  fresh.set_length(length);
  if (dataset_ && fingerprint_ != 0) {
    if (hash_of_arrays_ == 0) {
      SW_ASSIGN_OR_RETURN(hash_of_arrays_, dataset_->HashOfArrays());
    }
    fresh.set_data(hash_of_arrays_);
  }
  return AttachPosition(owner_->core(), std::move(fresh), NewLedger());
}

// A dataset that cannot be measured here has its error reported by a worker.
coordinator::RunPlan PerWorkerValues::PlanRuns() const {
  if (!dataset_ || !shard_ || leases_.size() != 1) return {};
  const Dataset::Grain grain = dataset_->FindGrain().value_or(Dataset::Grain());
  const Core::ReadSection section(owner_->core());
  return {grain.block, grain.pass, CountMembers(owner_->core().membership().workers())};
}

std::optional<int64_t> PerWorkerValues::KnownCount() const {
  if (!dataset_ || spec_) return std::nullopt;
  const int64_t count = dataset_->Cardinality().value_or(kUnknownCardinality);
  return count != kUnknownCardinality ? std::optional(count) : std::nullopt;
}

absl::StatusOr<std::optional<int64_t>> PerWorkerValues::Count(absl::Duration timeout) {
  if (const std::optional<int64_t> known = KnownCount()) return known;
  Core& core = owner_->core();
  SW_ASSIGN_OR_RETURN(
      Call call, BuiltinCall(core, wire::Task::COUNT, "count elements", Value(shared_from_this())));
  std::shared_ptr<RemoteValue> count;
  {
    const Core::Section section(core);
    SW_RETURN_IF_ERROR(core.ended());
    if (count_ == nullptr || !count_->closure_->error.ok()) {
      auto closure = std::make_shared<coordinator::Closure>();
      closure->call = std::make_shared<Call>(std::move(call));
      closure->quiet = true;
      core.scheduler().queue().Submit(closure);
      count_ = std::make_shared<RemoteValue>(owner_, std::move(closure));
    }
    count = count_;
  }
  SW_ASSIGN_OR_RETURN(const std::optional<Value> counted, count->Get(timeout));
  return counted ? std::optional(counted->int_value()) : std::nullopt;
}

}  // namespace shardwise
