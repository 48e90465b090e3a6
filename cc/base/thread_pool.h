// The process's one pool of compute threads. They start on first use and sleep when idle.
// Thread-safe and fork-safe.

#ifndef SHARDWISE_CC_BASE_THREAD_POOL_H_
#define SHARDWISE_CC_BASE_THREAD_POOL_H_

#include <cstdint>

#include "absl/functional/function_ref.h"

namespace shardwise {

// The threads that ParallelFor uses, the caller included. The default is SHARDWISE_NUM_THREADS, or
// else the number of CPUs in the process's affinity mask.
int ThreadCount();

// Sets that count, up to kMaxThreads. Zero restores the default.
void SetThreadCount(int count);

// Calls `body(begin, end)` on disjoint ranges that cover [0, count), and returns when all are done.
// Ranges start at multiples of `grain`, which should be worth 30 microseconds or more. The caller
// takes part, and runs everything if the pool is busy, so calls may nest, and `body` must never
// wait for another range. An exception from `body` is rethrown here; it throws none of its own.
void ParallelFor(int64_t count, int64_t grain, absl::FunctionRef<void(int64_t, int64_t)> body);

// A `grain` for rows of this size that lie scattered in memory. However short, each costs a miss.
constexpr int64_t GrainOfRows(int64_t row_bytes) {
  return 1 + (int64_t{256} << 10) / (row_bytes < 64 ? 64 : row_bytes);
}

}  // namespace shardwise

#endif  // SHARDWISE_CC_BASE_THREAD_POOL_H_
