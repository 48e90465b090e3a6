#include <algorithm>
#include <cstring>
#include <functional>
#include <map>
#include <shared_mutex>
#include <utility>

#include "absl/strings/match.h"
#include "cc/base/status.h"
#include "cc/checkpoint/checkpoint.h"
#include "cc/checkpoint/leaves.h"
#include "cc/checkpoint/live_source.h"
#include "cc/checkpoint/optimizer_state.h"
#include "cc/checkpoint/state_outline.h"
#include "cc/checkpoint/tables.h"
#include "cc/collective/mesh_group.h"
#include "cc/device/slice.h"
#include "cc/dtensor/dtensor.h"
#include "cc/formats/limits.h"
#include "cc/formats/manifest.h"
#include "cc/formats/saveable.h"
#include "cc/fs/path.h"
#include "cc/kernels/copy/copy.h"
#include "cc/reshard/readers/single_file.h"
#include "cc/reshard/writers/writer.h"
#include "cc/values/distributed_variable.h"
#include "cc/values/scopes.h"
#include "cc/values/sharded_variable.h"
#include "cc/values/variable.h"

namespace shardwise {
namespace {

using Fetching = LiveSource::Fetching;

SourcePtr SourceOfVariable(const Scope& scope, std::shared_ptr<AbstractVariable> variable,
                           Fetching fetching) {
  TensorSpec spec = {variable->dtype(), variable->shape()};
  return std::make_shared<LiveSource>(
      std::move(spec), fetching, [scope, variable = std::move(variable)](const Region& region) {
        if (region.extents == variable->shape()) return variable->Read(scope);
        return variable->Read(scope,
                              {OpCode::kSliceRead, BoxIndices(region.offset, region.extents)});
      });
}

// A variable that is not in host memory may be larger than that, so it is never read whole.
Fetching FetchingOf(const Value& leaf) {
  const auto variable = leaf.object<Variable>();
  const auto storage = variable != nullptr ? variable->storage() : nullptr;
  return storage != nullptr && !storage->HostView() ? Fetching::kByRegion : Fetching::kWhole;
}

absl::StatusOr<std::string> ChecksumOf(const NamedArray& array) {
  SW_ASSIGN_OR_RETURN(const SourcePtr source, array.Join());
  BlockHasher hasher;
  Progress unwatched;
  SW_RETURN_IF_ERROR(
      ReadChunks(*source, Region::All(source->shape()), kChecksumBlockBytes, unwatched,
                 [&](const Region& chunk, const char* data) {
                   hasher.Update(absl::string_view(data, chunk.size() * source->element_size()));
                   return absl::OkStatus();
                 }));
  hasher.EndBlock();
  return Checksum(hasher.Take());
}

// Turns leaves into arrays, and holds still, until it is destroyed, whatever is more than one
// array.
class Collector {
 public:
  Collector(const Scope& scope, std::shared_ptr<Group> group)
      : scope_(scope), group_(std::move(group)) {}

  absl::Status AddAll(const std::vector<NamedLeaf>& leaves) {
    for (const NamedLeaf& leaf : leaves) {
      SW_RETURN_IF_ERROR(Annotate(Add(leaf.name, leaf.value), QuoteName(leaf.name)));
    }
    return absl::OkStatus();
  }

  std::string Summary() const {
    return absl::StrCat(arrays_.size(), " arrays and ", states_.size(), " iterators");
  }

  // The arrays in order of name, with only the shards that this process is to write. Collective.
  absl::StatusOr<std::vector<NamedArray>> Finish() {
    if (group_ != nullptr) {
      for (const NamedArray& array : arrays_) SW_RETURN_IF_ERROR(CheckSameOnAllRanks(array));
    }
    for (const auto& [name, state] : states_) SW_RETURN_IF_ERROR(AddState(name, state));
    for (NamedArray& array : arrays_) {
      if (group_ == nullptr || group_->rank() == 0 || GroupOf(array.layout.mesh())) continue;
      array.make_shard = [](const NamedArray& /*array*/, int64_t /*position*/) {
        return SourcePtr();
      };
    }
    if (const std::string* twice = SortByName(arrays_)) {
      return InvalidArgument("two leaves would be saved as ", QuoteName(*twice));
    }
    return std::move(arrays_);
  }

 private:
  absl::Status AddTensor(const std::string& name, absl::StatusOr<Tensor> tensor) {
    SW_RETURN_IF_ERROR(tensor.status());
    arrays_.push_back(NamedArray::Of(name, SourceOfTensor(*std::move(tensor))));
    return absl::OkStatus();
  }

  template <typename T>
  absl::Status AddScalar(const std::string& name, T number) {
    return AddTensor(name, Tensor::FromValues<T>({}, absl::MakeConstSpan(&number, 1)));
  }

  absl::Status AddBytes(const std::string& name, absl::string_view bytes) {
    const auto size = static_cast<int64_t>(bytes.size());
    if (size > kMaxSavedStateBytes) return InvalidArgument("too long; save it as a uint8 tensor");
    return AddTensor(name, Tensor::FromBytes(DType::kUint8, {size}, bytes));
  }

  absl::Status Add(const std::string& name, const Value& leaf) {
    switch (leaf.kind()) {
      case Value::Kind::kNone:
        return absl::OkStatus();
      case Value::Kind::kBool:
        return AddScalar(name, leaf.bool_value());
      case Value::Kind::kInt:
        return AddScalar(name, leaf.int_value());
      case Value::Kind::kFloat:
        return AddScalar(name, leaf.float_value());
      case Value::Kind::kString:
      case Value::Kind::kBytes:
        return AddBytes(name, leaf.data());
      case Value::Kind::kTensor:
        return AddTensor(name, leaf.tensor());
      default:
        SW_RETURN_IF_ERROR(AddOptimizerState(name, leaf));
        return AddObject(name, leaf);
    }
  }

  void Hold(std::shared_mutex& hold) { holds_.try_emplace(&hold, hold); }

  absl::Status AddOptimizerState(const std::string& name, const Value& leaf) {
    SW_ASSIGN_OR_RETURN(const std::vector<StateLeaf> state, OptimizerStateOf(scope_, {name, leaf}));
    if (state.empty()) return absl::OkStatus();
    const auto variable = leaf.object<AbstractVariable>();
    if (const auto sharded = leaf.object<ShardedVariable>()) Hold(sharded->write_hold());
    if (const auto plain = leaf.object<Variable>()) Hold(plain->gradient_hold());
    for (const auto& component : variable->components()) Hold(component->gradient_hold());
    for (const StateLeaf& one : state) SW_RETURN_IF_ERROR(AddObject(one.leaf.name, one.leaf.value));
    return absl::OkStatus();
  }

  absl::Status AddObject(const std::string& name, const Value& leaf) {
    if (const auto tensor = leaf.object<DTensor>()) {
      return AddShards(name, tensor->spec(), tensor->layout(), [&](int64_t index, TensorSpec spec) {
        return std::make_shared<LiveSource>(std::move(spec), Fetching::kWhole,
                                            [scope = scope_, tensor, index](const Region& /*all*/) {
                                              return tensor->Component(scope, index);
                                            });
      });
    }
    if (const auto table = leaf.object<Table>()) {
      Hold(table->write_hold());
      return AddTableArrays(scope_, name, table, arrays_);
    }
    if (const auto sharded = leaf.object<ShardedVariable>()) {
      Hold(sharded->write_hold());
      return AddShards(name, {sharded->dtype(), sharded->shape()}, sharded->layout(),
                       [&](int64_t index, const TensorSpec& /*spec*/) {
                         return SourceOfVariable(scope_, sharded->components()[index],
                                                 Fetching::kByRegion);
                       });
    }
    if (const auto variable = leaf.object<DistributedVariable>()) return AddCopies(name, *variable);
    if (auto variable = leaf.object<AbstractVariable>()) {
      arrays_.push_back(
          NamedArray::Of(name, SourceOfVariable(scope_, std::move(variable), FetchingOf(leaf))));
      return absl::OkStatus();
    }
    const auto saveable = leaf.object<Saveable>();
    if (saveable == nullptr) return UnsupportedLeaf(leaf);
    SW_ASSIGN_OR_RETURN(std::string state, saveable->SaveState());
    states_.emplace_back(name, std::move(state));
    return absl::OkStatus();
  }

  absl::Status AddShards(const std::string& name, const TensorSpec& spec, const Layout& layout,
                         absl::FunctionRef<SourcePtr(int64_t index, TensorSpec)> source_of) {
    SW_RETURN_IF_ERROR(CheckNotPartial(layout));
    if (!layout.mesh().is_fully_local() && GroupOf(layout.mesh()) == nullptr) {
      return FailedPrecondition("other processes hold some of it, and its mesh has no group");
    }
    std::vector<SourcePtr> shards(layout.num_positions());
    int64_t index = 0;
    for (const int64_t position : layout.mesh().local_positions()) {
      SW_ASSIGN_OR_RETURN(const Shape local, layout.LocalShape(spec.shape, position));
      shards[position] = source_of(index++, {spec.dtype, local});
    }
    arrays_.push_back({name, spec, layout, ListedShards(std::move(shards))});
    return absl::OkStatus();
  }

  // Saves the variable's one value, and also each component unless all are that value.
  absl::Status AddCopies(const std::string& name, DistributedVariable& variable) {
    if (IsSavingNonDistributed(scope_)) return AddTensor(name, variable.primary()->Read(scope_));
    const bool reduces =
        !variable.mirrored() && variable.options().aggregation != Aggregation::kNone;
    SW_ASSIGN_OR_RETURN(Tensor value,
                        reduces ? variable.Reduce(scope_) : variable.primary()->Read(scope_));
    SW_ASSIGN_OR_RETURN(value, MakeContiguous(value));
    SW_RETURN_IF_ERROR(AddTensor(name, value));
    bool all_equal = true;
    for (size_t i = 0; all_equal && i < variable.components().size(); ++i) {
      SW_ASSIGN_OR_RETURN(Tensor component, variable.components()[i]->Read(scope_));
      SW_ASSIGN_OR_RETURN(component, MakeContiguous(component));
      all_equal = component.bytes() == value.bytes();
    }
    for (size_t i = 0; !all_equal && i < variable.components().size(); ++i) {
      SW_RETURN_IF_ERROR(AddObject(ComponentName(name, i), Value(variable.components()[i])));
    }
    return absl::OkStatus();
  }

  // Each rank may be at its own place in a dataset.
  absl::Status AddState(const std::string& name, const std::string& state) {
    if (group_ == nullptr) return AddBytes(name, state);
    SW_ASSIGN_OR_RETURN(const auto states, group_->AllGather("save " + QuoteName(name), state));
    if (std::count(states.begin(), states.end(), state) == group_->size()) {
      return AddBytes(name, state);
    }
    for (size_t rank = 0; rank < states.size(); ++rank) {
      SW_RETURN_IF_ERROR(AddBytes(RankName(name, rank), states[rank]));
    }
    return absl::OkStatus();
  }

  // Only the first rank writes what is not on the group's mesh, so that must be the same on all.
  absl::Status CheckSameOnAllRanks(const NamedArray& array) const {
    const std::string what =
        absl::StrCat("save ", QuoteName(array.name), ", ", array.spec.ToString());
    if (GroupOf(array.layout.mesh()) != nullptr) {
      return group_->Agree(absl::StrCat(what, " as ", DescribeForRanks(array.layout)));
    }
    const absl::StatusOr<std::string> checksum = ChecksumOf(array);
    SW_ASSIGN_OR_RETURN(const auto all,
                        group_->AllGather(absl::StrCat(what, " as ", DescribeLayout(array.layout)),
                                          checksum.value_or(""), checksum.status()));
    if (std::count(all.begin(), all.end(), all.front()) == group_->size()) return absl::OkStatus();
    return InvalidArgument(QuoteName(array.name), " differs between ranks; to save each rank's ",
                           "own, pack it on the group's mesh");
  }

  const Scope& scope_;
  const std::shared_ptr<Group> group_;
  std::vector<NamedArray> arrays_;
  std::vector<std::pair<std::string, std::string>> states_;
  std::map<const std::shared_mutex*, std::shared_lock<std::shared_mutex>> holds_;
};

bool IsEarlierSave(const std::string& path) {
  return KindOfPath(JoinPath(path, kManifestName)) == PathKind::kFile;
}

absl::Status CheckReplaceable(const std::string& path, Format format, bool force) {
  const bool same_kind =
      format == Format::kShardwise ? IsEarlierSave(path) : KindOfPath(path) == PathKind::kFile;
  if (force || same_kind || !IsOccupied(path)) return absl::OkStatus();
  return Error(absl::StatusCode::kAlreadyExists, path,
               " exists and is not an earlier save; choose another path, or force it");
}

absl::Status KeepOtherFiles(const std::string& earlier, const std::string& staged) {
  SW_ASSIGN_OR_RETURN(const auto names, ListFolder(earlier));
  for (const std::string& name : names) {
    const bool is_shard = absl::StartsWith(name, "shard-") && FormatOfName(name).has_value();
    if (is_shard || name == kManifestName) continue;
    SW_RETURN_IF_ERROR(LinkTree(JoinPath(earlier, name), JoinPath(staged, name)));
  }
  return absl::OkStatus();
}

WriteOptions OptionsFor(const SaveOptions& options, const std::shared_ptr<Group>& group) {
  WriteOptions write;
  write.metadata = options.metadata;
  write.sync = options.sync;
  write.replace = true;
  write.progress = options.progress;
  if (group == nullptr) return write;
  write.team.rank = group->rank();
  write.team.all_gather = [group](auto step, auto message, const absl::Status& local) {
    return group->AllGather(step, message, local);
  };
  return write;
}

}  // namespace

absl::Status Save(const Scope& scope, const std::string& path, const Value& state,
                  const SaveOptions& options) {
  const std::vector<NamedLeaf> leaves = NameLeaves(state);
  SW_ASSIGN_OR_RETURN(const std::shared_ptr<Group> group, GroupOfLeaves(leaves));
  const Format format = FormatOfName(path).value_or(Format::kShardwise);
  Collector collector(scope, group);
  absl::Status ready = CheckReplaceable(path, format, options.force);
  if (ready.ok()) ready = collector.AddAll(leaves);
  const absl::StatusOr<Value> outline = OutlineOfState(state, options.outline);
  ready.Update(outline.status());
  std::string operation = absl::StrCat("save ", collector.Summary(), " to ", BaseName(path));
  for (const auto& [key, text] : options.metadata)
    absl::StrAppend(&operation, ", ", key, "=", text);
  SW_RETURN_IF_ERROR(AgreeIfGrouped(group, operation, ready));

  SW_ASSIGN_OR_RETURN(const std::vector<NamedArray> arrays, collector.Finish());
  std::vector<FilePlacement> placements;
  placements.reserve(arrays.size());
  for (const NamedArray& array : arrays) placements.push_back(array.placement());
  WriteOptions write = OptionsFor(options, group);
  // Other libraries expect a model's file to have only their own metadata, so its order is let go.
  const bool is_plain = arrays.size() == leaves.size() &&
                        IsPlainOutline(*outline, /*in_any_order=*/format == Format::kSafetensors);
  if (!is_plain) {
    SW_ASSIGN_OR_RETURN(write.outline, FormatOutline(*outline));
  }
  const ArrayList list = ArrayList::Of(arrays);
  SW_ASSIGN_OR_RETURN(const auto writer, MakeWriter(format, list, placements, write));
  return WriteAtomically(path, *writer, write, [&](const std::string& staged) {
    if (format != Format::kShardwise || !IsEarlierSave(path)) return absl::OkStatus();
    return KeepOtherFiles(path, staged);
  });
}

}  // namespace shardwise
