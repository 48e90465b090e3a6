/* Runs code once at each position of a mesh, with collectives between those replicas.
 *
 * sw_replicate does it all, with a thread for each replica. It is built on functions that need no
 * callback and no thread, with which one loop can drive every replica:
 *
 *   sw_mesh* mesh;
 *   sw_replicas* run;
 *   sw_replica* replica[2];
 *   uint8_t done;
 *   sw_error* error = sw_mesh_parse("x=2", 3, &mesh);
 *   if (!error) error = sw_replicas_create(NULL, mesh, NULL, NULL, &run);
 *   for (size_t i = 0; i < 2; ++i) {
 *     if (!error) error = sw_replicas_open(run, i, &replica[i]);
 *     if (!error) error = sw_replica_start(replica[i], SW_COLLECTIVE_BARRIER, NULL, NULL);
 *   }
 *   for (size_t i = 0; i < 2; ++i) {
 *     if (!error) error = sw_replica_wait(replica[i], 0, &done, NULL);
 *     if (!error) error = sw_replica_finish(replica[i], NULL);
 *   }
 *   if (!error) error = sw_replicas_join(run, -1, &done);
 *
 * Nothing waits for what cannot happen. After the first of these, every collective of the run that
 * has not yet met fails, with a message that names the replica at fault:
 *
 *   ABORTED              a replica failed, or was released unfinished;
 *   FAILED_PRECONDITION  a replica finished while another waited for it;
 *   INVALID_ARGUMENT     replicas called different collectives;
 *   CANCELLED            sw_replicas_cancel.
 *
 * On a group, the waiting functions also run the exchanges between ranks, and one that has begun
 * outlasts the `timeout`. */

#ifndef SHARDWISE_REPLICATE_H_
#define SHARDWISE_REPLICATE_H_

#include "shardwise/base.h"
#include "shardwise/function.h"
#include "shardwise/layout.h"
#include "shardwise/mesh.h"
#include "shardwise/scope.h"
#include "shardwise/tensor.h"
#include "shardwise/value.h"

#ifdef __cplusplus
extern "C" {
#endif

/* One run over a mesh. Synchronized. */
typedef struct sw_replicas sw_replicas;

/* One replica of a run: its replicate context. Synchronized, and tied to no thread. */
typedef struct sw_replica sw_replica;

/* Calls `function` once for each of this process's positions of `mesh`, concurrently, and gives a
 * list of the results in mesh order. Its arguments are the replica's inputs (see
 * sw_replica_inputs), and sw_enclosing_tpu_context finds the replica in its scope. `inputs` is a
 * tuple, or NULL for none. If any replica fails, the error is the first failure, after all have
 * ended. On a group it is collective, and reaches other ranks only from the calling thread. Free
 * `*out` with sw_value_release. */
SW_API sw_error* sw_replicate(const sw_scope* scope, const sw_function* function,
                              const sw_mesh* mesh, const sw_value* inputs, sw_value** out);

/* Options of sw_replicas_create. */
typedef struct sw_replicas_options {
  size_t struct_size;
  /* On a group, reach other ranks only from the thread that creates the run, as an MPI without
   * MPI_THREAD_MULTIPLE requires. That thread must then be in a waiting function for collectives to
   * make progress. By default any waiting thread will do. */
  uint8_t exchange_on_creating_thread;
  uint8_t reserved[7];
} sw_replicas_options;

/* Begins a run. `inputs` is any value, or NULL for an empty tuple. Collective on a group.
 * INVALID_ARGUMENT for a distributed tensor on another mesh; FAILED_PRECONDITION for a mesh that is
 * partly in other processes but on no group. Free `*out` with sw_replicas_release. */
SW_API sw_error* sw_replicas_create(const sw_scope* scope, const sw_mesh* mesh,
                                    const sw_value* inputs, const sw_replicas_options* options,
                                    sw_replicas** out);

/* The number of replicas in this process. On a group it may be 0, and the run must still be
 * joined. */
SW_API size_t sw_replicas_count(const sw_replicas* replicas);

/* Gives this process's replica number `index`, counting in mesh order. FAILED_PRECONDITION the
 * second time. Free `*out` with sw_replica_release. */
SW_API sw_error* sw_replicas_open(sw_replicas* replicas, size_t index, sw_replica** out);

/* Waits for every replica, on every rank, to finish. Until then it sets `*out_done` to 0. After
 * that it sets it to 1, or returns the first error that a replica finished with. */
SW_API sw_error* sw_replicas_join(sw_replicas* replicas, double timeout, uint8_t* out_done);

/* Makes the run's collectives CANCELLED. Its replicas must still finish. */
SW_API void sw_replicas_cancel(sw_replicas* replicas);

/* Frees a run. Replicas that were never opened fail. On a group, join first. */
SW_API void sw_replicas_release(sw_replicas* replicas);

/* The replica's position in the mesh. */
SW_API int64_t sw_replica_id(const sw_replica* replica);

/* The number of replicas in the run, on all ranks. */
SW_API int64_t sw_replica_num_replicas(const sw_replica* replica);

/* Its coordinate along each mesh dimension, borrowed. `out_count` may be NULL. */
SW_API const int64_t* sw_replica_coordinates(const sw_replica* replica, size_t* out_count);

/* The canonical name of its device, borrowed and NUL-terminated. */
SW_API const char* sw_replica_device(const sw_replica* replica);

/* Gives the run's mesh. Free `*out` with sw_mesh_release. */
SW_API sw_error* sw_replica_mesh(const sw_replica* replica, sw_mesh** out);

/* The run's inputs, borrowed, with each distributed tensor replaced by this replica's component
 * (a sparse one, made dense). Tensors are shared with the caller's, and are read-only. */
SW_API const sw_value* sw_replica_inputs(const sw_replica* replica);

/* Gives the scope for the replica's work. There it is the enclosing context, the current device is
 * its own, a distributed variable is its component, and sw_variable_handle gives the replicated
 * handle. Free `*out` with sw_scope_release. */
SW_API sw_error* sw_replica_scope(const sw_replica* replica, sw_scope** out);

/* A collective's members are the replicas that differ only along the chosen mesh dimensions,
 * numbered in row-major order of those as listed. All must ask for the same thing, with inputs of
 * one dtype and shape; only their extents along `concat_axis` may differ. */
typedef int32_t sw_collective;
enum {
  SW_COLLECTIVE_ALL_REDUCE = 1,     /* The reduction of all inputs, folded from member 0 upward. */
  SW_COLLECTIVE_ALL_GATHER = 2,     /* All inputs, joined along concat_axis. A scalar is as [1]. */
  SW_COLLECTIVE_REDUCE_SCATTER = 3, /* For member j, the reduction's part j along split_axis. */
  SW_COLLECTIVE_ALL_TO_ALL = 4,     /* For member j, every input's part j, joined. */
  SW_COLLECTIVE_BROADCAST = 5,      /* The input of member `root`. The others' may be NULL. */
  SW_COLLECTIVE_BARRIER = 6         /* No input and no result. */
};

/* A collective ignores the fields that it has no use for. Axes may count from the end. */
typedef struct sw_collective_options {
  size_t struct_size;
  const char* const* dims; /* Names of mesh dimensions, NUL-terminated. None means all. */
  size_t num_dims;
  int64_t split_axis; /* Its extent must be a multiple of the number of members. */
  int64_t concat_axis;
  int64_t root;
  sw_reduction reduction; /* Default SUM. */
  uint8_t reserved[4];
} sw_collective_options;

/* Runs a collective, and waits for its result: a new, writable tensor, or NULL for a barrier. `out`
 * may be NULL. Free `*out` with sw_tensor_release. */
SW_API sw_error* sw_replica_collective(sw_replica* replica, sw_collective collective,
                                       const sw_tensor* input, const sw_collective_options* options,
                                       sw_tensor** out);

/* Begins a collective, and never waits for another replica. The elements of `input` must not change
 * until sw_replica_wait has given the outcome. FAILED_PRECONDITION if one is under way. Bad
 * arguments are INVALID_ARGUMENT, and disturb no other replica. */
SW_API sw_error* sw_replica_start(sw_replica* replica, sw_collective collective,
                                  const sw_tensor* input, const sw_collective_options* options);

/* Waits for the collective that was started. Until it has an outcome, sets `*out_done` to 0 and
 * `*out` to NULL. Then, once, it returns its error, or sets 1 and gives the result as
 * sw_replica_collective does. */
SW_API sw_error* sw_replica_wait(sw_replica* replica, double timeout, uint8_t* out_done,
                                 sw_tensor** out);

/* Ends a replica from sw_replicas_open: well if `failure` is NULL, and otherwise with that error,
 * which stays the caller's. FAILED_PRECONDITION the second time. */
SW_API sw_error* sw_replica_finish(sw_replica* replica, const sw_error* failure);

/* Whether two handles are to one replica. */
SW_API uint8_t sw_replica_equal(const sw_replica* a, const sw_replica* b);

/* Frees a handle. A replica that loses its last handle and scope before it has finished fails. */
SW_API void sw_replica_release(sw_replica* replica);

#ifdef __cplusplus
}
#endif

#endif /* SHARDWISE_REPLICATE_H_ */
