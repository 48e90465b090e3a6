/* Runs functions on a cluster's workers, with variables on its parameter servers. A function may
 * run twice, but one attempt commits: its updates and its draws from iterators count together,
 * once.
 *
 * Running out of a `timeout` is no error: the call says so in an `out` parameter, and can be made
 * again. */

#ifndef SHARDWISE_COORDINATOR_H_
#define SHARDWISE_COORDINATOR_H_

#include "shardwise/base.h"
#include "shardwise/checkpoint.h"
#include "shardwise/cluster.h"
#include "shardwise/dataset.h"
#include "shardwise/function.h"
#include "shardwise/scope.h"
#include "shardwise/server.h"
#include "shardwise/table.h"
#include "shardwise/value.h"
#include "shardwise/variable.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Synchronized. It lives until it is closed, or until it and all that it made are released. */
typedef struct sw_coordinator sw_coordinator;

/* A function's outcome, perhaps still to come. Synchronized. */
typedef struct sw_remote_value sw_remote_value;

/* Something that each worker has its own of. As an argument, it is the running worker's. It is
 * built on workers that join, and rebuilt on those that restart. Synchronized. */
typedef struct sw_per_worker_values sw_per_worker_values;

/* When a function's updates land. */
typedef int32_t sw_updates;
enum {
  SW_UPDATES_DEFAULT = 0,  /* The coordinator's choice, whose own default is SW_UPDATES_ATOMIC. */
  SW_UPDATES_ATOMIC = 1,   /* Together and exactly once, when it has succeeded. */
  SW_UPDATES_IMMEDIATE = 2 /* One by one as it runs, and so at least once. */
};

/* Options of sw_coordinator_create. Times are in seconds. */
typedef struct sw_coordinator_options {
  size_t struct_size;
  int64_t max_queued;          /* Scheduling waits while this many are queued. Default 262,144. */
  int64_t inline_result_bytes; /* A larger result is sent by itself. Default 65,536. */
  double heartbeat_timeout;    /* A peer that is silent this long counts as dead. Default 10. */
  double absence_timeout;      /* How long work waits for an absent peer. Default 60. */
  const char* trace_path;      /* A file for a trace that Perfetto opens. Default: none. */
  size_t trace_path_size;
  int32_t max_tries; /* How many workers, or server streams, a function may lose. Default 4. */
  sw_updates updates;
  /* Scheduling waits while the arguments of unfinished functions take this many bytes. Default
   * 1 GiB. Since 1.1. */
  int64_t max_queued_bytes;
  /* A function fails with RESOURCE_EXHAUSTED once its updates on one server take this many bytes
   * more than the shards that they are for. Default 1 GiB. Since 1.1. */
  int64_t max_staged_bytes;
  /* Past this many bytes of results that were not fetched, more stay on their workers, and are lost
   * with them. Default 1 GiB. Since 1.1. */
  int64_t max_unfetched_bytes;
  /* The folder of a job, which outlives this coordinator: see job.h. Default: none. Since 1.1. */
  const char* job;
  size_t job_size;
  double checkpoint_every;  /* Of a job. Default 300, and infinity for never. Since 1.1. */
  int32_t keep_checkpoints; /* How many of a job's stay restorable. Default 3. Since 1.1. */
  int32_t replicas;         /* How many servers have each shard. Default 1. Since 1.1. */
  uint8_t replace;          /* Takes servers that hold another job. Since 1.1. */
  /* Warnings wait for sw_coordinator_take_warnings, and are not printed. Since 1.1. */
  uint8_t keep_warnings;
  uint8_t reserved[2];
  /* SW_DTYPE_BFLOAT16 or SW_DTYPE_FLOAT16: scheduled functions push float32 gradients, and pull the
   * float32 values that an optimizer trains, rounded to this. Default: exactly. Since 1.1. */
  sw_dtype wire_dtype;
  /* A pull of values that an optimizer trains may lack the updates of this many of the last
   * functions of its worker, and so need not wait for their commits. Default 0. Since 1.1. */
  int32_t staleness;
  uint8_t reserved_2[4];
} sw_coordinator_options;

/* Starts connecting to the cluster, without waiting. It displaces any earlier coordinator there,
 * with its variables, for good. With a job, it waits until that has been taken over, restored or
 * begun. Fewer parameter servers than `replicas` is FAILED_PRECONDITION. Free `*out` with
 * sw_coordinator_release. */
SW_API sw_error* sw_coordinator_create(const sw_cluster* cluster,
                                       const sw_coordinator_options* options, sw_coordinator** out);

/* Waits for a save in the background. Then cancels all work, frees what the coordinator made in the
 * cluster, which takes up to a second, and ends the trace. An error is the save's, if nobody has
 * had it, or the trace's. Later calls give FAILED_PRECONDITION. Idempotent.
 *
 * A job first takes a checkpoint. If that fails, or the coordinator is released without being
 * closed, the servers keep the job for its next coordinator. */
SW_API sw_error* sw_coordinator_close(sw_coordinator* coordinator);

/* Frees a handle. */
SW_API void sw_coordinator_release(sw_coordinator* coordinator);

/* Waits until all members with `role` are connected. UNAVAILABLE for one that has been absent for
 * the absence timeout. */
SW_API sw_error* sw_coordinator_wait_ready(sw_coordinator* coordinator, sw_role role,
                                           double timeout, uint8_t* out_ready);

/* Options of sw_coordinator_schedule and sw_coordinator_map. */
typedef struct sw_schedule_options {
  size_t struct_size;
  const char* label; /* For traces and messages. Default: the function's first label, or name. */
  size_t label_size;
  sw_updates updates;
  uint8_t discard_results; /* Every result is none, and a map gives an empty list. */
  uint8_t reserved[3];
  /* For a map that discards its results. In a job, it runs only the elements that have not
   * committed under this name. Since 1.1. */
  const char* name;
  size_t name_size;
} sw_schedule_options;

/* Queues a call of `function`, whose `args` (NULL for none) are copied. Waits only while the queue
 * is full; `*out` is NULL if time ran out, and nothing was queued. A remote value or a local
 * variable among the arguments is INVALID_ARGUMENT. If an earlier function has failed, this acts as
 * sw_coordinator_join and queues nothing. Free `*out` with sw_remote_value_release. */
SW_API sw_error* sw_coordinator_schedule(sw_coordinator* coordinator, const sw_function* function,
                                         const sw_value* args, const sw_schedule_options* options,
                                         double timeout, sw_remote_value** out);

/* Queues `function(element, args...)` once for each element of a finite per-worker dataset that was
 * made with `shard` and one slot, and gives a list of remote values in the dataset's order. If the
 * length is unknown, a worker first counts it. Otherwise as sw_coordinator_schedule. Free `*out`
 * with sw_value_release. */
SW_API sw_error* sw_coordinator_map(sw_coordinator* coordinator, const sw_function* function,
                                    const sw_per_worker_values* dataset, const sw_value* args,
                                    const sw_schedule_options* options, double timeout,
                                    sw_value** out);

/* Waits until all that was scheduled has ended. If a function has failed, it instead cancels the
 * rest, waits for those that are running, and returns the first error, once. */
SW_API sw_error* sw_coordinator_join(sw_coordinator* coordinator, double timeout,
                                     uint8_t* out_done);

/* While `show` is nonzero, sw_coordinator_join draws a bar with the rate and the time left on
 * standard error, if that is a terminal. It counts the functions since all had last ended. Turning
 * it off leaves the bar's last state there, and ends its line. Since 1.1. */
SW_API sw_error* sw_coordinator_show_progress(sw_coordinator* coordinator, uint8_t show);

/* Whether a function's error is waiting to be returned by sw_coordinator_join. */
SW_API uint8_t sw_coordinator_is_failing(const sw_coordinator* coordinator);

/* Cancels all that is queued or running and has not committed. Does not block. */
SW_API void sw_coordinator_cancel(sw_coordinator* coordinator);

/* Gives `nest` with each remote value replaced by its result, or the first error among them. `*out`
 * is NULL if time ran out. Free `*out` with sw_value_release. */
SW_API sw_error* sw_fetch(const sw_value* nest, double timeout, sw_value** out);

/* Gives a dict of counters, with the lists "workers" and "servers". Free `*out` with
 * sw_value_release. */
SW_API sw_error* sw_coordinator_status(const sw_coordinator* coordinator, sw_value** out);

/* Compares all current copies of each shard at one cut of the order of commits, while functions go
 * on. DATA_LOSS if two differ. Gives a dict of how many "shards" and "copies" there are. Free
 * `*out` with sw_value_release. Since 1.1. */
SW_API sw_error* sw_coordinator_check_copies(sw_coordinator* coordinator, sw_value** out);

/* With `keep_warnings`, gives those since the last call as a list of strings. Free `*out` with
 * sw_value_release. Since 1.1. */
SW_API sw_error* sw_coordinator_take_warnings(sw_coordinator* coordinator, sw_value** out);

/* Options of sw_coordinator_create_variable. */
typedef struct sw_placement_options {
  size_t struct_size;
  int64_t shards;     /* Cuts the first axis into this many balanced shards. Default: unsharded. */
  const char* server; /* The name of the server for every shard. Default: the emptiest ones. */
  size_t server_size;
  const char* name; /* The variable's. */
  size_t name_size;
  const sw_value* optimizer; /* From optimizer.h. It runs on the servers. Since 1.1. */
} sw_placement_options;

/* Makes a variable on the parameter servers, which has every operation of variable.h and takes an
 * initializer as there. The servers follow it themselves, unless it is an array, or a function that
 * they have not registered. Waits for them, for no longer than the absence timeout. Free `*out`
 * with sw_variable_release. */
SW_API sw_error* sw_coordinator_create_variable(sw_coordinator* coordinator, const sw_scope* scope,
                                                sw_dtype dtype, const int64_t* shape, size_t rank,
                                                const sw_value* initializer,
                                                const sw_placement_options* options,
                                                sw_variable** out);

/* Makes an empty table on the parameter servers, in `shards` shards, or for 0 with one on each.
 * Waits for them as above. Free `*out` with sw_table_release. Since 1.1. */
SW_API sw_error* sw_coordinator_create_table(sw_coordinator* coordinator, int64_t dim,
                                             int64_t shards, const sw_table_options* options,
                                             sw_table** out);

/* Saves `state`, a nest of variables, tables, per-worker iterators and arrays, as one cut of the
 * order of commits, while functions go on. Servers that see `path` write their own shards. It first
 * waits for the coordinator's last save, and returns a failure of that which nobody has had in
 * place of saving. Otherwise as sw_save. */
SW_API sw_error* sw_coordinator_save(sw_coordinator* coordinator, const sw_scope* scope,
                                     const char* path, size_t path_size, const sw_value* state,
                                     const sw_save_options* options);

/* The same, but it returns at the cut, as sw_start_save does. Each server keeps the old contents of
 * what changes until it has been written. If a server of 1.0 has a part of the state, this returns
 * only at the end. Free `*out` with sw_saving_release. Since 1.1. */
SW_API sw_error* sw_coordinator_start_save(sw_coordinator* coordinator, const sw_scope* scope,
                                           const char* path, size_t path_size,
                                           const sw_value* state, const sw_save_options* options,
                                           sw_saving** out);

/* Checks the checkpoint, cancels all work, and rewinds the variables and iterators in `state`, also
 * on a server that has restarted. Gives `state` with its other leaves as they were saved. Otherwise
 * as sw_restore. Free `*out` with sw_value_release. */
SW_API sw_error* sw_coordinator_restore(sw_coordinator* coordinator, const sw_scope* scope,
                                        const char* path, size_t path_size, const sw_value* state,
                                        const sw_function* progress, sw_value** out);

/* As sw_coordinator_restore, with the options and warnings of sw_restore_with_options. Free `*out`
 * and `*out_warnings` with sw_value_release. Since 1.1. */
SW_API sw_error* sw_coordinator_restore_with_options(sw_coordinator* coordinator,
                                                     const sw_scope* scope, const char* path,
                                                     size_t path_size, const sw_value* state,
                                                     const sw_restore_options* options,
                                                     sw_value** out, sw_value** out_warnings);

/* The states of a remote value. */
typedef int32_t sw_remote_state;
enum {
  SW_REMOTE_NOT_READY = 0,
  SW_REMOTE_READY = 1,  /* With a result or an error. */
  SW_REMOTE_ABORTED = 2 /* A per-worker value whose worker is gone. It may become ready again. */
};

/* Its state now. */
SW_API sw_remote_state sw_remote_value_state(const sw_remote_value* value);

/* Waits until it is ready or aborted. Returns the function's error, or CANCELLED if aborted. */
SW_API sw_error* sw_remote_value_wait(const sw_remote_value* value, double timeout,
                                      uint8_t* out_ready);

/* Waits likewise and gives the result, which is brought here once and then kept (a per-worker
 * variable is read afresh). DATA_LOSS if it was left on a worker that died. `*out` is NULL if
 * time ran out. Free `*out` with sw_value_release. */
SW_API sw_error* sw_remote_value_get(const sw_remote_value* value, double timeout, sw_value** out);

/* Cancels the function, unless it has committed. Says whether it did. Does not block. */
SW_API sw_error* sw_remote_value_cancel(const sw_remote_value* value, uint8_t* out_cancelled);

/* Makes a leaf of a remote value. Free `*out` with sw_value_release. */
SW_API sw_error* sw_remote_value_to_value(const sw_remote_value* value, sw_value** out);

/* The inverse, or INVALID_ARGUMENT. Free `*out` with sw_remote_value_release. */
SW_API sw_error* sw_remote_value_from_value(const sw_value* value, sw_remote_value** out);

/* Frees a handle. The function still runs; its result is freed here and on its worker. */
SW_API void sw_remote_value_release(sw_remote_value* value);

/* What a per-worker value holds. */
typedef int32_t sw_per_worker_kind;
enum { SW_PER_WORKER_VALUE = 1, SW_PER_WORKER_VARIABLE = 2, SW_PER_WORKER_DATASET = 3 };

/* Has each worker call `function` and keep the result. This and the next four do not block: a
 * failure on a worker stays silent until a function takes the value. Free each `*out` with
 * sw_per_worker_values_release. */
SW_API sw_error* sw_coordinator_create_per_worker_values(sw_coordinator* coordinator,
                                                         const sw_function* function,
                                                         const sw_value* args,
                                                         sw_per_worker_values** out);

/* Gives each worker a variable of its own, starting as a copy of `initial`. Updates to it are
 * neither atomic nor exactly once. */
SW_API sw_error* sw_coordinator_create_per_worker_variable(sw_coordinator* coordinator,
                                                           const sw_tensor* initial,
                                                           sw_per_worker_values** out);

/* Options of sw_coordinator_create_per_worker_dataset and its sibling. */
typedef struct sw_per_worker_dataset_options {
  size_t struct_size;
  const sw_value* element_spec; /* Given, nothing is opened or called in this process. */
  /* With `shard`: the number of input pipelines, each of which any worker can read. A function is
   * called once for each, and must return that pipeline's part. Default 1. */
  int32_t slots;
  /* If nonzero, an iterator hands each element to one function, on whichever worker. If zero, every
   * worker goes through the whole dataset. */
  uint8_t shard;
  uint8_t reserved[3];
} sw_per_worker_dataset_options;

/* Sends `dataset` to each worker, once. */
SW_API sw_error* sw_coordinator_create_per_worker_dataset(
    sw_coordinator* coordinator, const sw_dataset* dataset,
    const sw_per_worker_dataset_options* options, sw_per_worker_values** out);

/* Has each worker call `function(context, args...)`, where the context is a dict of "num_workers",
 * "worker_index" and "replicas_per_worker". It returns a dataset, the same one each time. Without
 * an element spec it is also called here; creating a variable in it is INVALID_ARGUMENT. */
SW_API sw_error* sw_coordinator_create_per_worker_dataset_from_function(
    sw_coordinator* coordinator, const sw_scope* scope, const sw_function* function,
    const sw_value* args, const sw_per_worker_dataset_options* options, sw_per_worker_values** out);

/* Joins remote values from sw_per_worker_values_components. INVALID_ARGUMENT unless there is
 * exactly one for each worker. */
SW_API sw_error* sw_per_worker_values_create(const sw_remote_value* const* values, size_t count,
                                             sw_per_worker_values** out);

/* What it holds. */
SW_API sw_per_worker_kind sw_per_worker_values_kind(const sw_per_worker_values* values);

/* Gives a tuple with a remote value for each worker that the cluster has now. Free `*out` with
 * sw_value_release. */
SW_API sw_error* sw_per_worker_values_components(const sw_per_worker_values* values,
                                                 sw_value** out);

/* Gives a nest of specs: of a dataset's elements, of a variable, or of the first worker's value,
 * for which it waits. `*out` is NULL if time ran out. Free `*out` with sw_value_release. */
SW_API sw_error* sw_per_worker_values_spec(const sw_per_worker_values* values, double timeout,
                                           sw_value** out);

/* Starts reading every worker's value afresh, and gives a tuple of remote values. Each waits for an
 * absent worker up to the absence timeout. Free `*out` with sw_value_release. */
SW_API sw_error* sw_per_worker_values_read_all(const sw_per_worker_values* values, sw_value** out);

/* Gives a list with the name of each worker whose value has been lost: it restarted, so that the
 * value started over, or it left the cluster. Free `*out` with sw_value_release. Since 1.1. */
SW_API sw_error* sw_per_worker_values_lost_workers(const sw_per_worker_values* values,
                                                   sw_value** out);

/* Makes a fresh iterator over a per-worker dataset, to pass to functions; sw_iterator_next on the
 * coordinator is UNIMPLEMENTED. FAILED_PRECONDITION in a scheduled function's scope. Free `*out`
 * with sw_iterator_release. */
SW_API sw_error* sw_per_worker_values_iterate(const sw_per_worker_values* dataset,
                                              const sw_scope* scope, sw_iterator** out);

/* The same, but in a job it goes on from where the iterator called `name` has got to. Since 1.1. */
SW_API sw_error* sw_per_worker_values_iterate_named(const sw_per_worker_values* dataset,
                                                    const sw_scope* scope, const char* name,
                                                    size_t name_size, sw_iterator** out);

/* Makes a leaf of per-worker values. Free `*out` with sw_value_release. */
SW_API sw_error* sw_per_worker_values_to_value(const sw_per_worker_values* values, sw_value** out);

/* The inverse, or INVALID_ARGUMENT. Free `*out` with sw_per_worker_values_release. */
SW_API sw_error* sw_per_worker_values_from_value(const sw_value* value, sw_per_worker_values** out);

/* Frees a handle. The workers free theirs when no function or iterator needs them. */
SW_API void sw_per_worker_values_release(sw_per_worker_values* values);

#ifdef __cplusplus
}
#endif

#endif /* SHARDWISE_COORDINATOR_H_ */
