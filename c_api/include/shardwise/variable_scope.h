/* The scopes that variables heed, and lazy initialization.
 *
 * Each sw_scope_with_* function makes a scope inside `scope` (NULL for the thread's own) and does
 * not enter it. Free `*out` with sw_scope_release. */

#ifndef SHARDWISE_VARIABLE_SCOPE_H_
#define SHARDWISE_VARIABLE_SCOPE_H_

#include "shardwise/base.h"
#include "shardwise/function.h"
#include "shardwise/scope.h"
#include "shardwise/value.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Lays a full or partial name, such as "CPU:1", over the current device. That device picks a
 * distributed variable's component, and holds new variables. INVALID_ARGUMENT for a bad name. */
SW_API sw_error* sw_scope_with_device(const sw_scope* scope, const char* device, size_t device_size,
                                      sw_scope** out);

/* The canonical name of the current device, by default CPU:0, as a string. Free `*out` with
 * sw_value_release. */
SW_API sw_error* sw_scope_device(const sw_scope* scope, sw_value** out);

/* In this scope a distributed variable is its primary component. */
SW_API sw_error* sw_scope_with_non_distributed_saving(const sw_scope* scope, sw_scope** out);

/* In this scope sw_variable_create calls `creator` on the same thread, and gives the variable that
 * it returns. Its one argument is a dict of "dtype", "shape", "initializer" and the fields of
 * sw_variable_options, with "optimizer" only if there is one. In the scope that it is given,
 * sw_variable_create goes to the next creator outward. */
SW_API sw_error* sw_scope_with_variable_creator(const sw_scope* scope, const sw_function* creator,
                                                sw_scope** out);

/* A creator that makes distributed variables, with an equal component on each of `devices`.
 * `device_sizes` may be NULL if the names are NUL-terminated. */
SW_API sw_error* sw_scope_with_mirrored_variables(const sw_scope* scope, const char* const* devices,
                                                  const size_t* device_sizes, size_t device_count,
                                                  uint8_t packed, sw_scope** out);

/* A queue of variables that have no memory yet. Touching one of them initializes them all, in one
 * batch. It keeps no variable alive. Synchronized. */
typedef struct sw_lazy_tracker sw_lazy_tracker;

/* Makes an empty one. Free `*out` with sw_lazy_tracker_release. */
SW_API sw_error* sw_lazy_tracker_create(sw_lazy_tracker** out);

/* A creator whose variables wait in `tracker`. */
SW_API sw_error* sw_scope_with_lazy_variables(const sw_scope* scope, const sw_lazy_tracker* tracker,
                                              sw_scope** out);

/* How many variables are waiting. */
SW_API sw_error* sw_lazy_tracker_num_waiting(const sw_lazy_tracker* tracker, int64_t* out);

/* Initializes them all. One whose initializer fails goes on waiting and holds back no other; the
 * first such error is returned. */
SW_API sw_error* sw_lazy_tracker_initialize_all(const sw_lazy_tracker* tracker,
                                                const sw_scope* scope);

/* Makes a leaf of a tracker. Free `*out` with sw_value_release. */
SW_API sw_error* sw_lazy_tracker_to_value(const sw_lazy_tracker* tracker, sw_value** out);

/* The inverse, or INVALID_ARGUMENT. Free `*out` with sw_lazy_tracker_release. */
SW_API sw_error* sw_lazy_tracker_from_value(const sw_value* value, sw_lazy_tracker** out);

/* Frees a handle. Waiting variables still initialize when touched. */
SW_API void sw_lazy_tracker_release(sw_lazy_tracker* tracker);

#ifdef __cplusplus
}
#endif

#endif /* SHARDWISE_VARIABLE_SCOPE_H_ */
