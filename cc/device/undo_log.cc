#include "cc/device/undo_log.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "cc/base/status.h"

namespace shardwise {
namespace {

constexpr int64_t kLargestBlock = int64_t{4} << 20;
constexpr int kLargestShift = 16;
constexpr int64_t kChunkBytes = 4096;

// `old` has `count` bytes of an array from `start` on, and `out` has `size` from `offset` on.
void CopyOverlap(const char* old, int64_t start, int64_t count, char* out, int64_t offset,
                 int64_t size) {
  const int64_t begin = std::max(start, offset);
  const int64_t end = std::min(start + count, offset + size);
  if (begin < end) std::memcpy(out + (begin - offset), old + (begin - start), end - begin);
}

absl::Status Released() { return FailedPrecondition("that part of a snapshot was released"); }

}  // namespace

UndoLog::UndoLog(int64_t size, int64_t unit_bytes, MemorySource memory)
    : size_(size),
      unit_bytes_(std::max<int64_t>(unit_bytes, 1)),
      entries_per_chunk_(std::max<int64_t>(kChunkBytes / entry_bytes(), 1)),
      memory_(std::move(memory)) {
  while (block_shift_ < kLargestShift && block_bytes() < size_ &&
         2 * block_bytes() <= kLargestBlock)
    ++block_shift_;
  entries_per_chunk_ = std::min(entries_per_chunk_, int64_t{1} << block_shift_);
  blocks_.resize((size_ + block_bytes() - 1) / block_bytes());
}

UndoLog::Block* UndoLog::BlockToLog(int64_t number) noexcept {
  if (number < released_ || number >= static_cast<int64_t>(blocks_.size())) return nullptr;
  return blocks_[number].image.bytes == nullptr ? &blocks_[number] : nullptr;
}

bool UndoLog::Allocate(int64_t bytes, Chunk& chunk, std::vector<Chunk>* list) noexcept {
  status_ = CatchAll([&] {
    if (memory_) {
      SW_ASSIGN_OR_RETURN(chunk.room, memory_(bytes));
    }
    chunk.bytes.reset(new char[bytes]);
    if (list != nullptr) list->push_back(std::move(chunk));
    return absl::OkStatus();
  });
  if (!status_.ok()) blocks_.clear();
  return status_.ok();
}

char* UndoLog::Claim(int64_t unit) noexcept {
  Block* const block = unit * unit_bytes_ < size_ ? BlockToLog(unit >> block_shift_) : nullptr;
  if (block == nullptr) return nullptr;
  if (block->bits.bytes == nullptr) {
    const int64_t bytes = ((int64_t{1} << block_shift_) + 7) / 8;
    if (!Allocate(bytes, block->bits)) return nullptr;
    std::memset(block->bits.bytes.get(), 0, bytes);
  }
  const auto number = static_cast<UnitNumber>(unit & ((int64_t{1} << block_shift_) - 1));
  auto& bits = reinterpret_cast<unsigned char&>(block->bits.bytes[number / 8]);
  if ((bits >> number % 8 & 1) != 0) return nullptr;
  const int64_t place = block->entries % entries_per_chunk_;
  if (Chunk chunk;
      place == 0 && !Allocate(entries_per_chunk_ * entry_bytes(), chunk, &block->chunks)) {
    return nullptr;
  }
  bits |= 1 << number % 8;
  ++block->entries;
  char* const entry = block->chunks.back().bytes.get() + place * entry_bytes();
  std::memcpy(entry, &number, sizeof number);
  return entry + sizeof number;
}

void UndoLog::Keep(const char* array, int64_t begin, int64_t end) noexcept {
  for (int64_t unit = begin / unit_bytes_, at = 0;
       begin < end && (at = unit * unit_bytes_) < end;) {
    const int64_t number = unit >> block_shift_;
    const int64_t next_block = (number + 1) << block_shift_;
    if (BlockToLog(number) == nullptr) {
      unit = next_block;
    } else if (at == number * block_bytes() && end >= std::min(size_, at + block_bytes())) {
      KeepBlock(array, number);
      unit = next_block;
    } else if (char* const old = Claim(unit++)) {
      std::memcpy(old, array + at, std::min(unit_bytes_, size_ - at));
    }
  }
}

void UndoLog::KeepBlock(const char* array, int64_t number) noexcept {
  const int64_t start = number * block_bytes();
  const int64_t size = std::min(block_bytes(), size_ - start);
  Block whole;
  if (!Allocate(size, whole.image)) return;
  std::memcpy(whole.image.bytes.get(), array + start, size);
  UndoInBlock(number, start, size, whole.image.bytes.get());
  blocks_[number] = std::move(whole);
}

template <typename Visit>
void UndoLog::ForEachKept(int64_t number, Visit visit) const {
  const Block& block = blocks_[number];
  const int64_t start = number * block_bytes();
  if (block.image.bytes != nullptr) return visit(block.image.bytes.get(), start, block_bytes());
  int64_t left = block.entries;
  for (const Chunk& chunk : block.chunks) {
    const char* entry = chunk.bytes.get();
    for (int64_t i = 0; i < entries_per_chunk_ && left-- > 0; ++i, entry += entry_bytes()) {
      UnitNumber unit = 0;
      std::memcpy(&unit, entry, sizeof unit);
      visit(entry + sizeof unit, start + unit * unit_bytes_, unit_bytes_);
    }
  }
}

void UndoLog::UndoInBlock(int64_t number, int64_t offset, int64_t size, char* bytes) const {
  ForEachKept(number, [&](const char* old, int64_t start, int64_t count) {
    CopyOverlap(old, start, count, bytes, offset, size);
  });
}

absl::Status UndoLog::UndoRows(absl::Span<const uint32_t> rows, int64_t row_bytes,
                               char* bytes) const {
  SW_RETURN_IF_ERROR(status_);
  if (rows.empty() || row_bytes == 0) return absl::OkStatus();
  const int64_t first = rows.front() * row_bytes / block_bytes();
  if (first < released_) return Released();
  const auto put_back = [&](const char* old, int64_t start, int64_t count) {
    const uint32_t* row = std::lower_bound(rows.begin(), rows.end(), start / row_bytes);
    for (; row != rows.end() && *row * row_bytes < start + count; ++row) {
      char* const out = bytes + (row - rows.begin()) * row_bytes;
      CopyOverlap(old, start, count, out, *row * row_bytes, row_bytes);
    }
  };
  const int64_t end = (int64_t{rows.back()} + 1) * row_bytes;
  for (int64_t number = first; number * block_bytes() < end; ++number)
    ForEachKept(number, put_back);
  return absl::OkStatus();
}

absl::Status UndoLog::Undo(int64_t offset, int64_t size, char* bytes) const {
  SW_RETURN_IF_ERROR(status_);
  if (size == 0) return absl::OkStatus();
  if (offset / block_bytes() < released_) return Released();
  for (int64_t number = offset / block_bytes(); number * block_bytes() < offset + size; ++number) {
    UndoInBlock(number, offset, size, bytes);
  }
  return absl::OkStatus();
}

void UndoLog::Release(int64_t offset) noexcept {
  const auto count = static_cast<int64_t>(blocks_.size());
  for (const int64_t end = offset >= size_ ? count : std::min(count, offset / block_bytes());
       released_ < end;) {
    blocks_[released_++] = Block();
  }
}

}  // namespace shardwise
