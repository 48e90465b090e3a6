// An index is a cell of a nearly square grid that is just large enough. A round of a Feistel
// network moves it along its row by a hash of the row's number, then along its column likewise;
// both moves can be undone, so the rounds permute the grid. A cell that lands past `size` goes
// round again ("cycle walking"), which restricts the permutation to the cells in use.

#include "cc/data/permutation.h"

#include <algorithm>
#include <cstdint>

#include "absl/numeric/bits.h"

namespace shardwise::data {
namespace {

// Short sides mix slowly, so a small grid is padded and gets more rounds.
constexpr int kMinSideBits = 3;
constexpr int64_t kSmall = 4096;

// 32 well-mixed bits.
uint64_t Hash(uint64_t key, uint64_t line) {
  uint64_t z = (key + line) * 0xBF58476D1CE4E5B9;
  z = (z ^ (z >> 32)) * 0x94D049BB133111EB;
  return z >> 32;
}

}  // namespace

Permutation::Permutation(int64_t size, uint64_t key)
    : size_(static_cast<uint64_t>(size)),
      key_(key),
      column_bits_(std::max(kMinSideBits, static_cast<int>(absl::bit_width(size_)) / 2)),
      rows_(std::max(uint64_t{1} << kMinSideBits, ((size_ - 1) >> column_bits_) + 1)),
      rounds_(size < kSmall ? 6 : 3) {}

void Permutation::Apply(absl::Span<int64_t> indices) const {
  Scramble(indices);
  for (int64_t& index : indices) {
    while (static_cast<uint64_t>(index) >= size_) Scramble({&index, 1});
  }
}

void Permutation::Scramble(absl::Span<int64_t> cells) const {
  const int bits = column_bits_;
  const uint64_t rows = rows_;
  const uint64_t mask = (uint64_t{1} << bits) - 1;
  // Rounds are the outer loop so that the processor overlaps the multiplications of many cells.
  for (int round = 0; round < rounds_; ++round) {
    const uint64_t row_key = Mix(key_, static_cast<uint64_t>(round));
    const uint64_t column_key = Mix(row_key, 0);
    for (int64_t& cell : cells) {
      uint64_t row = static_cast<uint64_t>(cell) >> bits;
      const uint64_t column = (static_cast<uint64_t>(cell) + Hash(row_key, row)) & mask;
      row += (Hash(column_key, column) * rows) >> 32;
      row = std::min(row, row - rows);  // Modulo `rows`: the difference wraps when it is negative.
      cell = static_cast<int64_t>(row << bits | column);
    }
  }
}

}  // namespace shardwise::data
