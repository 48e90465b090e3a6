#include "cc/checkpoint/collector.h"

#include <algorithm>

#include "cc/base/status.h"
#include "cc/checkpoint/optimizer_state.h"
#include "cc/checkpoint/tables.h"
#include "cc/collective/mesh_group.h"
#include "cc/device/slice.h"
#include "cc/dtensor/dtensor.h"
#include "cc/formats/checksum.h"
#include "cc/formats/limits.h"
#include "cc/formats/saveable.h"
#include "cc/kernels/copy/copy.h"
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

std::shared_ptr<Storage> StorageOf(const AbstractVariable& variable) {
  const auto* plain = dynamic_cast<const Variable*>(&variable);
  return plain != nullptr ? plain->storage() : nullptr;
}

}  // namespace

absl::Status Collector::AddAll(const std::vector<NamedLeaf>& leaves) {
  for (const NamedLeaf& leaf : leaves) {
    SW_RETURN_IF_ERROR(Annotate(Add(leaf.name, leaf.value), QuoteName(leaf.name)));
  }
  return absl::OkStatus();
}

std::string Collector::Summary() const {
  return absl::StrCat(arrays_.size(), " arrays and ", states_.size(), " iterators");
}

absl::StatusOr<std::vector<NamedArray>> Collector::Finish() {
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

absl::Status Collector::AddTensor(const std::string& name, absl::StatusOr<Tensor> tensor) {
  SW_RETURN_IF_ERROR(tensor.status());
  arrays_.push_back(NamedArray::Of(name, SourceOfTensor(*std::move(tensor))));
  return absl::OkStatus();
}

template <typename T>
absl::Status Collector::AddScalar(const std::string& name, T number) {
  return AddTensor(name, Tensor::FromValues<T>({}, absl::MakeConstSpan(&number, 1)));
}

absl::Status Collector::AddBytes(const std::string& name, absl::string_view bytes) {
  const auto size = static_cast<int64_t>(bytes.size());
  if (size > kMaxSavedStateBytes) return InvalidArgument("too long; save it as a uint8 tensor");
  return AddTensor(name, Tensor::FromBytes(DType::kUint8, {size}, bytes));
}

absl::Status Collector::Add(const std::string& name, const Value& leaf) {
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

absl::Status Collector::AddOptimizerState(const std::string& name, const Value& leaf) {
  SW_ASSIGN_OR_RETURN(const std::vector<StateLeaf> state, OptimizerStateOf(scope_, {name, leaf}));
  if (state.empty()) return absl::OkStatus();
  const auto variable = leaf.object<AbstractVariable>();
  if (!IsOnServers(*variable)) {
    if (const auto sharded = leaf.object<ShardedVariable>()) Hold(sharded->write_hold());
    if (const auto plain = leaf.object<Variable>()) Hold(plain->gradient_hold());
    for (const auto& component : variable->components()) Hold(component->gradient_hold());
  }
  for (const StateLeaf& one : state) SW_RETURN_IF_ERROR(AddObject(one.leaf.name, one.leaf.value));
  return absl::OkStatus();
}

absl::Status Collector::AddObject(const std::string& name, const Value& leaf) {
  if (const auto tensor = leaf.object<DTensor>()) {
    return AddShards(name, tensor->spec(), tensor->layout(), [&](int64_t index, TensorSpec spec) {
      return std::make_shared<LiveSource>(std::move(spec), Fetching::kWhole,
                                          [scope = scope_, tensor, index](const Region& /*all*/) {
                                            return tensor->Component(scope, index);
                                          });
    });
  }
  if (const auto table = leaf.object<Table>()) return AddTable(name, table);
  if (const auto sharded = leaf.object<ShardedVariable>()) {
    if (!IsOnServers(*sharded)) Hold(sharded->write_hold());
    return AddShards(name, {sharded->dtype(), sharded->shape()}, sharded->layout(),
                     [&](int64_t index, const TensorSpec& /*spec*/) {
                       return SourceOf(sharded->components()[index], Fetching::kByRegion);
                     });
  }
  if (const auto variable = leaf.object<DistributedVariable>()) return AddCopies(name, *variable);
  if (auto variable = leaf.object<AbstractVariable>()) {
    arrays_.push_back(NamedArray::Of(name, SourceOf(std::move(variable), FetchingOf(leaf))));
    return absl::OkStatus();
  }
  const auto saveable = leaf.object<Saveable>();
  if (saveable == nullptr) return UnsupportedLeaf(leaf);
  SW_ASSIGN_OR_RETURN(std::string state, saveable->SaveState());
  states_.emplace_back(name, std::move(state));
  return absl::OkStatus();
}

absl::Status Collector::AddShards(
    const std::string& name, const TensorSpec& spec, const Layout& layout,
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
absl::Status Collector::AddCopies(const std::string& name, DistributedVariable& variable) {
  if (IsSavingNonDistributed(scope_)) return AddTensor(name, variable.primary()->Read(scope_));
  const bool reduces = !variable.mirrored() && variable.options().aggregation != Aggregation::kNone;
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
absl::Status Collector::AddState(const std::string& name, const std::string& state) {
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
absl::Status Collector::CheckSameOnAllRanks(const NamedArray& array) const {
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

// Whether all of it is in the servers' snapshot.
bool Collector::IsOnServers(const AbstractVariable& variable) const {
  if (servers_ == nullptr) return false;
  if (const auto storage = StorageOf(variable)) return servers_->Has(*storage->owner().first);
  const auto components = variable.components();
  return !components.empty() &&
         std::all_of(components.begin(), components.end(),
                     [&](const auto& component) { return IsOnServers(*component); });
}

SourcePtr Collector::SourceOf(std::shared_ptr<AbstractVariable> variable, Fetching fetching) {
  const std::shared_ptr<Storage> storage = StorageOf(*variable);
  if (storage == nullptr || !IsOnServers(*variable))
    return SourceOfVariable(scope_, std::move(variable), fetching);
  const auto [shard, slot] = storage->owner();
  SourcePtr source = servers_->SourceOf(*shard, slot, {variable->dtype(), variable->shape()});
  in_snapshots_.insert(source.get());
  return source;
}

absl::Status Collector::AddTable(const std::string& name, const std::shared_ptr<Table>& table) {
  std::vector<TableShardSource> shards;
  if (table->is_local()) {
    // Ranks read it twice: first to compare theirs.
    const bool read_once = group_ == nullptr && (servers_ == nullptr || !servers_->MayRepeat());
    shards = {SnapshotOfLocalTable(table, read_once)};
  } else if (servers_ != nullptr && servers_->Has(*table->remote_shards()[0])) {
    for (const std::shared_ptr<Storage>& shard : table->remote_shards()) {
      shards.push_back(
          {servers_->StateOf(*shard), [&](const Column& column, const TensorSpec& spec) {
             return servers_->SourceOf(*shard, column.number, spec);
           }});
    }
  } else {
    SW_ASSIGN_OR_RETURN(shards, LiveShardsOfTable(scope_, table));
    return AddTableArrays(name, table->options(), shards, arrays_);
  }
  const size_t first = arrays_.size();
  SW_RETURN_IF_ERROR(AddTableArrays(name, table->options(), shards, arrays_));
  for (const NamedArray& array : absl::MakeConstSpan(arrays_).subspan(first)) {
    for (int64_t at = 0; at < array.layout.num_positions(); ++at)
      in_snapshots_.insert(array.shard(at).get());
  }
  return absl::OkStatus();
}

absl::Status Collector::Detach(std::vector<NamedArray>& arrays) const {
  for (NamedArray& array : arrays) {
    std::vector<SourcePtr> shards;
    for (int64_t position = 0; position < array.layout.num_positions(); ++position) {
      SourcePtr& shard = shards.emplace_back(array.shard(position));
      if (shard == nullptr || in_snapshots_.count(shard.get()) > 0) continue;
      absl::StatusOr<Tensor> copy = ReadTensor(*shard);
      SW_RETURN_IF_ERROR(Annotate(
          copy.status(), absl::StrCat("copying ", QuoteName(array.name), " to save it later")));
      shard = SourceOfTensor(*std::move(copy));
    }
    array.make_shard = ListedShards(std::move(shards));
  }
  return absl::OkStatus();
}

}  // namespace shardwise
