// What the readers refuse. Each limit is far above real use, and is listed in docs/limits.md.

#ifndef SHARDWISE_CC_FORMATS_LIMITS_H_
#define SHARDWISE_CC_FORMATS_LIMITS_H_

#include <cstdint>

namespace shardwise {

inline constexpr int64_t kMaxNpyHeaderBytes = int64_t{1} << 20;
inline constexpr int64_t kMaxRulesBytes = int64_t{1} << 20;
// A safetensors header (this is the format's own limit), an index, a manifest or a configuration.
inline constexpr int64_t kMaxJsonBytes = 100'000'000;
inline constexpr int64_t kMaxJsonValues = int64_t{1} << 22;
inline constexpr int kMaxJsonDepth = 32;
inline constexpr int64_t kMaxArchiveMembers = int64_t{1} << 20;
inline constexpr int64_t kMaxInflatedBytes = int64_t{1} << 40;  // Of one member of an archive.
inline constexpr int64_t kMaxShardFiles = int64_t{1} << 16;
inline constexpr int64_t kMaxSavedStateBytes = int64_t{1} << 30;  // Of a string or a Saveable.
inline constexpr int64_t kMaxPickleBytes = int64_t{1} << 30;
// Objects that a pickle makes, and leaves and containers that it unfolds to.
inline constexpr int64_t kMaxPickleObjects = int64_t{1} << 25;
inline constexpr int64_t kMaxPickleLeaves = int64_t{1} << 20;
inline constexpr int64_t kMaxPickleTextBytes = int64_t{1} << 28;  // Unfolded names and strings.

}  // namespace shardwise

#endif  // SHARDWISE_CC_FORMATS_LIMITS_H_
