/* Layouts: which elements of an array each position of a mesh holds.
 *
 *   sw_mesh* mesh;
 *   sw_layout* layout;
 *   sw_error* error = sw_mesh_parse("x=2", 3, &mesh);
 *   if (!error) error = sw_layout_parse(mesh, "x~ceil,-", 8, SW_SPLIT_EVEN, &layout);
 *
 * Shapes, offsets and extents count elements. Every error here is INVALID_ARGUMENT, except that a
 * text or wire form of a newer version is UNIMPLEMENTED. Free each `*out` with its type's release
 * function. */

#ifndef SHARDWISE_LAYOUT_H_
#define SHARDWISE_LAYOUT_H_

#include "shardwise/base.h"
#include "shardwise/mesh.h"
#include "shardwise/value.h"

#ifdef __cplusplus
extern "C" {
#endif

/* What to do when an axis does not divide evenly. */
typedef int32_t sw_split;
enum {
  SW_SPLIT_EVEN = 0,      /* Refuse. */
  SW_SPLIT_CEIL = 1,      /* 10 over 4 is 3,3,3,1. Nests per dimension: 3,2,3,2 over 2x2. */
  SW_SPLIT_BALANCED = 2,  /* 10 over 4 is 3,3,2,2. */
  SW_SPLIT_REPLICATE = 3, /* Even, but 2 units over 4 shards go to shards 0,1 and 2,3. */
  SW_SPLIT_GROUPED = 4    /* Balanced, but a segment's units are scaled by its ratio. Since 1.1. */
};

/* The rule named "even", "ceil", "balanced", "replicate" or "grouped". Any thread. */
SW_API sw_error* sw_split_from_name(const char* name, size_t name_size, sw_split* out);

/* How arrays combine: the terms of a partial value (SUM, MIN or MAX), or a collective's inputs.
 * Integers wrap, and their mean truncates. Booleans have only MIN and MAX. */
typedef int32_t sw_reduction;
enum {
  SW_REDUCTION_NONE = 0,
  SW_REDUCTION_SUM = 1,
  SW_REDUCTION_MIN = 2,
  SW_REDUCTION_MAX = 3,
  SW_REDUCTION_PRODUCT = 4,
  SW_REDUCTION_MEAN = 5
};

/* Immutable. */
typedef struct sw_layout sw_layout;

/* Makes a layout as TensorFlow does. Each spec is a mesh dimension, "unsharded", or one of the
 * placeholders "match" and "any". `spec_sizes` may be NULL if the specs are NUL-terminated. */
SW_API sw_error* sw_layout_create(const sw_mesh* mesh, const char* const* specs,
                                  const size_t* spec_sizes, size_t rank, sw_layout** out);

/* Makes any layout from a SPEC, which has one entry per axis, separated by commas: "-" (unsharded),
 * "tp" or "dp+tp", followed by any of "[7:3]" (sizes), "@2:1:1" (segments), "/128" (units) and
 * "~ceil" (a split rule). It may end with ";sum:dp" (or min, max) for a partial value.
 * `default_split` is for the axes that state neither a rule nor sizes. */
SW_API sw_error* sw_layout_parse(const sw_mesh* mesh, const char* spec, size_t spec_size,
                                 sw_split default_split, sw_layout** out);

/* Gives the layout's SPEC, as a string. */
SW_API sw_error* sw_layout_format(const sw_layout* layout, sw_value** out);

/* Makes any layout from a dict. Only "specs" is required, and none stands for a default.
 *
 *   "specs"     per axis: none, a mesh dimension, or a tuple of them, major first
 *   "split"     per axis: a rule's name
 *   "sizes"     per axis: a tuple with each shard's extent
 *   "segments"  per axis: a tuple of ratios
 *   "units"     per axis: an integer
 *   "partial"   a dict from mesh dimension to "sum", "min" or "max", the same for all
 *   "parted"    a boolean
 *
 * Lists may stand for tuples. */
SW_API sw_error* sw_layout_from_description(const sw_mesh* mesh, const sw_value* description,
                                            sw_layout** out);

/* Gives that dict, with every key. */
SW_API sw_error* sw_layout_describe(const sw_layout* layout, sw_value** out);

/* Makes a layout with `rank` unsharded axes. */
SW_API sw_error* sw_layout_create_replicated(const sw_mesh* mesh, size_t rank, sw_layout** out);

/* Makes a layout that shards one axis, which may count from the end, over one dimension. */
SW_API sw_error* sw_layout_create_batch_sharded(const sw_mesh* mesh, const char* dim_name,
                                                size_t dim_name_size, size_t rank, int64_t axis,
                                                sw_layout** out);

/* Makes the layout of a whole array, of any rank, on one device. It has rank 0 and one position. */
SW_API sw_error* sw_layout_create_single_device(const char* device, size_t device_size,
                                                sw_layout** out);

/* Reads the text form. */
SW_API sw_error* sw_layout_from_string(const char* text, size_t text_size, sw_layout** out);

/* Gives the text form, as a string. It is TensorFlow's unless the layout is extended. */
SW_API sw_error* sw_layout_to_string(const sw_layout* layout, sw_value** out);

/* Reads a serialized LayoutProto. */
SW_API sw_error* sw_layout_from_proto(const void* data, size_t data_size, sw_layout** out);

/* Gives a serialized LayoutProto, as bytes. They are TensorFlow's unless the layout is extended. */
SW_API sw_error* sw_layout_to_proto(const sw_layout* layout, sw_value** out);

/* Makes the same layout with TensorFlow's "parted" type. */
SW_API sw_error* sw_layout_to_parted(const sw_layout* layout, sw_layout** out);

/* Makes the layout without some axes, which may count from the end. */
SW_API sw_error* sw_layout_delete_axes(const sw_layout* layout, const int64_t* axes,
                                       size_t num_axes, sw_layout** out);

/* Makes the same layout on another mesh, which must have the dimensions that it uses. */
SW_API sw_error* sw_layout_with_mesh(const sw_layout* layout, const sw_mesh* mesh, sw_layout** out);

/* Makes another handle to the same layout, which is how to keep a borrowed one. */
SW_API sw_error* sw_layout_share(const sw_layout* layout, sw_layout** out);

/* Frees a handle. */
SW_API void sw_layout_release(sw_layout* layout);

/* Whether both have equal descriptions and meshes. */
SW_API uint8_t sw_layout_equal(const sw_layout* layout, const sw_layout* other);

/* A number that equal layouts share. It may change between releases. */
SW_API int64_t sw_layout_hash(const sw_layout* layout);

/* The mesh, borrowed. */
SW_API const sw_mesh* sw_layout_mesh(const sw_layout* layout);

/* The number of axes. */
SW_API size_t sw_layout_rank(const sw_layout* layout);

/* The number of positions: the mesh's size, or 1 for a single-device layout. */
SW_API int64_t sw_layout_num_positions(const sw_layout* layout);

/* How the positions' terms combine, or SW_REDUCTION_NONE. */
SW_API sw_reduction sw_layout_partial_reduction(const sw_layout* layout);

/* Whether every position holds the whole value. False for a single-device layout. */
SW_API uint8_t sw_layout_is_fully_replicated(const sw_layout* layout);

/* Whether it is a single-device layout. */
SW_API uint8_t sw_layout_is_single_device(const sw_layout* layout);

/* Whether it uses something that TensorFlow cannot express. */
SW_API uint8_t sw_layout_is_extended(const sw_layout* layout);

/* Gives the number of shards along an axis, which may count from the end. */
SW_API sw_error* sw_layout_num_shards(const sw_layout* layout, int64_t axis, int64_t* out);

/* Gives a list with a tuple for each position: the index of its shard along each axis. */
SW_API sw_error* sw_layout_offset_to_shard(const sw_layout* layout, sw_value** out);

/* Gives the rank of such a tuple in row-major order. */
SW_API sw_error* sw_layout_shard_number(const sw_layout* layout, const int64_t* indices,
                                        size_t rank, int64_t* out);

/* Gives, as a tuple, the shape of the local array at `position`. An extent of -1 stays. */
SW_API sw_error* sw_layout_local_shape(const sw_layout* layout, const int64_t* shape, size_t rank,
                                       int64_t position, sw_value** out);

/* Gives, as a tuple, the shape that every local array has; an error if they differ. */
SW_API sw_error* sw_layout_uniform_local_shape(const sw_layout* layout, const int64_t* shape,
                                               size_t rank, sw_value** out);

/* Gives, as a tuple, the shape of the whole array. `local_shapes` is a tuple or list of shapes: one
 * that all positions have (-1 stays), or one for each. An error if no array fits, or several do. */
SW_API sw_error* sw_layout_global_shape(const sw_layout* layout, const sw_value* local_shapes,
                                        sw_value** out);

/* The rectangular parts of an array that one position holds, in row-major order. They tile its
 * local array; an empty shard has none. Immutable. */
typedef struct sw_box_list sw_box_list;

/* Lists the boxes of `position`. */
SW_API sw_error* sw_layout_boxes(const sw_layout* layout, const int64_t* shape, size_t rank,
                                 int64_t position, sw_box_list** out);

/* Frees a list. */
SW_API void sw_box_list_release(sw_box_list* list);

/* The number of boxes. */
SW_API size_t sw_box_list_count(const sw_box_list* list);

/* Where a box starts in the whole array: one number per axis, borrowed; NULL past the end. */
SW_API const int64_t* sw_box_list_offset(const sw_box_list* list, size_t index);

/* Its extents, likewise. None is zero. */
SW_API const int64_t* sw_box_list_extents(const sw_box_list* list, size_t index);

/* Where it starts in the local array, likewise. */
SW_API const int64_t* sw_box_list_local_offset(const sw_box_list* list, size_t index);

/* Gives all boxes at once: a list of tuples (offset, extents, local offset), each a tuple. */
SW_API sw_error* sw_box_list_describe(const sw_box_list* list, sw_value** out);

/* The pictures that a layout can draw. */
typedef int32_t sw_picture;
enum {
  SW_PICTURE_TEXT = 0,       /* A grid of box-drawing characters. */
  SW_PICTURE_COLOR_TEXT = 1, /* The same, with ANSI colours. */
  SW_PICTURE_SVG = 2
};

/* Gives, as a string, a picture of which positions hold which part of an array of `shape`. */
SW_API sw_error* sw_layout_draw(const sw_layout* layout, const int64_t* shape, size_t rank,
                                sw_picture picture, sw_value** out);

/* Gives, as a tuple, a small shape that the layout can hold, for drawing it without an array. */
SW_API sw_error* sw_layout_example_shape(const sw_layout* layout, sw_value** out);

#ifdef __cplusplus
}
#endif

#endif /* SHARDWISE_LAYOUT_H_ */
