#include <string>

#include "c_api/checkpoint/handles.h"
#include "c_api/coordinator/handles.h"
#include "c_api/table/handles.h"
#include "c_api/values/handles.h"
#include "cc/formats/json.h"

namespace shardwise::c_api {
namespace {

absl::StatusOr<Updates> UpdatesArg(sw_updates updates) {
  if (updates < SW_UPDATES_DEFAULT || updates > SW_UPDATES_IMMEDIATE) {
    return InvalidArgument("updates is ", updates, ", which is no sw_updates");
  }
  return static_cast<Updates>(updates);
}

absl::StatusOr<CoordinatorOptions> CoordinatorOptionsArg(const sw_coordinator_options* given) {
  SW_ASSIGN_OR_RETURN(const sw_coordinator_options in, ReadOptions(given));
  if (!(in.heartbeat_timeout >= 0 && in.absence_timeout >= 0)) {
    return InvalidArgument("heartbeat_timeout and absence_timeout must be positive");
  }
  CoordinatorOptions options;
  if (in.max_queued != 0) options.max_queued = in.max_queued;
  if (in.max_queued_bytes != 0) options.max_queued_bytes = in.max_queued_bytes;
  if (in.max_staged_bytes != 0) options.max_staged_bytes = in.max_staged_bytes;
  if (in.max_unfetched_bytes != 0) options.max_unfetched_bytes = in.max_unfetched_bytes;
  if (in.inline_result_bytes != 0) options.inline_result_bytes = in.inline_result_bytes;
  if (in.heartbeat_timeout != 0) options.heartbeat_timeout = absl::Seconds(in.heartbeat_timeout);
  if (in.absence_timeout != 0) options.absence_timeout = absl::Seconds(in.absence_timeout);
  if (in.max_tries != 0) options.max_tries = in.max_tries;
  SW_ASSIGN_OR_RETURN(options.updates, UpdatesArg(in.updates));
  SW_ASSIGN_OR_RETURN(options.trace_path, TextArg(in.trace_path, in.trace_path_size, "trace_path"));
  SW_ASSIGN_OR_RETURN(options.job, TextArg(in.job, in.job_size, "job"));
  if (!(in.checkpoint_every >= 0)) return InvalidArgument("checkpoint_every must be positive");
  if (options.job.empty() && (in.checkpoint_every != 0 || in.keep_checkpoints != 0)) {
    return InvalidArgument("checkpoint_every and keep_checkpoints need a job");
  }
  if (in.checkpoint_every != 0) options.checkpoint_every = absl::Seconds(in.checkpoint_every);
  if (in.keep_checkpoints != 0) options.keep_checkpoints = in.keep_checkpoints;
  if (in.replicas != 0) options.replicas = in.replicas;
  if (in.wire_dtype != 0) {
    SW_ASSIGN_OR_RETURN(options.wire_dtype, DTypeFromNumber(in.wire_dtype));
  }
  options.staleness = in.staleness;
  options.replace = in.replace != 0;
  options.keep_warnings = in.keep_warnings != 0;
  return options;
}

absl::StatusOr<ScheduleOptions> ScheduleOptionsArg(const sw_schedule_options* given) {
  SW_ASSIGN_OR_RETURN(const sw_schedule_options in, ReadOptions(given));
  ScheduleOptions options;
  SW_ASSIGN_OR_RETURN(options.label, TextArg(in.label, in.label_size, "label"));
  SW_ASSIGN_OR_RETURN(options.updates, UpdatesArg(in.updates));
  SW_ASSIGN_OR_RETURN(options.name, TextArg(in.name, in.name_size, "name"));
  options.discard_results = in.discard_results != 0;
  return options;
}

}  // namespace

extern "C" {

sw_error* sw_coordinator_create(const sw_cluster* cluster, const sw_coordinator_options* options,
                                sw_coordinator** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(cluster, out);
    SW_ASSIGN_OR_RETURN(CoordinatorOptions read, CoordinatorOptionsArg(options));
    return Give(ClusterCoordinator::Create(Unwrap(cluster), std::move(read)), out);
  });
}

sw_error* sw_coordinator_close(sw_coordinator* coordinator) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(coordinator);
    return Unwrap(coordinator)->Close();
  });
}

void sw_coordinator_release(sw_coordinator* coordinator) { Release(coordinator); }

sw_error* sw_coordinator_wait_ready(sw_coordinator* coordinator, sw_role role, double timeout,
                                    uint8_t* out_ready) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(coordinator, out_ready);
    SW_ASSIGN_OR_RETURN(const rpc::Role which, ServerRoleArg(role));
    SW_ASSIGN_OR_RETURN(const absl::Duration limit, TimeoutArg(timeout));
    return GiveFlag(Unwrap(coordinator)->WaitFor(which, limit), out_ready);
  });
}

sw_error* sw_coordinator_schedule(sw_coordinator* coordinator, const sw_function* function,
                                  const sw_value* args, const sw_schedule_options* options,
                                  double timeout, sw_remote_value** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(coordinator, function, out);
    SW_ASSIGN_OR_RETURN(const ScheduleOptions read, ScheduleOptionsArg(options));
    SW_ASSIGN_OR_RETURN(const absl::Duration limit, TimeoutArg(timeout));
    SW_ASSIGN_OR_RETURN(
        auto value,
        Unwrap(coordinator)->Schedule(Unwrap(function), ArgumentsArg(args), read, limit));
    *out = nullptr;
    return value != nullptr ? Give(std::move(value), out) : absl::OkStatus();
  });
}

sw_error* sw_coordinator_map(sw_coordinator* coordinator, const sw_function* function,
                             const sw_per_worker_values* dataset, const sw_value* args,
                             const sw_schedule_options* options, double timeout, sw_value** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(coordinator, function, dataset, out);
    SW_ASSIGN_OR_RETURN(const ScheduleOptions read, ScheduleOptionsArg(options));
    SW_ASSIGN_OR_RETURN(const absl::Duration limit, TimeoutArg(timeout));
    return GiveIfInTime(
        Unwrap(coordinator)
            ->Map(Unwrap(function), *Unwrap(dataset), ArgumentsArg(args), read, limit),
        out);
  });
}

sw_error* sw_coordinator_join(sw_coordinator* coordinator, double timeout, uint8_t* out_done) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(coordinator, out_done);
    SW_ASSIGN_OR_RETURN(const absl::Duration limit, TimeoutArg(timeout));
    return GiveFlag(Unwrap(coordinator)->Join(limit), out_done);
  });
}

sw_error* sw_coordinator_show_progress(sw_coordinator* coordinator, uint8_t show) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(coordinator);
    Unwrap(coordinator)->ShowProgress(show != 0);
    return absl::OkStatus();
  });
}

uint8_t sw_coordinator_is_failing(const sw_coordinator* coordinator) {
  return static_cast<uint8_t>(coordinator != nullptr && Unwrap(coordinator)->failing());
}

void sw_coordinator_cancel(sw_coordinator* coordinator) {
  if (coordinator != nullptr) Quietly([&] { Unwrap(coordinator)->Cancel(); });
}

sw_error* sw_coordinator_status(const sw_coordinator* coordinator, sw_value** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(coordinator, out);
    return Give(Unwrap(coordinator)->Status(), out);
  });
}

sw_error* sw_coordinator_check_copies(sw_coordinator* coordinator, sw_value** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(coordinator, out);
    return Give(Unwrap(coordinator)->CheckCopies(), out);
  });
}

sw_error* sw_coordinator_take_warnings(sw_coordinator* coordinator, sw_value** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(coordinator, out);
    return Give(TextsToValue(Unwrap(coordinator)->TakeWarnings()), out);
  });
}

sw_error* sw_coordinator_create_variable(sw_coordinator* coordinator, const sw_scope* scope,
                                         sw_dtype dtype, const int64_t* shape, size_t rank,
                                         const sw_value* initializer,
                                         const sw_placement_options* options, sw_variable** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(coordinator, out);
    SW_ASSIGN_OR_RETURN(const VariableRequest request,
                        RequestArg(dtype, shape, rank, initializer, nullptr));
    SW_ASSIGN_OR_RETURN(const sw_placement_options in, ReadOptions(options));
    PlacementOptions placement;
    placement.shards = in.shards;
    SW_ASSIGN_OR_RETURN(placement.optimizer, OptimizerArg(in.optimizer));
    SW_ASSIGN_OR_RETURN(placement.server, TextArg(in.server, in.server_size, "server"));
    SW_ASSIGN_OR_RETURN(placement.name, TextArg(in.name, in.name_size, "name"));
    return Give(Unwrap(coordinator)
                    ->CreateVariable(ScopeArg(scope), request.dtype, request.shape,
                                     request.initializer, placement),
                out);
  });
}

sw_error* sw_coordinator_create_table(sw_coordinator* coordinator, int64_t dim, int64_t shards,
                                      const sw_table_options* options, sw_table** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(coordinator, out);
    SW_ASSIGN_OR_RETURN(TableOptions read, TableOptionsArg(dim, options));
    SW_ASSIGN_OR_RETURN(const sw_table_options in, ReadOptions(options));
    if (in.name_size == 0) read.name.clear();  // A job does not take the default.
    return Give(Unwrap(coordinator)->CreateTable(std::move(read), shards), out);
  });
}

sw_error* sw_coordinator_save(sw_coordinator* coordinator, const sw_scope* scope, const char* path,
                              size_t path_size, const sw_value* state,
                              const sw_save_options* options) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(coordinator, state);
    SW_ASSIGN_OR_RETURN(const std::string where, TextArg(path, path_size, "path"));
    SW_ASSIGN_OR_RETURN(const SaveOptions read, SaveOptionsArg(options));
    return Unwrap(coordinator)->Save(ScopeArg(scope), where, Unwrap(state), read);
  });
}

sw_error* sw_coordinator_start_save(sw_coordinator* coordinator, const sw_scope* scope,
                                    const char* path, size_t path_size, const sw_value* state,
                                    const sw_save_options* options, sw_saving** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(coordinator, state, out);
    SW_ASSIGN_OR_RETURN(const std::string where, TextArg(path, path_size, "path"));
    SW_ASSIGN_OR_RETURN(const SaveOptions read, SaveOptionsArg(options));
    return Give(Unwrap(coordinator)->StartSave(ScopeArg(scope), where, Unwrap(state), read), out);
  });
}

sw_error* sw_coordinator_restore(sw_coordinator* coordinator, const sw_scope* scope,
                                 const char* path, size_t path_size, const sw_value* state,
                                 const sw_function* progress, sw_value** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(coordinator, state, out);
    SW_ASSIGN_OR_RETURN(const std::string where, TextArg(path, path_size, "path"));
    return Give(Unwrap(coordinator)
                    ->Restore(ScopeArg(scope), where, Unwrap(state), {ProgressArg(progress)}),
                out);
  });
}

sw_error* sw_coordinator_restore_with_options(sw_coordinator* coordinator, const sw_scope* scope,
                                              const char* path, size_t path_size,
                                              const sw_value* state,
                                              const sw_restore_options* options, sw_value** out,
                                              sw_value** out_warnings) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(coordinator, state, out);
    SW_ASSIGN_OR_RETURN(const std::string where, TextArg(path, path_size, "path"));
    const auto restore = [&](const RestoreOptions& how) {
      return Unwrap(coordinator)->Restore(ScopeArg(scope), where, Unwrap(state), how);
    };
    return RestoreWithOptions(options, restore, out, out_warnings);
  });
}

}  // extern "C"
}  // namespace shardwise::c_api
