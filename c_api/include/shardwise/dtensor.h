/* Distributed tensors: arrays whose shards lie on the devices of a mesh.
 *
 *   const int64_t shape[] = {8, 8};
 *   sw_mesh* mesh;
 *   sw_layout *by_rows, *by_columns;
 *   sw_tensor *array, *whole;
 *   sw_dtensor *rows, *columns;
 *   sw_error* error = sw_mesh_parse("x=2", 3, &mesh);
 *   if (!error) error = sw_layout_parse(mesh, "x,-", 3, SW_SPLIT_EVEN, &by_rows);
 *   if (!error) error = sw_layout_parse(mesh, "-,x", 3, SW_SPLIT_EVEN, &by_columns);
 *   if (!error) error = sw_tensor_create(SW_DTYPE_FLOAT32, shape, 2, NULL, 0, &array);
 *   if (!error) error = sw_dtensor_from_array(array, by_rows, 0, &rows);
 *   if (!error) error = sw_dtensor_relayout(rows, NULL, by_columns, 0, &columns);
 *   if (!error) error = sw_dtensor_to_array(columns, NULL, &whole);
 *
 * Input tensors may have any dtype and strides. A shape that a layout cannot hold is
 * INVALID_ARGUMENT. A NULL `scope` is the calling thread's.
 *
 * A function marked collective is so only if a mesh is on a group (group.h). Every rank of the
 * group then calls it, with or without a shard, and it fails on all ranks or on none. Ranks that
 * disagree on a dtype, shape or layout get INVALID_ARGUMENT. */

#ifndef SHARDWISE_DTENSOR_H_
#define SHARDWISE_DTENSOR_H_

#include "shardwise/base.h"
#include "shardwise/layout.h"
#include "shardwise/scope.h"
#include "shardwise/tensor.h"
#include "shardwise/value.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Gives a list of tensors: a copy of the shard of `array` for every position of the mesh, local or
 * not. Free `*out` with sw_value_release. Any thread. */
SW_API sw_error* sw_tensor_unpack(const sw_tensor* array, const sw_layout* layout, sw_value** out);

/* The inverse, in new memory. Among replicas that differ, the last wins. With `rank` 0 the whole
 * array's shape is worked out from the parts; where they do not determine it, give `shape`.
 * INVALID_ARGUMENT unless there is a part for every position, of one dtype and of shapes that fit
 * the layout. Free `*out` with sw_tensor_release. Any thread. */
SW_API sw_error* sw_tensor_join(const sw_tensor* const* parts, size_t count,
                                const sw_layout* layout, const int64_t* shape, size_t rank,
                                sw_tensor** out);

/* Has a component for each local position of its mesh, in rising order of position. Immutable: the
 * library never writes to a component. */
typedef struct sw_dtensor sw_dtensor;

/* Copies the local shards of `array` to their devices. With `make_sparse`, keeps only the elements
 * that are not zero; a scalar is then INVALID_ARGUMENT. NOT_FOUND if a device has no back end.
 * Collective. Free `*out` with sw_dtensor_release. */
SW_API sw_error* sw_dtensor_from_array(const sw_tensor* array, const sw_layout* layout,
                                       uint8_t make_sparse, sw_dtensor** out);

/* Makes a tensor of `parts`, one for each local position. Host devices share the parts' memory, and
 * others copy it. `shape` is as for sw_tensor_join. INVALID_ARGUMENT if the parts do not fit.
 * Collective. Free `*out` with sw_dtensor_release. */
SW_API sw_error* sw_dtensor_from_parts(const sw_tensor* const* parts, size_t count,
                                       const sw_layout* layout, const int64_t* shape, size_t rank,
                                       sw_dtensor** out);

/* Gives the whole array, dense, in new host memory. Partial values are combined, and among replicas
 * the last wins. FAILED_PRECONDITION if a shard is in another process and the mesh has no group.
 * Collective: every rank gets the array. Free `*out` with sw_tensor_release. */
SW_API sw_error* sw_dtensor_to_array(const sw_dtensor* tensor, const sw_scope* scope,
                                     sw_tensor** out);

/* Gives the same array in new memory, on any layout and mesh, with errors as above. Between ranks a
 * process uses at most `staging_bytes` beyond its shards; 0 means 16 MiB. Collective. Free `*out`
 * with sw_dtensor_release. */
SW_API sw_error* sw_dtensor_relayout(const sw_dtensor* tensor, const sw_scope* scope,
                                     const sw_layout* layout, int64_t staging_bytes,
                                     sw_dtensor** out);

/* Frees a handle. Components that were handed out stay valid. */
SW_API void sw_dtensor_release(sw_dtensor* tensor);

/* The element type. */
SW_API sw_dtype sw_dtensor_dtype(const sw_dtensor* tensor);

/* The extents of the whole array, borrowed. `out_rank` may be NULL. */
SW_API const int64_t* sw_dtensor_shape(const sw_dtensor* tensor, size_t* out_rank);

/* Gives the layout. Free `*out` with sw_layout_release. */
SW_API sw_error* sw_dtensor_layout(const sw_dtensor* tensor, sw_layout** out);

/* Whether only the elements that are not zero are stored. */
SW_API uint8_t sw_dtensor_is_sparse(const sw_dtensor* tensor);

/* The number of components in this process. */
SW_API size_t sw_dtensor_num_components(const sw_dtensor* tensor);

/* Gives a component in host memory: its own elements if it is dense and on a host device, else a
 * dense copy. OUT_OF_RANGE for a bad index. Free `*out` with sw_tensor_release. */
SW_API sw_error* sw_dtensor_component(const sw_dtensor* tensor, const sw_scope* scope, size_t index,
                                      sw_tensor** out);

/* Gives a list of all components, likewise, with downloads overlapped. Free `*out` with
 * sw_value_release. */
SW_API sw_error* sw_dtensor_components(const sw_dtensor* tensor, const sw_scope* scope,
                                       sw_value** out);

/* Gives a component of a sparse tensor as a dict: "indices" (int64 [count, rank], within the
 * component, in row-major order), "values" ([count]) and "dense_shape" (a tuple of integers).
 * FAILED_PRECONDITION for a dense tensor, OUT_OF_RANGE for a bad index. Free `*out` with
 * sw_value_release. */
SW_API sw_error* sw_dtensor_sparse_component(const sw_dtensor* tensor, const sw_scope* scope,
                                             size_t index, sw_value** out);

/* Makes a leaf that holds the tensor. Free `*out` with sw_value_release. */
SW_API sw_error* sw_dtensor_to_value(const sw_dtensor* tensor, sw_value** out);

/* The tensor that a leaf holds, or INVALID_ARGUMENT. Free `*out` with sw_dtensor_release. */
SW_API sw_error* sw_dtensor_from_value(const sw_value* value, sw_dtensor** out);

#ifdef __cplusplus
}
#endif

#endif /* SHARDWISE_DTENSOR_H_ */
