// Philox-4x32-10 (Salmon, Moraes, Dror and Shaw, 2011), seeded as TensorFlow's stateless ops are.

#ifndef SHARDWISE_CC_KERNELS_RANDOM_PHILOX_H_
#define SHARDWISE_CC_KERNELS_RANDOM_PHILOX_H_

#include <array>
#include <cstddef>
#include <cstdint>

namespace shardwise {

// Four words, the least significant first. Arrays of blocks are aligned for 64-bit access.
using PhiloxBlock = std::array<uint32_t, 4>;
using PhiloxKey = std::array<uint32_t, 2>;

inline constexpr uint32_t kPhiloxMultipliers[] = {0xD2511F53, 0xCD9E8D57};
inline constexpr uint32_t kPhiloxKeySteps[] = {0x9E3779B9, 0xBB67AE85};
inline constexpr int kPhiloxRounds = 10;

PhiloxBlock Philox(PhiloxBlock counter, PhiloxKey key);

// A sequence of 2^64 blocks. A block's number is the low half of its counter.
struct PhiloxStream {
  static PhiloxStream FromSeed(int64_t first, int64_t second);

  PhiloxBlock Block(uint64_t number) const;

  PhiloxKey key = {};
  std::array<uint32_t, 2> counter_high = {};
};

// The vector kernels take a multiple of this many blocks.
inline constexpr size_t kBlocksPerStep = 32;

// Sets out[i] to stream.Block(numbers[i]), many at a time.
void PhiloxBlocks(const PhiloxStream& stream, const uint64_t* numbers, size_t count,
                  PhiloxBlock* out);

}  // namespace shardwise

#endif  // SHARDWISE_CC_KERNELS_RANDOM_PHILOX_H_
