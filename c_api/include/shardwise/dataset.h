/* Datasets: immutable pipelines of stages, whose elements are nests of tensors and columns.
 *
 *   sw_dataset *numbers, *shuffled, *batches;
 *   sw_iterator* iterator;
 *   sw_value* batch;
 *   sw_error* error = sw_dataset_range(0, 1000, 1, &numbers);
 *   if (!error) error = sw_dataset_shuffle(numbers, 0, 0, &shuffled);
 *   if (!error) error = sw_dataset_batch(shuffled, 256, 0, &batches);
 *   if (!error) error = sw_dataset_iterate(batches, &iterator);
 *   if (!error) error = sw_iterator_next(iterator, NULL, &batch);
 *
 * A dataset is indexed when any element can be computed without those before it. A filter, the
 * skipping of errors, a generator, a shuffle through a buffer and an unbatch of batches of unknown
 * size are sequential, as is every stage after them: a position in one is reached by replay.
 *
 * A stage leaves its input as it was; free each `sw_dataset** out` with sw_dataset_release. Bad
 * arguments are INVALID_ARGUMENT. A check that would have to open a file or call a function is made
 * when the dataset is first read or described. */

#ifndef SHARDWISE_DATASET_H_
#define SHARDWISE_DATASET_H_

#include "shardwise/base.h"
#include "shardwise/columns.h"
#include "shardwise/function.h"
#include "shardwise/scope.h"
#include "shardwise/tensor.h"
#include "shardwise/value.h"
#include "shardwise/variable.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Immutable. */
typedef struct sw_dataset sw_dataset;

/* The cardinalities that are no count. */
enum { SW_CARDINALITY_INFINITE = -1, SW_CARDINALITY_UNKNOWN = -2 };

/* As a number of shards, marks the place for SW_AUTO_SHARD_HINT. */
enum { SW_SHARD_HINT = -1 };

/* Element i is `arrays`, a nest of columns with as many rows each, with every column replaced by
 * its row i, and lists by tuples. The columns are shared, not copied, and must not change. */
SW_API sw_error* sw_dataset_from_numpy(const sw_value* arrays, sw_dataset** out);

/* The same over a copy of each tensor, in a non-trainable variable on `device`, which is laid over
 * the scope's and may be empty. */
SW_API sw_error* sw_one_host_numpy_dataset(const sw_scope* scope, const sw_value* arrays,
                                           const char* device, size_t device_size,
                                           sw_dataset** out);

/* Assigns `array` to `variable` in slices of 64 MiB, rounded up to whole rows, so that nothing on
 * the way holds a second copy of it all. Blocks. Another dtype or shape is INVALID_ARGUMENT. If a
 * server or device fails, the slices before that stay written. */
SW_API sw_error* sw_init_var_from_numpy(sw_variable* variable, const sw_scope* scope,
                                        const sw_tensor* array);

/* Like sw_dataset_from_numpy over memory-mapped .npy files. In place of each tensor, `paths` has a
 * string, or a list of strings whose files are joined along the first axis. The files are opened on
 * first use, by the process that reads them. */
SW_API sw_error* sw_dataset_from_npy(const sw_value* paths, sw_dataset** out);

/* Arrow's C stream interface defines it. */
struct ArrowArrayStream;

/* How to read Arrow's data. Since 1.1. */
typedef struct sw_arrow_options {
  size_t struct_size;
  /* A list of the names of the columns to keep. By default all, but for pandas' unnamed index. */
  const sw_value* columns;
  /* What stands for a null: a number or a string, for every column that can hold it; or a dict of
   * those, or of lists, by column. A struct's field is named as "user.age". */
  const sw_value* fill;
} sw_arrow_options;

/* The rows of a stream, as dicts of columns. It takes over the stream, even if it fails, and reads
 * it to its end. Its batches are kept, and shared as by sw_value_from_arrow. A null that is not
 * filled is INVALID_ARGUMENT when its row is read. Since 1.1. */
SW_API sw_error* sw_dataset_from_arrow(struct ArrowArrayStream* stream,
                                       const sw_arrow_options* options, sw_dataset** out);

/* Rows that are decoded together, such as a row group of a Parquet file. It is filled in as options
 * are, and in an array each has the same `struct_size`. Since 1.1. */
typedef struct sw_part {
  size_t struct_size;
  int64_t rows;
  /* For messages, and for sharding by file. A file's parts are consecutive. It may be empty. */
  const char* file;
  size_t file_size;
  /* Any number that changes when the part's contents do. A position that was saved over other
   * stamps or lengths is FAILED_PRECONDITION. */
  uint64_t stamp;
} sw_part;

/* More choices for a dataset of parts. Since 1.1. */
typedef struct sw_parts_options {
  size_t struct_size;
  const sw_value* element_spec; /* Of a row. By default an extra call learns it. */
  /* With more than 1, up to as many parts are opened at once, on other threads too. */
  int64_t num_parallel_calls;
} sw_parts_options;

/* The rows of `count` parts, as an indexed dataset. `open` is called with a part's number when one
 * of its rows is needed, on the reading thread. It returns a dataset of sw_dataset_from_arrow, or a
 * nest of columns, which must not change afterwards. Its DATA_LOSS is an error of each of the
 * part's rows.
 *
 * A shuffle permutes the parts, and then the elements in each window of at least 4 parts and about
 * `buffer_size` elements. A reader keeps one window. Since 1.1. */
SW_API sw_error* sw_dataset_from_parts(const sw_function* open, const sw_part* parts, size_t count,
                                       const sw_parts_options* options, sw_dataset** out);

/* The int64 scalars from `start` up to but without `stop`. `step` must not be 0. */
SW_API sw_error* sw_dataset_range(int64_t start, int64_t stop, int64_t step, sw_dataset** out);

/* Each pass calls `open` without arguments. It returns a function that gives the next element on
 * every call, and none at the end. To be resumed or sharded, it must always give the same elements.
 * Results and `element_spec` are as in sw_dataset_map. */
SW_API sw_error* sw_dataset_from_generator(const sw_function* open, const sw_value* element_spec,
                                           sw_dataset** out);

/* Tuples of one element of each of `count` datasets, until the shortest ends. */
SW_API sw_error* sw_dataset_zip(const sw_dataset* const* datasets, size_t count, sw_dataset** out);

/* The elements of `dataset`, then those of `other`. Structures and dtypes must be the same. */
SW_API sw_error* sw_dataset_concatenate(const sw_dataset* dataset, const sw_dataset* other,
                                        sw_dataset** out);

/* Stacks runs of `size` elements, which must have one shape, along a new first axis. */
SW_API sw_error* sw_dataset_batch(const sw_dataset* dataset, int64_t size, uint8_t drop_remainder,
                                  sw_dataset** out);

/* The rows of each element. */
SW_API sw_error* sw_dataset_unbatch(const sw_dataset* dataset, sw_dataset** out);

/* The elements whose position is `index` modulo `num_shards`. */
SW_API sw_error* sw_dataset_shard(const sw_dataset* dataset, int64_t num_shards, int64_t index,
                                  sw_dataset** out);

/* The first `count` elements; all if it is negative. */
SW_API sw_error* sw_dataset_take(const sw_dataset* dataset, int64_t count, sw_dataset** out);

/* All but the first `count` elements; none if it is negative. */
SW_API sw_error* sw_dataset_skip(const sw_dataset* dataset, int64_t count, sw_dataset** out);

/* `count` passes, or endless ones if it is negative. Each pass is a new epoch for shuffles. */
SW_API sw_error* sw_dataset_repeat(const sw_dataset* dataset, int64_t count, sw_dataset** out);

/* Pass number `epoch` of a repeat, alone. Epoch 0 has the elements of `dataset`. */
SW_API sw_error* sw_dataset_epoch(const sw_dataset* dataset, int64_t epoch, sw_dataset** out);

/* Tuples of an int64 count from `start` and an element. */
SW_API sw_error* sw_dataset_enumerate(const sw_dataset* dataset, int64_t start, sw_dataset** out);

/* A permutation of all elements in constant memory, fixed by `seed` and different in each epoch. A
 * sequential or infinite dataset cannot be permuted: it needs a positive `buffer_size`, and is
 * drawn at random from a window of that many elements. */
SW_API sw_error* sw_dataset_shuffle(const sw_dataset* dataset, int64_t seed, int64_t buffer_size,
                                    sw_dataset** out);

/* The results of `function`, which takes a tuple's items as its arguments and any other element as
 * the only one. It runs outside any scope, on the reading thread or a prefetch thread. It returns a
 * nest of columns, scalars and strings, which is copied, and checked against `element_spec`, a nest
 * of specs. If that is NULL or none, an extra call learns the dtypes and ranks when they are
 * needed.
 */
SW_API sw_error* sw_dataset_map(const sw_dataset* dataset, const sw_function* function,
                                const sw_value* element_spec, sw_dataset** out);

/* More choices for a map. Since 1.1. */
typedef struct sw_map_options {
  size_t struct_size;
  const sw_value* element_spec;
  /* With more than 1, the function runs on as many threads of each iterator, for the elements that
   * are about to be read. They keep their order. */
  int64_t num_parallel_calls;
} sw_map_options;

/* As sw_dataset_map. Since 1.1. */
SW_API sw_error* sw_dataset_map_with_options(const sw_dataset* dataset, const sw_function* function,
                                             const sw_map_options* options, sw_dataset** out);

/* Skips the elements that fail: in a map or a filter, or for a null or a damaged part. In each
 * pass, one more than `max_errors` is an error, unless that is negative. A generator's error, a
 * file that cannot be read, a cancellation and a lack of memory are never skipped. Since 1.1. */
SW_API sw_error* sw_dataset_ignore_errors(const sw_dataset* dataset, int64_t max_errors,
                                          sw_dataset** out);

/* The elements for which `predicate`, called as in sw_dataset_map, returns true. */
SW_API sw_error* sw_dataset_filter(const sw_dataset* dataset, const sw_function* predicate,
                                   sw_dataset** out);

/* The same elements, computed up to `count` ahead by a thread of each iterator. Leave it out after
 * functions that must stay on the caller's thread. */
SW_API sw_error* sw_dataset_prefetch(const sw_dataset* dataset, int64_t count, sw_dataset** out);

/* The number of elements, or an SW_CARDINALITY constant. It may open files, and fail as they do. */
SW_API sw_error* sw_dataset_cardinality(const sw_dataset* dataset, int64_t* out);

/* A nest of specs. It may open files and call functions, and fail as they do. FAILED_PRECONDITION
 * if a function has neither a stated spec nor an element. Free `*out` with sw_value_release. */
SW_API sw_error* sw_dataset_element_spec(const sw_dataset* dataset, sw_value** out);

/* The element at `index`, with the errors of sw_iterator_next. A sequential dataset is replayed up
 * to there. Free `*out` with sw_value_release. */
SW_API sw_error* sw_dataset_at(const sw_dataset* dataset, int64_t index, sw_value** out);

/* A string such as "range(0, 10, 1).take(4)". Free `*out` with sw_value_release. */
SW_API sw_error* sw_dataset_to_string(const sw_dataset* dataset, sw_value** out);

/* Gives a tuple of the dataset's graph, as the bytes of a versioned DatasetGraphProto that names no
 * device, and a list of what it refers to: its tensors, which are shared, then any objects that
 * its functions captured. FAILED_PRECONDITION if a function cannot travel. Free `*out` with
 * sw_value_release. */
SW_API sw_error* sw_serialize_dataset_to_graph(const sw_dataset* dataset, sw_value** out);

/* The inverse. Functions are looked up on first use, which may load code: pass only graphs that you
 * trust. INVALID_ARGUMENT for a damaged graph, UNIMPLEMENTED for a newer one. */
SW_API sw_error* sw_deserialize_dataset_from_graph(const sw_value* graph, sw_dataset** out);

/* What worker i of k reads. */
typedef int32_t sw_auto_shard_policy;
enum {
  SW_AUTO_SHARD_AUTO = 0, /* FILE if that keeps the same elements over all workers, else DATA. */
  SW_AUTO_SHARD_OFF = 1,  /* Everything. */
  SW_AUTO_SHARD_DATA = 2, /* Shard i of k of the final output. */
  SW_AUTO_SHARD_FILE = 3, /* The files numbered i modulo k; NOT_FOUND unless each worker has one. */
  SW_AUTO_SHARD_HINT = 4  /* Shard i of k wherever the dataset has a shard of SW_SHARD_HINT. */
};

/* One worker's part of `dataset`, with elements left whole. It may open files. */
SW_API sw_error* sw_dataset_auto_shard(const sw_dataset* dataset, sw_auto_shard_policy policy,
                                       int64_t num_workers, int64_t worker_index, sw_dataset** out);

/* One worker's steps, each a tuple with a piece of a batch for each of its replicas. With r > 1
 * replicas in all, a batch of g rows is cut into r pieces, the first g mod r one larger. Under DATA
 * the pieces are dealt out to the workers in turn. Otherwise a worker uses all pieces of its own
 * batches, with their sizes rotated by worker_index * replicas_per_worker. It may open files. */
SW_API sw_error* sw_dataset_distribute(const sw_dataset* dataset, sw_auto_shard_policy policy,
                                       int64_t num_workers, int64_t worker_index,
                                       int64_t replicas_per_worker, sw_dataset** out);

/* More choices for distributing. Since 1.1. */
typedef struct sw_distribute_options {
  size_t struct_size;
  sw_auto_shard_policy policy;
  /* A worker that runs out of batches goes on with empty ones until all have. If only reading would
   * tell how many each has, AUTO shards by data, and FILE and HINT are INVALID_ARGUMENT. */
  uint8_t equal_steps;
  uint8_t reserved[3];
} sw_distribute_options;

/* As sw_dataset_distribute. Since 1.1. */
SW_API sw_error* sw_dataset_distribute_with_options(const sw_dataset* dataset, int64_t num_workers,
                                                    int64_t worker_index,
                                                    int64_t replicas_per_worker,
                                                    const sw_distribute_options* options,
                                                    sw_dataset** out);

/* Such steps from a function that shards and batches for itself. It is called now, on this thread,
 * with a dict of the three numbers by their names here; it returns a dataset, and may create no
 * variable. Each replica gets a whole element, or in a short last step a batch of no rows. */
SW_API sw_error* sw_dataset_distribute_from_function(const sw_function* make, const sw_scope* scope,
                                                     int64_t num_workers, int64_t worker_index,
                                                     int64_t replicas_per_worker, sw_dataset** out);

/* Makes a leaf of a dataset. Free `*out` with sw_value_release. */
SW_API sw_error* sw_dataset_to_value(const sw_dataset* dataset, sw_value** out);

/* The inverse, or INVALID_ARGUMENT. */
SW_API sw_error* sw_dataset_from_value(const sw_value* value, sw_dataset** out);

/* Frees a handle. */
SW_API void sw_dataset_release(sw_dataset* dataset);

/* A position in a dataset. Synchronized. A scheduled function gets a per-worker iterator as this
 * type too. */
typedef struct sw_iterator sw_iterator;

/* Makes an iterator at the start of `dataset`. Free `*out` with sw_iterator_release. */
SW_API sw_error* sw_dataset_iterate(const sw_dataset* dataset, sw_iterator** out);

/* Gives the next element, in memory of its own, computing it or waiting for a prefetch thread.
 * OUT_OF_RANGE means the end and nothing else. Errors of files and functions are passed on, and
 * leave the position unchanged. FAILED_PRECONDITION if a replay after sw_iterator_restore differs
 * from the pass that was saved. Free `*out` with sw_value_release. */
SW_API sw_error* sw_iterator_next(sw_iterator* iterator, const sw_scope* scope, sw_value** out);

/* Waits up to `timeout` seconds (if negative, for ever) for a prefetch thread at the end of the
 * pipeline, and says whether sw_iterator_next can do without waiting for it. Without such a thread
 * it says so at once. */
SW_API sw_error* sw_iterator_wait(sw_iterator* iterator, double timeout, uint8_t* out_ready);

/* As sw_dataset_element_spec. */
SW_API sw_error* sw_iterator_element_spec(const sw_iterator* iterator, sw_value** out);

/* How many elements sw_dataset_ignore_errors has skipped so far. It is saved with the position.
 * UNIMPLEMENTED for a per-worker iterator. Since 1.1. */
SW_API sw_error* sw_iterator_ignored_errors(const sw_iterator* iterator, int64_t* out);

/* Gives the position as a few versioned bytes. Free `*out` with sw_value_release. */
SW_API sw_error* sw_iterator_save(const sw_iterator* iterator, sw_value** out);

/* Moves to a saved position. INVALID_ARGUMENT if `state` is damaged, or was saved over a dataset
 * with other stages, settings or sizes; FAILED_PRECONDITION if its parts have changed;
 * UNIMPLEMENTED if it is of a newer version. */
SW_API sw_error* sw_iterator_restore(sw_iterator* iterator, const void* state, size_t state_size);

/* Makes a leaf of an iterator, such as for a checkpoint. Free `*out` with sw_value_release. */
SW_API sw_error* sw_iterator_to_value(const sw_iterator* iterator, sw_value** out);

/* The inverse, or INVALID_ARGUMENT. Free `*out` with sw_iterator_release. */
SW_API sw_error* sw_iterator_from_value(const sw_value* value, sw_iterator** out);

/* Frees a handle. The last one stops any prefetch thread, and waits for the function that it is in.
 */
SW_API void sw_iterator_release(sw_iterator* iterator);

#ifdef __cplusplus
}
#endif

#endif /* SHARDWISE_DATASET_H_ */
