/* Groups of processes, and meshes that span them.
 *
 *   sw_group* world;
 *   sw_mesh *mesh, *spanning;
 *   sw_error* error = sw_mesh_parse("x=2", 3, &mesh);
 *   if (!error) error = sw_mpi_world(NULL, 0, &world);
 *   if (!error) error = sw_mesh_create_on_group(mesh, world, NULL, 0, &spanning);
 *
 * On such a mesh each rank holds only its own shards, and operations that move data are collective:
 * every rank of the group calls them, in the same order, even a rank that holds no shard. They
 * block until all have. Ranks that disagree get INVALID_ARGUMENT, and a failure on one rank is
 * reported on all. Free each group with sw_group_release. */

#ifndef SHARDWISE_GROUP_H_
#define SHARDWISE_GROUP_H_

#include "shardwise/base.h"
#include "shardwise/function.h"
#include "shardwise/mesh.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The handle is immutable. Collective operations on a group are for one caller at a time. */
typedef struct sw_group sw_group;

/* Gives the group of all ranks of this MPI job: the same group each time. The first call is
 * collective. It loads MPI, and unless the program has initialized it, does so and finalizes it at
 * exit. Once a rank exits, operations that wait for it are UNAVAILABLE.
 *
 * The MPI library is the one that the process has loaded; or else the file named by the
 * environment's SHARDWISE_MPI_LIBRARY; or else it is looked for in `library_folder` (which may be
 * empty), beside the mpiexec on PATH, and on the system's path. FAILED_PRECONDITION says what to
 * install. */
SW_API sw_error* sw_mpi_world(const char* library_folder, size_t library_folder_size,
                              sw_group** out);

/* Makes a group of a communicator's ranks, and is collective over them. `comm_address` points to
 * an MPI_Comm, which is duplicated and stays the caller's. FAILED_PRECONDITION for MPI_COMM_NULL,
 * an intercommunicator, or an MPI with neither the standard ABI nor MPICH's. */
SW_API sw_error* sw_group_from_mpi_comm(const void* comm_address, sw_group** out);

/* Makes a group on the caller's own engine. `all_to_all` is called, on the thread of the operation
 * that needs it, with (receive, send, receive_sizes, send_sizes): two uint8 vectors, and two lists
 * of `size` integers that cut them into consecutive runs, one for each rank. It fills `receive`.
 * Once it fails, so does every later operation. INVALID_ARGUMENT unless 0 <= rank < size. */
SW_API sw_error* sw_group_create(int32_t rank, int32_t size, const sw_function* all_to_all,
                                 sw_group** out);

/* This process's number in the group. */
SW_API int32_t sw_group_rank(const sw_group* group);

/* The number of ranks. */
SW_API int32_t sw_group_size(const sw_group* group);

/* Waits until every rank has called it. */
SW_API sw_error* sw_group_barrier(const sw_group* group);

/* Takes the place of a collective call that this rank cannot make, as when its input could not be
 * read, so that no rank waits for it. The other ranks' call, and this one, return the failure of
 * the lowest rank that had one, naming that rank. The group can then be used again. `failure` stays
 * the caller's. */
SW_API sw_error* sw_group_fail(const sw_group* group, const sw_error* failure);

/* A count that rises with each collective call that reaches the other ranks. If a call has failed
 * and left it unchanged, they have not heard of it, and sw_group_fail tells them. Any thread. */
SW_API uint64_t sw_group_exchange_count(const sw_group* group);

/* Frees a handle. Meshes on the group keep it alive. */
SW_API void sw_group_release(sw_group* group);

/* Makes a mesh with the name and dimensions of `mesh`, a host mesh, that spans `ranks` of `group`,
 * or all of them if `num_ranks` is 0. Each gets an equal run of consecutive positions, in the order
 * listed. Not collective. INVALID_ARGUMENT for a repeated or unknown rank, or if the number of
 * ranks does not divide the mesh's size. Free `*out` with sw_mesh_release. */
SW_API sw_error* sw_mesh_create_on_group(const sw_mesh* mesh, const sw_group* group,
                                         const int32_t* ranks, size_t num_ranks, sw_mesh** out);

/* Gives the group that a mesh is on, or NULL if it is on none. */
SW_API sw_error* sw_mesh_group(const sw_mesh* mesh, sw_group** out);

/* Gives the rank that holds a position, which is 0 if the mesh is on no group. */
SW_API sw_error* sw_mesh_rank_of_position(const sw_mesh* mesh, int64_t position, int32_t* out);

#ifdef __cplusplus
}
#endif

#endif /* SHARDWISE_GROUP_H_ */
