// Host memory for tensors. Faulting in fresh pages costs more than copying into them, so large
// buffers come in huge pages and are kept for reuse, up to a limit. Thread-safe and fork-safe.

#ifndef SHARDWISE_CC_BASE_BUFFER_POOL_H_
#define SHARDWISE_CC_BASE_BUFFER_POOL_H_

#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"

namespace shardwise {

// A buffer of at least this size starts on a huge page, and asks the kernel for those.
inline constexpr int64_t kHugePage = int64_t{2} << 20;

inline constexpr int64_t kBufferAlignment = 64;
inline constexpr int64_t kDefaultPoolLimit = int64_t{256} << 20;

// Returns uninitialized, aligned memory, never null; or RESOURCE_EXHAUSTED.
absl::StatusOr<std::shared_ptr<char>> AllocateBuffer(int64_t bytes);

// Fresh pages, for munmap to free, or null. Many start on a huge page, and ask for those.
char* MapPages(int64_t size);

// The bytes that the pool holds and nobody uses, and the most that it may.
int64_t PoolRetainedBytes();
int64_t PoolLimit();
void SetPoolLimit(int64_t bytes);

// Makes the pool keep this much less than its limit, for the sake of shared memory.
void SetAsideFromPool(int64_t bytes);

// Gives all retained memory back to the system.
void TrimPool();

}  // namespace shardwise

#endif  // SHARDWISE_CC_BASE_BUFFER_POOL_H_
