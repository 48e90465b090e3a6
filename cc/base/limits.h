// Limits that every package shares. Each is far above real use, and is listed in docs/limits.md.

#ifndef SHARDWISE_CC_BASE_LIMITS_H_
#define SHARDWISE_CC_BASE_LIMITS_H_

#include <cstdint>

namespace shardwise {

inline constexpr int kMaxRank = 32;
inline constexpr int kMaxNestDepth = 64;
inline constexpr int kMaxThreads = 1024;
inline constexpr int64_t kMaxMeshSize = int64_t{1} << 20;

}  // namespace shardwise

#endif  // SHARDWISE_CC_BASE_LIMITS_H_
