/* Checkpoints: reading, resharding and verifying files, and saving and restoring a program's state.
 *
 * Formats: .npy, .npz, safetensors, Hugging Face folders, sets of per-rank files, Shardwise's own
 * sharded folder, and, as input only, the files of torch.save and torch.distributed.checkpoint. A
 * pickle is read as data, and never run. Whatever is written appears whole or not at all. A missing
 * file is NOT_FOUND and a damaged one DATA_LOSS; the message names it.
 *
 * A path may be s3://bucket/key (since 1.1), with credentials from AWS's usual variables and files.
 *
 * The calls that move data block. Each takes a `progress` function, which is called on the calling
 * thread, some twenty times a second, with the bytes done and the bytes in all. If it returns an
 * error, the call stops, leaves nothing behind, and returns that error. */

#ifndef SHARDWISE_CHECKPOINT_H_
#define SHARDWISE_CHECKPOINT_H_

#include "shardwise/base.h"
#include "shardwise/dtensor.h"
#include "shardwise/function.h"
#include "shardwise/layout.h"
#include "shardwise/mesh.h"
#include "shardwise/scope.h"
#include "shardwise/tensor.h"
#include "shardwise/value.h"

#ifdef __cplusplus
extern "C" {
#endif

/* A mesh, and GLOB=SPEC rules that lay out tensors on it by name. The first glob that matches wins,
 * other tensors are replicated, and a glob that matches nothing is an error. Immutable. */
typedef struct sw_rules sw_rules;

/* Makes rules from `count` lines, each "GLOB=SPEC"; `line_sizes` may be NULL if they are
 * NUL-terminated. `split` is the split rule of axes that state none.
 * INVALID_ARGUMENT for bad syntax. Free `*out` with sw_rules_release. */
SW_API sw_error* sw_rules_create(const sw_mesh* mesh, const char* const* lines,
                                 const size_t* line_sizes, size_t count, sw_split split,
                                 sw_rules** out);

/* Gives `rules` followed by those of the file `path`, or by the shipped rules of that name. "auto"
 * stands for the ones that a model's config.json calls for. Errors name the line. Free `*out` with
 * sw_rules_release. */
SW_API sw_error* sw_rules_with_file(const sw_rules* rules, const char* path, size_t path_size,
                                    sw_rules** out);

/* Gives the shipped rules: a dict by name of dicts of "text", which is their file, and "models",
 * the model types for which "auto" picks them. Free `*out` with sw_value_release. Since 1.1. */
SW_API sw_error* sw_rules_shipped(sw_value** out);

/* Frees rules. */
SW_API void sw_rules_release(sw_rules* rules);

/* Whether anything is at `path`, whole or damaged, that a new checkpoint would replace. An empty
 * folder is nothing, and nor are the remains of a first save that was killed. A store that cannot
 * be asked is an error. Since 1.1. */
SW_API sw_error* sw_checkpoint_exists(const char* path, size_t path_size, uint8_t* out_exists);

/* An open checkpoint: named tensors, whose elements are read on demand. Immutable. */
typedef struct sw_checkpoint sw_checkpoint;

/* What the files cannot say themselves. */
typedef struct sw_checkpoint_options {
  size_t struct_size;
  /* For a folder of per-rank files without metadata: how they are laid out. */
  const sw_rules* rules;
  /* The dtype of untyped NumPy arrays, which is how NumPy stores bfloat16 and float8. */
  sw_dtype untyped_dtype;
  /* Opens a file even if it has things that are no tensors: text, records or pickles in a .npz, or
   * objects in a PyTorch file. Each is left out with a warning, and reading it gives the reason. */
  uint8_t skip_unsupported;
  uint8_t reserved[3];
} sw_checkpoint_options;

/* Opens a file or folder of any format, and checks all but the elements. Free `*out` with
 * sw_checkpoint_release. */
SW_API sw_error* sw_checkpoint_open(const char* path, size_t path_size,
                                    const sw_checkpoint_options* options, sw_checkpoint** out);

/* The same for a copy of the contents of one file. `name` stands for its path. */
SW_API sw_error* sw_checkpoint_open_memory(const void* data, size_t data_size, const char* name,
                                           size_t name_size, const sw_checkpoint_options* options,
                                           sw_checkpoint** out);

/* Frees a checkpoint, and closes its files. */
SW_API void sw_checkpoint_release(sw_checkpoint* checkpoint);

/* Gives a dict of "path", "format", "bytes", "files" (names), "metadata", "warnings", "untyped"
 * (whether `untyped_dtype` was needed) and "tensors". The last is a dict by name of dicts of
 * "dtype", "shape", "bytes", "shards", and, as text or none, "mesh" and "layout". "tables" (new
 * in 1.1) is a dict by name of dicts of "rows", "dim", "bytes", "steps", "admissions" and
 * "evictions". "job" (also new) is none, or for a job's checkpoint a dict of its name,
 * "checkpoint", how many "increments" it is from a whole one, and for the job's folder its "epoch".
 * Free `*out` with sw_value_release. */
SW_API sw_error* sw_checkpoint_describe(const sw_checkpoint* checkpoint, sw_value** out);

/* Reads one tensor whole into new memory. NOT_FOUND if there is none of that name. `progress` may
 * be NULL. Free `*out` with sw_tensor_release. */
SW_API sw_error* sw_checkpoint_read(const sw_checkpoint* checkpoint, const char* name,
                                    size_t name_size, const sw_function* progress, sw_tensor** out);

/* Reads one tensor onto `layout`, and only what its local shards hold. Collective on a
 * mesh over a group. Free `*out` with sw_dtensor_release. */
SW_API sw_error* sw_checkpoint_read_sharded(const sw_checkpoint* checkpoint, const char* name,
                                            size_t name_size, const sw_layout* layout,
                                            const sw_function* progress, sw_dtensor** out);

/* Reads the nest that sw_save or torch.save was given, with no template. Variables come as tensors,
 * tables as dicts of them, and iterators as bytes. Any other checkpoint gives a dict of its
 * tensors.
 *
 * `*out_outline` tells what a value cannot: which keys were ints (here they are digits), the order
 * of keys, and which strings are integers of more than 64 bits. docs/formats.md specifies it.
 * `progress` and `out_outline` may be NULL. Free both with sw_value_release. Since 1.1. */
SW_API sw_error* sw_checkpoint_read_state(const sw_checkpoint* checkpoint,
                                          const sw_function* progress, sw_value** out,
                                          sw_value** out_outline);

/* How to write a checkpoint anew. */
typedef struct sw_reshard_options {
  size_t struct_size;
  /* With rules, the output is a folder with a file per mesh position. Without, tensors are whole:
   * in one file if the path ends in .safetensors, .npz or .npy, else in a Hugging Face folder. */
  const sw_rules* rules;
  const sw_function* progress;
  int64_t memory;        /* Bytes of buffers. The default is 64 MiB. */
  int64_t max_file_size; /* Of a Hugging Face folder's files. The default is 5 GiB. */
  uint8_t force;         /* Replace an existing output, which is otherwise ALREADY_EXISTS. */
  uint8_t no_sync;       /* Do not wait for the disk: safe from a kill, not from a power cut. */
  uint8_t dry_run;       /* Check and report, but write nothing. */
  uint8_t compress;      /* Deflate a .npz. */
  uint8_t reserved[4];
  /* Since 1.1, as are the fields below. NUL-terminated. Each is "GLOB=DTYPE", or the "DTYPE" of the
   * other floats. They round to nearest even. */
  const char* const* casts;
  size_t casts_count;
  /* Each is "OLD=NEW": whole parts of a name, or all of it if OLD has a *. NUL-terminated. */
  const char* const* renames;
  size_t renames_count;
  /* The dimension of the rules' mesh along which whole layers are dealt out. */
  const char* stages;
  size_t stages_size;
  /* The one along which whole experts are dealt out. */
  const char* experts;
  size_t experts_size;
  uint8_t strict; /* A warning is FAILED_PRECONDITION, and nothing is written. */
  uint8_t reserved_2[7];
} sw_reshard_options;

/* Streams the checkpoint to `path`, which may not overlap it. Gives the plan: a dict of "format",
 * "bytes", "replicated_bytes" (of tensors that several files have whole), "overflows" (by tensor,
 * how many finite elements a cast made infinite or NaN), "files" (names), "copied" (the folder's
 * other files), "warnings" and "tensors". The last is a dict by name of dicts of "dtype", "shape",
 * "bytes", "from", "to", "transfers" and, if only some positions hold the tensor, "files" (their
 * numbers). Free `*out` with sw_value_release. */
SW_API sw_error* sw_checkpoint_reshard(const sw_checkpoint* checkpoint, const char* path,
                                       size_t path_size, const sw_reshard_options* options,
                                       sw_value** out);

/* Reads every byte, and checks every checksum and copy. If `against` is not NULL, it is checked too
 * and must have the same names, dtypes, shapes and bits: DATA_LOSS says where not. `progress` may
 * be NULL. Gives a dict of "tensors", "bytes" and "checksummed" (whether the format has checksums).
 * Free `*out` with sw_value_release. */
SW_API sw_error* sw_checkpoint_verify(const sw_checkpoint* checkpoint, const sw_checkpoint* against,
                                      const sw_function* progress, sw_value** out);

/* How to save. */
typedef struct sw_save_options {
  size_t struct_size;
  const sw_value* metadata; /* A dict of strings, kept in safetensors headers. */
  const sw_function* progress;
  uint8_t force;   /* Replace even a folder that Shardwise did not write. */
  uint8_t no_sync; /* As for sw_reshard_options. */
  uint8_t reserved[6];
  /* For a language whose nests say more than a value: what sw_checkpoint_read_state is to give as
   * the outline. It must fit the state. By default it follows from the state. Since 1.1. */
  const sw_value* outline;
} sw_save_options;

/* Saves a nest of tensors, distributed tensors, variables, iterators, numbers and strings, each
 * under its keys and indices joined by dots. `path` becomes a sharded folder, or one file if it
 * ends in .safetensors, .npz or .npy; an earlier save there is replaced. Collective if a leaf is on
 * a mesh over a group, whose ranks must share the file system. It first acts as sw_wait_for_saves,
 * and returns that error in place of saving. */
SW_API sw_error* sw_save(const sw_scope* scope, const char* path, size_t path_size,
                         const sw_value* state, const sw_save_options* options);

/* A save that goes on in the background. Thread-safe. Since 1.1. */
typedef struct sw_saving sw_saving;

/* As sw_save, but it returns once the state may change, and the library's own thread writes it and
 * calls `progress`. Tensors and variables are copied first; a table keeps only the rows that
 * change. A collective save has ended when this returns. Free `*out` with sw_saving_release.
 * Since 1.1. */
SW_API sw_error* sw_start_save(const sw_scope* scope, const char* path, size_t path_size,
                               const sw_value* state, const sw_save_options* options,
                               sw_saving** out);

/* Waits until it has ended, and returns its error if it has failed. Since 1.1. */
SW_API sw_error* sw_saving_wait(sw_saving* saving, double timeout, uint8_t* out_done);

/* Whether it has ended, well or not. Since 1.1. */
SW_API uint8_t sw_saving_is_done(const sw_saving* saving);

/* Frees the handle. The save goes on. Since 1.1. */
SW_API void sw_saving_release(sw_saving* saving);

/* Waits for all that sw_start_save has started, and returns a failure of one that nobody has had
 * yet. Call it before the process exits, which would abandon them. Since 1.1. */
SW_API sw_error* sw_wait_for_saves(void);

/* Restores such a nest from a checkpoint of any format and layout, and gives it back. Variables and
 * iterators change in place; any other leaf is the model for a new one, as a spec may be too.
 * Names, shapes and checksums are all checked before anything changes. Collective as
 * sw_save is. `progress` may be NULL. Free `*out` with sw_value_release. */
SW_API sw_error* sw_restore(const sw_scope* scope, const char* path, size_t path_size,
                            const sw_value* state, const sw_function* progress, sw_value** out);

/* How to restore. Since 1.1. */
typedef struct sw_restore_options {
  size_t struct_size;
  const sw_function* progress;
  /* A saved leaf that the state does not take is INVALID_ARGUMENT, and nothing changes. */
  uint8_t strict;
  /* An int leaf also takes a saved integer of more than 64 bits, and comes back as a string of
   * hexadecimal digits after "0x" or "-0x". */
  uint8_t big_ints_as_text;
  uint8_t reserved[6];
} sw_restore_options;

/* As sw_restore. `*out_warnings` is a list of strings. They name optimizers that start afresh and
 * rows that a table cannot keep, which sw_restore prints on standard error; and the saved leaves
 * that are left behind because the state has a none or an empty container in their place.
 * `out_warnings` may be NULL. Free both with sw_value_release. Since 1.1. */
SW_API sw_error* sw_restore_with_options(const sw_scope* scope, const char* path, size_t path_size,
                                         const sw_value* state, const sw_restore_options* options,
                                         sw_value** out, sw_value** out_warnings);

#ifdef __cplusplus
}
#endif

#endif /* SHARDWISE_CHECKPOINT_H_ */
