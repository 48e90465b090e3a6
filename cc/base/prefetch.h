// Asks for a cache line that will soon be needed. Use these, and not the compiler's built-in: GCC
// takes a function that only prefetches to have no effect, and drops the calls to it.

#ifndef SHARDWISE_CC_BASE_PREFETCH_H_
#define SHARDWISE_CC_BASE_PREFETCH_H_

namespace shardwise {

[[gnu::always_inline]] inline void Prefetch(const void* address) {
  __builtin_prefetch(address);
  asm volatile("");
}

// Into the second-level cache, which can wait for more lines at once.
[[gnu::always_inline]] inline void PrefetchFar(const void* address) {
  __builtin_prefetch(address, 0, 2);
  asm volatile("");
}

}  // namespace shardwise

#endif  // SHARDWISE_CC_BASE_PREFETCH_H_
