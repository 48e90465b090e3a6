// Numbers that nobody has used before.

#ifndef SHARDWISE_CC_BASE_NONCE_H_
#define SHARDWISE_CC_BASE_NONCE_H_

#include <cstdint>
#include <random>

namespace shardwise {

// A nonzero number that no other session, generation or save will have had.
inline uint64_t NewNonce() {
  std::random_device entropy;
  return std::uniform_int_distribution<uint64_t>(1)(entropy);
}

}  // namespace shardwise

#endif  // SHARDWISE_CC_BASE_NONCE_H_
