/* Values: the one type for nests of tensors, function arguments and results, text, and reports.
 *
 * A value is a leaf, or a tuple, list or dict of values. A leaf may be an object of another header,
 * whose sw_TYPE_to_value and sw_TYPE_from_value convert it. Free each `*out` here with
 * sw_value_release. An accessor returns zero or NULL for a value of another kind. */

#ifndef SHARDWISE_VALUE_H_
#define SHARDWISE_VALUE_H_

#include "shardwise/base.h"
#include "shardwise/tensor.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Immutable. It shares its tensors' elements, and its objects, with whoever else holds them. */
typedef struct sw_value sw_value;

/* What a value is. */
typedef int32_t sw_value_kind;
enum {
  SW_VALUE_NONE = 0,
  SW_VALUE_BOOL = 1,
  SW_VALUE_INT = 2,
  SW_VALUE_FLOAT = 3,
  SW_VALUE_STRING = 4,
  SW_VALUE_BYTES = 5,
  SW_VALUE_OPAQUE = 6, /* Bytes that only the language that wrote them reads, such as a pickle. */
  SW_VALUE_TENSOR = 7,
  SW_VALUE_SPEC = 8, /* A dtype and a shape, without data. */
  SW_VALUE_OBJECT = 9,
  SW_VALUE_TUPLE = 10,
  SW_VALUE_LIST = 11,
  SW_VALUE_DICT = 12
};

/* Makes the leaf that stands for nothing. */
SW_API sw_error* sw_value_create_none(sw_value** out);

/* Makes a boolean. */
SW_API sw_error* sw_value_create_bool(uint8_t value, sw_value** out);

/* Makes an integer. */
SW_API sw_error* sw_value_create_int(int64_t value, sw_value** out);

/* Makes a floating-point number. */
SW_API sw_error* sw_value_create_float(double value, sw_value** out);

/* Makes a string from a copy of `text`. */
SW_API sw_error* sw_value_create_string(const char* text, size_t text_size, sw_value** out);

/* Makes bytes from a copy of `data`. */
SW_API sw_error* sw_value_create_bytes(const void* data, size_t data_size, sw_value** out);

/* Makes an opaque leaf from a copy of `data`. */
SW_API sw_error* sw_value_create_opaque(const void* data, size_t data_size, sw_value** out);

/* Makes a leaf that shares the tensor's elements. */
SW_API sw_error* sw_value_create_tensor(const sw_tensor* tensor, sw_value** out);

/* Makes a spec. An extent of -1 is unknown. With `unknown_rank`, `rank` must be 0. */
SW_API sw_error* sw_value_create_spec(sw_dtype dtype, const int64_t* shape, size_t rank,
                                      uint8_t unknown_rank, sw_value** out);

/* Makes a tuple. The items stay the caller's. INVALID_ARGUMENT past 64 levels of nesting. */
SW_API sw_error* sw_value_create_tuple(const sw_value* const* items, size_t count, sw_value** out);

/* Makes a list, likewise. */
SW_API sw_error* sw_value_create_list(const sw_value* const* items, size_t count, sw_value** out);

/* Makes a dict, likewise, sorted by key. Each of the three arrays has `count` entries; `key_sizes`
 * may be NULL if the keys are NUL-terminated. A repeated key is INVALID_ARGUMENT. */
SW_API sw_error* sw_value_create_dict(const char* const* keys, const size_t* key_sizes,
                                      const sw_value* const* items, size_t count, sw_value** out);

/* Makes another handle to the same value, which is how to keep a borrowed one. */
SW_API sw_error* sw_value_share(const sw_value* value, sw_value** out);

/* Frees a handle. */
SW_API void sw_value_release(sw_value* value);

/* What the value is. */
SW_API sw_value_kind sw_value_get_kind(const sw_value* value);

/* A boolean's value. */
SW_API uint8_t sw_value_bool(const sw_value* value);

/* An integer's value. */
SW_API int64_t sw_value_int(const sw_value* value);

/* A floating-point number's value. */
SW_API double sw_value_float(const sw_value* value);

/* The contents of a string, bytes or opaque leaf, borrowed, with a NUL after them. `out_size` may
 * be NULL. */
SW_API const char* sw_value_data(const sw_value* value, size_t* out_size);

/* A tensor leaf's tensor, borrowed. */
SW_API const sw_tensor* sw_value_tensor(const sw_value* value);

/* A spec's dtype. */
SW_API sw_dtype sw_value_spec_dtype(const sw_value* value);

/* A spec's extents, borrowed; NULL if its rank is unknown. `out_rank` may be NULL. */
SW_API const int64_t* sw_value_spec_shape(const sw_value* value, size_t* out_rank);

/* An object's handle type without "sw_", such as "variable". The string is static. */
SW_API const char* sw_value_object_type(const sw_value* value);

/* The number of items in a tuple, list or dict. */
SW_API size_t sw_value_count(const sw_value* value);

/* An item of a tuple, list or dict, borrowed; NULL past the end. */
SW_API const sw_value* sw_value_item(const sw_value* value, size_t index);

/* A dict's key, borrowed, with a NUL after it; NULL past the end. `out_size` may be NULL. */
SW_API const char* sw_value_key(const sw_value* value, size_t index, size_t* out_size);

/* A dict's item of that key, borrowed; NULL if there is none. */
SW_API const sw_value* sw_value_find(const sw_value* value, const char* key, size_t key_size);

/* Gives a list of the leaves, depth first, a dict's by sorted key. None is a leaf. */
SW_API sw_error* sw_value_flatten(const sw_value* value, sw_value** out);

/* The inverse: `structure` with its leaves replaced by the items of `leaves`, a list or tuple.
 * INVALID_ARGUMENT if their numbers differ. */
SW_API sw_error* sw_value_pack_as(const sw_value* structure, const sw_value* leaves,
                                  sw_value** out);

/* Gives a short description, as a string, such as "(float32[2,3], {'n': 1})". */
SW_API sw_error* sw_value_to_string(const sw_value* value, sw_value** out);

#ifdef __cplusplus
}
#endif

#endif /* SHARDWISE_VALUE_H_ */
