/* Scopes: what code runs inside, such as a device, a replicate context or a scheduled function.
 *
 * Other headers make scopes, each from a parent. A function that depends on its scope takes a
 * `const sw_scope*`, where NULL means the calling thread's own. Programs whose tasks move between
 * threads pass scopes explicitly, and never need the thread's. Free each `*out` here with
 * sw_scope_release. */

#ifndef SHARDWISE_SCOPE_H_
#define SHARDWISE_SCOPE_H_

#include "shardwise/base.h"

#ifdef __cplusplus
extern "C" {
#endif

/* A scope with all that surrounds it. Immutable. */
typedef struct sw_scope sw_scope;

/* Makes the scope that is inside nothing. */
SW_API sw_error* sw_scope_create(sw_scope** out);

/* Makes another handle to `scope`, or for NULL to the thread's own as it is now. */
SW_API sw_error* sw_scope_share(const sw_scope* scope, sw_scope** out);

/* Makes `scope` the thread's own, and gives the one that it replaces. Leave it by exchanging that
 * one back. `out` may be NULL, and then this cannot fail for a valid scope. */
SW_API sw_error* sw_scope_exchange(const sw_scope* scope, sw_scope** out);

/* Frees a handle. A thread that is in the scope stays in it. */
SW_API void sw_scope_release(sw_scope* scope);

#ifdef __cplusplus
}
#endif

#endif /* SHARDWISE_SCOPE_H_ */
