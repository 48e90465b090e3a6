// A fixed scrambling of 64 bits. Stored results depend on it, so it never changes.

#ifndef SHARDWISE_CC_BASE_MIX_H_
#define SHARDWISE_CC_BASE_MIX_H_

#include <cstdint>

namespace shardwise {

// The output function of SplitMix64 (Steele, Lea and Flood, 2014). No two inputs give one result.
constexpr uint64_t Mix(uint64_t bits) {
  bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB;
  return bits ^ (bits >> 31);
}

// The upper half of a product. For a well mixed `a`, that is an even choice from [0, b).
constexpr uint64_t MultiplyHigh(uint64_t a, uint64_t b) {
  return static_cast<uint64_t>(static_cast<__uint128_t>(a) * b >> 64);
}

}  // namespace shardwise

#endif  // SHARDWISE_CC_BASE_MIX_H_
