/* Strings and lists as leaves of values, and their exchange with Arrow.
 *
 *   const int64_t ids[] = {4, 7, 9}, ends[] = {0, 2, 3}, three = 3;
 *   sw_tensor *flat = NULL, *offsets = NULL;
 *   sw_value *values = NULL, *bags = NULL;
 *   sw_error* error = sw_tensor_create(SW_DTYPE_INT64, &three, 1, ids, sizeof ids, &flat);
 *   if (!error) error = sw_tensor_create(SW_DTYPE_INT64, &three, 1, ends, sizeof ends, &offsets);
 *   if (!error) error = sw_value_create_tensor(flat, &values);
 *   if (!error) error = sw_value_create_ragged(values, offsets, &bags);
 *
 * As in Arrow, n rows are all their contents and n + 1 offsets, and row i runs from offset i up to
 * offset i + 1. Such a leaf is an SW_VALUE_OBJECT whose type is "strings" or "ragged"; its spec has
 * the type "ragged_spec". A column is one of those leaves, or a tensor of one axis or more.
 *
 * Free each `sw_value** out` with sw_value_release. An accessor returns zero or NULL for a value of
 * another kind. */

#ifndef SHARDWISE_COLUMNS_H_
#define SHARDWISE_COLUMNS_H_

#include "shardwise/base.h"
#include "shardwise/tensor.h"
#include "shardwise/value.h"

#ifdef __cplusplus
extern "C" {
#endif

/* What a column holds, inside any lists. Since 1.1. */
typedef int32_t sw_items;
enum { SW_ITEMS_NUMBERS = 0, SW_ITEMS_TEXT = 1, SW_ITEMS_BYTES = 2 };

/* Makes strings of `items`, which is TEXT for UTF-8, or BYTES. `data` is uint8 of one axis, and the
 * integer `offsets` rise from 0 to its length. Both are shared if they are contiguous, and must not
 * change. Since 1.1. */
SW_API sw_error* sw_value_create_strings(sw_items items, const sw_tensor* data,
                                         const sw_tensor* offsets, sw_value** out);

/* Makes lists of the rows of `values`, which is any column, likewise. Since 1.1. */
SW_API sw_error* sw_value_create_ragged(const sw_value* values, const sw_tensor* offsets,
                                        sw_value** out);

/* The values of lists, or the uint8 tensor of strings, borrowed and contiguous. Since 1.1. */
SW_API const sw_value* sw_value_ragged_values(const sw_value* value);

/* The int32 or int64 offsets of lists or strings, borrowed and contiguous. Since 1.1. */
SW_API const sw_tensor* sw_value_ragged_offsets(const sw_value* value);

/* What strings, lists or their spec hold. Since 1.1. */
SW_API sw_items sw_value_items(const sw_value* value);

/* Makes a tensor leaf that is one list of numbers, as a row of lists is: a batch of them is lists,
 * whatever their lengths. A row of strings is a string or bytes. Since 1.1. */
SW_API sw_error* sw_value_create_ragged_row(const sw_tensor* tensor, sw_value** out);

/* Whether it is such a leaf. Since 1.1. */
SW_API uint8_t sw_value_is_ragged_row(const sw_value* value);

/* Makes the spec of strings or lists. An extent of -1 is unknown. The `ragged_rank` axes after the
 * first are lists: 1 for a batch of lists of numbers, and 0 for one of its rows. For strings give 0
 * for it and for `dtype`; the rank is 0 for one string. sw_value_spec_dtype and
 * sw_value_spec_shape read it too. Since 1.1. */
SW_API sw_error* sw_value_create_ragged_spec(sw_items items, sw_dtype dtype, const int64_t* shape,
                                             size_t rank, int32_t ragged_rank, sw_value** out);

/* The ragged rank of such a spec. Since 1.1. */
SW_API int32_t sw_value_spec_ragged_rank(const sw_value* value);

/* Arrow's C interface defines these. */
struct ArrowSchema;
struct ArrowArray;

/* Makes a column of an Arrow array, or a dict of them of a struct. It takes over both structs, even
 * if it fails. Numbers, strings and lists share their memory, read-only. A null or an unsupported
 * type is INVALID_ARGUMENT. Since 1.1. */
SW_API sw_error* sw_value_from_arrow(struct ArrowSchema* schema, struct ArrowArray* array,
                                     sw_value** out);

/* The inverse: fills in both structs, which the caller must release. They share the value's memory,
 * but for booleans and tensors that are not contiguous. Since 1.1. */
SW_API sw_error* sw_value_to_arrow(const sw_value* value, struct ArrowSchema* out_schema,
                                   struct ArrowArray* out_array);

#ifdef __cplusplus
}
#endif

#endif /* SHARDWISE_COLUMNS_H_ */
