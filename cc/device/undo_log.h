// What an array held at one moment, kept as the old contents of whatever has changed since.
//
//   if (char* old = log.Claim(row)) std::memcpy(old, array + row * row_bytes, row_bytes);
//   ...  // Change the row.
//   std::memcpy(out, array + offset, size);
//   SW_RETURN_IF_ERROR(log.Undo(offset, size, out));  // `out` now has the bytes of that moment.
//
// It keeps units, such as rows, and not pages: a step changes a few small rows on very many pages.
// It has no index to grow either. Each block of units has a bit for each, and a list of those kept.

#ifndef SHARDWISE_CC_DEVICE_UNDO_LOG_H_
#define SHARDWISE_CC_DEVICE_UNDO_LOG_H_

#include <cstdint>
#include <memory>
#include <vector>

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "cc/base/byte_budget.h"

namespace shardwise {

// Not thread-safe. Keeping never fails: if memory runs out, the log frees all that it has, and
// status() and Undo say why.
class UndoLog {
 public:
  // The array has `size` bytes. Its last unit may be short.
  UndoLog(int64_t size, int64_t unit_bytes, MemorySource memory);

  int64_t size() const { return size_; }
  const absl::Status& status() const { return status_; }

  // Where to copy a unit that is about to change. Null if that is not needed.
  char* Claim(int64_t unit) noexcept;
  // Does that for the bytes `begin` to `end` of an array that is contiguous.
  void Keep(const char* array, int64_t begin, int64_t end) noexcept;

  // Turns `bytes`, which the array has at `offset` now, into those that it had.
  absl::Status Undo(int64_t offset, int64_t size, char* bytes) const;
  // The same for `rows`, which rise, and which `bytes` has one after another.
  absl::Status UndoRows(absl::Span<const uint32_t> rows, int64_t row_bytes, char* bytes) const;
  // Says that nothing before `offset` will be read again, so that need not be kept.
  void Release(int64_t offset) noexcept;

 private:
  using UnitNumber = uint16_t;  // Within its block.

  struct Chunk {
    ByteBudget::Reservation room;
    std::unique_ptr<char[]> bytes;  // NOLINT(modernize-avoid-c-arrays)
  };

  struct Block {
    Chunk bits;                 // Whether each unit is among the entries.
    std::vector<Chunk> chunks;  // Of entries: a UnitNumber, and the unit's old bytes.
    int64_t entries = 0;
    Chunk image;  // All of the block's old bytes, in place of the others.
  };

  int64_t block_bytes() const { return unit_bytes_ << block_shift_; }
  int64_t entry_bytes() const { return int64_t{sizeof(UnitNumber)} + unit_bytes_; }
  // Null if it is released, or has an image.
  Block* BlockToLog(int64_t number) noexcept;
  // False, with the log given up, if there is no memory.
  bool Allocate(int64_t bytes, Chunk& chunk, std::vector<Chunk>* list = nullptr) noexcept;
  void KeepBlock(const char* array, int64_t number) noexcept;
  // Calls `visit(old, start, count)` for each run of old bytes that the block has.
  template <typename Visit>
  void ForEachKept(int64_t number, Visit visit) const;
  void UndoInBlock(int64_t number, int64_t offset, int64_t size, char* bytes) const;

  int64_t size_;
  int64_t unit_bytes_;
  int block_shift_ = 0;  // A block has 2 to this many units.
  int64_t entries_per_chunk_;
  MemorySource memory_;
  std::vector<Block> blocks_;
  int64_t released_ = 0;  // The blocks before this one are.
  absl::Status status_;
};

}  // namespace shardwise

#endif  // SHARDWISE_CC_DEVICE_UNDO_LOG_H_
