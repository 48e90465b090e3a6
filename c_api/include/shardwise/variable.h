/* Mutable arrays: on one device, with a component on each of several, or cut up by a layout.
 *
 *   const int64_t shape[] = {1000, 8}, row = 7;
 *   const float one = 1;
 *   sw_variable* table;
 *   sw_tensor *index, *update, *vector;
 *   sw_error* error = sw_variable_create(NULL, SW_DTYPE_FLOAT32, shape, 2, NULL, NULL, &table);
 *   if (!error) error = sw_tensor_create(SW_DTYPE_INT64, NULL, 0, &row, sizeof row, &index);
 *   if (!error) error = sw_tensor_create(SW_DTYPE_FLOAT32, NULL, 0, &one, sizeof one, &update);
 *   if (!error) error = sw_variable_run(table, NULL, SW_OP_SCATTER_ADD, index, update, 0, NULL);
 *   if (!error) error = sw_variable_run(table, NULL, SW_OP_SPARSE_READ, index, NULL, 0, &vector);
 *
 * A `scope` may be NULL for the thread's own. Free each `*out` with its type's release function. */

#ifndef SHARDWISE_VARIABLE_H_
#define SHARDWISE_VARIABLE_H_

#include "shardwise/base.h"
#include "shardwise/function.h"
#include "shardwise/layout.h"
#include "shardwise/op.h"
#include "shardwise/random.h"
#include "shardwise/scope.h"
#include "shardwise/tensor.h"
#include "shardwise/value.h"
#include "shardwise/variable_scope.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Any kind of variable. Synchronized: each operation is atomic, and a read is a snapshot. */
typedef struct sw_variable sw_variable;

/* What a variable is. */
typedef int32_t sw_variable_kind;
enum {
  SW_VARIABLE_PLAIN = 1,
  SW_VARIABLE_DISTRIBUTED = 2,
  SW_VARIABLE_SHARDED = 3,
  SW_VARIABLE_PACKED_HANDLE = 4, /* See sw_variable_handle for these two. */
  SW_VARIABLE_REPLICATED_HANDLE = 5
};

/* Whether a distributed variable's components are meant to be equal (AUTO, ON_WRITE), to be terms
 * of a reduction (ON_READ), or to be unrelated (NONE). Nothing synchronizes them unasked. */
typedef int32_t sw_synchronization;
enum {
  SW_SYNCHRONIZATION_AUTO = 0,
  SW_SYNCHRONIZATION_NONE = 1,
  SW_SYNCHRONIZATION_ON_WRITE = 2,
  SW_SYNCHRONIZATION_ON_READ = 3
};

/* How sw_variable_reduce combines components. */
typedef int32_t sw_aggregation;
enum {
  SW_AGGREGATION_NONE = 0,
  SW_AGGREGATION_SUM = 1,
  SW_AGGREGATION_MEAN = 2,
  SW_AGGREGATION_ONLY_FIRST_REPLICA = 3
};

/* How to make a variable. */
typedef struct sw_variable_options {
  size_t struct_size;
  const char* name; /* For messages. By default "Variable". */
  size_t name_size;
  const char* device; /* Laid over the scope's current device. Not for a sharded variable. */
  size_t device_size;
  sw_synchronization synchronization;
  sw_aggregation aggregation;
  const sw_function* constraint; /* Kept for the caller's own optimizer. Nothing calls it. */
  /* Makes the variable wait here, without memory. An array that initializes it is then kept, and
   * read when the wait ends. Not for a sharded variable. */
  const sw_lazy_tracker* tracker;
  uint8_t non_trainable; /* A flag for optimizers. */
  uint8_t reserved[7];
  /* From optimizer.h. For float32 or float64 in host memory, without a constraint. Since 1.1. */
  const sw_value* optimizer;
} sw_variable_options;

/* Creating. An initializer is a value, one of:
 *   - NULL or none, for zeros;
 *   - a number or a scalar tensor, which fills the variable; an integer dtype must hold it;
 *   - a tensor of the variable's dtype and shape;
 *   - a function of (offset, extents), two tuples of integers, that returns that box as a tensor;
 *   - what sw_random_initializer makes.
 * Errors: INVALID_ARGUMENT if it does not fit, or where variables may not be created; NOT_FOUND for
 * a device that nothing serves. */

/* An initializer that gives what sw_random_create's generator would for the whole shape, whatever
 * the layout. It is plain data, and is checked when it meets a dtype. */
SW_API sw_error* sw_random_initializer(sw_distribution distribution, const int64_t* seed,
                                       size_t seed_size, const sw_value* first,
                                       const sw_value* second, sw_value** out);

/* Makes a plain variable, or whatever the scope's variable creators make of the request. */
SW_API sw_error* sw_variable_create(const sw_scope* scope, sw_dtype dtype, const int64_t* shape,
                                    size_t rank, const sw_value* initializer,
                                    const sw_variable_options* options, sw_variable** out);

/* The same, with the dtype, the shape and a copy of the elements of `value`. */
SW_API sw_error* sw_variable_create_from_tensor(const sw_scope* scope, const sw_tensor* value,
                                                const sw_variable_options* options,
                                                sw_variable** out);

/* Makes a distributed variable of plain ones, alike in dtype and shape and each on its own device.
 * The first is the primary, and gives the options. An operation touches one component: the primary
 * when saving as non-distributed; else in a replicate context the replica's; else the one on the
 * current device; else the primary. `packed` is INVALID_ARGUMENT inside a function frame. */
SW_API sw_error* sw_variable_create_distributed(const sw_scope* scope,
                                                const sw_variable* const* components, size_t count,
                                                uint8_t packed, sw_variable** out);

/* Makes a sharded variable, shard by shard. Its operations take global indices, and give the bits
 * that a plain variable would. On a mesh over a group, this, sw_variable_copy and every operation
 * are collective: each rank passes its own operands, writes land in rank order, and all ranks fail
 * or none does. */
SW_API sw_error* sw_variable_create_sharded(const sw_scope* scope, const sw_layout* layout,
                                            sw_dtype dtype, const int64_t* shape, size_t rank,
                                            const sw_value* initializer,
                                            const sw_variable_options* options, sw_variable** out);

/* Makes an independent variable with the same value, devices, packing and options. */
SW_API sw_error* sw_variable_copy(const sw_variable* variable, const sw_scope* scope,
                                  sw_variable** out);

/* Makes another handle to the same variable. */
SW_API sw_error* sw_variable_share(const sw_variable* variable, sw_variable** out);

/* Frees a handle, and with the last one the variable. */
SW_API void sw_variable_release(sw_variable* variable);

/* Operating. */

/* Runs any operation of op.h; an operand that it lacks is NULL. A read gives a new tensor. A write
 * gives NULL, and `out` may then be NULL too, unless `read_value` asks for the whole value as the
 * write left it. Blocks until the operation has taken effect. */
SW_API sw_error* sw_variable_run(const sw_variable* variable, const sw_scope* scope, sw_op op,
                                 const sw_tensor* indices, const sw_tensor* value,
                                 uint8_t read_value, sw_tensor** out);

/* Combines a distributed variable's components in order, by `aggregation`, or for NONE by the
 * variable's own. If that is NONE too, components that are meant to be equal give the primary's
 * value, and others are INVALID_ARGUMENT. */
SW_API sw_error* sw_variable_reduce(const sw_variable* variable, const sw_scope* scope,
                                    sw_aggregation aggregation, sw_tensor** out);

/* Gives `value` (NULL for the primary's) to every component of a distributed variable. ON_READ
 * terms are instead set so that they reduce to `value` (NULL for what they reduce to now): for a
 * sum, the primary gets it and the others zeros. */
SW_API sw_error* sw_variable_broadcast(const sw_variable* variable, const sw_scope* scope,
                                       const sw_tensor* value);

/* Initializes every component that waits in a lazy tracker; when saving, only the primary. */
SW_API sw_error* sw_variable_initialize(const sw_variable* variable, const sw_scope* scope);

/* What operations on a distributed variable go through in `scope`. In a replicate context it is a
 * replicated handle, and in a function frame a packed variable's packed handle: each stands for all
 * components, and picks one wherever it is used. Anywhere else it is the component itself. Any
 * other variable is its own handle. */
SW_API sw_error* sw_variable_handle(const sw_variable* variable, const sw_scope* scope,
                                    sw_variable** out);

/* The component of a distributed variable or handle that `scope` picks; else `variable` itself. */
SW_API sw_error* sw_variable_resolve(const sw_variable* variable, const sw_scope* scope,
                                     sw_variable** out);

/* The caller's own kernels. */

/* Gives what such a kernel should run with: the scope (on the primary's device, if a packed
 * variable has no component on the current one; a handle's own, if it is used outside any function
 * frame), the target (the variable's handle, if `use_handle`), and `value` cast to its dtype. */
SW_API sw_error* sw_variable_prepare_raw(const sw_variable* variable, const sw_scope* scope,
                                         const sw_tensor* value, uint8_t use_handle,
                                         sw_scope** out_scope, sw_variable** out_target,
                                         sw_tensor** out_value);

/* Prepares so, and calls `kernel(target, value)` on this thread. Gives a later read of the
 * variable, or without `read_value` what the kernel returned. */
SW_API sw_error* sw_variable_raw_assign(const sw_variable* variable, const sw_scope* scope,
                                        const sw_function* kernel, const sw_tensor* value,
                                        uint8_t use_handle, uint8_t read_value, sw_value** out);

/* Likewise calls `kernel(handle, indices, value)`, and gives a later read. */
SW_API sw_error* sw_variable_raw_scatter(const sw_variable* variable, const sw_scope* scope,
                                         const sw_function* kernel, const sw_tensor* indices,
                                         const sw_tensor* value, sw_tensor** out);

/* Inspecting. None of these reads a value or initializes anything. */

/* Which kind of variable it is. */
SW_API sw_variable_kind sw_variable_get_kind(const sw_variable* variable);

/* A number that handles to the same variable share, and no other living variable has. */
SW_API uint64_t sw_variable_id(const sw_variable* variable);

/* The element type. */
SW_API sw_dtype sw_variable_dtype(const sw_variable* variable);

/* The extent of each axis, borrowed. A sharded variable's are global. */
SW_API const int64_t* sw_variable_shape(const sw_variable* variable, size_t* out_rank);

/* The name, borrowed and NUL-terminated. `out_size` may be NULL. */
SW_API const char* sw_variable_name(const sw_variable* variable, size_t* out_size);

/* A plain variable's canonical device, borrowed and NUL-terminated; NULL for other kinds. */
SW_API const char* sw_variable_device(const sw_variable* variable);

/* Whether optimizers should train it. */
SW_API uint8_t sw_variable_is_trainable(const sw_variable* variable);

/* How its components are meant to relate. */
SW_API sw_synchronization sw_variable_synchronization(const sw_variable* variable);

/* How its components reduce. */
SW_API sw_aggregation sw_variable_aggregation(const sw_variable* variable);

/* Its constraint, or NULL. */
SW_API sw_error* sw_variable_constraint(const sw_variable* variable, sw_function** out);

/* Whether no component waits in a lazy tracker. */
SW_API uint8_t sw_variable_is_initialized(const sw_variable* variable);

/* Whether it is a distributed variable, or a handle of one, that is packed. */
SW_API uint8_t sw_variable_is_packed(const sw_variable* variable);

/* Whether it is a distributed variable, or a handle of one, that is not ON_READ. */
SW_API uint8_t sw_variable_is_mirrored(const sw_variable* variable);

/* A tuple of the plain variables that hold its data in this process: primary first, or in the order
 * of the mesh's local positions. A plain variable has none. */
SW_API sw_error* sw_variable_components(const sw_variable* variable, sw_value** out);

/* The latest distributed or sharded variable made of this one, while that lives; else NULL. */
SW_API sw_error* sw_variable_container(const sw_variable* variable, sw_variable** out);

/* A sharded variable's layout; NULL for other kinds. */
SW_API sw_error* sw_variable_layout(const sw_variable* variable, sw_layout** out);

/* A description for people, as a string, with a line for each component. */
SW_API sw_error* sw_variable_to_string(const sw_variable* variable, sw_value** out);

/* Always UNIMPLEMENTED: a variable has no form apart from its memory. Save a checkpoint instead. */
SW_API sw_error* sw_variable_to_proto(const sw_variable* variable, sw_value** out);

/* Always UNIMPLEMENTED, likewise. */
SW_API sw_error* sw_variable_from_proto(const void* data, size_t data_size, sw_variable** out);

/* Makes a leaf of a variable. */
SW_API sw_error* sw_variable_to_value(const sw_variable* variable, sw_value** out);

/* The inverse, or INVALID_ARGUMENT. */
SW_API sw_error* sw_variable_from_value(const sw_value* value, sw_variable** out);

#ifdef __cplusplus
}
#endif

#endif /* SHARDWISE_VARIABLE_H_ */
