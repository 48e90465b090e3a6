/* Arrays in host memory, and their exchange through DLPack.
 *
 *   const int64_t shape[] = {2, 2};
 *   const float data[] = {1, 2, 3, 4};
 *   sw_tensor* tensor;
 *   sw_error* error = sw_tensor_create(SW_DTYPE_FLOAT32, shape, 2, data, sizeof data, &tensor); */

#ifndef SHARDWISE_TENSOR_H_
#define SHARDWISE_TENSOR_H_

#include "shardwise/base.h"

#ifdef __cplusplus
extern "C" {
#endif

/* An element type. Elements are little-endian, and a bool is one byte. */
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

/* A dtype's name as NumPy spells it, or NULL if it is no dtype. The string is static. Any thread.
 */
SW_API const char* sw_dtype_name(sw_dtype dtype);

/* A dtype's size in bytes, or 0 if it is no dtype. Any thread. */
SW_API size_t sw_dtype_size(sw_dtype dtype);

/* The dtype of that name, or INVALID_ARGUMENT. Any thread. */
SW_API sw_error* sw_dtype_from_name(const char* name, size_t name_size, sw_dtype* out);

/* A strided view that keeps its memory alive. The handle is immutable; the elements are plain
 * memory, which the caller must not write while something else reads it. The library writes to no
 * tensor that it was given or has handed out, except where a function says so. */
typedef struct sw_tensor sw_tensor;

/* Makes a writable tensor in C order from a copy of `data`, or of zeros if that is NULL.
 * INVALID_ARGUMENT if the shape is negative, overflows or does not match `data_size`, in bytes.
 * Free `*out` with sw_tensor_release. */
SW_API sw_error* sw_tensor_create(sw_dtype dtype, const int64_t* shape, size_t rank,
                                  const void* data, size_t data_size, sw_tensor** out);

/* Makes a view of the caller's memory, without a copy. `data` is the element at index zero, and
 * need not be aligned. `byte_strides` has `rank` entries, or is NULL for C order. The memory must
 * stay valid until `release(user_data)`, or, if that is NULL, as long as anything made from the
 * tensor. INVALID_ARGUMENT for a bad shape. Free `*out` with sw_tensor_release. */
SW_API sw_error* sw_tensor_wrap(sw_dtype dtype, const int64_t* shape, size_t rank,
                                const int64_t* byte_strides, const void* data, uint8_t read_only,
                                void* user_data, sw_release_fn release, sw_tensor** out);

/* Makes another handle to the same elements. Free `*out` with sw_tensor_release. */
SW_API sw_error* sw_tensor_share(const sw_tensor* tensor, sw_tensor** out);

/* Makes a writable copy in C order. Free `*out` with sw_tensor_release. */
SW_API sw_error* sw_tensor_copy(const sw_tensor* tensor, sw_tensor** out);

/* Makes a writable copy in C order with another dtype. Floats round to nearest even, integers wrap,
 * and a float becomes an integer by truncation, saturating, with NaN as 0. Complex to real is
 * INVALID_ARGUMENT. Free `*out` with sw_tensor_release. */
SW_API sw_error* sw_tensor_cast(const sw_tensor* tensor, sw_dtype dtype, sw_tensor** out);

/* Copies the elements, in C order, into the caller's buffer. INVALID_ARGUMENT unless `buffer_size`
 * is sw_tensor_byte_size. */
SW_API sw_error* sw_tensor_read(const sw_tensor* tensor, void* buffer, size_t buffer_size);

/* Frees a handle, and with the last one the memory. */
SW_API void sw_tensor_release(sw_tensor* tensor);

/* The element type. */
SW_API sw_dtype sw_tensor_dtype(const sw_tensor* tensor);

/* The number of axes. */
SW_API size_t sw_tensor_rank(const sw_tensor* tensor);

/* The extent of each axis, borrowed. */
SW_API const int64_t* sw_tensor_shape(const sw_tensor* tensor);

/* The step along each axis in bytes, borrowed. */
SW_API const int64_t* sw_tensor_byte_strides(const sw_tensor* tensor);

/* The number of elements times their size. */
SW_API size_t sw_tensor_byte_size(const sw_tensor* tensor);

/* The element at index zero, borrowed. Do not write through it if the tensor is read-only. */
SW_API void* sw_tensor_data(const sw_tensor* tensor);

/* Whether the elements are in C order without gaps. */
SW_API uint8_t sw_tensor_is_contiguous(const sw_tensor* tensor);

/* Whether the elements must not be written. */
SW_API uint8_t sw_tensor_is_read_only(const sw_tensor* tensor);

/* Defined by <dlpack/dlpack.h>, version 1. */
struct DLManagedTensorVersioned;
struct DLManagedTensor;

/* Takes over a DLPack tensor without a copy. Its deleter runs exactly once, on any thread, even on
 * failure: INVALID_ARGUMENT for another major version, an unsupported dtype, or memory that the CPU
 * cannot read. Free `*out` with sw_tensor_release. */
SW_API sw_error* sw_tensor_from_dlpack(struct DLManagedTensorVersioned* managed, sw_tensor** out);

/* The same for producers older than DLPack 1. They cannot say if writing is safe, so the tensor is
 * read-only. */
SW_API sw_error* sw_tensor_from_dlpack_unversioned(struct DLManagedTensor* managed,
                                                   sw_tensor** out);

/* Shares a tensor through DLPack. The receiver calls the deleter of `*out` once. It copies, and
 * flags so, only if a stride is no multiple of the element size, which DLPack cannot express. */
SW_API sw_error* sw_tensor_to_dlpack(const sw_tensor* tensor,
                                     struct DLManagedTensorVersioned** out);

/* The same for consumers older than DLPack 1. They cannot be told not to write, so a read-only
 * tensor is copied. */
SW_API sw_error* sw_tensor_to_dlpack_unversioned(const sw_tensor* tensor,
                                                 struct DLManagedTensor** out);

#ifdef __cplusplus
}
#endif

#endif /* SHARDWISE_TENSOR_H_ */
