/* Embedding tables: maps from any 64-bit key to a row, which grow as they are trained.
 *
 *   sw_table_options options = {sizeof options};
 *   sw_value* adagrad = NULL;
 *   sw_table* users;
 *   sw_error* error = sw_optimizer_adagrad(0.05, 1e-10, 0, 0, &adagrad);
 *   options.optimizer = adagrad;
 *   if (!error) error = sw_table_create(32, &options, &users);
 *
 * exchange.h looks rows up and applies gradients. Keys are a tensor of any shape and any integer
 * dtype; a uint64 is the int64 with the same bits. A `scope` may be NULL for the thread's own. Free
 * each `*out` with its type's release function. */

#ifndef SHARDWISE_TABLE_H_
#define SHARDWISE_TABLE_H_

#include "shardwise/base.h"
#include "shardwise/scope.h"
#include "shardwise/tensor.h"
#include "shardwise/value.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Synchronized. Each call is atomic on each shard. Since 1.1. */
typedef struct sw_table sw_table;

/* How to make a table. Since 1.1. */
typedef struct sw_table_options {
  size_t struct_size;
  const char* name; /* For messages and the status. By default "Table". */
  size_t name_size;
  const sw_value* optimizer; /* From optimizer.h. Without one it takes no gradients. */
  /* What a key without a row reads as: a number, or what sw_random_initializer makes. The default
   * is normal with a deviation of 0.01, and a seed that differs for each table of a process. */
  const sw_value* initializer;
  int64_t min_count; /* A push makes a row once its key has occurred this often. By default 1. */
  int64_t ttl;       /* A row or a count ends after this many pushes without its key. */
  int64_t max_rows;  /* Past this, the rows that were updated longest ago are evicted. */
  sw_dtype dtype;    /* A float of 16, 32 or 64 bits. By default float32. */
  uint8_t reserved[4];
} sw_table_options;

/* Makes an empty table in this process, whose rows have `dim` elements. Since 1.1. */
SW_API sw_error* sw_table_create(int64_t dim, const sw_table_options* options, sw_table** out);

/* Makes another handle to the same table. Since 1.1. */
SW_API sw_error* sw_table_share(const sw_table* table, sw_table** out);

/* Frees a handle, and with the last one the table. Since 1.1. */
SW_API void sw_table_release(sw_table* table);

/* Sets the keys' rows, and makes those that are absent. `rows` has the table's dtype, and the shape
 * of `keys` and then dim. Of a repeated key's rows the last counts. Since 1.1. */
SW_API sw_error* sw_table_assign(const sw_table* table, const sw_scope* scope,
                                 const sw_tensor* keys, const sw_tensor* rows);

/* Removes the keys' rows, slots and counts. An absent key is no error. Since 1.1. */
SW_API sw_error* sw_table_remove(const sw_table* table, const sw_scope* scope,
                                 const sw_tensor* keys);

/* Whether each key has a row, as bools in the shape of `keys`. Since 1.1. */
SW_API sw_error* sw_table_contains(const sw_table* table, const sw_scope* scope,
                                   const sw_tensor* keys, sw_tensor** out);

/* All keys, as rising int64, and a copy of their rows. Since 1.1. */
SW_API sw_error* sw_table_export(const sw_table* table, const sw_scope* scope, sw_tensor** out_keys,
                                 sw_tensor** out_rows);

/* A dict with a copy of each slot, in the order of sw_table_export. FAILED_PRECONDITION without an
 * optimizer. Since 1.1. */
SW_API sw_error* sw_table_slots(const sw_table* table, const sw_scope* scope, sw_value** out);

/* Sets the rate for later steps. FAILED_PRECONDITION without an optimizer. Since 1.1. */
SW_API sw_error* sw_table_set_learning_rate(const sw_table* table, const sw_scope* scope,
                                            double rate);

/* How it stands, as a dict: "rows"; "shard_sizes", a list of each shard's rows; "counted", the keys
 * that have a count but no row; "bytes" of memory; "admissions", the rows that pushes have made;
 * "evictions"; "steps"; and "learning_rate", which is none without an optimizer. Since 1.1. */
SW_API sw_error* sw_table_status(const sw_table* table, const sw_scope* scope, sw_value** out);

/* What it was made with, as a dict: "name", "dim", "dtype" (a number), "shards", "min_count", and,
 * each of which may be none, "optimizer", "ttl" and "max_rows". Asks no server. Since 1.1. */
SW_API sw_error* sw_table_describe(const sw_table* table, sw_value** out);

/* Makes a leaf of a table, to pass to a function or to save. Since 1.1. */
SW_API sw_error* sw_table_to_value(const sw_table* table, sw_value** out);

/* The inverse, or INVALID_ARGUMENT. Since 1.1. */
SW_API sw_error* sw_table_from_value(const sw_value* value, sw_table** out);

/* Makes keys of strings: the XXH3-64 of each, as int64. As in Arrow, `offsets` are n + 1 integers,
 * and string i is the bytes of `data` from offsets[i] up to offsets[i + 1]. Since 1.1. */
SW_API sw_error* sw_hash_strings(const void* data, size_t data_size, const sw_tensor* offsets,
                                 sw_tensor** out);

/* The same for a leaf: strings give a tensor, and lists of them give lists, whose values and
 * offsets make bags with `include_last_offset`. A leaf of numbers comes back as it is. Since 1.1.
 */
SW_API sw_error* sw_hash_column(const sw_value* column, sw_value** out);

#ifdef __cplusplus
}
#endif

#endif /* SHARDWISE_TABLE_H_ */
