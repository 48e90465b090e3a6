/* The processes that a coordinator uses: workers, which run functions, and parameter servers, which
 * hold variables. */

#ifndef SHARDWISE_SERVER_H_
#define SHARDWISE_SERVER_H_

#include "shardwise/base.h"
#include "shardwise/cluster.h"
#include "shardwise/function.h"
#include "shardwise/scope.h"
#include "shardwise/value.h"

#ifdef __cplusplus
extern "C" {
#endif

/* A worker or a parameter server. Synchronized. */
typedef struct sw_server sw_server;

/* Starts listening on `address`, "host:port"; empty means a free port on loopback. With
 * SW_ROLE_FROM_ENV the launcher gives the role and the default address, and is told of the server;
 * FAILED_PRECONDITION if there is none. NULL `credentials` are the environment's. A parameter
 * server works from then on. A worker runs functions only on a thread that is lent to it, through
 * sw_server_run or sw_server_take_task. Free `*out` with sw_server_release. */
SW_API sw_error* sw_server_create(sw_role role, const char* address, size_t address_size,
                                  const sw_credentials* credentials, sw_server** out);

/* Options of sw_server_create_with_options. Since 1.1. */
typedef struct sw_server_options {
  size_t struct_size;
  /* The most bytes of variables, updates, messages and unfetched results that it holds. Work past
   * that is RESOURCE_EXHAUSTED. Default: most of what the machine, the control group and the
   * address space allow. */
  int64_t memory;
} sw_server_options;

/* As sw_server_create. Since 1.1. */
SW_API sw_error* sw_server_create_with_options(sw_role role, const char* address,
                                               size_t address_size,
                                               const sw_credentials* credentials,
                                               const sw_server_options* options, sw_server** out);

/* SW_ROLE_WORKER or SW_ROLE_PARAMETER_SERVER. */
SW_API sw_role sw_server_role(const sw_server* server);

/* The address that was bound, borrowed and NUL-terminated. */
SW_API const char* sw_server_address(const sw_server* server);

/* Serves on this thread for `timeout`, calling registered functions one at a time; a function that
 * is running then is finished first. Returns early, with `*out_stopped` set, once a drain is over.
 */
SW_API sw_error* sw_server_run(sw_server* server, double timeout, uint8_t* out_stopped);

/* Starts an orderly stop, without blocking. A worker finishes its function, and hands back its
 * other tasks and its large results. A parameter server refuses new attempts and sees open ones
 * out. */
SW_API void sw_server_drain(sw_server* server);

/* Whether it was stopped, or a drain is over. */
SW_API uint8_t sw_server_is_stopped(const sw_server* server);

/* Stops at once, waking the threads that wait in it. To a coordinator this is a crash. */
SW_API void sw_server_stop(sw_server* server);

/* Stops it likewise, and frees the handle. */
SW_API void sw_server_release(sw_server* server);

/* Gives the status of the server at `address`, as a dict: "role", "name", "draining", its counters,
 * and under "coordinator" what sw_coordinator_status gives, or none. DEADLINE_EXCEEDED without
 * an answer in `timeout`. Any thread. Free `*out` with sw_value_release.
 *
 * Since 1.1, a member of one of this user's local clusters needs no credentials, and an empty
 * `address` means the only such cluster. `address` may also be a job's folder. That gives "job"
 * (what the folder says), "coordinator" (none unless one is reached), "error" (why not), and
 * "running" (a bool, or none if the credentials do not let it ask). */
SW_API sw_error* sw_query_status(const char* address, size_t address_size,
                                 const sw_credentials* credentials, double timeout, sw_value** out);

/* What a plug-in exports as "sw_plugin_init". It calls sw_register_function for each function. */
typedef sw_error* (*sw_plugin_init_fn)(void);

/* Loads the shared library at `path` for good, and calls its sw_plugin_init. NOT_FOUND if it cannot
 * be loaded or has no such symbol. Any thread. */
SW_API sw_error* sw_load_plugin(const char* path, size_t path_size);

/* One attempt at a function, which the caller runs. One caller at a time. */
typedef struct sw_task sw_task;

/* Waits up to `timeout` for a worker's next task; `*out` is NULL if there is none yet, or the
 * server has stopped. There is none until the last one is finished. Free `*out` with
 * sw_task_release. */
SW_API sw_error* sw_server_take_task(sw_server* server, double timeout, sw_task** out);

/* The function to run, borrowed. Look at its sw_function_name, or pass it to sw_function_call. */
SW_API const sw_function* sw_task_function(const sw_task* task);

/* Its arguments, borrowed, in the form of sw_call_fn's. */
SW_API const sw_value* sw_task_args(const sw_task* task);

/* The scope in which its variables and iterators must be used, borrowed. */
SW_API const sw_scope* sw_task_scope(const sw_task* task);

/* Ends the attempt with `result` (NULL is none), which is copied. Does not block. A result that
 * cannot travel fails the function, not this call. FAILED_PRECONDITION the second time. */
SW_API sw_error* sw_task_finish(sw_task* task, const sw_value* result);

/* Ends the attempt with an error, dropping its updates and draws. Otherwise as sw_task_finish. */
SW_API sw_error* sw_task_fail(sw_task* task, sw_code code, const char* message,
                              size_t message_size);

/* Frees a task. One that was not finished fails with ABORTED. */
SW_API void sw_task_release(sw_task* task);

/* Describes the scheduled function that `scope` is in, as a dict of "worker" (its name), "attempt"
 * (a number) and "cancelled" (nothing that it does will count, so it may as well return); outside
 * one, gives none. Any thread. Free `*out` with sw_value_release. */
SW_API sw_error* sw_current_task(const sw_scope* scope, sw_value** out);

#ifdef __cplusplus
}
#endif

#endif /* SHARDWISE_SERVER_H_ */
