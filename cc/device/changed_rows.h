// Which rows of an array have changed since some moment: a bit for each that it had then.

#ifndef SHARDWISE_CC_DEVICE_CHANGED_ROWS_H_
#define SHARDWISE_CC_DEVICE_CHANGED_ROWS_H_

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "cc/base/byte_budget.h"

namespace shardwise {

// Rows that the array has gained count as changed. Not thread-safe.
class ChangedRows {
 public:
  // For an array of `length` rows. OUT_OF_RANGE if their numbers take more than 32 bits.
  static absl::StatusOr<ChangedRows> Create(int64_t length, const MemorySource& memory);

  // Returns whether that is news.
  bool Mark(int64_t row) noexcept {
    if (row >= length_) return false;
    uint64_t& word = bits_[row / 64];
    const uint64_t before = word;
    word |= uint64_t{1} << row % 64;
    return word != before;
  }
  void MarkAll() noexcept { length_ = 0; }

  // These two take the array's present length.
  int64_t Count(int64_t length) const;
  std::vector<uint32_t> List(int64_t length) const;  // Rising.

 private:
  // The bits of the rows from 64 * `index` on that are before `end`.
  uint64_t Word(int64_t index, int64_t end) const;

  int64_t length_ = 0;
  std::vector<uint64_t> bits_;
  ByteBudget::Reservation room_;
};

}  // namespace shardwise

#endif  // SHARDWISE_CC_DEVICE_CHANGED_ROWS_H_
