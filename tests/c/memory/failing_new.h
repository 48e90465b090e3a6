/* An operator new that fails when it is told to, on any thread. */

#ifndef SHARDWISE_TESTS_C_MEMORY_FAILING_NEW_H_
#define SHARDWISE_TESTS_C_MEMORY_FAILING_NEW_H_

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Lets `successes` allocations through, and fails the `failures` after them. */
void fail_allocations(int64_t successes, int64_t failures);

/* While it is paused, allocations succeed and are not counted. */
void pause_failing_allocations(int paused);

/* Ends that, and says whether any allocation failed. */
int stop_failing_allocations(void);

#ifdef __cplusplus
}
#endif

#endif /* SHARDWISE_TESTS_C_MEMORY_FAILING_NEW_H_ */
