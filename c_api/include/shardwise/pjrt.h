/* Accelerators: PJRT plug-ins, and StableHLO programs that run on their devices.
 *
 * A plug-in's device names work wherever a name does, so tensors on a mesh of them, and variables
 * placed on them, live in device memory. A `scope` may be NULL for the thread's own. */

#ifndef SHARDWISE_PJRT_H_
#define SHARDWISE_PJRT_H_

#include "shardwise/base.h"
#include "shardwise/mesh.h"
#include "shardwise/scope.h"
#include "shardwise/value.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Loads a plug-in for the life of the process, and gives a list of its devices' names. `options`
 * are the plug-in's own: NULL, or a dict of strings, numbers, bools and lists of integers. Loading
 * it again with equal options gives the same devices. NOT_FOUND if there is no such file,
 * FAILED_PRECONDITION if it is no compatible plug-in, or else the plug-in's error. Any thread. Free
 * `*out` with sw_value_release. */
SW_API sw_error* sw_load_pjrt_plugin(const char* path, size_t path_size, const sw_value* options,
                                     sw_value** out);

/* A StableHLO module, which is compiled when it first meets each list of devices. Synchronized. */
typedef struct sw_program sw_program;

/* Options of sw_program_create. */
typedef struct sw_program_options {
  size_t struct_size;
  /* The program's first results are the new values of the variables at these indices among the
   * inputs' leaves. They stay on the devices. */
  const int64_t* updates;
  size_t num_updates;
  /* The indices of leaves that the program has no argument for. */
  const int64_t* unused_inputs;
  size_t num_unused_inputs;
  /* More than 1 for a program over whole arrays, which the compiler splits among that many devices;
   * 1 for one that each replica runs. 0 means what a text's mhlo.num_partitions says, or else 1. */
  int64_t num_partitions;
} sw_program_options;

/* Copies `code`: a module with a function `main`, as text or bytecode. Free `*out` with
 * sw_program_release. */
SW_API sw_error* sw_program_create(const void* code, size_t code_size,
                                   const sw_program_options* options, sw_program** out);

/* Runs a program at every position of a mesh of one plug-in's devices, and waits for it. The leaves
 * of `inputs` (NULL for none) are its arguments. Each replica gets its own component of a
 * distributed tensor and of a distributed or sharded variable, and a copy of any other variable,
 * tensor or number. Gives a list with a tuple for each replica, of the results that are no updates.
 * INVALID_ARGUMENT if the arguments' dtypes or shapes are not the program's. Free `*out` with
 * sw_value_release. */
SW_API sw_error* sw_program_replicate(const sw_program* program, const sw_scope* scope,
                                      const sw_mesh* mesh, const sw_value* inputs, sw_value** out);

/* Frees a program. */
SW_API void sw_program_release(sw_program* program);

#ifdef __cplusplus
}
#endif

#endif /* SHARDWISE_PJRT_H_ */
