// An array of records that grows in chunks, so that it never needs a second copy of itself.
//
// A chunk is a huge page. Only the first starts smaller, so that a small table stays small.

#ifndef SHARDWISE_CC_TABLE_ARENA_H_
#define SHARDWISE_CC_TABLE_ARENA_H_

#include <cstdint>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "cc/base/buffer_pool.h"
#include "cc/base/byte_budget.h"
#include "cc/base/mix.h"

namespace shardwise {

// Not thread-safe.
class Arena {
 public:
  explicit Arena(int64_t record_bytes);

  // Makes room for `count` records in all, which start uninitialized. It never shrinks. Addresses
  // from before the call are no longer good.
  absl::Status Reserve(int64_t count, const MemorySource& memory);

  char* operator[](uint32_t index) const {
    const uint64_t chunk = MultiplyHigh(reciprocal_, index);
    return chunks_[chunk] + (index - chunk * per_chunk_) * record_bytes_;
  }
  // For an arena whose records are small, and of exactly this type.
  template <typename T>
  T& at(uint32_t index) const {
    constexpr uint32_t kPerChunk = kHugePage / sizeof(T);
    return reinterpret_cast<T*>(chunks_[index / kPerChunk])[index % kPerChunk];
  }

  int64_t record_bytes() const { return record_bytes_; }
  int64_t bytes() const { return bytes_; }

 private:
  // One allocation, of one or more chunks.
  struct Slab {
    ByteBudget::Reservation room;
    std::shared_ptr<char> data;
  };

  static absl::StatusOr<Slab> NewSlab(int64_t bytes, const MemorySource& memory);
  absl::Status GrowFirstChunk(int64_t count, const MemorySource& memory);

  int64_t record_bytes_;
  int64_t chunk_bytes_;
  int64_t per_chunk_;
  uint64_t reciprocal_;  // Divides any 32-bit number by `per_chunk_`, exactly.
  std::vector<char*> chunks_;
  std::vector<Slab> slabs_;
  int64_t capacity_ = 0;
  int64_t bytes_ = 0;
};

}  // namespace shardwise

#endif  // SHARDWISE_CC_TABLE_ARENA_H_
