#include "cc/coordinator/calls.h"

#include <algorithm>
#include <utility>

#include "cc/base/status.h"
#include "cc/columns/leaf_spec.h"
#include "cc/coordinator/coordinator.h"
#include "cc/coordinator/home.h"
#include "cc/coordinator/per_worker_iterator.h"
#include "cc/data/graph.h"

namespace shardwise::coordinator {
namespace {

Value IdOf(const LeasePtr& lease, PackedNest& nest) {
  nest.leases.push_back(lease);
  return Value::Int(static_cast<int64_t>(lease->id()));
}

bool IsNewIn11(const Value& object) {
  if (const auto variable = object.object<AbstractVariable>()) {
    return variable->options().optimizer.has_value();
  }
  if (const auto dataset = Dataset::FromValue(object)) return GraphVersion(*dataset) > 1;
  return object.object<Table>() || object.object<Ragged>() || object.object<RaggedSpec>();
}

// Gives the object's definition, which `make` fills in only the first time.
absl::StatusOr<std::shared_ptr<const Definition>> Define(
    Core& core, const std::shared_ptr<Object>& object,
    absl::FunctionRef<absl::Status(Definition&)> make) {
  {
    const Core::ReadSection section(core);
    if (auto known = core.definitions().Find(*object)) return known;
  }
  const auto definition = std::make_shared<Definition>();
  SW_RETURN_IF_ERROR(make(*definition));
  const Core::Section section(core);
  SW_RETURN_IF_ERROR(core.ended());
  definition->lease = core.ids().NewLease();
  core.definitions().Add(object, definition);
  return definition;
}

// A function is sent once as it is, so what it captures is described in place.
enum class Objects : uint8_t { kById, kInPlace };

remote::Description Describe(Core& core, const Value& object, Objects how, PackedNest& nest) {
  SW_RETURN_IF_ERROR(CheckOwner(core, object));
  const auto storages = HomeStoragesOf(object);
  for (const auto& storage : storages) nest.leases.push_back(HomeOf(*storage).lease());
  nest.needs_1_1 |= IsNewIn11(object);
  if (!storages.empty() && how == Objects::kById) {
    // Its definition holds no shard, so that dropping the object frees those at once.
    const auto pack = [&](Definition& made) -> absl::Status {
      SW_ASSIGN_OR_RETURN(made.payload.packed, remote::Pack(object));
      return absl::OkStatus();
    };
    SW_ASSIGN_OR_RETURN(nest.objects.emplace_back(), Define(core, object.object(), pack));
    return remote::Reference{remote::Tag::kSentObject,
                             Value::Int(static_cast<int64_t>(nest.objects.back()->lease->id()))};
  }
  if (const auto iterator = object.object<PerWorkerIterator>()) {
    std::vector<Value> ids{IdOf(iterator->lease(), nest)};
    for (const LeasePtr& slot : iterator->dataset().leases()) ids.push_back(IdOf(slot, nest));
    const uint64_t id = iterator->lease()->id();
    if (std::count(nest.iterators.begin(), nest.iterators.end(), id) == 0) {
      nest.iterators.push_back(id);
    }
    return remote::Reference{remote::Tag::kPerWorkerIterator, Value::Tuple(std::move(ids))};
  }
  if (const auto values = object.object<PerWorkerValues>()) {
    if (values->leases().size() > 1) {
      return InvalidArgument("a dataset of several slots cannot be an argument; pass its iterator");
    }
    return remote::Reference{remote::Tag::kPerWorkerValue, IdOf(values->leases()[0], nest)};
  }
  if (object.object<RemoteValue>() != nullptr) {
    return InvalidArgument("a RemoteValue cannot be an argument; fetch it, and pass the result");
  }
  return std::nullopt;
}

absl::StatusOr<PackedNest> Wrap(Core& core, const Value& value, Objects how = Objects::kById) {
  PackedNest nest;
  const auto describe = [&](const Value& object) { return Describe(core, object, how, nest); };
  SW_ASSIGN_OR_RETURN(nest.packed, remote::Pack(value, remote::Tensors::kCopy, describe));
  return nest;
}

// Sets the call's function, which is packed only the first time.
absl::Status Intern(Core& core, const std::shared_ptr<Function>& function, Call& call) {
  const auto pack = [&](Definition& made) -> absl::Status {
    SW_ASSIGN_OR_RETURN(made.payload, Wrap(core, Value(function), Objects::kInPlace));
    made.label = call.label;
    call.bytes += made.payload.packed.size();
    return absl::OkStatus();
  };
  SW_ASSIGN_OR_RETURN(call.function, Define(core, function, pack));
  call.args.needs_1_1 |= call.function->payload.needs_1_1;
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckOwner(const Core& core, const Value& leaf) {
  bool ours = true;
  for (const auto& storage : HomeStoragesOf(leaf)) ours &= storage->id().session == core.session();
  if (const auto values = leaf.object<PerWorkerValues>()) ours = &values->owner()->core() == &core;
  if (const auto iterator = leaf.object<PerWorkerIterator>()) {
    ours = &iterator->dataset().owner()->core() == &core;
  }
  if (ours) return absl::OkStatus();
  return InvalidArgument("this ", leaf.object()->type_name(), " belongs to another coordinator");
}

absl::StatusOr<Call> FunctionCall(Core& core, const std::shared_ptr<Function>& function,
                                  const Value& args, const ScheduleOptions& options) {
  SW_RETURN_IF_ERROR(CheckArguments(args));
  SW_RETURN_IF_ERROR(CheckUpdates(core.options(), options.updates));
  SW_ASSIGN_OR_RETURN(const FunctionRef* ref, function->Ref());
  Call call;
  call.label = options.label.empty() ? ref->name : options.label;
  SW_ASSIGN_OR_RETURN(call.args, Wrap(core, args));
  call.bytes = call.args.packed.size();
  if (ref->payload.is_none()) {
    call.function_name = ref->name;
  } else {
    SW_RETURN_IF_ERROR(Intern(core, function, call));
    if (options.label.empty()) call.label = call.function->label;
    std::vector<uint64_t>& iterators = call.args.iterators;
    for (const uint64_t id : call.function->payload.iterators) {
      if (std::count(iterators.begin(), iterators.end(), id) == 0) iterators.push_back(id);
    }
  }
  const bool by_default = options.updates == Updates::kDefault;
  call.immediate = (by_default ? core.options().updates : options.updates) == Updates::kImmediate;
  call.discard_result = options.discard_results;
  return call;
}

absl::StatusOr<Call> BuiltinCall(Core& core, wire::Task::Builtin builtin, std::string label,
                                 const Value& argument) {
  Call call;
  call.builtin = builtin;
  call.label = std::move(label);
  SW_ASSIGN_OR_RETURN(call.args, Wrap(core, argument));
  return call;
}

std::vector<Call> ForEachSlot(const Call& call, int slots) {
  std::vector<Call> calls(slots, call);
  for (int slot = 0; slot < slots; ++slot) {
    calls[slot].pipeline = slot;
    calls[slot].num_pipelines = slots;
  }
  return calls;
}

}  // namespace shardwise::coordinator
