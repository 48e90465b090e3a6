#include "cc/device/changed_rows.h"

#include <algorithm>

#include "cc/base/status.h"

namespace shardwise {

absl::StatusOr<ChangedRows> ChangedRows::Create(int64_t length, const MemorySource& memory) {
  if (length > UINT32_MAX) return absl::OutOfRangeError("too many rows to track");
  ChangedRows rows;
  const int64_t words = (length + 63) / 64;
  if (memory) {
    SW_ASSIGN_OR_RETURN(rows.room_, memory(words * 8));
  }
  rows.bits_.resize(words);
  rows.length_ = length;
  return rows;
}

uint64_t ChangedRows::Word(int64_t index, int64_t end) const {
  const int64_t left = end - index * 64;
  return left >= 64 ? bits_[index] : bits_[index] & ((uint64_t{1} << left) - 1);
}

int64_t ChangedRows::Count(int64_t length) const {
  const int64_t end = std::min(length, length_);
  int64_t count = length - end;
  for (int64_t index = 0; index * 64 < end; ++index)
    count += __builtin_popcountll(Word(index, end));
  return count;
}

std::vector<uint32_t> ChangedRows::List(int64_t length) const {
  std::vector<uint32_t> rows;
  rows.reserve(Count(length));
  const int64_t end = std::min(length, length_);
  for (int64_t index = 0; index * 64 < end; ++index) {
    for (uint64_t word = Word(index, end); word != 0; word &= word - 1) {
      rows.push_back(static_cast<uint32_t>(index * 64 + __builtin_ctzll(word)));
    }
  }
  for (int64_t row = end; row < length; ++row) rows.push_back(static_cast<uint32_t>(row));
  return rows;
}

}  // namespace shardwise
