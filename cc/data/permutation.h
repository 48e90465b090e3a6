// A pseudo-random permutation of 0..size-1 that is computed, not stored.

#ifndef SHARDWISE_CC_DATA_PERMUTATION_H_
#define SHARDWISE_CC_DATA_PERMUTATION_H_

#include <cstdint>

#include "absl/types/span.h"
#include "cc/base/mix.h"

namespace shardwise::data {

// Folds `word` into the hash `state`. Saved positions depend on it, so it can never change.
inline uint64_t Mix(uint64_t state, uint64_t word) {
  return shardwise::Mix((state ^ (state >> 29)) * 0xD6E8FEB86659FD93 + word + 0x9E3779B97F4A7C15);
}

// The same on every machine and in every release. Good for sampling, not for secrets.
class Permutation {
 public:
  Permutation(int64_t size, uint64_t key);

  // Replaces each index, which must be in [0, size), by its image.
  void Apply(absl::Span<int64_t> indices) const;

 private:
  void Scramble(absl::Span<int64_t> cells) const;

  uint64_t size_;
  uint64_t key_;
  int column_bits_;
  uint64_t rows_;
  int rounds_;
};

}  // namespace shardwise::data

#endif  // SHARDWISE_CC_DATA_PERMUTATION_H_
