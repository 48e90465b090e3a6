/* Meshes and layouts in the words of JAX and PyTorch, as those print them.
 *
 *   const int64_t shape[] = {8, -1};
 *   sw_mesh* mesh;
 *   sw_layout* layout;
 *   sw_error* error = sw_mesh_parse("x=2", 3, &mesh);
 *   if (!error) error = sw_layout_from_jax(mesh, "P('x')", 6, shape, 2, &layout);
 *
 * A mesh's text holds its grid alone, so one that is read from text is on CPU:0, CPU:1 and so on.
 * In a `shape`, -1 is an extent that is not known. Bad text, and whatever the other side cannot
 * express, is INVALID_ARGUMENT, and the message says why. Text comes back as a string. Free each
 * `*out` with its type's release function. Any thread. */

#ifndef SHARDWISE_INTEROP_H_
#define SHARDWISE_INTEROP_H_

#include "shardwise/base.h"
#include "shardwise/layout.h"
#include "shardwise/mesh.h"
#include "shardwise/value.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Reads a JAX mesh, such as "Mesh('x': 2, 'y': 4)". Options after the dimensions are ignored. */
SW_API sw_error* sw_mesh_from_jax(const char* text, size_t text_size, sw_mesh** out);

/* Gives that text. */
SW_API sw_error* sw_mesh_to_jax(const sw_mesh* mesh, sw_value** out);

/* Reads a PartitionSpec, such as "PartitionSpec(('x', 'y'), None)" or "P('x', unreduced={'y'})".
 * The axes that it leaves out are unsharded. */
SW_API sw_error* sw_layout_from_jax(const sw_mesh* mesh, const char* text, size_t text_size,
                                    const int64_t* shape, size_t rank, sw_layout** out);

/* Gives a PartitionSpec. JAX splits only evenly, so an axis with a split rule, sizes or segments
 * needs a known extent, which it must cut as JAX would. */
SW_API sw_error* sw_layout_to_jax(const sw_layout* layout, const int64_t* shape, size_t rank,
                                  sw_value** out);

/* Reads a PyTorch mesh, such as "DeviceMesh((dp=2, tp=4), 'cpu', stride=(4, 1))". Dimensions
 * without names become dim0, dim1 and so on. What follows the dimensions is ignored. */
SW_API sw_error* sw_mesh_from_torch(const char* text, size_t text_size, sw_mesh** out);

/* Gives that text. */
SW_API sw_error* sw_mesh_to_torch(const sw_mesh* mesh, sw_value** out);

/* Reads placements, one for each mesh dimension, such as "(Shard(dim=0), Partial(sum))",
 * "[S(0), R]" or "(_StridedShard(dim=0, sf=4), Shard(dim=0))". An axis gets the rule SW_SPLIT_CEIL
 * unless it is known to divide evenly. A strided one must divide evenly. */
SW_API sw_error* sw_layout_from_torch(const sw_mesh* mesh, const char* text, size_t text_size,
                                      const int64_t* shape, size_t rank, sw_layout** out);

/* Gives placements. An axis whose rule is not PyTorch's needs a known extent, which it must cut as
 * PyTorch would. */
SW_API sw_error* sw_layout_to_torch(const sw_layout* layout, const int64_t* shape, size_t rank,
                                    sw_value** out);

#ifdef __cplusplus
}
#endif

#endif /* SHARDWISE_INTEROP_H_ */
