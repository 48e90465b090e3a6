#ifndef SHARDWISE_CC_BASE_VERSION_H_
#define SHARDWISE_CC_BASE_VERSION_H_

namespace shardwise {

inline constexpr char kVersion[] = "1.1.0";

}  // namespace shardwise

#endif  // SHARDWISE_CC_BASE_VERSION_H_
