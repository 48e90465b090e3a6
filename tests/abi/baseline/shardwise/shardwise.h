/* Recorded by `tools/abi record`. Do not edit. */
#ifndef SHARDWISE_SHARDWISE_H_
#define SHARDWISE_SHARDWISE_H_
#ifndef SHARDWISE_BASE_H_
#define SHARDWISE_BASE_H_
#include <stddef.h>
#include <stdint.h>
#if defined(__GNUC__)
#define SW_API __attribute__((visibility("default")))
#else
#define SW_API
#endif
#ifdef __cplusplus
extern "C" {
#endif
enum { SW_ABI_MAJOR = 1, SW_ABI_MINOR = 1 };
SW_API void sw_abi_version(int32_t* out_major, int32_t* out_minor);
SW_API const char* sw_version(void);
typedef int32_t sw_code;
enum {
  SW_CODE_OK = 0,
  SW_CODE_CANCELLED = 1,
  SW_CODE_UNKNOWN = 2,
  SW_CODE_INVALID_ARGUMENT = 3,
  SW_CODE_DEADLINE_EXCEEDED = 4,
  SW_CODE_NOT_FOUND = 5,
  SW_CODE_ALREADY_EXISTS = 6,
  SW_CODE_PERMISSION_DENIED = 7,
  SW_CODE_RESOURCE_EXHAUSTED = 8,
  SW_CODE_FAILED_PRECONDITION = 9,
  SW_CODE_ABORTED = 10,
  SW_CODE_OUT_OF_RANGE = 11,
  SW_CODE_UNIMPLEMENTED = 12,
  SW_CODE_INTERNAL = 13,
  SW_CODE_UNAVAILABLE = 14,
  SW_CODE_DATA_LOSS = 15,
  SW_CODE_UNAUTHENTICATED = 16
};
SW_API const char* sw_code_name(sw_code code);
typedef struct sw_error sw_error;
SW_API sw_error* sw_error_create(sw_code code, const char* message, size_t message_size);
SW_API sw_code sw_error_code(const sw_error* error);
SW_API const char* sw_error_message(const sw_error* error);
SW_API void sw_error_release(sw_error* error);
typedef void (*sw_release_fn)(void* user_data);
typedef uint8_t (*sw_interrupt_fn)(void* user_data);
SW_API void sw_set_interrupt_check(sw_interrupt_fn check, void* user_data);
SW_API int32_t sw_thread_count(void);
SW_API sw_error* sw_set_thread_count(int32_t count);
SW_API int64_t sw_pool_retained_bytes(void);
SW_API int64_t sw_pool_limit(void);
SW_API sw_error* sw_set_pool_limit(int64_t bytes);
SW_API void sw_trim_pool(void);
SW_API uint8_t sw_shared_memory_enabled(void);
SW_API void sw_set_shared_memory_enabled(uint8_t enabled);
SW_API sw_error* sw_parse_byte_size(const char* text, size_t text_size, int64_t* out);
#ifdef __cplusplus
}
#endif
#endif
#ifndef SHARDWISE_CHECKPOINT_H_
#define SHARDWISE_CHECKPOINT_H_
#ifndef SHARDWISE_DTENSOR_H_
#define SHARDWISE_DTENSOR_H_
#ifndef SHARDWISE_LAYOUT_H_
#define SHARDWISE_LAYOUT_H_
#ifndef SHARDWISE_MESH_H_
#define SHARDWISE_MESH_H_
#ifndef SHARDWISE_VALUE_H_
#define SHARDWISE_VALUE_H_
#ifndef SHARDWISE_TENSOR_H_
#define SHARDWISE_TENSOR_H_
#ifdef __cplusplus
extern "C" {
#endif
typedef int32_t sw_dtype;
enum {
  SW_DTYPE_BOOL = 1,
  SW_DTYPE_INT8 = 2,
  SW_DTYPE_INT16 = 3,
  SW_DTYPE_INT32 = 4,
  SW_DTYPE_INT64 = 5,
  SW_DTYPE_UINT8 = 6,
  SW_DTYPE_UINT16 = 7,
  SW_DTYPE_UINT32 = 8,
  SW_DTYPE_UINT64 = 9,
  SW_DTYPE_FLOAT16 = 10,
  SW_DTYPE_BFLOAT16 = 11,
  SW_DTYPE_FLOAT32 = 12,
  SW_DTYPE_FLOAT64 = 13,
  SW_DTYPE_COMPLEX64 = 14,
  SW_DTYPE_COMPLEX128 = 15,
  SW_DTYPE_FLOAT8_E4M3FN = 16,
  SW_DTYPE_FLOAT8_E5M2 = 17,
  SW_DTYPE_FLOAT8_E4M3FNUZ = 18,
  SW_DTYPE_FLOAT8_E5M2FNUZ = 19,
  SW_DTYPE_FLOAT8_E8M0FNU = 20
};
SW_API const char* sw_dtype_name(sw_dtype dtype);
SW_API size_t sw_dtype_size(sw_dtype dtype);
SW_API sw_error* sw_dtype_from_name(const char* name, size_t name_size, sw_dtype* out);
typedef struct sw_tensor sw_tensor;
SW_API sw_error* sw_tensor_create(sw_dtype dtype, const int64_t* shape, size_t rank,
                                  const void* data, size_t data_size, sw_tensor** out);
SW_API sw_error* sw_tensor_wrap(sw_dtype dtype, const int64_t* shape, size_t rank,
                                const int64_t* byte_strides, const void* data, uint8_t read_only,
                                void* user_data, sw_release_fn release, sw_tensor** out);
SW_API sw_error* sw_tensor_share(const sw_tensor* tensor, sw_tensor** out);
SW_API sw_error* sw_tensor_copy(const sw_tensor* tensor, sw_tensor** out);
SW_API sw_error* sw_tensor_cast(const sw_tensor* tensor, sw_dtype dtype, sw_tensor** out);
SW_API sw_error* sw_tensor_read(const sw_tensor* tensor, void* buffer, size_t buffer_size);
SW_API void sw_tensor_release(sw_tensor* tensor);
SW_API sw_dtype sw_tensor_dtype(const sw_tensor* tensor);
SW_API size_t sw_tensor_rank(const sw_tensor* tensor);
SW_API const int64_t* sw_tensor_shape(const sw_tensor* tensor);
SW_API const int64_t* sw_tensor_byte_strides(const sw_tensor* tensor);
SW_API size_t sw_tensor_byte_size(const sw_tensor* tensor);
SW_API void* sw_tensor_data(const sw_tensor* tensor);
SW_API uint8_t sw_tensor_is_contiguous(const sw_tensor* tensor);
SW_API uint8_t sw_tensor_is_read_only(const sw_tensor* tensor);
struct DLManagedTensorVersioned;
struct DLManagedTensor;
SW_API sw_error* sw_tensor_from_dlpack(struct DLManagedTensorVersioned* managed, sw_tensor** out);
SW_API sw_error* sw_tensor_from_dlpack_unversioned(struct DLManagedTensor* managed,
                                                   sw_tensor** out);
SW_API sw_error* sw_tensor_to_dlpack(const sw_tensor* tensor,
                                     struct DLManagedTensorVersioned** out);
SW_API sw_error* sw_tensor_to_dlpack_unversioned(const sw_tensor* tensor,
                                                 struct DLManagedTensor** out);
#ifdef __cplusplus
}
#endif
#endif
#ifdef __cplusplus
extern "C" {
#endif
typedef struct sw_value sw_value;
typedef int32_t sw_value_kind;
enum {
  SW_VALUE_NONE = 0,
  SW_VALUE_BOOL = 1,
  SW_VALUE_INT = 2,
  SW_VALUE_FLOAT = 3,
  SW_VALUE_STRING = 4,
  SW_VALUE_BYTES = 5,
  SW_VALUE_OPAQUE = 6,
  SW_VALUE_TENSOR = 7,
  SW_VALUE_SPEC = 8,
  SW_VALUE_OBJECT = 9,
  SW_VALUE_TUPLE = 10,
  SW_VALUE_LIST = 11,
  SW_VALUE_DICT = 12
};
SW_API sw_error* sw_value_create_none(sw_value** out);
SW_API sw_error* sw_value_create_bool(uint8_t value, sw_value** out);
SW_API sw_error* sw_value_create_int(int64_t value, sw_value** out);
SW_API sw_error* sw_value_create_float(double value, sw_value** out);
SW_API sw_error* sw_value_create_string(const char* text, size_t text_size, sw_value** out);
SW_API sw_error* sw_value_create_bytes(const void* data, size_t data_size, sw_value** out);
SW_API sw_error* sw_value_create_opaque(const void* data, size_t data_size, sw_value** out);
SW_API sw_error* sw_value_create_tensor(const sw_tensor* tensor, sw_value** out);
SW_API sw_error* sw_value_create_spec(sw_dtype dtype, const int64_t* shape, size_t rank,
                                      uint8_t unknown_rank, sw_value** out);
SW_API sw_error* sw_value_create_tuple(const sw_value* const* items, size_t count, sw_value** out);
SW_API sw_error* sw_value_create_list(const sw_value* const* items, size_t count, sw_value** out);
SW_API sw_error* sw_value_create_dict(const char* const* keys, const size_t* key_sizes,
                                      const sw_value* const* items, size_t count, sw_value** out);
SW_API sw_error* sw_value_share(const sw_value* value, sw_value** out);
SW_API void sw_value_release(sw_value* value);
SW_API sw_value_kind sw_value_get_kind(const sw_value* value);
SW_API uint8_t sw_value_bool(const sw_value* value);
SW_API int64_t sw_value_int(const sw_value* value);
SW_API double sw_value_float(const sw_value* value);
SW_API const char* sw_value_data(const sw_value* value, size_t* out_size);
SW_API const sw_tensor* sw_value_tensor(const sw_value* value);
SW_API sw_dtype sw_value_spec_dtype(const sw_value* value);
SW_API const int64_t* sw_value_spec_shape(const sw_value* value, size_t* out_rank);
SW_API const char* sw_value_object_type(const sw_value* value);
SW_API size_t sw_value_count(const sw_value* value);
SW_API const sw_value* sw_value_item(const sw_value* value, size_t index);
SW_API const char* sw_value_key(const sw_value* value, size_t index, size_t* out_size);
SW_API const sw_value* sw_value_find(const sw_value* value, const char* key, size_t key_size);
SW_API sw_error* sw_value_flatten(const sw_value* value, sw_value** out);
SW_API sw_error* sw_value_pack_as(const sw_value* structure, const sw_value* leaves,
                                  sw_value** out);
SW_API sw_error* sw_value_to_string(const sw_value* value, sw_value** out);
#ifdef __cplusplus
}
#endif
#endif
#ifdef __cplusplus
extern "C" {
#endif
SW_API sw_error* sw_device_name_parse(const char* name, size_t name_size, sw_value** out);
SW_API sw_error* sw_device_name_canonicalize(const char* name, size_t name_size,
                                             const char* default_name, size_t default_name_size,
                                             sw_value** out);
typedef struct sw_mesh sw_mesh;
SW_API sw_error* sw_mesh_create(const char* const* dim_names, const size_t* dim_name_sizes,
                                const int64_t* shape, size_t rank, const char* const* devices,
                                const size_t* device_sizes, size_t num_devices, const char* name,
                                size_t name_size, sw_mesh** out);
typedef struct sw_mesh_options {
  size_t struct_size;
  const char* name;
  size_t name_size;
  const int64_t* global_ids;
  size_t num_global_ids;
  const int64_t* local_ids;
  size_t num_local_ids;
  const char* const* local_devices;
  size_t num_local_devices;
  const char* const* global_devices;
  size_t num_global_devices;
  uint8_t use_xla_spmd;
  uint8_t reserved[7];
} sw_mesh_options;
SW_API sw_error* sw_mesh_create_with_options(const char* const* dim_names,
                                             const size_t* dim_name_sizes, const int64_t* shape,
                                             size_t rank, const sw_mesh_options* options,
                                             sw_mesh** out);
SW_API sw_error* sw_mesh_parse(const char* text, size_t text_size, sw_mesh** out);
SW_API sw_error* sw_mesh_format(const sw_mesh* mesh, sw_value** out);
SW_API sw_error* sw_mesh_from_string(const char* text, size_t text_size, sw_mesh** out);
SW_API sw_error* sw_mesh_to_string(const sw_mesh* mesh, sw_value** out);
SW_API sw_error* sw_mesh_from_proto(const void* data, size_t data_size, sw_mesh** out);
SW_API sw_error* sw_mesh_to_proto(const sw_mesh* mesh, sw_value** out);
SW_API sw_error* sw_mesh_host_mesh(const sw_mesh* mesh, sw_mesh** out);
SW_API sw_error* sw_mesh_share(const sw_mesh* mesh, sw_mesh** out);
SW_API void sw_mesh_release(sw_mesh* mesh);
SW_API uint8_t sw_mesh_equal(const sw_mesh* mesh, const sw_mesh* other);
SW_API int64_t sw_mesh_hash(const sw_mesh* mesh);
SW_API size_t sw_mesh_rank(const sw_mesh* mesh);
SW_API int64_t sw_mesh_size(const sw_mesh* mesh);
SW_API const char* sw_mesh_dim_name(const sw_mesh* mesh, size_t dim, size_t* out_size);
SW_API int64_t sw_mesh_dim_size(const sw_mesh* mesh, size_t dim);
SW_API const char* sw_mesh_device_type(const sw_mesh* mesh, size_t* out_size);
SW_API uint8_t sw_mesh_is_remote(const sw_mesh* mesh);
SW_API const int64_t* sw_mesh_local_positions(const sw_mesh* mesh, size_t* out_count);
SW_API sw_error* sw_mesh_device(const sw_mesh* mesh, int64_t position, sw_value** out);
SW_API sw_error* sw_mesh_coordinates(const sw_mesh* mesh, int64_t position, sw_value** out);
SW_API sw_error* sw_mesh_describe(const sw_mesh* mesh, sw_value** out);
#ifdef __cplusplus
}
#endif
#endif
#ifdef __cplusplus
extern "C" {
#endif
typedef int32_t sw_split;
enum {
  SW_SPLIT_EVEN = 0,
  SW_SPLIT_CEIL = 1,
  SW_SPLIT_BALANCED = 2,
  SW_SPLIT_REPLICATE = 3,
  SW_SPLIT_GROUPED = 4
};
SW_API sw_error* sw_split_from_name(const char* name, size_t name_size, sw_split* out);
typedef int32_t sw_reduction;
enum {
  SW_REDUCTION_NONE = 0,
  SW_REDUCTION_SUM = 1,
  SW_REDUCTION_MIN = 2,
  SW_REDUCTION_MAX = 3,
  SW_REDUCTION_PRODUCT = 4,
  SW_REDUCTION_MEAN = 5
};
typedef struct sw_layout sw_layout;
SW_API sw_error* sw_layout_create(const sw_mesh* mesh, const char* const* specs,
                                  const size_t* spec_sizes, size_t rank, sw_layout** out);
SW_API sw_error* sw_layout_parse(const sw_mesh* mesh, const char* spec, size_t spec_size,
                                 sw_split default_split, sw_layout** out);
SW_API sw_error* sw_layout_format(const sw_layout* layout, sw_value** out);
SW_API sw_error* sw_layout_from_description(const sw_mesh* mesh, const sw_value* description,
                                            sw_layout** out);
SW_API sw_error* sw_layout_describe(const sw_layout* layout, sw_value** out);
SW_API sw_error* sw_layout_create_replicated(const sw_mesh* mesh, size_t rank, sw_layout** out);
SW_API sw_error* sw_layout_create_batch_sharded(const sw_mesh* mesh, const char* dim_name,
                                                size_t dim_name_size, size_t rank, int64_t axis,
                                                sw_layout** out);
SW_API sw_error* sw_layout_create_single_device(const char* device, size_t device_size,
                                                sw_layout** out);
SW_API sw_error* sw_layout_from_string(const char* text, size_t text_size, sw_layout** out);
SW_API sw_error* sw_layout_to_string(const sw_layout* layout, sw_value** out);
SW_API sw_error* sw_layout_from_proto(const void* data, size_t data_size, sw_layout** out);
SW_API sw_error* sw_layout_to_proto(const sw_layout* layout, sw_value** out);
SW_API sw_error* sw_layout_to_parted(const sw_layout* layout, sw_layout** out);
SW_API sw_error* sw_layout_delete_axes(const sw_layout* layout, const int64_t* axes,
                                       size_t num_axes, sw_layout** out);
SW_API sw_error* sw_layout_with_mesh(const sw_layout* layout, const sw_mesh* mesh, sw_layout** out);
SW_API sw_error* sw_layout_share(const sw_layout* layout, sw_layout** out);
SW_API void sw_layout_release(sw_layout* layout);
SW_API uint8_t sw_layout_equal(const sw_layout* layout, const sw_layout* other);
SW_API int64_t sw_layout_hash(const sw_layout* layout);
SW_API const sw_mesh* sw_layout_mesh(const sw_layout* layout);
SW_API size_t sw_layout_rank(const sw_layout* layout);
SW_API int64_t sw_layout_num_positions(const sw_layout* layout);
SW_API sw_reduction sw_layout_partial_reduction(const sw_layout* layout);
SW_API uint8_t sw_layout_is_fully_replicated(const sw_layout* layout);
SW_API uint8_t sw_layout_is_single_device(const sw_layout* layout);
SW_API uint8_t sw_layout_is_extended(const sw_layout* layout);
SW_API sw_error* sw_layout_num_shards(const sw_layout* layout, int64_t axis, int64_t* out);
SW_API sw_error* sw_layout_offset_to_shard(const sw_layout* layout, sw_value** out);
SW_API sw_error* sw_layout_shard_number(const sw_layout* layout, const int64_t* indices,
                                        size_t rank, int64_t* out);
SW_API sw_error* sw_layout_local_shape(const sw_layout* layout, const int64_t* shape, size_t rank,
                                       int64_t position, sw_value** out);
SW_API sw_error* sw_layout_uniform_local_shape(const sw_layout* layout, const int64_t* shape,
                                               size_t rank, sw_value** out);
SW_API sw_error* sw_layout_global_shape(const sw_layout* layout, const sw_value* local_shapes,
                                        sw_value** out);
typedef struct sw_box_list sw_box_list;
SW_API sw_error* sw_layout_boxes(const sw_layout* layout, const int64_t* shape, size_t rank,
                                 int64_t position, sw_box_list** out);
SW_API void sw_box_list_release(sw_box_list* list);
SW_API size_t sw_box_list_count(const sw_box_list* list);
SW_API const int64_t* sw_box_list_offset(const sw_box_list* list, size_t index);
SW_API const int64_t* sw_box_list_extents(const sw_box_list* list, size_t index);
SW_API const int64_t* sw_box_list_local_offset(const sw_box_list* list, size_t index);
SW_API sw_error* sw_box_list_describe(const sw_box_list* list, sw_value** out);
typedef int32_t sw_picture;
enum {
  SW_PICTURE_TEXT = 0,
  SW_PICTURE_COLOR_TEXT = 1,
  SW_PICTURE_SVG = 2
};
SW_API sw_error* sw_layout_draw(const sw_layout* layout, const int64_t* shape, size_t rank,
                                sw_picture picture, sw_value** out);
SW_API sw_error* sw_layout_example_shape(const sw_layout* layout, sw_value** out);
#ifdef __cplusplus
}
#endif
#endif
#ifndef SHARDWISE_SCOPE_H_
#define SHARDWISE_SCOPE_H_
#ifdef __cplusplus
extern "C" {
#endif
typedef struct sw_scope sw_scope;
SW_API sw_error* sw_scope_create(sw_scope** out);
SW_API sw_error* sw_scope_share(const sw_scope* scope, sw_scope** out);
SW_API sw_error* sw_scope_exchange(const sw_scope* scope, sw_scope** out);
SW_API void sw_scope_release(sw_scope* scope);
#ifdef __cplusplus
}
#endif
#endif
#ifdef __cplusplus
extern "C" {
#endif
SW_API sw_error* sw_tensor_unpack(const sw_tensor* array, const sw_layout* layout, sw_value** out);
SW_API sw_error* sw_tensor_join(const sw_tensor* const* parts, size_t count,
                                const sw_layout* layout, const int64_t* shape, size_t rank,
                                sw_tensor** out);
typedef struct sw_dtensor sw_dtensor;
SW_API sw_error* sw_dtensor_from_array(const sw_tensor* array, const sw_layout* layout,
                                       uint8_t make_sparse, sw_dtensor** out);
SW_API sw_error* sw_dtensor_from_parts(const sw_tensor* const* parts, size_t count,
                                       const sw_layout* layout, const int64_t* shape, size_t rank,
                                       sw_dtensor** out);
SW_API sw_error* sw_dtensor_to_array(const sw_dtensor* tensor, const sw_scope* scope,
                                     sw_tensor** out);
SW_API sw_error* sw_dtensor_relayout(const sw_dtensor* tensor, const sw_scope* scope,
                                     const sw_layout* layout, int64_t staging_bytes,
                                     sw_dtensor** out);
SW_API void sw_dtensor_release(sw_dtensor* tensor);
SW_API sw_dtype sw_dtensor_dtype(const sw_dtensor* tensor);
SW_API const int64_t* sw_dtensor_shape(const sw_dtensor* tensor, size_t* out_rank);
SW_API sw_error* sw_dtensor_layout(const sw_dtensor* tensor, sw_layout** out);
SW_API uint8_t sw_dtensor_is_sparse(const sw_dtensor* tensor);
SW_API size_t sw_dtensor_num_components(const sw_dtensor* tensor);
SW_API sw_error* sw_dtensor_component(const sw_dtensor* tensor, const sw_scope* scope, size_t index,
                                      sw_tensor** out);
SW_API sw_error* sw_dtensor_components(const sw_dtensor* tensor, const sw_scope* scope,
                                       sw_value** out);
SW_API sw_error* sw_dtensor_sparse_component(const sw_dtensor* tensor, const sw_scope* scope,
                                             size_t index, sw_value** out);
SW_API sw_error* sw_dtensor_to_value(const sw_dtensor* tensor, sw_value** out);
SW_API sw_error* sw_dtensor_from_value(const sw_value* value, sw_dtensor** out);
#ifdef __cplusplus
}
#endif
#endif
#ifndef SHARDWISE_FUNCTION_H_
#define SHARDWISE_FUNCTION_H_
#ifdef __cplusplus
extern "C" {
#endif
typedef struct sw_function sw_function;
typedef sw_error* (*sw_call_fn)(void* user_data, const sw_scope* scope, const sw_value* args,
                                sw_value** out);
typedef sw_error* (*sw_serialize_fn)(void* user_data, sw_value** out);
SW_API sw_error* sw_function_create(const char* name, size_t name_size, sw_call_fn call,
                                    void* user_data, sw_release_fn release, sw_function** out);
SW_API sw_error* sw_function_create_serializable(const char* loader, size_t loader_size,
                                                 sw_call_fn call, sw_serialize_fn serialize,
                                                 void* user_data, sw_release_fn release,
                                                 sw_function** out);
SW_API sw_error* sw_function_from_name(const char* name, size_t name_size, sw_function** out);
SW_API sw_error* sw_register_function(const char* name, size_t name_size,
                                      const sw_function* function);
SW_API sw_error* sw_function_call(const sw_function* function, const sw_scope* scope,
                                  const sw_value* args, sw_value** out);
SW_API const char* sw_function_name(const sw_function* function);
SW_API sw_error* sw_function_to_value(const sw_function* function, sw_value** out);
SW_API sw_error* sw_function_from_value(const sw_value* value, sw_function** out);
SW_API void sw_function_release(sw_function* function);
#ifdef __cplusplus
}
#endif
#endif
#ifdef __cplusplus
extern "C" {
#endif
typedef struct sw_rules sw_rules;
SW_API sw_error* sw_rules_create(const sw_mesh* mesh, const char* const* lines,
                                 const size_t* line_sizes, size_t count, sw_split split,
                                 sw_rules** out);
SW_API sw_error* sw_rules_with_file(const sw_rules* rules, const char* path, size_t path_size,
                                    sw_rules** out);
SW_API sw_error* sw_rules_shipped(sw_value** out);
SW_API void sw_rules_release(sw_rules* rules);
SW_API sw_error* sw_checkpoint_exists(const char* path, size_t path_size, uint8_t* out_exists);
typedef struct sw_checkpoint sw_checkpoint;
typedef struct sw_checkpoint_options {
  size_t struct_size;
  const sw_rules* rules;
  sw_dtype untyped_dtype;
  uint8_t skip_unsupported;
  uint8_t reserved[3];
} sw_checkpoint_options;
SW_API sw_error* sw_checkpoint_open(const char* path, size_t path_size,
                                    const sw_checkpoint_options* options, sw_checkpoint** out);
SW_API sw_error* sw_checkpoint_open_memory(const void* data, size_t data_size, const char* name,
                                           size_t name_size, const sw_checkpoint_options* options,
                                           sw_checkpoint** out);
SW_API void sw_checkpoint_release(sw_checkpoint* checkpoint);
SW_API sw_error* sw_checkpoint_describe(const sw_checkpoint* checkpoint, sw_value** out);
SW_API sw_error* sw_checkpoint_read(const sw_checkpoint* checkpoint, const char* name,
                                    size_t name_size, const sw_function* progress, sw_tensor** out);
SW_API sw_error* sw_checkpoint_read_sharded(const sw_checkpoint* checkpoint, const char* name,
                                            size_t name_size, const sw_layout* layout,
                                            const sw_function* progress, sw_dtensor** out);
SW_API sw_error* sw_checkpoint_read_state(const sw_checkpoint* checkpoint,
                                          const sw_function* progress, sw_value** out,
                                          sw_value** out_outline);
typedef struct sw_reshard_options {
  size_t struct_size;
  const sw_rules* rules;
  const sw_function* progress;
  int64_t memory;
  int64_t max_file_size;
  uint8_t force;
  uint8_t no_sync;
  uint8_t dry_run;
  uint8_t compress;
  uint8_t reserved[4];
  const char* const* casts;
  size_t casts_count;
  const char* const* renames;
  size_t renames_count;
  const char* stages;
  size_t stages_size;
  const char* experts;
  size_t experts_size;
  uint8_t strict;
  uint8_t reserved_2[7];
} sw_reshard_options;
SW_API sw_error* sw_checkpoint_reshard(const sw_checkpoint* checkpoint, const char* path,
                                       size_t path_size, const sw_reshard_options* options,
                                       sw_value** out);
SW_API sw_error* sw_checkpoint_verify(const sw_checkpoint* checkpoint, const sw_checkpoint* against,
                                      const sw_function* progress, sw_value** out);
typedef struct sw_save_options {
  size_t struct_size;
  const sw_value* metadata;
  const sw_function* progress;
  uint8_t force;
  uint8_t no_sync;
  uint8_t reserved[6];
  const sw_value* outline;
} sw_save_options;
SW_API sw_error* sw_save(const sw_scope* scope, const char* path, size_t path_size,
                         const sw_value* state, const sw_save_options* options);
typedef struct sw_saving sw_saving;
SW_API sw_error* sw_start_save(const sw_scope* scope, const char* path, size_t path_size,
                               const sw_value* state, const sw_save_options* options,
                               sw_saving** out);
SW_API sw_error* sw_saving_wait(sw_saving* saving, double timeout, uint8_t* out_done);
SW_API uint8_t sw_saving_is_done(const sw_saving* saving);
SW_API void sw_saving_release(sw_saving* saving);
SW_API sw_error* sw_wait_for_saves(void);
SW_API sw_error* sw_restore(const sw_scope* scope, const char* path, size_t path_size,
                            const sw_value* state, const sw_function* progress, sw_value** out);
typedef struct sw_restore_options {
  size_t struct_size;
  const sw_function* progress;
  uint8_t strict;
  uint8_t big_ints_as_text;
  uint8_t reserved[6];
} sw_restore_options;
SW_API sw_error* sw_restore_with_options(const sw_scope* scope, const char* path, size_t path_size,
                                         const sw_value* state, const sw_restore_options* options,
                                         sw_value** out, sw_value** out_warnings);
#ifdef __cplusplus
}
#endif
#endif
#ifndef SHARDWISE_CLUSTER_H_
#define SHARDWISE_CLUSTER_H_
#ifdef __cplusplus
extern "C" {
#endif
typedef int32_t sw_role;
enum {
  SW_ROLE_FROM_ENV = 0,
  SW_ROLE_WORKER = 1,
  SW_ROLE_PARAMETER_SERVER = 2,
  SW_ROLE_COORDINATOR = 3,
  SW_ROLE_EVALUATOR = 4
};
typedef struct sw_credentials {
  size_t struct_size;
  const char* token;
  size_t token_size;
  const char* folder;
  size_t folder_size;
  uint8_t insecure;
  uint8_t reserved[7];
} sw_credentials;
SW_API sw_error* sw_credentials_generate(const char* path, size_t path_size);
typedef struct sw_cluster sw_cluster;
SW_API sw_error* sw_cluster_create(const sw_credentials* credentials, sw_cluster** out);
SW_API sw_error* sw_cluster_from_env(const sw_credentials* credentials, sw_cluster** out);
SW_API sw_error* sw_role_from_env(sw_role* out);
typedef struct sw_local_cluster_options {
  size_t struct_size;
  int32_t workers;
  int32_t parameter_servers;
  const char* const* worker_command;
  size_t worker_command_count;
  const char* const* parameter_server_command;
  size_t parameter_server_command_count;
  const char* const* environment;
  size_t environment_count;
  uint8_t no_restart;
  uint8_t reserved[7];
} sw_local_cluster_options;
SW_API sw_error* sw_cluster_start_local(const sw_local_cluster_options* options, sw_cluster** out);
SW_API sw_error* sw_cluster_wait_ready(sw_cluster* cluster, double timeout, uint8_t* out_ready);
SW_API sw_error* sw_cluster_members(const sw_cluster* cluster, sw_value** out);
SW_API sw_error* sw_cluster_set_member(sw_cluster* cluster, sw_role role, const char* name,
                                       size_t name_size, const char* address, size_t address_size);
SW_API sw_error* sw_cluster_add_worker(sw_cluster* cluster, sw_value** out);
SW_API sw_error* sw_cluster_add_parameter_server(sw_cluster* cluster, sw_value** out);
SW_API sw_error* sw_cluster_remove_member(sw_cluster* cluster, const char* name, size_t name_size);
SW_API void sw_cluster_close(sw_cluster* cluster);
SW_API void sw_cluster_release(sw_cluster* cluster);
#ifdef __cplusplus
}
#endif
#endif
#ifndef SHARDWISE_COLUMNS_H_
#define SHARDWISE_COLUMNS_H_
#ifdef __cplusplus
extern "C" {
#endif
typedef int32_t sw_items;
enum { SW_ITEMS_NUMBERS = 0, SW_ITEMS_TEXT = 1, SW_ITEMS_BYTES = 2 };
SW_API sw_error* sw_value_create_strings(sw_items items, const sw_tensor* data,
                                         const sw_tensor* offsets, sw_value** out);
SW_API sw_error* sw_value_create_ragged(const sw_value* values, const sw_tensor* offsets,
                                        sw_value** out);
SW_API const sw_value* sw_value_ragged_values(const sw_value* value);
SW_API const sw_tensor* sw_value_ragged_offsets(const sw_value* value);
SW_API sw_items sw_value_items(const sw_value* value);
SW_API sw_error* sw_value_create_ragged_row(const sw_tensor* tensor, sw_value** out);
SW_API uint8_t sw_value_is_ragged_row(const sw_value* value);
SW_API sw_error* sw_value_create_ragged_spec(sw_items items, sw_dtype dtype, const int64_t* shape,
                                             size_t rank, int32_t ragged_rank, sw_value** out);
SW_API int32_t sw_value_spec_ragged_rank(const sw_value* value);
struct ArrowSchema;
struct ArrowArray;
SW_API sw_error* sw_value_from_arrow(struct ArrowSchema* schema, struct ArrowArray* array,
                                     sw_value** out);
SW_API sw_error* sw_value_to_arrow(const sw_value* value, struct ArrowSchema* out_schema,
                                   struct ArrowArray* out_array);
#ifdef __cplusplus
}
#endif
#endif
#ifndef SHARDWISE_COORDINATOR_H_
#define SHARDWISE_COORDINATOR_H_
#ifndef SHARDWISE_DATASET_H_
#define SHARDWISE_DATASET_H_
#ifndef SHARDWISE_VARIABLE_H_
#define SHARDWISE_VARIABLE_H_
#ifndef SHARDWISE_OP_H_
#define SHARDWISE_OP_H_
#ifdef __cplusplus
extern "C" {
#endif
typedef int32_t sw_op;
enum {
  SW_OP_READ_VALUE = 1,
  SW_OP_ASSIGN = 2,
  SW_OP_ASSIGN_ADD = 3,
  SW_OP_ASSIGN_SUB = 4,
  SW_OP_SPARSE_READ = 5,
  SW_OP_SCATTER_UPDATE = 6,
  SW_OP_SCATTER_ADD = 7,
  SW_OP_SCATTER_SUB = 8,
  SW_OP_SCATTER_MUL = 9,
  SW_OP_SCATTER_DIV = 10,
  SW_OP_SCATTER_MIN = 11,
  SW_OP_SCATTER_MAX = 12,
  SW_OP_BATCH_SCATTER_UPDATE = 13,
  SW_OP_GATHER_ND = 14,
  SW_OP_SCATTER_ND_UPDATE = 15,
  SW_OP_SCATTER_ND_ADD = 16,
  SW_OP_SCATTER_ND_SUB = 17,
  SW_OP_SLICE_READ = 18,
  SW_OP_SLICE_ASSIGN = 19,
  SW_OP_POOLED_SUM = 20,
  SW_OP_POOLED_MEAN = 21
};
enum {
  SW_SLICE_RANGE = 0,
  SW_SLICE_INDEX = 1,
  SW_SLICE_ELLIPSIS = 2,
  SW_SLICE_NEW_AXIS = 3
};
SW_API const char* sw_op_name(sw_op op);
SW_API uint8_t sw_op_writes(sw_op op);
#ifdef __cplusplus
}
#endif
#endif
#ifndef SHARDWISE_RANDOM_H_
#define SHARDWISE_RANDOM_H_
#ifdef __cplusplus
extern "C" {
#endif
typedef int32_t sw_distribution;
enum {
  SW_DISTRIBUTION_UNIFORM = 1,
  SW_DISTRIBUTION_NORMAL = 2,
  SW_DISTRIBUTION_TRUNCATED_NORMAL = 3
};
typedef struct sw_random sw_random;
SW_API sw_error* sw_random_create(sw_distribution distribution, sw_dtype dtype, const int64_t* seed,
                                  size_t seed_size, const sw_value* first, const sw_value* second,
                                  sw_random** out);
SW_API void sw_random_release(sw_random* random);
SW_API sw_error* sw_random_tensor(const sw_random* random, const int64_t* shape, size_t rank,
                                  sw_tensor** out);
SW_API sw_error* sw_random_fill(const sw_random* random, const int64_t* shape, size_t rank,
                                const int64_t* offset, size_t offset_rank, const sw_tensor* box);
SW_API sw_error* sw_random_dtensor(const sw_random* random, const int64_t* shape, size_t rank,
                                   const sw_layout* layout, uint8_t per_shard_streams,
                                   sw_dtensor** out);
#ifdef __cplusplus
}
#endif
#endif
#ifndef SHARDWISE_VARIABLE_SCOPE_H_
#define SHARDWISE_VARIABLE_SCOPE_H_
#ifdef __cplusplus
extern "C" {
#endif
SW_API sw_error* sw_scope_with_device(const sw_scope* scope, const char* device, size_t device_size,
                                      sw_scope** out);
SW_API sw_error* sw_scope_device(const sw_scope* scope, sw_value** out);
SW_API sw_error* sw_scope_with_non_distributed_saving(const sw_scope* scope, sw_scope** out);
SW_API sw_error* sw_scope_with_variable_creator(const sw_scope* scope, const sw_function* creator,
                                                sw_scope** out);
SW_API sw_error* sw_scope_with_mirrored_variables(const sw_scope* scope, const char* const* devices,
                                                  const size_t* device_sizes, size_t device_count,
                                                  uint8_t packed, sw_scope** out);
typedef struct sw_lazy_tracker sw_lazy_tracker;
SW_API sw_error* sw_lazy_tracker_create(sw_lazy_tracker** out);
SW_API sw_error* sw_scope_with_lazy_variables(const sw_scope* scope, const sw_lazy_tracker* tracker,
                                              sw_scope** out);
SW_API sw_error* sw_lazy_tracker_num_waiting(const sw_lazy_tracker* tracker, int64_t* out);
SW_API sw_error* sw_lazy_tracker_initialize_all(const sw_lazy_tracker* tracker,
                                                const sw_scope* scope);
SW_API sw_error* sw_lazy_tracker_to_value(const sw_lazy_tracker* tracker, sw_value** out);
SW_API sw_error* sw_lazy_tracker_from_value(const sw_value* value, sw_lazy_tracker** out);
SW_API void sw_lazy_tracker_release(sw_lazy_tracker* tracker);
#ifdef __cplusplus
}
#endif
#endif
#ifdef __cplusplus
extern "C" {
#endif
typedef struct sw_variable sw_variable;
typedef int32_t sw_variable_kind;
enum {
  SW_VARIABLE_PLAIN = 1,
  SW_VARIABLE_DISTRIBUTED = 2,
  SW_VARIABLE_SHARDED = 3,
  SW_VARIABLE_PACKED_HANDLE = 4,
  SW_VARIABLE_REPLICATED_HANDLE = 5
};
typedef int32_t sw_synchronization;
enum {
  SW_SYNCHRONIZATION_AUTO = 0,
  SW_SYNCHRONIZATION_NONE = 1,
  SW_SYNCHRONIZATION_ON_WRITE = 2,
  SW_SYNCHRONIZATION_ON_READ = 3
};
typedef int32_t sw_aggregation;
enum {
  SW_AGGREGATION_NONE = 0,
  SW_AGGREGATION_SUM = 1,
  SW_AGGREGATION_MEAN = 2,
  SW_AGGREGATION_ONLY_FIRST_REPLICA = 3
};
typedef struct sw_variable_options {
  size_t struct_size;
  const char* name;
  size_t name_size;
  const char* device;
  size_t device_size;
  sw_synchronization synchronization;
  sw_aggregation aggregation;
  const sw_function* constraint;
  const sw_lazy_tracker* tracker;
  uint8_t non_trainable;
  uint8_t reserved[7];
  const sw_value* optimizer;
} sw_variable_options;
SW_API sw_error* sw_random_initializer(sw_distribution distribution, const int64_t* seed,
                                       size_t seed_size, const sw_value* first,
                                       const sw_value* second, sw_value** out);
SW_API sw_error* sw_variable_create(const sw_scope* scope, sw_dtype dtype, const int64_t* shape,
                                    size_t rank, const sw_value* initializer,
                                    const sw_variable_options* options, sw_variable** out);
SW_API sw_error* sw_variable_create_from_tensor(const sw_scope* scope, const sw_tensor* value,
                                                const sw_variable_options* options,
                                                sw_variable** out);
SW_API sw_error* sw_variable_create_distributed(const sw_scope* scope,
                                                const sw_variable* const* components, size_t count,
                                                uint8_t packed, sw_variable** out);
SW_API sw_error* sw_variable_create_sharded(const sw_scope* scope, const sw_layout* layout,
                                            sw_dtype dtype, const int64_t* shape, size_t rank,
                                            const sw_value* initializer,
                                            const sw_variable_options* options, sw_variable** out);
SW_API sw_error* sw_variable_copy(const sw_variable* variable, const sw_scope* scope,
                                  sw_variable** out);
SW_API sw_error* sw_variable_share(const sw_variable* variable, sw_variable** out);
SW_API void sw_variable_release(sw_variable* variable);
SW_API sw_error* sw_variable_run(const sw_variable* variable, const sw_scope* scope, sw_op op,
                                 const sw_tensor* indices, const sw_tensor* value,
                                 uint8_t read_value, sw_tensor** out);
SW_API sw_error* sw_variable_reduce(const sw_variable* variable, const sw_scope* scope,
                                    sw_aggregation aggregation, sw_tensor** out);
SW_API sw_error* sw_variable_broadcast(const sw_variable* variable, const sw_scope* scope,
                                       const sw_tensor* value);
SW_API sw_error* sw_variable_initialize(const sw_variable* variable, const sw_scope* scope);
SW_API sw_error* sw_variable_handle(const sw_variable* variable, const sw_scope* scope,
                                    sw_variable** out);
SW_API sw_error* sw_variable_resolve(const sw_variable* variable, const sw_scope* scope,
                                     sw_variable** out);
SW_API sw_error* sw_variable_prepare_raw(const sw_variable* variable, const sw_scope* scope,
                                         const sw_tensor* value, uint8_t use_handle,
                                         sw_scope** out_scope, sw_variable** out_target,
                                         sw_tensor** out_value);
SW_API sw_error* sw_variable_raw_assign(const sw_variable* variable, const sw_scope* scope,
                                        const sw_function* kernel, const sw_tensor* value,
                                        uint8_t use_handle, uint8_t read_value, sw_value** out);
SW_API sw_error* sw_variable_raw_scatter(const sw_variable* variable, const sw_scope* scope,
                                         const sw_function* kernel, const sw_tensor* indices,
                                         const sw_tensor* value, sw_tensor** out);
SW_API sw_variable_kind sw_variable_get_kind(const sw_variable* variable);
SW_API uint64_t sw_variable_id(const sw_variable* variable);
SW_API sw_dtype sw_variable_dtype(const sw_variable* variable);
SW_API const int64_t* sw_variable_shape(const sw_variable* variable, size_t* out_rank);
SW_API const char* sw_variable_name(const sw_variable* variable, size_t* out_size);
SW_API const char* sw_variable_device(const sw_variable* variable);
SW_API uint8_t sw_variable_is_trainable(const sw_variable* variable);
SW_API sw_synchronization sw_variable_synchronization(const sw_variable* variable);
SW_API sw_aggregation sw_variable_aggregation(const sw_variable* variable);
SW_API sw_error* sw_variable_constraint(const sw_variable* variable, sw_function** out);
SW_API uint8_t sw_variable_is_initialized(const sw_variable* variable);
SW_API uint8_t sw_variable_is_packed(const sw_variable* variable);
SW_API uint8_t sw_variable_is_mirrored(const sw_variable* variable);
SW_API sw_error* sw_variable_components(const sw_variable* variable, sw_value** out);
SW_API sw_error* sw_variable_container(const sw_variable* variable, sw_variable** out);
SW_API sw_error* sw_variable_layout(const sw_variable* variable, sw_layout** out);
SW_API sw_error* sw_variable_to_string(const sw_variable* variable, sw_value** out);
SW_API sw_error* sw_variable_to_proto(const sw_variable* variable, sw_value** out);
SW_API sw_error* sw_variable_from_proto(const void* data, size_t data_size, sw_variable** out);
SW_API sw_error* sw_variable_to_value(const sw_variable* variable, sw_value** out);
SW_API sw_error* sw_variable_from_value(const sw_value* value, sw_variable** out);
#ifdef __cplusplus
}
#endif
#endif
#ifdef __cplusplus
extern "C" {
#endif
typedef struct sw_dataset sw_dataset;
enum { SW_CARDINALITY_INFINITE = -1, SW_CARDINALITY_UNKNOWN = -2 };
enum { SW_SHARD_HINT = -1 };
SW_API sw_error* sw_dataset_from_numpy(const sw_value* arrays, sw_dataset** out);
SW_API sw_error* sw_one_host_numpy_dataset(const sw_scope* scope, const sw_value* arrays,
                                           const char* device, size_t device_size,
                                           sw_dataset** out);
SW_API sw_error* sw_init_var_from_numpy(sw_variable* variable, const sw_scope* scope,
                                        const sw_tensor* array);
SW_API sw_error* sw_dataset_from_npy(const sw_value* paths, sw_dataset** out);
struct ArrowArrayStream;
typedef struct sw_arrow_options {
  size_t struct_size;
  const sw_value* columns;
  const sw_value* fill;
} sw_arrow_options;
SW_API sw_error* sw_dataset_from_arrow(struct ArrowArrayStream* stream,
                                       const sw_arrow_options* options, sw_dataset** out);
typedef struct sw_part {
  size_t struct_size;
  int64_t rows;
  const char* file;
  size_t file_size;
  uint64_t stamp;
} sw_part;
typedef struct sw_parts_options {
  size_t struct_size;
  const sw_value* element_spec;
  int64_t num_parallel_calls;
} sw_parts_options;
SW_API sw_error* sw_dataset_from_parts(const sw_function* open, const sw_part* parts, size_t count,
                                       const sw_parts_options* options, sw_dataset** out);
SW_API sw_error* sw_dataset_range(int64_t start, int64_t stop, int64_t step, sw_dataset** out);
SW_API sw_error* sw_dataset_from_generator(const sw_function* open, const sw_value* element_spec,
                                           sw_dataset** out);
SW_API sw_error* sw_dataset_zip(const sw_dataset* const* datasets, size_t count, sw_dataset** out);
SW_API sw_error* sw_dataset_concatenate(const sw_dataset* dataset, const sw_dataset* other,
                                        sw_dataset** out);
SW_API sw_error* sw_dataset_batch(const sw_dataset* dataset, int64_t size, uint8_t drop_remainder,
                                  sw_dataset** out);
SW_API sw_error* sw_dataset_unbatch(const sw_dataset* dataset, sw_dataset** out);
SW_API sw_error* sw_dataset_shard(const sw_dataset* dataset, int64_t num_shards, int64_t index,
                                  sw_dataset** out);
SW_API sw_error* sw_dataset_take(const sw_dataset* dataset, int64_t count, sw_dataset** out);
SW_API sw_error* sw_dataset_skip(const sw_dataset* dataset, int64_t count, sw_dataset** out);
SW_API sw_error* sw_dataset_repeat(const sw_dataset* dataset, int64_t count, sw_dataset** out);
SW_API sw_error* sw_dataset_epoch(const sw_dataset* dataset, int64_t epoch, sw_dataset** out);
SW_API sw_error* sw_dataset_enumerate(const sw_dataset* dataset, int64_t start, sw_dataset** out);
SW_API sw_error* sw_dataset_shuffle(const sw_dataset* dataset, int64_t seed, int64_t buffer_size,
                                    sw_dataset** out);
SW_API sw_error* sw_dataset_map(const sw_dataset* dataset, const sw_function* function,
                                const sw_value* element_spec, sw_dataset** out);
typedef struct sw_map_options {
  size_t struct_size;
  const sw_value* element_spec;
  int64_t num_parallel_calls;
} sw_map_options;
SW_API sw_error* sw_dataset_map_with_options(const sw_dataset* dataset, const sw_function* function,
                                             const sw_map_options* options, sw_dataset** out);
SW_API sw_error* sw_dataset_ignore_errors(const sw_dataset* dataset, int64_t max_errors,
                                          sw_dataset** out);
SW_API sw_error* sw_dataset_filter(const sw_dataset* dataset, const sw_function* predicate,
                                   sw_dataset** out);
SW_API sw_error* sw_dataset_prefetch(const sw_dataset* dataset, int64_t count, sw_dataset** out);
SW_API sw_error* sw_dataset_cardinality(const sw_dataset* dataset, int64_t* out);
SW_API sw_error* sw_dataset_element_spec(const sw_dataset* dataset, sw_value** out);
SW_API sw_error* sw_dataset_at(const sw_dataset* dataset, int64_t index, sw_value** out);
SW_API sw_error* sw_dataset_to_string(const sw_dataset* dataset, sw_value** out);
SW_API sw_error* sw_serialize_dataset_to_graph(const sw_dataset* dataset, sw_value** out);
SW_API sw_error* sw_deserialize_dataset_from_graph(const sw_value* graph, sw_dataset** out);
typedef int32_t sw_auto_shard_policy;
enum {
  SW_AUTO_SHARD_AUTO = 0,
  SW_AUTO_SHARD_OFF = 1,
  SW_AUTO_SHARD_DATA = 2,
  SW_AUTO_SHARD_FILE = 3,
  SW_AUTO_SHARD_HINT = 4
};
SW_API sw_error* sw_dataset_auto_shard(const sw_dataset* dataset, sw_auto_shard_policy policy,
                                       int64_t num_workers, int64_t worker_index, sw_dataset** out);
SW_API sw_error* sw_dataset_distribute(const sw_dataset* dataset, sw_auto_shard_policy policy,
                                       int64_t num_workers, int64_t worker_index,
                                       int64_t replicas_per_worker, sw_dataset** out);
typedef struct sw_distribute_options {
  size_t struct_size;
  sw_auto_shard_policy policy;
  uint8_t equal_steps;
  uint8_t reserved[3];
} sw_distribute_options;
SW_API sw_error* sw_dataset_distribute_with_options(const sw_dataset* dataset, int64_t num_workers,
                                                    int64_t worker_index,
                                                    int64_t replicas_per_worker,
                                                    const sw_distribute_options* options,
                                                    sw_dataset** out);
SW_API sw_error* sw_dataset_distribute_from_function(const sw_function* make, const sw_scope* scope,
                                                     int64_t num_workers, int64_t worker_index,
                                                     int64_t replicas_per_worker, sw_dataset** out);
SW_API sw_error* sw_dataset_to_value(const sw_dataset* dataset, sw_value** out);
SW_API sw_error* sw_dataset_from_value(const sw_value* value, sw_dataset** out);
SW_API void sw_dataset_release(sw_dataset* dataset);
typedef struct sw_iterator sw_iterator;
SW_API sw_error* sw_dataset_iterate(const sw_dataset* dataset, sw_iterator** out);
SW_API sw_error* sw_iterator_next(sw_iterator* iterator, const sw_scope* scope, sw_value** out);
SW_API sw_error* sw_iterator_wait(sw_iterator* iterator, double timeout, uint8_t* out_ready);
SW_API sw_error* sw_iterator_element_spec(const sw_iterator* iterator, sw_value** out);
SW_API sw_error* sw_iterator_ignored_errors(const sw_iterator* iterator, int64_t* out);
SW_API sw_error* sw_iterator_save(const sw_iterator* iterator, sw_value** out);
SW_API sw_error* sw_iterator_restore(sw_iterator* iterator, const void* state, size_t state_size);
SW_API sw_error* sw_iterator_to_value(const sw_iterator* iterator, sw_value** out);
SW_API sw_error* sw_iterator_from_value(const sw_value* value, sw_iterator** out);
SW_API void sw_iterator_release(sw_iterator* iterator);
#ifdef __cplusplus
}
#endif
#endif
#ifndef SHARDWISE_SERVER_H_
#define SHARDWISE_SERVER_H_
#ifdef __cplusplus
extern "C" {
#endif
typedef struct sw_server sw_server;
SW_API sw_error* sw_server_create(sw_role role, const char* address, size_t address_size,
                                  const sw_credentials* credentials, sw_server** out);
typedef struct sw_server_options {
  size_t struct_size;
  int64_t memory;
} sw_server_options;
SW_API sw_error* sw_server_create_with_options(sw_role role, const char* address,
                                               size_t address_size,
                                               const sw_credentials* credentials,
                                               const sw_server_options* options, sw_server** out);
SW_API sw_role sw_server_role(const sw_server* server);
SW_API const char* sw_server_address(const sw_server* server);
SW_API sw_error* sw_server_run(sw_server* server, double timeout, uint8_t* out_stopped);
SW_API void sw_server_drain(sw_server* server);
SW_API uint8_t sw_server_is_stopped(const sw_server* server);
SW_API void sw_server_stop(sw_server* server);
SW_API void sw_server_release(sw_server* server);
SW_API sw_error* sw_query_status(const char* address, size_t address_size,
                                 const sw_credentials* credentials, double timeout, sw_value** out);
typedef sw_error* (*sw_plugin_init_fn)(void);
SW_API sw_error* sw_load_plugin(const char* path, size_t path_size);
typedef struct sw_task sw_task;
SW_API sw_error* sw_server_take_task(sw_server* server, double timeout, sw_task** out);
SW_API const sw_function* sw_task_function(const sw_task* task);
SW_API const sw_value* sw_task_args(const sw_task* task);
SW_API const sw_scope* sw_task_scope(const sw_task* task);
SW_API sw_error* sw_task_finish(sw_task* task, const sw_value* result);
SW_API sw_error* sw_task_fail(sw_task* task, sw_code code, const char* message,
                              size_t message_size);
SW_API void sw_task_release(sw_task* task);
SW_API sw_error* sw_current_task(const sw_scope* scope, sw_value** out);
#ifdef __cplusplus
}
#endif
#endif
#ifndef SHARDWISE_TABLE_H_
#define SHARDWISE_TABLE_H_
#ifdef __cplusplus
extern "C" {
#endif
typedef struct sw_table sw_table;
typedef struct sw_table_options {
  size_t struct_size;
  const char* name;
  size_t name_size;
  const sw_value* optimizer;
  const sw_value* initializer;
  int64_t min_count;
  int64_t ttl;
  int64_t max_rows;
  sw_dtype dtype;
  uint8_t reserved[4];
} sw_table_options;
SW_API sw_error* sw_table_create(int64_t dim, const sw_table_options* options, sw_table** out);
SW_API sw_error* sw_table_share(const sw_table* table, sw_table** out);
SW_API void sw_table_release(sw_table* table);
SW_API sw_error* sw_table_assign(const sw_table* table, const sw_scope* scope,
                                 const sw_tensor* keys, const sw_tensor* rows);
SW_API sw_error* sw_table_remove(const sw_table* table, const sw_scope* scope,
                                 const sw_tensor* keys);
SW_API sw_error* sw_table_contains(const sw_table* table, const sw_scope* scope,
                                   const sw_tensor* keys, sw_tensor** out);
SW_API sw_error* sw_table_export(const sw_table* table, const sw_scope* scope, sw_tensor** out_keys,
                                 sw_tensor** out_rows);
SW_API sw_error* sw_table_slots(const sw_table* table, const sw_scope* scope, sw_value** out);
SW_API sw_error* sw_table_set_learning_rate(const sw_table* table, const sw_scope* scope,
                                            double rate);
SW_API sw_error* sw_table_status(const sw_table* table, const sw_scope* scope, sw_value** out);
SW_API sw_error* sw_table_describe(const sw_table* table, sw_value** out);
SW_API sw_error* sw_table_to_value(const sw_table* table, sw_value** out);
SW_API sw_error* sw_table_from_value(const sw_value* value, sw_table** out);
SW_API sw_error* sw_hash_strings(const void* data, size_t data_size, const sw_tensor* offsets,
                                 sw_tensor** out);
SW_API sw_error* sw_hash_column(const sw_value* column, sw_value** out);
#ifdef __cplusplus
}
#endif
#endif
#ifdef __cplusplus
extern "C" {
#endif
typedef struct sw_coordinator sw_coordinator;
typedef struct sw_remote_value sw_remote_value;
typedef struct sw_per_worker_values sw_per_worker_values;
typedef int32_t sw_updates;
enum {
  SW_UPDATES_DEFAULT = 0,
  SW_UPDATES_ATOMIC = 1,
  SW_UPDATES_IMMEDIATE = 2
};
typedef struct sw_coordinator_options {
  size_t struct_size;
  int64_t max_queued;
  int64_t inline_result_bytes;
  double heartbeat_timeout;
  double absence_timeout;
  const char* trace_path;
  size_t trace_path_size;
  int32_t max_tries;
  sw_updates updates;
  int64_t max_queued_bytes;
  int64_t max_staged_bytes;
  int64_t max_unfetched_bytes;
  const char* job;
  size_t job_size;
  double checkpoint_every;
  int32_t keep_checkpoints;
  int32_t replicas;
  uint8_t replace;
  uint8_t keep_warnings;
  uint8_t reserved[2];
  sw_dtype wire_dtype;
  int32_t staleness;
  uint8_t reserved_2[4];
} sw_coordinator_options;
SW_API sw_error* sw_coordinator_create(const sw_cluster* cluster,
                                       const sw_coordinator_options* options, sw_coordinator** out);
SW_API sw_error* sw_coordinator_close(sw_coordinator* coordinator);
SW_API void sw_coordinator_release(sw_coordinator* coordinator);
SW_API sw_error* sw_coordinator_wait_ready(sw_coordinator* coordinator, sw_role role,
                                           double timeout, uint8_t* out_ready);
typedef struct sw_schedule_options {
  size_t struct_size;
  const char* label;
  size_t label_size;
  sw_updates updates;
  uint8_t discard_results;
  uint8_t reserved[3];
  const char* name;
  size_t name_size;
} sw_schedule_options;
SW_API sw_error* sw_coordinator_schedule(sw_coordinator* coordinator, const sw_function* function,
                                         const sw_value* args, const sw_schedule_options* options,
                                         double timeout, sw_remote_value** out);
SW_API sw_error* sw_coordinator_map(sw_coordinator* coordinator, const sw_function* function,
                                    const sw_per_worker_values* dataset, const sw_value* args,
                                    const sw_schedule_options* options, double timeout,
                                    sw_value** out);
SW_API sw_error* sw_coordinator_join(sw_coordinator* coordinator, double timeout,
                                     uint8_t* out_done);
SW_API sw_error* sw_coordinator_show_progress(sw_coordinator* coordinator, uint8_t show);
SW_API uint8_t sw_coordinator_is_failing(const sw_coordinator* coordinator);
SW_API void sw_coordinator_cancel(sw_coordinator* coordinator);
SW_API sw_error* sw_fetch(const sw_value* nest, double timeout, sw_value** out);
SW_API sw_error* sw_coordinator_status(const sw_coordinator* coordinator, sw_value** out);
SW_API sw_error* sw_coordinator_check_copies(sw_coordinator* coordinator, sw_value** out);
SW_API sw_error* sw_coordinator_take_warnings(sw_coordinator* coordinator, sw_value** out);
typedef struct sw_placement_options {
  size_t struct_size;
  int64_t shards;
  const char* server;
  size_t server_size;
  const char* name;
  size_t name_size;
  const sw_value* optimizer;
} sw_placement_options;
SW_API sw_error* sw_coordinator_create_variable(sw_coordinator* coordinator, const sw_scope* scope,
                                                sw_dtype dtype, const int64_t* shape, size_t rank,
                                                const sw_value* initializer,
                                                const sw_placement_options* options,
                                                sw_variable** out);
SW_API sw_error* sw_coordinator_create_table(sw_coordinator* coordinator, int64_t dim,
                                             int64_t shards, const sw_table_options* options,
                                             sw_table** out);
SW_API sw_error* sw_coordinator_save(sw_coordinator* coordinator, const sw_scope* scope,
                                     const char* path, size_t path_size, const sw_value* state,
                                     const sw_save_options* options);
SW_API sw_error* sw_coordinator_start_save(sw_coordinator* coordinator, const sw_scope* scope,
                                           const char* path, size_t path_size,
                                           const sw_value* state, const sw_save_options* options,
                                           sw_saving** out);
SW_API sw_error* sw_coordinator_restore(sw_coordinator* coordinator, const sw_scope* scope,
                                        const char* path, size_t path_size, const sw_value* state,
                                        const sw_function* progress, sw_value** out);
SW_API sw_error* sw_coordinator_restore_with_options(sw_coordinator* coordinator,
                                                     const sw_scope* scope, const char* path,
                                                     size_t path_size, const sw_value* state,
                                                     const sw_restore_options* options,
                                                     sw_value** out, sw_value** out_warnings);
typedef int32_t sw_remote_state;
enum {
  SW_REMOTE_NOT_READY = 0,
  SW_REMOTE_READY = 1,
  SW_REMOTE_ABORTED = 2
};
SW_API sw_remote_state sw_remote_value_state(const sw_remote_value* value);
SW_API sw_error* sw_remote_value_wait(const sw_remote_value* value, double timeout,
                                      uint8_t* out_ready);
SW_API sw_error* sw_remote_value_get(const sw_remote_value* value, double timeout, sw_value** out);
SW_API sw_error* sw_remote_value_cancel(const sw_remote_value* value, uint8_t* out_cancelled);
SW_API sw_error* sw_remote_value_to_value(const sw_remote_value* value, sw_value** out);
SW_API sw_error* sw_remote_value_from_value(const sw_value* value, sw_remote_value** out);
SW_API void sw_remote_value_release(sw_remote_value* value);
typedef int32_t sw_per_worker_kind;
enum { SW_PER_WORKER_VALUE = 1, SW_PER_WORKER_VARIABLE = 2, SW_PER_WORKER_DATASET = 3 };
SW_API sw_error* sw_coordinator_create_per_worker_values(sw_coordinator* coordinator,
                                                         const sw_function* function,
                                                         const sw_value* args,
                                                         sw_per_worker_values** out);
SW_API sw_error* sw_coordinator_create_per_worker_variable(sw_coordinator* coordinator,
                                                           const sw_tensor* initial,
                                                           sw_per_worker_values** out);
typedef struct sw_per_worker_dataset_options {
  size_t struct_size;
  const sw_value* element_spec;
  int32_t slots;
  uint8_t shard;
  uint8_t reserved[3];
} sw_per_worker_dataset_options;
SW_API sw_error* sw_coordinator_create_per_worker_dataset(
    sw_coordinator* coordinator, const sw_dataset* dataset,
    const sw_per_worker_dataset_options* options, sw_per_worker_values** out);
SW_API sw_error* sw_coordinator_create_per_worker_dataset_from_function(
    sw_coordinator* coordinator, const sw_scope* scope, const sw_function* function,
    const sw_value* args, const sw_per_worker_dataset_options* options, sw_per_worker_values** out);
SW_API sw_error* sw_per_worker_values_create(const sw_remote_value* const* values, size_t count,
                                             sw_per_worker_values** out);
SW_API sw_per_worker_kind sw_per_worker_values_kind(const sw_per_worker_values* values);
SW_API sw_error* sw_per_worker_values_components(const sw_per_worker_values* values,
                                                 sw_value** out);
SW_API sw_error* sw_per_worker_values_spec(const sw_per_worker_values* values, double timeout,
                                           sw_value** out);
SW_API sw_error* sw_per_worker_values_read_all(const sw_per_worker_values* values, sw_value** out);
SW_API sw_error* sw_per_worker_values_lost_workers(const sw_per_worker_values* values,
                                                   sw_value** out);
SW_API sw_error* sw_per_worker_values_iterate(const sw_per_worker_values* dataset,
                                              const sw_scope* scope, sw_iterator** out);
SW_API sw_error* sw_per_worker_values_iterate_named(const sw_per_worker_values* dataset,
                                                    const sw_scope* scope, const char* name,
                                                    size_t name_size, sw_iterator** out);
SW_API sw_error* sw_per_worker_values_to_value(const sw_per_worker_values* values, sw_value** out);
SW_API sw_error* sw_per_worker_values_from_value(const sw_value* value, sw_per_worker_values** out);
SW_API void sw_per_worker_values_release(sw_per_worker_values* values);
#ifdef __cplusplus
}
#endif
#endif
#ifndef SHARDWISE_EXCHANGE_H_
#define SHARDWISE_EXCHANGE_H_
#ifdef __cplusplus
extern "C" {
#endif
typedef int32_t sw_pooling;
enum { SW_POOLING_NONE = 0, SW_POOLING_SUM = 1, SW_POOLING_MEAN = 2 };
typedef int32_t sw_missing;
enum { SW_MISSING_INITIAL = 0, SW_MISSING_ZEROS = 1, SW_MISSING_ERROR = 2 };
typedef struct sw_lookup {
  size_t struct_size;
  const sw_table* table;
  const sw_variable* variable;
  const sw_tensor* keys;
  const sw_tensor* offsets;
  const sw_tensor* weights;
  const char* name;
  size_t name_size;
  sw_pooling pooling;
  sw_missing missing;
  uint8_t include_last_offset;
  uint8_t reserved[7];
} sw_lookup;
typedef struct sw_pulled sw_pulled;
SW_API sw_error* sw_lookup_read(const sw_scope* scope, const sw_lookup* lookup, sw_tensor** out);
SW_API sw_error* sw_pull(const sw_scope* scope, const sw_lookup* lookups, size_t count,
                         sw_pulled** out);
SW_API sw_error* sw_prefetch(const sw_scope* scope, const sw_lookup* lookups, size_t count,
                             sw_pulled** out);
SW_API sw_error* sw_pulled_wait(const sw_pulled* pulled);
SW_API const sw_tensor* sw_pulled_value(const sw_pulled* pulled, size_t index);
SW_API sw_error* sw_pulled_values(const sw_pulled* pulled, sw_value** out);
SW_API sw_error* sw_pulled_push(sw_pulled* pulled, const sw_scope* scope,
                                const sw_tensor* const* gradients, size_t count);
SW_API void sw_pulled_release(sw_pulled* pulled);
SW_API sw_error* sw_push(const sw_scope* scope, const sw_lookup* lookups, size_t count,
                         const sw_tensor* const* gradients, size_t num_gradients);
#ifdef __cplusplus
}
#endif
#endif
#ifndef SHARDWISE_GROUP_H_
#define SHARDWISE_GROUP_H_
#ifdef __cplusplus
extern "C" {
#endif
typedef struct sw_group sw_group;
SW_API sw_error* sw_mpi_world(const char* library_folder, size_t library_folder_size,
                              sw_group** out);
SW_API sw_error* sw_group_from_mpi_comm(const void* comm_address, sw_group** out);
SW_API sw_error* sw_group_create(int32_t rank, int32_t size, const sw_function* all_to_all,
                                 sw_group** out);
SW_API int32_t sw_group_rank(const sw_group* group);
SW_API int32_t sw_group_size(const sw_group* group);
SW_API sw_error* sw_group_barrier(const sw_group* group);
SW_API sw_error* sw_group_fail(const sw_group* group, const sw_error* failure);
SW_API uint64_t sw_group_exchange_count(const sw_group* group);
SW_API void sw_group_release(sw_group* group);
SW_API sw_error* sw_mesh_create_on_group(const sw_mesh* mesh, const sw_group* group,
                                         const int32_t* ranks, size_t num_ranks, sw_mesh** out);
SW_API sw_error* sw_mesh_group(const sw_mesh* mesh, sw_group** out);
SW_API sw_error* sw_mesh_rank_of_position(const sw_mesh* mesh, int64_t position, int32_t* out);
#ifdef __cplusplus
}
#endif
#endif
#ifndef SHARDWISE_INTEROP_H_
#define SHARDWISE_INTEROP_H_
#ifdef __cplusplus
extern "C" {
#endif
SW_API sw_error* sw_mesh_from_jax(const char* text, size_t text_size, sw_mesh** out);
SW_API sw_error* sw_mesh_to_jax(const sw_mesh* mesh, sw_value** out);
SW_API sw_error* sw_layout_from_jax(const sw_mesh* mesh, const char* text, size_t text_size,
                                    const int64_t* shape, size_t rank, sw_layout** out);
SW_API sw_error* sw_layout_to_jax(const sw_layout* layout, const int64_t* shape, size_t rank,
                                  sw_value** out);
SW_API sw_error* sw_mesh_from_torch(const char* text, size_t text_size, sw_mesh** out);
SW_API sw_error* sw_mesh_to_torch(const sw_mesh* mesh, sw_value** out);
SW_API sw_error* sw_layout_from_torch(const sw_mesh* mesh, const char* text, size_t text_size,
                                      const int64_t* shape, size_t rank, sw_layout** out);
SW_API sw_error* sw_layout_to_torch(const sw_layout* layout, const int64_t* shape, size_t rank,
                                    sw_value** out);
#ifdef __cplusplus
}
#endif
#endif
#ifndef SHARDWISE_JOB_H_
#define SHARDWISE_JOB_H_
#ifdef __cplusplus
extern "C" {
#endif
typedef int32_t sw_resumed;
enum {
  SW_RESUMED_NO = 0,
  SW_RESUMED_SERVERS = 1,
  SW_RESUMED_CHECKPOINT = 2
};
SW_API sw_resumed sw_coordinator_resumed(const sw_coordinator* coordinator);
SW_API sw_error* sw_coordinator_once(sw_coordinator* coordinator, const sw_scope* scope,
                                     const char* name, size_t name_size,
                                     const sw_function* function, const sw_value* args,
                                     uint8_t* out_ran);
SW_API sw_error* sw_coordinator_checkpoint(sw_coordinator* coordinator, sw_value** out);
SW_API sw_error* sw_follow_job(const sw_scope* scope, const char* path, size_t path_size,
                               const sw_value* state, const char* since, size_t since_size,
                               sw_value** out);
SW_API sw_error* sw_remove_job(const char* path, size_t path_size);
#ifdef __cplusplus
}
#endif
#endif
#ifndef SHARDWISE_OPTIMIZER_H_
#define SHARDWISE_OPTIMIZER_H_
#ifdef __cplusplus
extern "C" {
#endif
SW_API sw_error* sw_optimizer_sgd(double lr, double momentum, double weight_decay, sw_value** out);
SW_API sw_error* sw_optimizer_adagrad(double lr, double eps, double initial_accumulator,
                                      uint8_t row_wise, sw_value** out);
SW_API sw_error* sw_optimizer_adam(double lr, double beta1, double beta2, double eps,
                                   double weight_decay, sw_value** out);
SW_API sw_error* sw_optimizer_ftrl(double lr, double l1, double l2, double initial_accumulator,
                                   sw_value** out);
SW_API sw_error* sw_variable_optimizer(const sw_variable* variable, sw_value** out);
SW_API sw_error* sw_variable_set_learning_rate(const sw_variable* variable, const sw_scope* scope,
                                               double rate);
SW_API sw_error* sw_variable_learning_rate(const sw_variable* variable, const sw_scope* scope,
                                           double* out);
SW_API sw_error* sw_variable_steps(const sw_variable* variable, const sw_scope* scope,
                                   int64_t* out);
SW_API sw_error* sw_variable_slots(const sw_variable* variable, const sw_scope* scope,
                                   sw_value** out);
#ifdef __cplusplus
}
#endif
#endif
#ifndef SHARDWISE_PJRT_H_
#define SHARDWISE_PJRT_H_
#ifdef __cplusplus
extern "C" {
#endif
SW_API sw_error* sw_load_pjrt_plugin(const char* path, size_t path_size, const sw_value* options,
                                     sw_value** out);
typedef struct sw_program sw_program;
typedef struct sw_program_options {
  size_t struct_size;
  const int64_t* updates;
  size_t num_updates;
  const int64_t* unused_inputs;
  size_t num_unused_inputs;
  int64_t num_partitions;
} sw_program_options;
SW_API sw_error* sw_program_create(const void* code, size_t code_size,
                                   const sw_program_options* options, sw_program** out);
SW_API sw_error* sw_program_replicate(const sw_program* program, const sw_scope* scope,
                                      const sw_mesh* mesh, const sw_value* inputs, sw_value** out);
SW_API void sw_program_release(sw_program* program);
#ifdef __cplusplus
}
#endif
#endif
#ifndef SHARDWISE_PLAN_H_
#define SHARDWISE_PLAN_H_
#ifdef __cplusplus
extern "C" {
#endif
typedef struct sw_plan sw_plan;
SW_API sw_error* sw_plan_create(const int64_t* shape, size_t rank, const sw_layout* source,
                                const sw_layout* target, sw_plan** out);
SW_API void sw_plan_release(sw_plan* plan);
SW_API const int64_t* sw_plan_shape(const sw_plan* plan, size_t* out_rank);
SW_API const sw_layout* sw_plan_source(const sw_plan* plan);
SW_API const sw_layout* sw_plan_target(const sw_plan* plan);
SW_API int64_t sw_plan_num_transfers(const sw_plan* plan);
SW_API uint8_t sw_plan_is_zero_filled(const sw_plan* plan, int64_t target);
SW_API sw_error* sw_plan_cost(const sw_plan* plan, int64_t element_size, int64_t* out_bytes_kept,
                              int64_t* out_bytes_moved, int64_t* out_peak_bytes);
SW_API sw_error* sw_plan_validate(const sw_plan* plan);
typedef struct sw_transfer_list sw_transfer_list;
SW_API sw_error* sw_plan_transfers(const sw_plan* plan, sw_transfer_list** out);
SW_API sw_error* sw_plan_incoming(const sw_plan* plan, int64_t target, sw_transfer_list** out);
SW_API sw_error* sw_plan_outgoing(const sw_plan* plan, int64_t source, sw_transfer_list** out);
SW_API sw_error* sw_plan_transfers_of(const sw_plan* plan, int64_t position,
                                      sw_transfer_list** out);
SW_API void sw_transfer_list_release(sw_transfer_list* list);
SW_API size_t sw_transfer_list_count(const sw_transfer_list* list);
SW_API int64_t sw_transfer_list_source(const sw_transfer_list* list, size_t index);
SW_API int64_t sw_transfer_list_target(const sw_transfer_list* list, size_t index);
SW_API const int64_t* sw_transfer_list_offset(const sw_transfer_list* list, size_t index);
SW_API const int64_t* sw_transfer_list_source_offset(const sw_transfer_list* list, size_t index);
SW_API const int64_t* sw_transfer_list_target_offset(const sw_transfer_list* list, size_t index);
SW_API const int64_t* sw_transfer_list_extents(const sw_transfer_list* list, size_t index);
SW_API sw_reduction sw_transfer_list_op(const sw_transfer_list* list, size_t index);
SW_API uint8_t sw_transfer_list_same_device(const sw_transfer_list* list, size_t index);
SW_API sw_error* sw_transfer_list_describe(const sw_transfer_list* list, sw_value** out);
#ifdef __cplusplus
}
#endif
#endif
#ifndef SHARDWISE_REPLICATE_H_
#define SHARDWISE_REPLICATE_H_
#ifdef __cplusplus
extern "C" {
#endif
typedef struct sw_replicas sw_replicas;
typedef struct sw_replica sw_replica;
SW_API sw_error* sw_replicate(const sw_scope* scope, const sw_function* function,
                              const sw_mesh* mesh, const sw_value* inputs, sw_value** out);
typedef struct sw_replicas_options {
  size_t struct_size;
  uint8_t exchange_on_creating_thread;
  uint8_t reserved[7];
} sw_replicas_options;
SW_API sw_error* sw_replicas_create(const sw_scope* scope, const sw_mesh* mesh,
                                    const sw_value* inputs, const sw_replicas_options* options,
                                    sw_replicas** out);
SW_API size_t sw_replicas_count(const sw_replicas* replicas);
SW_API sw_error* sw_replicas_open(sw_replicas* replicas, size_t index, sw_replica** out);
SW_API sw_error* sw_replicas_join(sw_replicas* replicas, double timeout, uint8_t* out_done);
SW_API void sw_replicas_cancel(sw_replicas* replicas);
SW_API void sw_replicas_release(sw_replicas* replicas);
SW_API int64_t sw_replica_id(const sw_replica* replica);
SW_API int64_t sw_replica_num_replicas(const sw_replica* replica);
SW_API const int64_t* sw_replica_coordinates(const sw_replica* replica, size_t* out_count);
SW_API const char* sw_replica_device(const sw_replica* replica);
SW_API sw_error* sw_replica_mesh(const sw_replica* replica, sw_mesh** out);
SW_API const sw_value* sw_replica_inputs(const sw_replica* replica);
SW_API sw_error* sw_replica_scope(const sw_replica* replica, sw_scope** out);
typedef int32_t sw_collective;
enum {
  SW_COLLECTIVE_ALL_REDUCE = 1,
  SW_COLLECTIVE_ALL_GATHER = 2,
  SW_COLLECTIVE_REDUCE_SCATTER = 3,
  SW_COLLECTIVE_ALL_TO_ALL = 4,
  SW_COLLECTIVE_BROADCAST = 5,
  SW_COLLECTIVE_BARRIER = 6
};
typedef struct sw_collective_options {
  size_t struct_size;
  const char* const* dims;
  size_t num_dims;
  int64_t split_axis;
  int64_t concat_axis;
  int64_t root;
  sw_reduction reduction;
  uint8_t reserved[4];
} sw_collective_options;
SW_API sw_error* sw_replica_collective(sw_replica* replica, sw_collective collective,
                                       const sw_tensor* input, const sw_collective_options* options,
                                       sw_tensor** out);
SW_API sw_error* sw_replica_start(sw_replica* replica, sw_collective collective,
                                  const sw_tensor* input, const sw_collective_options* options);
SW_API sw_error* sw_replica_wait(sw_replica* replica, double timeout, uint8_t* out_done,
                                 sw_tensor** out);
SW_API sw_error* sw_replica_finish(sw_replica* replica, const sw_error* failure);
SW_API uint8_t sw_replica_equal(const sw_replica* a, const sw_replica* b);
SW_API void sw_replica_release(sw_replica* replica);
#ifdef __cplusplus
}
#endif
#endif
#ifndef SHARDWISE_TPU_H_
#define SHARDWISE_TPU_H_
#ifdef __cplusplus
extern "C" {
#endif
typedef struct sw_frame sw_frame;
SW_API sw_error* sw_scope_with_frame(const sw_scope* scope, const char* name, size_t name_size,
                                     sw_scope** out);
SW_API sw_error* sw_current_frame(const sw_scope* scope, sw_frame** out);
SW_API const char* sw_frame_name(const sw_frame* frame);
SW_API uint8_t sw_frame_equal(const sw_frame* a, const sw_frame* b);
SW_API void sw_frame_release(sw_frame* frame);
SW_API sw_error* sw_enclosing_tpu_context(const sw_scope* scope, sw_replica** out);
SW_API sw_error* sw_enclosing_tpu_context_and_frame(const sw_scope* scope, sw_replica** out_context,
                                                    sw_frame** out_frame);
SW_API sw_error* sw_outside_or_skip_tpu_context(const sw_scope* scope, sw_scope** out);
#ifdef __cplusplus
}
#endif
#endif
#endif
