#include "c_api/coordinator/handles.h"
#include "c_api/data/handles.h"

namespace shardwise::c_api {
namespace {

absl::StatusOr<PerWorkerDatasetOptions> DatasetOptionsArg(
    const sw_per_worker_dataset_options* given) {
  SW_ASSIGN_OR_RETURN(const sw_per_worker_dataset_options in, ReadOptions(given));
  PerWorkerDatasetOptions options;
  options.shard = in.shard != 0;
  if (in.slots != 0) options.slots = in.slots;
  if (in.element_spec != nullptr) options.element_spec = Unwrap(in.element_spec);
  return options;
}

}  // namespace

extern "C" {

sw_error* sw_coordinator_create_per_worker_values(sw_coordinator* coordinator,
                                                  const sw_function* function, const sw_value* args,
                                                  sw_per_worker_values** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(coordinator, function, out);
    return Give(
        PerWorkerValues::FromFunction(Unwrap(coordinator), Unwrap(function), ArgumentsArg(args)),
        out);
  });
}

sw_error* sw_coordinator_create_per_worker_variable(sw_coordinator* coordinator,
                                                    const sw_tensor* initial,
                                                    sw_per_worker_values** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(coordinator, initial, out);
    return Give(PerWorkerValues::FromInitialValue(Unwrap(coordinator), Unwrap(initial)), out);
  });
}

sw_error* sw_coordinator_create_per_worker_dataset(sw_coordinator* coordinator,
                                                   const sw_dataset* dataset,
                                                   const sw_per_worker_dataset_options* options,
                                                   sw_per_worker_values** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(coordinator, dataset, out);
    SW_ASSIGN_OR_RETURN(const PerWorkerDatasetOptions read, DatasetOptionsArg(options));
    return Give(PerWorkerValues::FromDataset(Unwrap(coordinator), Unwrap(dataset), read), out);
  });
}

sw_error* sw_coordinator_create_per_worker_dataset_from_function(
    sw_coordinator* coordinator, const sw_scope* scope, const sw_function* function,
    const sw_value* args, const sw_per_worker_dataset_options* options,
    sw_per_worker_values** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(coordinator, function, out);
    SW_ASSIGN_OR_RETURN(const PerWorkerDatasetOptions read, DatasetOptionsArg(options));
    return Give(PerWorkerValues::FromDatasetFunction(Unwrap(coordinator), ScopeArg(scope),
                                                     Unwrap(function), ArgumentsArg(args), read),
                out);
  });
}

sw_error* sw_per_worker_values_create(const sw_remote_value* const* values, size_t count,
                                      sw_per_worker_values** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(out);
    SW_ASSIGN_OR_RETURN(const auto components, HandlesArg(values, count, "values"));
    return Give(PerWorkerValues::FromComponents(components), out);
  });
}

sw_per_worker_kind sw_per_worker_values_kind(const sw_per_worker_values* values) {
  return values == nullptr ? 0 : static_cast<sw_per_worker_kind>(Unwrap(values)->kind());
}

sw_error* sw_per_worker_values_components(const sw_per_worker_values* values, sw_value** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(values, out);
    return Give(Unwrap(values)->Components(), out);
  });
}

sw_error* sw_per_worker_values_spec(const sw_per_worker_values* values, double timeout,
                                    sw_value** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(values, out);
    SW_ASSIGN_OR_RETURN(const absl::Duration limit, TimeoutArg(timeout));
    return GiveIfInTime(Unwrap(values)->Spec(limit), out);
  });
}

sw_error* sw_per_worker_values_read_all(const sw_per_worker_values* values, sw_value** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(values, out);
    return Give(Unwrap(values)->Read(), out);
  });
}

sw_error* sw_per_worker_values_lost_workers(const sw_per_worker_values* values, sw_value** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(values, out);
    return Give(Unwrap(values)->LostWorkers(), out);
  });
}

sw_error* sw_per_worker_values_iterate(const sw_per_worker_values* dataset, const sw_scope* scope,
                                       sw_iterator** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(dataset, out);
    return Give(Unwrap(dataset)->Iterate(ScopeArg(scope)), out);
  });
}

sw_error* sw_per_worker_values_iterate_named(const sw_per_worker_values* dataset,
                                             const sw_scope* scope, const char* name,
                                             size_t name_size, sw_iterator** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(dataset, out);
    SW_ASSIGN_OR_RETURN(const std::string called, TextArg(name, name_size, "name"));
    if (called.empty()) return InvalidArgument("the iterator's name is empty");
    return Give(Unwrap(dataset)->Iterate(ScopeArg(scope), called), out);
  });
}

sw_error* sw_per_worker_values_to_value(const sw_per_worker_values* values, sw_value** out) {
  return ObjectToValue(values, out);
}

sw_error* sw_per_worker_values_from_value(const sw_value* value, sw_per_worker_values** out) {
  return ObjectFromValue(value, "per-worker values", out);
}

void sw_per_worker_values_release(sw_per_worker_values* values) { Release(values); }

}  // extern "C"
}  // namespace shardwise::c_api
