#include "cc/remote/objects.h"

#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "cc/base/status.h"
#include "cc/columns/leaf_spec.h"
#include "cc/context/function.h"
#include "cc/data/graph.h"
#include "cc/layout/wire.h"
#include "cc/remote/storage.h"
#include "cc/table/table.h"
#include "cc/values/sharded_variable.h"
#include "cc/values/variable.h"

namespace shardwise::remote {
namespace {

using Kind = Value::Kind;

absl::StatusOr<Reference> DescribeDataset(const Dataset& dataset) {
  SW_ASSIGN_OR_RETURN(DatasetGraph graph, SerializeDatasetToGraph(dataset));
  std::vector<Value> arrays;
  arrays.reserve(graph.arrays.size());
  for (Tensor& array : graph.arrays) arrays.emplace_back(std::move(array));
  return Reference{Tag::kDataset, Value::Tuple({Value::Bytes(std::move(graph.proto)),
                                                Value::List(std::move(arrays)),
                                                Value::List(std::move(graph.objects))})};
}

absl::StatusOr<Value> ReviveDataset(absl::Span<const Value> fields) {
  DatasetGraph graph{fields[0].data(), {}, {fields[2].items().begin(), fields[2].items().end()}};
  for (const Value& array : fields[1].items()) {
    if (array.is_tensor()) graph.arrays.push_back(array.tensor());
  }
  SW_ASSIGN_OR_RETURN(const Dataset dataset, DeserializeDatasetFromGraph(graph));
  return dataset.ToValue();
}

absl::StatusOr<Value> DescribeShards(const Value& object) {
  SW_ASSIGN_OR_RETURN(const auto storages, RemoteStoragesOf(object));
  std::vector<Value> shards;
  for (const auto& storage : storages) {
    const VariableId& id = storage->id();
    shards.push_back(Value::Tuple({Value::Int(static_cast<int64_t>(id.session)),
                                   Value::Int(static_cast<int64_t>(id.number)),
                                   Value::String(id.server), Value::String(storage->device()),
                                   Value(TensorSpec{storage->dtype(), storage->shape()})}));
  }
  return Value::List(std::move(shards));
}

// Empty if the list is damaged.
std::vector<std::shared_ptr<Storage>> ReviveShards(const Value& list,
                                                   const std::optional<Optimizer>& optimizer) {
  std::vector<std::shared_ptr<Storage>> shards;
  for (const Value& shard : list.items()) {
    if (!HasFields(shard, {Kind::kInt, Kind::kInt, Kind::kString, Kind::kString, Kind::kSpec})) {
      return {};
    }
    const absl::Span<const Value> at = shard.items();
    VariableId id{static_cast<uint64_t>(at[0].int_value()),
                  static_cast<uint64_t>(at[1].int_value()), at[2].data()};
    shards.push_back(
        std::make_shared<RemoteStorage>(std::move(id), at[4].spec(), at[3].data(), optimizer));
  }
  return shards;
}

absl::StatusOr<Reference> DescribeVariable(const Value& object, const AbstractVariable& variable) {
  SW_ASSIGN_OR_RETURN(Value shards, DescribeShards(object));
  const auto* sharded = dynamic_cast<const ShardedVariable*>(&variable);
  const VariableOptions& options = variable.options();
  std::vector<Value> fields = {
      Value::String(options.name), Value::Bool(options.trainable),
      Value(TensorSpec{variable.dtype(), variable.shape()}),
      Value::Bytes(sharded != nullptr ? SerializeLayout(sharded->layout()) : ""),
      std::move(shards)};
  if (options.optimizer) fields.push_back(Optimizer::ToValue(options.optimizer));
  return Reference{sharded != nullptr ? Tag::kShardedVariable : Tag::kVariable,
                   Value::Tuple(std::move(fields))};
}

absl::StatusOr<Value> ReviveVariable(const Reference& reference) {
  const absl::Span<const Value> fields = reference.fields.items();
  VariableOptions options;
  options.name = fields[0].data();
  options.trainable = fields[1].bool_value();
  if (fields.size() > 5) {
    SW_ASSIGN_OR_RETURN(options.optimizer, Optimizer::FromValue(fields[5]));
  }
  std::vector<std::shared_ptr<Variable>> shards;
  for (std::shared_ptr<Storage>& storage : ReviveShards(fields[4], options.optimizer)) {
    shards.push_back(Variable::FromStorage(std::move(storage), options));
  }
  if (shards.empty()) return RefuseReference(reference);
  if (reference.tag == Tag::kVariable) return Value(shards[0]);
  SW_ASSIGN_OR_RETURN(const Layout layout, DeserializeLayout(fields[3].data()));
  const TensorSpec& spec = fields[2].spec();
  SW_ASSIGN_OR_RETURN(auto sharded, ShardedVariable::FromComponents(layout, spec.dtype, spec.shape,
                                                                    std::move(shards), options));
  return Value(std::move(sharded));
}

absl::StatusOr<Value> ReviveTable(const Reference& reference) {
  const absl::Span<const Value> fields = reference.fields.items();
  SW_ASSIGN_OR_RETURN(TableOptions options, TableOptions::FromValue(fields[0]));
  std::vector<std::shared_ptr<Storage>> shards = ReviveShards(fields[1], std::nullopt);
  if (shards.empty()) return RefuseReference(reference);
  return Value(Table::FromShards(std::move(options), std::move(shards)));
}

Reference DescribeRaggedSpec(const LeafSpec& spec) {
  return {Tag::kRaggedSpec,
          Value::Tuple({Value::Int(static_cast<int64_t>(spec.items)),
                        Value(TensorSpec{spec.dtype, spec.shape}), Value::Int(spec.ragged_rank)})};
}

absl::StatusOr<Value> ReviveRaggedSpec(absl::Span<const Value> fields) {
  const TensorSpec& dense = fields[1].spec();
  SW_ASSIGN_OR_RETURN(const LeafSpec spec,
                      LeafSpec::Create(fields[0].int_value(), static_cast<int64_t>(dense.dtype),
                                       dense.shape, fields[2].int_value()));
  return spec.ToValue();
}

}  // namespace

absl::StatusOr<Reference> DescribeObject(const Value& object, Describe first) {
  SW_ASSIGN_OR_RETURN(std::optional<Reference> described, first(object));
  if (described) return *std::move(described);
  if (const auto variable = object.object<AbstractVariable>()) {
    return DescribeVariable(object, *variable);
  }
  if (const auto table = object.object<Table>()) {
    SW_ASSIGN_OR_RETURN(Value shards, DescribeShards(object));
    return Reference{Tag::kTable, Value::Tuple({table->options().ToValue(), std::move(shards)})};
  }
  if (const auto function = object.object<Function>()) {
    SW_ASSIGN_OR_RETURN(const FunctionRef* ref, function->Ref());
    return Reference{Tag::kFunction, Value::Tuple({Value::String(ref->name), ref->payload})};
  }
  if (const std::optional<Dataset> dataset = Dataset::FromValue(object)) {
    return DescribeDataset(*dataset);
  }
  if (const auto ragged = object.object<Ragged>()) {
    return Reference{Tag::kRagged, Value::Tuple({Value::Int(static_cast<int64_t>(ragged->kind())),
                                                 ragged->values(), Value(ragged->offsets())})};
  }
  if (const auto ragged = object.object<RaggedSpec>()) return DescribeRaggedSpec(ragged->spec);
  return InvalidArgument("this ", object.object()->type_name(),
                         " cannot be sent to another process; send its arrays instead");
}

absl::StatusOr<Value> ReviveObject(const Reference& reference, Revive otherwise) {
  const Value& fields = reference.fields;
  switch (reference.tag) {
    case Tag::kFunction:
      if (fields.items().size() != 2 || fields.items()[0].kind() != Kind::kString) break;
      return Value(Function::FromRef({fields.items()[0].data(), fields.items()[1]}));
    case Tag::kDataset:
      if (!HasFields(fields, {Kind::kBytes, Kind::kList, Kind::kList})) break;
      return ReviveDataset(fields.items());
    case Tag::kVariable:
    case Tag::kShardedVariable:
      if (!HasFields(fields,
                     {Kind::kString, Kind::kBool, Kind::kSpec, Kind::kBytes, Kind::kList}) &&
          !HasFields(fields, {Kind::kString, Kind::kBool, Kind::kSpec, Kind::kBytes, Kind::kList,
                              Kind::kDict})) {
        break;
      }
      return ReviveVariable(reference);
    case Tag::kTable:
      if (!HasFields(fields, {Kind::kTuple, Kind::kList})) break;
      return ReviveTable(reference);
    case Tag::kRagged:
      if (!HasFields(fields, {Kind::kInt, Kind::kTensor, Kind::kTensor}) &&
          !HasFields(fields, {Kind::kInt, Kind::kObject, Kind::kTensor})) {
        break;
      }
      return Ragged::Create(static_cast<Ragged::Kind>(fields.items()[0].int_value()),
                            fields.items()[1], fields.items()[2].tensor());
    case Tag::kRaggedSpec:
      if (!HasFields(fields, {Kind::kInt, Kind::kSpec, Kind::kInt})) break;
      return ReviveRaggedSpec(fields.items());
    default:
      return otherwise(reference);
  }
  return RefuseReference(reference);
}

}  // namespace shardwise::remote
