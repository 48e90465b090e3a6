/* Device names, and meshes: grids of devices with named dimensions.
 *
 *   sw_mesh* mesh;
 *   sw_error* error = sw_mesh_parse("x=2,y=4", 7, &mesh);
 *
 * A position numbers a mesh's cells in row-major order, from 0. Every error here is
 * INVALID_ARGUMENT. Free each `*out` with sw_mesh_release or sw_value_release. An array of strings
 * comes with an array of their sizes, which may be NULL if they are NUL-terminated. */

#ifndef SHARDWISE_MESH_H_
#define SHARDWISE_MESH_H_

#include "shardwise/base.h"
#include "shardwise/value.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Gives a device name's parts as a dict of "job", "replica", "task", "type" and "index", each none
 * if it is absent, and "name", the parts printed in that order. Any thread. */
SW_API sw_error* sw_device_name_parse(const char* name, size_t name_size, sw_value** out);

/* Gives, as a string, `default_name` and then `name` laid part by part over
 * "/job:localhost/replica:0/task:0/device:CPU:0". Either may be empty. Any thread. */
SW_API sw_error* sw_device_name_canonicalize(const char* name, size_t name_size,
                                             const char* default_name, size_t default_name_size,
                                             sw_value** out);

/* Immutable. Its devices are only names: no back end need exist for them. */
typedef struct sw_mesh sw_mesh;

/* Makes a mesh whose positions are all local. It has 1 to 32 dimensions and at most 1,048,576
 * positions. `devices` is by position; none means CPU:0, CPU:1 and so on. `name` may be empty. */
SW_API sw_error* sw_mesh_create(const char* const* dim_names, const size_t* dim_name_sizes,
                                const int64_t* shape, size_t rank, const char* const* devices,
                                const size_t* device_sizes, size_t num_devices, const char* name,
                                size_t name_size, sw_mesh** out);

/* The fields of a TensorFlow mesh, other than its dimensions. Device names are NUL-terminated. */
typedef struct sw_mesh_options {
  size_t struct_size;
  const char* name;
  size_t name_size;
  const int64_t* global_ids; /* Rising by 1 from any start. None means from 0. */
  size_t num_global_ids;
  const int64_t* local_ids; /* The global ids that this process holds, */
  size_t num_local_ids;
  const char* const* local_devices; /* and their devices, in the same order. */
  size_t num_local_devices;
  const char* const* global_devices; /* By position. Optional if there are local devices. */
  size_t num_global_devices;
  uint8_t use_xla_spmd;
  uint8_t reserved[7];
} sw_mesh_options;

/* Makes a mesh of which this process may hold any part, or none. */
SW_API sw_error* sw_mesh_create_with_options(const char* const* dim_names,
                                             const size_t* dim_name_sizes, const int64_t* shape,
                                             size_t rank, const sw_mesh_options* options,
                                             sw_mesh** out);

/* Makes a mesh on CPU:0, CPU:1 and so on from the short notation, such as "x=2,y=4". */
SW_API sw_error* sw_mesh_parse(const char* text, size_t text_size, sw_mesh** out);

/* Gives the dimensions in the short notation, as a string. */
SW_API sw_error* sw_mesh_format(const sw_mesh* mesh, sw_value** out);

/* Reads TensorFlow's text form. */
SW_API sw_error* sw_mesh_from_string(const char* text, size_t text_size, sw_mesh** out);

/* Gives TensorFlow's text form, as a string. */
SW_API sw_error* sw_mesh_to_string(const sw_mesh* mesh, sw_value** out);

/* Reads a serialized MeshProto. */
SW_API sw_error* sw_mesh_from_proto(const void* data, size_t data_size, sw_mesh** out);

/* Gives a serialized MeshProto, as bytes. */
SW_API sw_error* sw_mesh_to_proto(const sw_mesh* mesh, sw_value** out);

/* Makes the same grid with every device's type changed to CPU, and no name. */
SW_API sw_error* sw_mesh_host_mesh(const sw_mesh* mesh, sw_mesh** out);

/* Makes another handle to the same mesh, which is how to keep a borrowed one. */
SW_API sw_error* sw_mesh_share(const sw_mesh* mesh, sw_mesh** out);

/* Frees a handle. */
SW_API void sw_mesh_release(sw_mesh* mesh);

/* Whether every field is equal, the name too. Devices compare by their canonical names. */
SW_API uint8_t sw_mesh_equal(const sw_mesh* mesh, const sw_mesh* other);

/* A number that equal meshes share. It may change between releases. */
SW_API int64_t sw_mesh_hash(const sw_mesh* mesh);

/* The number of dimensions. */
SW_API size_t sw_mesh_rank(const sw_mesh* mesh);

/* The number of positions. As in TensorFlow, it is 0 for the mesh of a single-device layout, which
 * nevertheless has the position 0. */
SW_API int64_t sw_mesh_size(const sw_mesh* mesh);

/* A dimension's name, borrowed and NUL-terminated; NULL past the end. `out_size` may be NULL. */
SW_API const char* sw_mesh_dim_name(const sw_mesh* mesh, size_t dim, size_t* out_size);

/* A dimension's size; 0 past the end. */
SW_API int64_t sw_mesh_dim_size(const sw_mesh* mesh, size_t dim);

/* The type of every device, such as "CPU", borrowed and NUL-terminated. `out_size` may be NULL. */
SW_API const char* sw_mesh_device_type(const sw_mesh* mesh, size_t* out_size);

/* Whether this process holds no position. */
SW_API uint8_t sw_mesh_is_remote(const sw_mesh* mesh);

/* The positions that this process holds, rising, borrowed. `out_count` may be NULL. */
SW_API const int64_t* sw_mesh_local_positions(const sw_mesh* mesh, size_t* out_count);

/* Gives the canonical name of the device at `position`, as a string, or none if the position is
 * not local and the mesh lists no global devices. */
SW_API sw_error* sw_mesh_device(const sw_mesh* mesh, int64_t position, sw_value** out);

/* Gives a position's coordinate along each dimension, as a tuple. */
SW_API sw_error* sw_mesh_coordinates(const sw_mesh* mesh, int64_t position, sw_value** out);

/* Gives a dict of "name", "dims" (pairs of name and size), "strides", "global_ids", "local_ids",
 * "local_positions", "local_devices", "global_devices" (all tuples), "use_xla_spmd" and
 * "single_device" (a string, or none). Devices are as they were given. */
SW_API sw_error* sw_mesh_describe(const sw_mesh* mesh, sw_value** out);

#ifdef __cplusplus
}
#endif

#endif /* SHARDWISE_MESH_H_ */
