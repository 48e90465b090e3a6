#include "c_api/data/handles.h"
#include "c_api/values/handles.h"
#include "cc/data/distribute.h"
#include "cc/data/graph.h"
#include "cc/data/numpy.h"

namespace shardwise::c_api {
namespace {

// The body of every function that makes one dataset of another.
sw_error* Derive(const sw_dataset* dataset, sw_dataset** out,
                 absl::FunctionRef<absl::StatusOr<Dataset>(const Dataset&)> derive) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(dataset, out);
    return Give(derive(Unwrap(dataset)), out);
  });
}

Value OrNone(const sw_value* value) { return value == nullptr ? Value() : Unwrap(value); }

int64_t OrOne(int64_t count) { return count == 0 ? 1 : count; }

absl::StatusOr<DatasetGraph> GraphArg(const Value& pair) {
  const absl::Span<const Value> parts = pair.items();
  if (parts.size() != 2 || parts[0].kind() != Value::Kind::kBytes || parts[1].is_leaf()) {
    return InvalidArgument("a dataset graph is a tuple of bytes and a list, not ", pair.ToString());
  }
  DatasetGraph graph{parts[0].data(), {}};
  for (const Value& item : parts[1].items()) {
    if (item.is_tensor()) {
      graph.arrays.push_back(item.tensor());
    } else {
      graph.objects.push_back(item);
    }
  }
  return graph;
}

absl::StatusOr<ArrowOptions> ArrowOptionsArg(const sw_arrow_options* given) {
  SW_ASSIGN_OR_RETURN(const sw_arrow_options in, ReadOptions(given));
  ArrowOptions options{std::nullopt, OrNone(in.fill)};
  const Value columns = OrNone(in.columns);
  if (columns.is_none()) return options;
  std::vector<std::string>& names = options.columns.emplace();
  for (const Value& name : columns.items()) {
    if (name.kind() == Value::Kind::kString) names.push_back(name.data());
  }
  if (!names.empty() && names.size() == columns.items().size()) return options;
  return InvalidArgument("columns must be a list of one name or more, not ", columns.ToString());
}

}  // namespace

extern "C" {

sw_error* sw_dataset_from_numpy(const sw_value* arrays, sw_dataset** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(arrays, out);
    return Give(Dataset::FromTensors(Unwrap(arrays)), out);
  });
}

sw_error* sw_one_host_numpy_dataset(const sw_scope* scope, const sw_value* arrays,
                                    const char* device, size_t device_size, sw_dataset** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(arrays, out);
    SW_ASSIGN_OR_RETURN(const absl::string_view name, StringArg(device, device_size, "device"));
    return Give(OneHostNumpyDataset(ScopeArg(scope), Unwrap(arrays), name), out);
  });
}

sw_error* sw_init_var_from_numpy(sw_variable* variable, const sw_scope* scope,
                                 const sw_tensor* array) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(variable, array);
    return InitVarFromNumpy(ScopeArg(scope), *Unwrap(variable), Unwrap(array));
  });
}

sw_error* sw_dataset_from_npy(const sw_value* paths, sw_dataset** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(paths, out);
    return Give(Dataset::FromNpy(Unwrap(paths)), out);
  });
}

sw_error* sw_dataset_from_arrow(ArrowArrayStream* stream, const sw_arrow_options* options,
                                sw_dataset** out) {
  sw_error* error = Guard([&]() -> absl::Status {
    SW_ASSIGN_OR_RETURN(const ArrowOptions choices, ArrowOptionsArg(options));
    SW_REQUIRE(stream, out);
    return Give(Dataset::FromArrow(*stream, choices), out);
  });
  if (stream != nullptr && stream->release != nullptr) stream->release(stream);
  return error;
}

sw_error* sw_dataset_from_parts(const sw_function* open, const sw_part* parts, size_t count,
                                const sw_parts_options* options, sw_dataset** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(open, out);
    SW_ASSIGN_OR_RETURN(const std::vector<sw_part> structs, ReadStructs(parts, count, "parts"));
    std::vector<Part> listed;
    for (const sw_part& in : structs) {
      SW_ASSIGN_OR_RETURN(const absl::string_view file, StringArg(in.file, in.file_size, "file"));
      listed.push_back({in.rows, std::string(file), in.stamp});
    }
    SW_ASSIGN_OR_RETURN(const sw_parts_options choices, ReadOptions(options));
    return Give(Dataset::FromParts(Unwrap(open), listed, OrNone(choices.element_spec),
                                   OrOne(choices.num_parallel_calls)),
                out);
  });
}

sw_error* sw_dataset_range(int64_t start, int64_t stop, int64_t step, sw_dataset** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(out);
    return Give(Dataset::Range(start, stop, step), out);
  });
}

sw_error* sw_dataset_from_generator(const sw_function* open, const sw_value* element_spec,
                                    sw_dataset** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(open, out);
    return Give(Dataset::FromGenerator(Unwrap(open), OrNone(element_spec)), out);
  });
}

sw_error* sw_dataset_zip(const sw_dataset* const* datasets, size_t count, sw_dataset** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(out);
    SW_ASSIGN_OR_RETURN(const std::vector<Dataset> inputs, HandlesArg(datasets, count, "datasets"));
    return Give(Dataset::Zip(inputs), out);
  });
}

sw_error* sw_dataset_concatenate(const sw_dataset* dataset, const sw_dataset* other,
                                 sw_dataset** out) {
  return Derive(dataset, out, [&](const Dataset& input) -> absl::StatusOr<Dataset> {
    SW_REQUIRE(other);
    return input.Concatenate(Unwrap(other));
  });
}

sw_error* sw_dataset_batch(const sw_dataset* dataset, int64_t size, uint8_t drop_remainder,
                           sw_dataset** out) {
  return Derive(dataset, out,
                [&](const Dataset& input) { return input.Batch(size, drop_remainder != 0); });
}

sw_error* sw_dataset_unbatch(const sw_dataset* dataset, sw_dataset** out) {
  return Derive(dataset, out, [&](const Dataset& input) { return input.Unbatch(); });
}

sw_error* sw_dataset_shard(const sw_dataset* dataset, int64_t num_shards, int64_t index,
                           sw_dataset** out) {
  return Derive(dataset, out, [&](const Dataset& input) { return input.Shard(num_shards, index); });
}

sw_error* sw_dataset_take(const sw_dataset* dataset, int64_t count, sw_dataset** out) {
  return Derive(dataset, out, [&](const Dataset& input) { return input.Take(count); });
}

sw_error* sw_dataset_skip(const sw_dataset* dataset, int64_t count, sw_dataset** out) {
  return Derive(dataset, out, [&](const Dataset& input) { return input.Skip(count); });
}

sw_error* sw_dataset_repeat(const sw_dataset* dataset, int64_t count, sw_dataset** out) {
  return Derive(dataset, out, [&](const Dataset& input) { return input.Repeat(count); });
}

sw_error* sw_dataset_epoch(const sw_dataset* dataset, int64_t epoch, sw_dataset** out) {
  return Derive(dataset, out, [&](const Dataset& input) { return input.Epoch(epoch); });
}

sw_error* sw_dataset_enumerate(const sw_dataset* dataset, int64_t start, sw_dataset** out) {
  return Derive(dataset, out, [&](const Dataset& input) { return input.Enumerate(start); });
}

sw_error* sw_dataset_shuffle(const sw_dataset* dataset, int64_t seed, int64_t buffer_size,
                             sw_dataset** out) {
  return Derive(dataset, out,
                [&](const Dataset& input) { return input.Shuffle(seed, buffer_size); });
}

sw_error* sw_dataset_map(const sw_dataset* dataset, const sw_function* function,
                         const sw_value* element_spec, sw_dataset** out) {
  return Derive(dataset, out, [&](const Dataset& input) -> absl::StatusOr<Dataset> {
    SW_REQUIRE(function);
    return input.Map(Unwrap(function), OrNone(element_spec));
  });
}

sw_error* sw_dataset_map_with_options(const sw_dataset* dataset, const sw_function* function,
                                      const sw_map_options* options, sw_dataset** out) {
  return Derive(dataset, out, [&](const Dataset& input) -> absl::StatusOr<Dataset> {
    SW_REQUIRE(function);
    SW_ASSIGN_OR_RETURN(const sw_map_options in, ReadOptions(options));
    return input.Map(Unwrap(function), OrNone(in.element_spec), OrOne(in.num_parallel_calls));
  });
}

sw_error* sw_dataset_ignore_errors(const sw_dataset* dataset, int64_t max_errors,
                                   sw_dataset** out) {
  return Derive(dataset, out, [&](const Dataset& input) { return input.IgnoreErrors(max_errors); });
}

sw_error* sw_dataset_filter(const sw_dataset* dataset, const sw_function* predicate,
                            sw_dataset** out) {
  return Derive(dataset, out, [&](const Dataset& input) -> absl::StatusOr<Dataset> {
    SW_REQUIRE(predicate);
    return input.Filter(Unwrap(predicate));
  });
}

sw_error* sw_dataset_prefetch(const sw_dataset* dataset, int64_t count, sw_dataset** out) {
  return Derive(dataset, out, [&](const Dataset& input) { return input.Prefetch(count); });
}

sw_error* sw_dataset_cardinality(const sw_dataset* dataset, int64_t* out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(dataset, out);
    SW_ASSIGN_OR_RETURN(*out, Unwrap(dataset).Cardinality());
    return absl::OkStatus();
  });
}

sw_error* sw_dataset_element_spec(const sw_dataset* dataset, sw_value** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(dataset, out);
    return Give(Unwrap(dataset).ElementSpec(), out);
  });
}

sw_error* sw_dataset_at(const sw_dataset* dataset, int64_t index, sw_value** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(dataset, out);
    return Give(Unwrap(dataset).At(index), out);
  });
}

sw_error* sw_dataset_to_string(const sw_dataset* dataset, sw_value** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(dataset, out);
    return Give(Value::String(Unwrap(dataset).ToString()), out);
  });
}

sw_error* sw_serialize_dataset_to_graph(const sw_dataset* dataset, sw_value** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(dataset, out);
    SW_ASSIGN_OR_RETURN(DatasetGraph graph, SerializeDatasetToGraph(Unwrap(dataset)));
    std::vector<Value> beside(graph.arrays.begin(), graph.arrays.end());
    beside.insert(beside.end(), graph.objects.begin(), graph.objects.end());
    return Give(
        Value::Tuple({Value::Bytes(std::move(graph.proto)), Value::List(std::move(beside))}), out);
  });
}

sw_error* sw_deserialize_dataset_from_graph(const sw_value* graph, sw_dataset** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(graph, out);
    SW_ASSIGN_OR_RETURN(const DatasetGraph parts, GraphArg(Unwrap(graph)));
    return Give(DeserializeDatasetFromGraph(parts), out);
  });
}

sw_error* sw_dataset_auto_shard(const sw_dataset* dataset, sw_auto_shard_policy policy,
                                int64_t num_workers, int64_t worker_index, sw_dataset** out) {
  return Derive(dataset, out, [&](const Dataset& input) {
    return AutoShard(input, static_cast<AutoShardPolicy>(policy), num_workers, worker_index);
  });
}

sw_error* sw_dataset_distribute(const sw_dataset* dataset, sw_auto_shard_policy policy,
                                int64_t num_workers, int64_t worker_index,
                                int64_t replicas_per_worker, sw_dataset** out) {
  return Derive(dataset, out, [&](const Dataset& input) {
    return Distribute(input, {num_workers, worker_index, replicas_per_worker},
                      static_cast<AutoShardPolicy>(policy));
  });
}

sw_error* sw_dataset_distribute_with_options(const sw_dataset* dataset, int64_t num_workers,
                                             int64_t worker_index, int64_t replicas_per_worker,
                                             const sw_distribute_options* options,
                                             sw_dataset** out) {
  return Derive(dataset, out, [&](const Dataset& input) -> absl::StatusOr<Dataset> {
    SW_ASSIGN_OR_RETURN(const sw_distribute_options in, ReadOptions(options));
    return Distribute(input, {num_workers, worker_index, replicas_per_worker},
                      static_cast<AutoShardPolicy>(in.policy), in.equal_steps != 0);
  });
}

sw_error* sw_dataset_distribute_from_function(const sw_function* make, const sw_scope* scope,
                                              int64_t num_workers, int64_t worker_index,
                                              int64_t replicas_per_worker, sw_dataset** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(make, out);
    const InputContext context{num_workers, worker_index, replicas_per_worker};
    return Give(DistributeFromFunction(ScopeArg(scope), *Unwrap(make), context), out);
  });
}

sw_error* sw_dataset_to_value(const sw_dataset* dataset, sw_value** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(dataset, out);
    return Give(Unwrap(dataset).ToValue(), out);
  });
}

sw_error* sw_dataset_from_value(const sw_value* value, sw_dataset** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(value, out);
    std::optional<Dataset> dataset = Dataset::FromValue(Unwrap(value));
    if (!dataset) return InvalidArgument("expected a dataset, not ", Unwrap(value).ToString());
    return Give(*std::move(dataset), out);
  });
}

void sw_dataset_release(sw_dataset* dataset) { Release(dataset); }

}  // extern "C"
}  // namespace shardwise::c_api
