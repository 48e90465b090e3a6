/* Finding and leaving replicate contexts, and the function frames that they lie in.
 *
 * A frame stands where TensorFlow has a graph. Each run of replicas opens one, as does a scheduled
 * function. These functions never block, and may be called from any thread. */

#ifndef SHARDWISE_TPU_H_
#define SHARDWISE_TPU_H_

#include "shardwise/base.h"
#include "shardwise/replicate.h"
#include "shardwise/scope.h"

#ifdef __cplusplus
extern "C" {
#endif

/* A function frame. Immutable. */
typedef struct sw_frame sw_frame;

/* Makes a scope inside `scope` that is a new frame. Free `*out` with sw_scope_release. */
SW_API sw_error* sw_scope_with_frame(const sw_scope* scope, const char* name, size_t name_size,
                                     sw_scope** out);

/* Gives the innermost frame, or NULL if there is none. Free `*out` with sw_frame_release. */
SW_API sw_error* sw_current_frame(const sw_scope* scope, sw_frame** out);

/* A frame's name, borrowed and NUL-terminated. That of a run of replicas is "replicate". */
SW_API const char* sw_frame_name(const sw_frame* frame);

/* Whether two handles are to one frame. */
SW_API uint8_t sw_frame_equal(const sw_frame* a, const sw_frame* b);

/* Frees a handle. */
SW_API void sw_frame_release(sw_frame* frame);

/* Gives the innermost replicate context, through any scopes and frames inside it, or NULL if there
 * is none. Free `*out` with sw_replica_release. */
SW_API sw_error* sw_enclosing_tpu_context(const sw_scope* scope, sw_replica** out);

/* The same, with the frame that the context lies directly in, which all replicas of a run share.
 * Both are NULL if there is no context. Free `*out_frame` with sw_frame_release. */
SW_API sw_error* sw_enclosing_tpu_context_and_frame(const sw_scope* scope, sw_replica** out_context,
                                                    sw_frame** out_frame);

/* Gives `scope` without its innermost replicate context, so that the context's parent encloses it.
 * Scopes entered since then stay. Without a context, gives `scope` as it is. Free `*out` with
 * sw_scope_release. */
SW_API sw_error* sw_outside_or_skip_tpu_context(const sw_scope* scope, sw_scope** out);

#ifdef __cplusplus
}
#endif

#endif /* SHARDWISE_TPU_H_ */
