/* Clusters: where a coordinator's workers and parameter servers are, and who may talk to them.
 *
 * A cluster is a list of members that changes as they start, move and leave. It is kept by
 * processes that the library starts here (sw_cluster_start_local), by a launcher
 * (sw_cluster_from_env), or by the caller (sw_cluster_create). Free each cluster with
 * sw_cluster_release. */

#ifndef SHARDWISE_CLUSTER_H_
#define SHARDWISE_CLUSTER_H_

#include "shardwise/base.h"
#include "shardwise/value.h"

#ifdef __cplusplus
extern "C" {
#endif

/* What a process does in a cluster. */
typedef int32_t sw_role;
enum {
  SW_ROLE_FROM_ENV = 0, /* Whatever its launcher or local cluster says. */
  SW_ROLE_WORKER = 1,
  SW_ROLE_PARAMETER_SERVER = 2,
  SW_ROLE_COORDINATOR = 3,
  SW_ROLE_EVALUATOR = 4 /* Of TF_CONFIG. It is no member, and reads the job's checkpoints. */
};

/* A server always demands the token. Beyond loopback, both sides also demand TLS, unless
 * `insecure`. With neither a token nor a folder, the environment's SHARDWISE_TOKEN and
 * SHARDWISE_CREDENTIALS are used. */
typedef struct sw_credentials {
  size_t struct_size;
  const char* token; /* A shared secret. It overrides the folder's. */
  size_t token_size;
  const char* folder; /* As sw_credentials_generate makes it. It turns TLS on. */
  size_t folder_size;
  uint8_t insecure; /* Allows any address without TLS, and a server without a token. */
  uint8_t reserved[7];
} sw_credentials;

/* Makes the folder `path`, readable only by this user, with a new token and certificates: "token",
 * "ca.crt", "tls.crt", "tls.key", "client.crt" and "client.key". ALREADY_EXISTS unless it is absent
 * or empty. Any thread. */
SW_API sw_error* sw_credentials_generate(const char* path, size_t path_size);

/* Synchronized. It belongs to the process that made it, and not to a fork. */
typedef struct sw_cluster sw_cluster;

/* Makes a cluster with no members yet. */
SW_API sw_error* sw_cluster_create(const sw_credentials* credentials, sw_cluster** out);

/* Makes the cluster that this process's launcher describes: TF_CONFIG, Slurm or mpiexec.
 * FAILED_PRECONDITION without a launcher, or if this process is not its coordinator. */
SW_API sw_error* sw_cluster_from_env(const sw_credentials* credentials, sw_cluster** out);

/* Gives the role that a launcher has for this process, or SW_ROLE_FROM_ENV if there is no launcher.
 * INVALID_ARGUMENT if its variables are malformed. Any thread. */
SW_API sw_error* sw_role_from_env(sw_role* out);

/* How to start a local cluster. Each command is a program, looked up in PATH, and its arguments,
 * all NUL-terminated. The program calls sw_server_create with SW_ROLE_FROM_ENV. */
typedef struct sw_local_cluster_options {
  size_t struct_size;
  int32_t workers;
  int32_t parameter_servers;
  const char* const* worker_command; /* By default `shardwise serve`. */
  size_t worker_command_count;
  const char* const* parameter_server_command; /* By default the workers' command. */
  size_t parameter_server_command_count;
  const char* const* environment; /* "NAME=VALUE" entries, over this process's own. */
  size_t environment_count;
  uint8_t no_restart; /* Leaves a process that dies dead. */
  uint8_t reserved[7];
} sw_local_cluster_options;

/* Starts servers as child processes on loopback, with a new token, and returns without waiting for
 * them. They are restarted when they die, and end with the cluster or with this process, however it
 * ends. NOT_FOUND if a program does not exist. */
SW_API sw_error* sw_cluster_start_local(const sw_local_cluster_options* options, sw_cluster** out);

/* Waits up to `timeout` seconds (0 polls; negative is for ever), and says whether every member has
 * an address. UNAVAILABLE if a local process ended before it ever served. */
SW_API sw_error* sw_cluster_wait_ready(sw_cluster* cluster, double timeout, uint8_t* out_ready);

/* Gives a list with a dict for each member: "name", "role" ("worker" or "ps"), "address" (empty
 * while it has none) and "pid" (none unless it is a running local process). Free `*out` with
 * sw_value_release. */
SW_API sw_error* sw_cluster_members(const sw_cluster* cluster, sw_value** out);

/* Adds a server that the caller started, or gives the member of that name a new address. An empty
 * address means that it is expected. Parameter servers must be known before a coordinator is made.
 */
SW_API sw_error* sw_cluster_set_member(sw_cluster* cluster, sw_role role, const char* name,
                                       size_t name_size, const char* address, size_t address_size);

/* Starts one more worker of a local cluster, and gives its name as a string, to be freed with
 * sw_value_release. FAILED_PRECONDITION for any other cluster. */
SW_API sw_error* sw_cluster_add_worker(sw_cluster* cluster, sw_value** out);

/* The same for a parameter server. Since 1.1. */
SW_API sw_error* sw_cluster_add_parameter_server(sw_cluster* cluster, sw_value** out);

/* Removes a member for good; the others take over its work. A local process is drained and ends, a
 * parameter server after handing its shards over; this waits, for up to 2 seconds, until it starts
 * no more functions. NOT_FOUND if there is none of that name. */
SW_API sw_error* sw_cluster_remove_member(sw_cluster* cluster, const char* name, size_t name_size);

/* Ends the cluster now, even if a coordinator holds it: local processes are killed and waited for,
 * and those of Slurm or mpiexec are told to drain. It may be called again. */
SW_API void sw_cluster_close(sw_cluster* cluster);

/* Frees a handle. The cluster closes once no coordinator holds it either. */
SW_API void sw_cluster_release(sw_cluster* cluster);

#ifdef __cplusplus
}
#endif

#endif /* SHARDWISE_CLUSTER_H_ */
