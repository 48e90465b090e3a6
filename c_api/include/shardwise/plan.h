/* Reshard plans: the copies that take an array from one layout to another, as plain data. A plan
 * touches no memory, so a framework can run it on its own buffers.
 *
 *   const int64_t shape[] = {8, 8};
 *   sw_mesh* mesh;
 *   sw_layout *rows, *columns;
 *   sw_plan* plan;
 *   sw_transfer_list* list;
 *   sw_error* error = sw_mesh_parse("x=2", 3, &mesh);
 *   if (!error) error = sw_layout_parse(mesh, "x,-", 3, SW_SPLIT_EVEN, &rows);
 *   if (!error) error = sw_layout_parse(mesh, "-,x", 3, SW_SPLIT_EVEN, &columns);
 *   if (!error) error = sw_plan_create(shape, 2, rows, columns, &plan);
 *   if (!error) error = sw_plan_incoming(plan, 1, &list);
 *
 * Each element of each target shard is written by exactly one copy, from the target's own device if
 * that holds it. Every process computes the same plan, and every list is in the same order: by
 * target, then by term of a partial source, then row-major by offset. Shapes, offsets and extents
 * count elements. Free each `*out` with its type's release function. */

#ifndef SHARDWISE_PLAN_H_
#define SHARDWISE_PLAN_H_

#include "shardwise/base.h"
#include "shardwise/layout.h"
#include "shardwise/value.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Immutable. */
typedef struct sw_plan sw_plan;

/* Plans the move of an array of `shape`, in time linear in the number of positions. The meshes may
 * differ. A NULL layout is an ordinary array: one position, on no mesh's device. INVALID_ARGUMENT
 * if a layout cannot hold the shape. */
SW_API sw_error* sw_plan_create(const int64_t* shape, size_t rank, const sw_layout* source,
                                const sw_layout* target, sw_plan** out);

/* Frees a plan. */
SW_API void sw_plan_release(sw_plan* plan);

/* The array's shape, borrowed. `out_rank` may be NULL. */
SW_API const int64_t* sw_plan_shape(const sw_plan* plan, size_t* out_rank);

/* The source layout, borrowed. */
SW_API const sw_layout* sw_plan_source(const sw_plan* plan);

/* The target layout, borrowed. */
SW_API const sw_layout* sw_plan_target(const sw_plan* plan);

/* The number of transfers in all. */
SW_API int64_t sw_plan_num_transfers(const sw_plan* plan);

/* Whether a target position gets no transfers and must be filled with zeros: it is a spare term of
 * a partial sum. */
SW_API uint8_t sw_plan_is_zero_filled(const sw_plan* plan, int64_t target);

/* Gives the cost for elements of `element_size` bytes, without listing any transfer: the bytes
 * copied within devices, those sent between devices, and the most that one device holds in source
 * and target shards. OUT_OF_RANGE if a total passes 2^63-1. */
SW_API sw_error* sw_plan_cost(const sw_plan* plan, int64_t element_size, int64_t* out_bytes_kept,
                              int64_t* out_bytes_moved, int64_t* out_peak_bytes);

/* Checks every transfer against the layouts' boxes. A failure is INTERNAL. */
SW_API sw_error* sw_plan_validate(const sw_plan* plan);

/* Some of a plan's transfers, each one box to move. Immutable. A list of more than 4,194,304 is
 * refused with RESOURCE_EXHAUSTED. An accessor returns zero or NULL past the end. */
typedef struct sw_transfer_list sw_transfer_list;

/* Lists every transfer. */
SW_API sw_error* sw_plan_transfers(const sw_plan* plan, sw_transfer_list** out);

/* Lists what a position of the target mesh receives, in time linear in that. */
SW_API sw_error* sw_plan_incoming(const sw_plan* plan, int64_t target, sw_transfer_list** out);

/* Lists what a position of the source mesh sends, likewise. */
SW_API sw_error* sw_plan_outgoing(const sw_plan* plan, int64_t source, sw_transfer_list** out);

/* Lists what `position` sends or receives, each transfer once. It must be in one of the meshes. */
SW_API sw_error* sw_plan_transfers_of(const sw_plan* plan, int64_t position,
                                      sw_transfer_list** out);

/* Frees a list. */
SW_API void sw_transfer_list_release(sw_transfer_list* list);

/* The number of transfers. */
SW_API size_t sw_transfer_list_count(const sw_transfer_list* list);

/* A transfer's position in the source mesh. */
SW_API int64_t sw_transfer_list_source(const sw_transfer_list* list, size_t index);

/* Its position in the target mesh. */
SW_API int64_t sw_transfer_list_target(const sw_transfer_list* list, size_t index);

/* Where its box starts in the whole array: one number per axis, borrowed. */
SW_API const int64_t* sw_transfer_list_offset(const sw_transfer_list* list, size_t index);

/* Where it starts in the source's local array, likewise. */
SW_API const int64_t* sw_transfer_list_source_offset(const sw_transfer_list* list, size_t index);

/* Where it starts in the target's local array, likewise. */
SW_API const int64_t* sw_transfer_list_target_offset(const sw_transfer_list* list, size_t index);

/* Its extents, likewise. None is zero. */
SW_API const int64_t* sw_transfer_list_extents(const sw_transfer_list* list, size_t index);

/* SW_REDUCTION_NONE to copy the box. Anything else, which needs a partial source, combines it with
 * what an earlier transfer of the same box left in the target. */
SW_API sw_reduction sw_transfer_list_op(const sw_transfer_list* list, size_t index);

/* Whether both of its positions are on one device. */
SW_API uint8_t sw_transfer_list_same_device(const sw_transfer_list* list, size_t index);

/* Gives all transfers at once: a list of tuples (source, target, source offset, target offset,
 * extents, offset, op, same device), where the op is none, "sum", "min" or "max". */
SW_API sw_error* sw_transfer_list_describe(const sw_transfer_list* list, sw_value** out);

#ifdef __cplusplus
}
#endif

#endif /* SHARDWISE_PLAN_H_ */
