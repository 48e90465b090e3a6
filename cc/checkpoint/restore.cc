// A restore has two halves. The first reads all that is needed and changes nothing: it makes the
// new leaves, and queues the changes to the others. A variable may be larger than memory, so its
// blocks are only checked then, and read again when the second half runs the queue.

#include <cstdio>
#include <cstring>
#include <functional>
#include <set>
#include <utility>

#include "cc/base/interrupt.h"
#include "cc/base/status.h"
#include "cc/checkpoint/checkpoint.h"
#include "cc/checkpoint/delegated_loads.h"
#include "cc/checkpoint/leaves.h"
#include "cc/checkpoint/left_behind.h"
#include "cc/checkpoint/optimizer_state.h"
#include "cc/checkpoint/read_onto.h"
#include "cc/checkpoint/state_outline.h"
#include "cc/checkpoint/tables.h"
#include "cc/collective/mesh_group.h"
#include "cc/device/slice.h"
#include "cc/dtensor/dtensor.h"
#include "cc/formats/limits.h"
#include "cc/formats/npy.h"
#include "cc/formats/saveable.h"
#include "cc/values/distributed_variable.h"
#include "cc/values/sharded_variable.h"
#include "cc/values/variable.h"

namespace shardwise {
namespace {

// What a leaf that is an array must have been saved as.
std::optional<TensorSpec> SpecOfLeaf(const Value& leaf) {
  if (leaf.is_tensor()) return leaf.tensor().spec();
  if (leaf.kind() == Value::Kind::kSpec) return leaf.spec();
  if (const auto tensor = leaf.object<DTensor>()) return tensor->spec();
  const auto variable = leaf.object<AbstractVariable>();
  if (variable != nullptr) return TensorSpec{variable->dtype(), variable->shape()};
  const LeafKind kind = KindOfLeaf(leaf).value_or(LeafKind::kBytes);
  return kind == LeafKind::kString || kind == LeafKind::kBytes ? std::nullopt : SpecOfKind(kind);
}

class Restorer {
 public:
  Restorer(const Scope& scope, const Checkpoint& checkpoint, const Group* group, Progress& progress,
           const RestoreOptions& options)
      : scope_(scope),
        checkpoint_(checkpoint),
        group_(group),
        progress_(progress),
        warnings_(options.warnings),
        while_serving_(options.while_serving),
        delegated_(checkpoint, options.servers) {}

  // Gives the leaf that takes this one's place.
  absl::StatusOr<Value> Prepare(const std::string& name, const Value& leaf) {
    if (leaf.is_none()) return leaf;
    if (const std::optional<TensorSpec> spec = SpecOfLeaf(leaf)) {
      SW_ASSIGN_OR_RETURN(const NamedArray* array, Find(name, *spec));
      SW_RETURN_IF_ERROR(PrepareOptimizerState({name, leaf}));
      return PrepareArray(*array, leaf);
    }
    if (const auto table = leaf.object<Table>()) {
      SW_RETURN_IF_ERROR(PrepareTable(name, table));
      return leaf;
    }
    if (leaf.kind() == Value::Kind::kString || leaf.kind() == Value::Kind::kBytes) {
      SW_ASSIGN_OR_RETURN(std::string bytes, ReadBytes(name));
      return leaf.kind() == Value::Kind::kString ? Value::String(std::move(bytes))
                                                 : Value::Bytes(std::move(bytes));
    }
    const auto saveable = leaf.object<Saveable>();
    if (saveable == nullptr) return UnsupportedLeaf(leaf);
    SW_ASSIGN_OR_RETURN(const std::string own_name, NameOfState(name));
    SW_ASSIGN_OR_RETURN(const std::string state, ReadBytes(own_name));
    SW_RETURN_IF_ERROR(saveable->CheckState(state));
    changes_.emplace_back([saveable, state] { return saveable->RestoreState(state); });
    return leaf;
  }

  // For an int leaf: gives its text if it was saved as a big int.
  absl::StatusOr<Value> PrepareAnyInt(const std::string& name, const Value& leaf) {
    const NamedArray* array = checkpoint_.Find(name);
    if (array == nullptr || array->spec.dtype != DType::kUint8) return Prepare(name, leaf);
    if (!big_ints_) {
      SW_ASSIGN_OR_RETURN(big_ints_, NamesOfBigInts(checkpoint_));
    }
    if (big_ints_->count(name) == 0) return Prepare(name, leaf);
    SW_ASSIGN_OR_RETURN(Tensor text, Read(*array));
    return LeafOfTensor(LeafKind::kBigInt, std::move(text));
  }

  // Follows the last Prepare.
  absl::Status CheckOnServers() { return delegated_.Check(progress_); }

  absl::Status Apply() const {
    const ScopedInterruptCheck uninterrupted;
    for (const auto& change : changes_) SW_RETURN_IF_ERROR(change());
    SW_RETURN_IF_ERROR(delegated_.Load());
    Warnings unheard;
    Warnings& warnings = warnings_ != nullptr ? *warnings_ : unheard;
    for (const TableRestore& table : tables_)
      SW_RETURN_IF_ERROR(table.WarnOfLostRows(scope_, warnings));
    if (!afresh_.empty()) warnings.push_back(FreshSlotsWarning(checkpoint_, afresh_));
    for (const std::string& warning : unheard) {
      (void)std::fprintf(stderr, "shardwise: %s\n", warning.c_str());
    }
    return absl::OkStatus();
  }

 private:
  absl::Status PrepareTable(const std::string& name, const std::shared_ptr<Table>& table) {
    SW_ASSIGN_OR_RETURN(const TableRestore restore,
                        TableRestore::Prepare(checkpoint_, name, table));
    if (restore.starts_afresh()) afresh_.push_back(name);
    tables_.push_back(restore);
    SW_ASSIGN_OR_RETURN(const bool overwrites,
                        while_serving_ ? restore.CanOverwrite(scope_) : false);
    if (overwrites) {
      changes_.emplace_back([this, restore] { return restore.Overwrite(scope_, checkpoint_); });
      return CheckShardLoad(checkpoint_, restore.loads()[0], progress_).status();
    }
    changes_.emplace_back([this, restore] { return restore.Reset(scope_); });
    if (delegated_.TakeTable(*table, restore.loads())) return absl::OkStatus();
    for (const ShardLoad& load : restore.loads()) {
      SW_RETURN_IF_ERROR(CheckShardLoad(checkpoint_, load, progress_).status());
      changes_.emplace_back([this, table, load] {
        Progress unstoppable;
        const auto write = [&](const Operation& part) { return table->WriteByKey(scope_, part); };
        return RunShardLoad(checkpoint_, load, unstoppable, write).status();
      });
    }
    return absl::OkStatus();
  }

  absl::StatusOr<const NamedArray*> Find(const std::string& name, const TensorSpec& wanted) const {
    SW_ASSIGN_OR_RETURN(const NamedArray* array, checkpoint_.Get(name));
    if (Fits(array->spec, wanted)) return array;
    return InvalidArgument("it is ", wanted.ToString(), ", but ", checkpoint_.path, " has ",
                           array->spec.ToString());
  }

  absl::StatusOr<Tensor> Read(const NamedArray& array) {
    SW_ASSIGN_OR_RETURN(const SourcePtr source, array.Join());
    return ReadTensor(*source, progress_);
  }

  absl::StatusOr<std::string> ReadBytes(const std::string& name) {
    SW_ASSIGN_OR_RETURN(const NamedArray* array, Find(name, {DType::kUint8, {kUnknownExtent}}));
    if (array->num_bytes() > kMaxSavedStateBytes) return InvalidArgument("it is too long");
    SW_ASSIGN_OR_RETURN(const Tensor bytes, Read(*array));
    return std::string(bytes.bytes());
  }

  size_t CountSaved(const std::string& name, std::string (*nth)(absl::string_view, size_t)) const {
    size_t count = 0;
    while (checkpoint_.Find(nth(name, count)) != nullptr) ++count;
    return count;
  }

  absl::StatusOr<std::string> NameOfState(const std::string& name) const {
    const size_t ranks = CountSaved(name, RankName);
    if (ranks == 0) return name;
    if (group_ != nullptr && ranks == static_cast<size_t>(group_->size())) {
      return RankName(name, group_->rank());
    }
    return FailedPrecondition("each of ", ranks, " ranks saved its own, so restoring it takes as ",
                              "many; or leave it out");
  }

  absl::Status PrepareOptimizerState(const NamedLeaf& leaf) {
    SW_ASSIGN_OR_RETURN(const std::vector<StateLeaf> state, OptimizerStateOf(scope_, leaf));
    if (state.empty()) return absl::OkStatus();
    const auto variable = leaf.value.object<AbstractVariable>();
    SW_ASSIGN_OR_RETURN(const std::optional<double> saved,
                        FindOptimizerState(checkpoint_, leaf.name, *variable->options().optimizer,
                                           {variable->dtype(), variable->shape()}));
    if (!saved) afresh_.push_back(leaf.name);
    for (const auto& [part, array] : state) {
      SW_ASSIGN_OR_RETURN(const Tensor initial, InitialValue(array));
      const NamedArray fresh = NamedArray::Of("", SourceOfTensor(initial));
      SW_RETURN_IF_ERROR(
          PrepareArray(saved ? *checkpoint_.Find(part.name) : fresh, part.value).status());
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Value> PrepareArray(const NamedArray& array, const Value& leaf) {
    if (const auto model = leaf.object<DTensor>()) {
      SW_ASSIGN_OR_RETURN(auto made,
                          ReadOnto(array, model->layout(), model->is_sparse(), progress_));
      return Value(std::move(made));
    }
    if (const auto sharded = leaf.object<ShardedVariable>()) {
      const auto components = sharded->components();
      SW_RETURN_IF_ERROR(Assign(array, sharded->layout(), {components.begin(), components.end()}));
      return leaf;
    }
    if (const auto distributed = leaf.object<DistributedVariable>()) {
      SW_RETURN_IF_ERROR(AssignCopies(array, distributed));
      return leaf;
    }
    if (const auto variable = leaf.object<AbstractVariable>()) {
      SW_RETURN_IF_ERROR(Assign(array, Layout::Whole(), {variable}));
      return leaf;
    }
    SW_ASSIGN_OR_RETURN(Tensor tensor, Read(array));
    return LeafOfTensor(KindOfLeaf(leaf).value_or(LeafKind::kArray), std::move(tensor));
  }

  // `shards` has a variable for each local position.
  absl::Status Assign(const NamedArray& array, const Layout& layout,
                      std::vector<std::shared_ptr<AbstractVariable>> shards) {
    const bool is_saved = &array == checkpoint_.Find(array.name);
    if (is_saved && delegated_.TakeArray(array, layout, shards)) return absl::OkStatus();
    SW_ASSIGN_OR_RETURN(const SourcePtr source, array.Join());
    const auto discard = [](int64_t, const Region&, absl::string_view) { return absl::OkStatus(); };
    SW_RETURN_IF_ERROR(ScatterShards(*source, layout, kRestoreChunkBytes, progress_, discard));
    changes_.emplace_back([this, source, layout, shards = std::move(shards)] {
      const auto write = [&](int64_t position, const Region& local, absl::string_view data) {
        AbstractVariable& shard = *shards[layout.mesh().LocalIndex(position).value_or(0)];
        SW_ASSIGN_OR_RETURN(const Tensor part, ViewOf(shard.dtype(), local, data));
        if (local.extents == shard.shape()) {
          return shard.Write(scope_, {OpCode::kAssign, std::nullopt, part});
        }
        return shard.Write(scope_,
                           {OpCode::kSliceAssign, BoxIndices(local.offset, local.extents), part});
      };
      Progress unstoppable;
      return ScatterShards(*source, layout, kRestoreChunkBytes, unstoppable, write);
    });
    return absl::OkStatus();
  }

  absl::Status AssignCopies(const NamedArray& array,
                            const std::shared_ptr<DistributedVariable>& variable) {
    const auto components = variable->components();
    const size_t saved = CountSaved(array.name, ComponentName);
    if (saved == components.size()) {
      for (size_t i = 0; i < saved; ++i) {
        SW_ASSIGN_OR_RETURN(const NamedArray* own, Find(ComponentName(array.name, i), array.spec));
        SW_RETURN_IF_ERROR(Assign(*own, Layout::Whole(), {components[i]}));
      }
      return absl::OkStatus();
    }
    if (saved > 0 && variable->options().synchronization == Synchronization::kNone) {
      return FailedPrecondition("it has ", components.size(), " unrelated components, and ", saved,
                                " were saved");
    }
    SW_ASSIGN_OR_RETURN(const Tensor value, Read(array));
    changes_.emplace_back([this, variable, value] { return variable->Broadcast(scope_, value); });
    return absl::OkStatus();
  }

  const Scope& scope_;
  const Checkpoint& checkpoint_;
  const Group* const group_;
  Progress& progress_;
  Warnings* const warnings_;
  const bool while_serving_;
  DelegatedLoads delegated_;
  std::vector<TableRestore> tables_;
  std::vector<std::string> afresh_;  // The leaves whose optimizers find no state.
  std::vector<std::function<absl::Status()>> changes_;
  std::optional<std::set<std::string>> big_ints_;
};

// The leaves themselves say what NumPy's untyped bytes are.
OpenOptions OptionsFor(const std::vector<NamedLeaf>& leaves) {
  OpenOptions options;
  options.skip_unsupported = true;
  for (const NamedLeaf& leaf : leaves) {
    const std::optional<TensorSpec> spec = SpecOfLeaf(leaf.value);
    if (spec && IsUntypedInNpy(spec->dtype)) options.untyped = spec->dtype;
  }
  return options;
}

// The leaves, and then the tensors that belong to their tables and optimizers. Those of tables are
// only specs.
absl::StatusOr<std::vector<NamedLeaf>> WithTheirParts(const Scope& scope,
                                                      const Checkpoint& checkpoint,
                                                      const std::vector<NamedLeaf>& leaves) {
  std::vector<NamedLeaf> all = leaves;
  for (const NamedLeaf& leaf : leaves) {
    SW_ASSIGN_OR_RETURN(const std::vector<StateLeaf> state, OptimizerStateOf(scope, leaf));
    for (const StateLeaf& part : state) all.push_back(part.leaf);
    if (leaf.value.object<Table>() == nullptr) continue;
    for (const NamedArray* part : SavedPartsOfTable(checkpoint, leaf.name)) {
      all.push_back({part->name, Value(part->spec)});
    }
  }
  return all;
}

int64_t BytesToRead(const Checkpoint& checkpoint, const std::vector<NamedLeaf>& leaves) {
  int64_t total = 0;
  for (const NamedLeaf& leaf : leaves) {
    const NamedArray* array = checkpoint.Find(leaf.name);
    const auto variable = leaf.value.object<AbstractVariable>();
    if (array == nullptr && variable == nullptr) continue;
    // Fresh slots are filled as if they were read.
    const TensorSpec spec =
        array != nullptr ? array->spec : TensorSpec{variable->dtype(), variable->shape()};
    const Layout* layout = LayoutOfLeaf(leaf.value);
    total += layout != nullptr ? BytesToScatter(spec, *layout).value_or(0)
                               : NumElements(spec.shape) * DTypeSize(spec.dtype);
  }
  return total;
}

}  // namespace

absl::StatusOr<Value> Restore(const Scope& scope, const std::string& path, const Value& state,
                              const RestoreOptions& options) {
  std::vector<NamedLeaf> leaves = NameLeaves(state);
  SW_ASSIGN_OR_RETURN(const std::shared_ptr<Group> group, GroupOfLeaves(leaves));
  const absl::StatusOr<Checkpoint> checkpoint = OpenCheckpoint(path, OptionsFor(leaves));
  SW_RETURN_IF_ERROR(AgreeIfGrouped(
      group, absl::StrCat("restore from ", checkpoint.ok() ? checkpoint->identity : ""),
      checkpoint.status()));
  // A .npy file has no name for its array but its own.
  if (leaves.size() == 1 && checkpoint->format == Format::kNpy && !checkpoint->is_folder) {
    leaves[0].name = checkpoint->arrays[0].name;
  }

  const absl::StatusOr<std::vector<NamedLeaf>> taken = WithTheirParts(scope, *checkpoint, leaves);
  Progress progress(options.progress, taken.ok() ? BytesToRead(*checkpoint, *taken) : 0);
  Restorer restorer(scope, *checkpoint, group.get(), progress, options);
  std::vector<Value> restored;
  absl::Status ready =
      taken.ok() ? CheckLeftBehind(*checkpoint, state, *taken, options) : taken.status();
  if (ready.ok() && options.servers != nullptr) ready = options.servers->Open(*checkpoint);
  for (size_t i = 0; ready.ok() && i < leaves.size(); ++i) {
    const auto& [name, model] = leaves[i];
    const bool any_int = options.big_ints_as_text && model.kind() == Value::Kind::kInt;
    const absl::StatusOr<Value> leaf =
        any_int ? restorer.PrepareAnyInt(name, model) : restorer.Prepare(name, model);
    ready = Annotate(leaf.status(), "restoring " + QuoteName(name));
    restored.push_back(leaf.value_or(Value()));
  }
  if (ready.ok()) ready = restorer.CheckOnServers();
  SW_RETURN_IF_ERROR(
      AgreeIfGrouped(group, absl::StrCat("restore ", leaves.size(), " leaves"), ready));
  SW_RETURN_IF_ERROR(AgreeIfGrouped(group, "finish a restore", restorer.Apply()));
  return PackAs(state, restored);
}

}  // namespace shardwise
