/* Functions in the caller's language, for replicate, datasets, initializers and the coordinator.
 *
 * Code never travels. Another process finds a function by its name, among those registered there.
 */

#ifndef SHARDWISE_FUNCTION_H_
#define SHARDWISE_FUNCTION_H_

#include "shardwise/base.h"
#include "shardwise/scope.h"
#include "shardwise/value.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Synchronized: the callback may run on several threads at once. */
typedef struct sw_function sw_function;

/* A function's body. `args` is a tuple; or, if there are keyword arguments, a dict of "args" (a
 * tuple) and "kwargs" (a dict). It and `scope`, which is also the thread's own during the call, are
 * borrowed. Return NULL and hand over a result in `*out`, which starts as NULL, meaning none; or
 * hand over an error from sw_error_create. It runs on any thread, with no lock held, and may call
 * the library. It must not unwind. */
typedef sw_error* (*sw_call_fn)(void* user_data, const sw_scope* scope, const sw_value* args,
                                sw_value** out);

/* Hands over in `*out` what a loader needs to make the function again: any value but none, such as
 * its code as bytes and the variables that it uses. It runs on any thread, with no lock held, when
 * the function first travels. */
typedef sw_error* (*sw_serialize_fn)(void* user_data, sw_value** out);

/* Makes a function that calls `call(user_data, ...)`. It travels by `name`, or not at all if that
 * is empty. `release` may be NULL. Free `*out` with sw_function_release. */
SW_API sw_error* sw_function_create(const char* name, size_t name_size, sw_call_fn call,
                                    void* user_data, sw_release_fn release, sw_function** out);

/* The same for a language that can serialize closures. The other process calls its function named
 * `loader` with the serialized value, and that returns the function. */
SW_API sw_error* sw_function_create_serializable(const char* loader, size_t loader_size,
                                                 sw_call_fn call, sw_serialize_fn serialize,
                                                 void* user_data, sw_release_fn release,
                                                 sw_function** out);

/* Refers to whatever is registered as `name` in the process where it is called. Free `*out` with
 * sw_function_release. */
SW_API sw_error* sw_function_from_name(const char* name, size_t name_size, sw_function** out);

/* Registers `function` under `name` for this process, in place of any other; NULL removes the name.
 * The registry keeps its own reference. INVALID_ARGUMENT for an empty name. Any thread. */
SW_API sw_error* sw_register_function(const char* name, size_t name_size,
                                      const sw_function* function);

/* Calls a function on this thread, and gives its result or error. `args` may be NULL for none.
 * NOT_FOUND for a name that is not registered. Free `*out` with sw_value_release. */
SW_API sw_error* sw_function_call(const sw_function* function, const sw_scope* scope,
                                  const sw_value* args, sw_value** out);

/* The name by which it travels, borrowed and NUL-terminated; "" if it has none. */
SW_API const char* sw_function_name(const sw_function* function);

/* Makes a leaf of a function. Free `*out` with sw_value_release. */
SW_API sw_error* sw_function_to_value(const sw_function* function, sw_value** out);

/* The inverse, or INVALID_ARGUMENT. Free `*out` with sw_function_release. */
SW_API sw_error* sw_function_from_value(const sw_value* value, sw_function** out);

/* Frees a handle. `release(user_data)` runs when nothing else holds the function. */
SW_API void sw_function_release(sw_function* function);

#ifdef __cplusplus
}
#endif

#endif /* SHARDWISE_FUNCTION_H_ */
