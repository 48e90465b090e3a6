#ifndef SHARDWISE_CC_REMOTE_NONCE_H_
#define SHARDWISE_CC_REMOTE_NONCE_H_

#include <cstdint>
#include <random>

namespace shardwise::remote {

// A nonzero number that no other session, generation or incarnation will have had.
inline uint64_t NewNonce() {
  std::random_device entropy;
  return std::uniform_int_distribution<uint64_t>(1)(entropy);
}

}  // namespace shardwise::remote

#endif  // SHARDWISE_CC_REMOTE_NONCE_H_
