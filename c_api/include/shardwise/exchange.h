/* Pull and push: a training step reads all its tables and variables at once, and sends back their
 * gradients at once.
 *
 *   const int64_t user = 7;
 *   sw_table_options options = {sizeof options};
 *   sw_lookup lookup = {sizeof lookup};
 *   sw_value* sgd = NULL;
 *   sw_table* users = NULL;
 *   sw_tensor* keys = NULL;
 *   sw_pulled* pulled = NULL;
 *   sw_error* error = sw_optimizer_sgd(0.1, 0, 0, &sgd);
 *   options.optimizer = sgd;
 *   if (!error) error = sw_table_create(32, &options, &users);
 *   if (!error) error = sw_tensor_create(SW_DTYPE_INT64, NULL, 0, &user, sizeof user, &keys);
 *   lookup.table = users;
 *   lookup.keys = keys;
 *   if (!error) error = sw_pull(NULL, &lookup, 1, &pulled);
 *   const sw_tensor* gradient = error ? NULL : sw_pulled_value(pulled, 0);
 *   if (!error) error = sw_pulled_push(pulled, NULL, &gradient, 1);
 *
 * Each is one message to each server, and each distinct key travels once each way. Errors name the
 * lookup. With a variable on a mesh over a group, these calls are collective. A `scope` may be NULL
 * for the thread's own. Free each `*out` with its type's release function. */

#ifndef SHARDWISE_EXCHANGE_H_
#define SHARDWISE_EXCHANGE_H_

#include "shardwise/base.h"
#include "shardwise/scope.h"
#include "shardwise/table.h"
#include "shardwise/tensor.h"
#include "shardwise/value.h"
#include "shardwise/variable.h"

#ifdef __cplusplus
extern "C" {
#endif

/* How the rows of a bag become one. An empty bag gives zeros. Since 1.1. */
typedef int32_t sw_pooling;
enum { SW_POOLING_NONE = 0, SW_POOLING_SUM = 1, SW_POOLING_MEAN = 2 };

/* What a table gives for a key without a row. ERROR is NOT_FOUND. Since 1.1. */
typedef int32_t sw_missing;
enum { SW_MISSING_INITIAL = 0, SW_MISSING_ZEROS = 1, SW_MISSING_ERROR = 2 };

/* What to read of one table or variable. It is filled in as options are, and in an array each has
 * the same `struct_size`. Since 1.1. */
typedef struct sw_lookup {
  size_t struct_size;
  const sw_table* table; /* Exactly one of these two. */
  const sw_variable* variable;
  /* Integers: a table's keys, or a variable's row numbers. The value has their shape and then a
   * row's. NULL reads a whole variable. */
  const sw_tensor* keys;
  /* With pooling, the last axis of `keys` is the bag. Or they are flat, and this has each bag's
   * start. */
  const sw_tensor* offsets;
  const sw_tensor* weights; /* For sums: a float to multiply each key's row by. */
  const char* name;         /* The feature's, for messages. */
  size_t name_size;
  sw_pooling pooling;
  sw_missing missing;
  uint8_t include_last_offset; /* `offsets` ends with the number of keys, as Arrow's do. */
  uint8_t reserved[7];
} sw_lookup;

/* The values of a pull, and where their keys went. Synchronized. Since 1.1. */
typedef struct sw_pulled sw_pulled;

/* Reads one lookup, with no push to follow. No lookup changes anything. Since 1.1. */
SW_API sw_error* sw_lookup_read(const sw_scope* scope, const sw_lookup* lookup, sw_tensor** out);

/* Reads them all in one round trip. Since 1.1. */
SW_API sw_error* sw_pull(const sw_scope* scope, const sw_lookup* lookups, size_t count,
                         sw_pulled** out);

/* As sw_pull, but it only asks the servers, so that the caller can compute while they answer.
 * Since 1.1. */
SW_API sw_error* sw_prefetch(const sw_scope* scope, const sw_lookup* lookups, size_t count,
                             sw_pulled** out);

/* Waits for the values of a prefetch. sw_pulled_values and sw_pulled_push do that by themselves.
 * Since 1.1. */
SW_API sw_error* sw_pulled_wait(const sw_pulled* pulled);

/* The value of a lookup, borrowed and contiguous. NULL past the end, and for a prefetch that was
 * not waited for. Since 1.1. */
SW_API const sw_tensor* sw_pulled_value(const sw_pulled* pulled, size_t index);

/* All the values, as a list. Since 1.1. */
SW_API sw_error* sw_pulled_values(const sw_pulled* pulled, sw_value** out);

/* Takes one optimizer step on each table and variable that has a gradient. There is one for each
 * lookup, with the shape and dtype of its value, or NULL to leave it out. For 16-bit rows it may be
 * float32. Gradients for the same row are summed first, in order. In a scheduled function the step
 * is taken when the function commits.
 *
 * Everything is checked before anything changes. INVALID_ARGUMENT for a gradient that is not
 * finite; FAILED_PRECONDITION without an optimizer, or if `pulled` was pushed before. Since 1.1. */
SW_API sw_error* sw_pulled_push(sw_pulled* pulled, const sw_scope* scope,
                                const sw_tensor* const* gradients, size_t count);

/* Frees it. Since 1.1. */
SW_API void sw_pulled_release(sw_pulled* pulled);

/* The same push without a pull. With one lookup, it applies gradients to some rows or to a whole
 * variable. Since 1.1. */
SW_API sw_error* sw_push(const sw_scope* scope, const sw_lookup* lookups, size_t count,
                         const sw_tensor* const* gradients, size_t num_gradients);

#ifdef __cplusplus
}
#endif

#endif /* SHARDWISE_EXCHANGE_H_ */
