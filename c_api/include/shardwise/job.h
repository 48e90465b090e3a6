/* Jobs: work that outlives its coordinator. All of this is new in 1.1.
 *
 * A coordinator with a `job` keeps records and checkpoints in that folder. Its variables and tables
 * need names, and creating one that the job has attaches to it: the initializer is ignored, and
 * another dtype, shape or kind of optimizer is FAILED_PRECONDITION. Maps and iterators with a name
 * go on where they were. Using a name twice in one coordinator is ALREADY_EXISTS. A coordinator
 * whose job another has claimed gives ABORTED. The functions of checkpoint.h read the folder as its
 * newest checkpoint. */

#ifndef SHARDWISE_JOB_H_
#define SHARDWISE_JOB_H_

#include "shardwise/coordinator.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Where a coordinator has found its job's state. */
typedef int32_t sw_resumed;
enum {
  SW_RESUMED_NO = 0,        /* It has no job, or has begun it. */
  SW_RESUMED_SERVERS = 1,   /* On the servers, with every commit. */
  SW_RESUMED_CHECKPOINT = 2 /* In a checkpoint, which is empty if the job had taken none. */
};

/* Which of those it was. */
SW_API sw_resumed sw_coordinator_resumed(const sw_coordinator* coordinator);

/* Calls `function(args...)` on this thread as one attempt, unless that has committed under `name`
 * in this job, and says whether it did. Its writes count only if they use the scope that it is
 * given. It is called again if a copy of a shard is added or taken out meanwhile. Within it,
 * scheduling, using a name, and a restore after a write are FAILED_PRECONDITION. `out_ran` may be
 * NULL. */
SW_API sw_error* sw_coordinator_once(sw_coordinator* coordinator, const sw_scope* scope,
                                     const char* name, size_t name_size,
                                     const sw_function* function, const sw_value* args,
                                     uint8_t* out_ran);

/* Waits until a checkpoint has all that has committed, while functions go on, and gives its folder
 * as a string. FAILED_PRECONDITION without a job. Free `*out` with sw_value_release. */
SW_API sw_error* sw_coordinator_checkpoint(sw_coordinator* coordinator, sw_value** out);

/* Gives the variables and tables of `state`, which have no optimizer or `max_rows`, the values that
 * the job's newest checkpoint has under their names. `since` is the "digest" that the last call
 * gave, or empty; with it and the same `state`, only the increments after that are read. Gives a
 * dict of "checkpoint" (its name, or empty if there is none yet), "digest", "increments" (how many
 * were applied) and "gap" (whether none led from `since` to it, so that all was restored). After an
 * error, call it again with the same `since`. Free `*out` with sw_value_release. */
SW_API sw_error* sw_follow_job(const sw_scope* scope, const char* path, size_t path_size,
                               const sw_value* state, const char* since, size_t since_size,
                               sw_value** out);

/* Deletes a job's records and checkpoints, and nothing else. No coordinator may be running it. A
 * folder without a job is no error. */
SW_API sw_error* sw_remove_job(const char* path, size_t path_size);

#ifdef __cplusplus
}
#endif

#endif /* SHARDWISE_JOB_H_ */
