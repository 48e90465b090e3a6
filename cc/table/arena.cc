#include "cc/table/arena.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "cc/base/status.h"

namespace shardwise {
namespace {

// Past this, misses of the TLB cost more than the rest of a huge page is worth.
constexpr int64_t kLargestSmallChunk = kHugePage / 3;
// A large arena grows by this fraction of itself, since a process may have only so many mappings.
// What is not yet used is not touched, and so takes no physical memory.
constexpr int64_t kGrowthDivisor = 32;

int64_t DivideUp(int64_t a, int64_t b) { return (a + b - 1) / b; }

}  // namespace

Arena::Arena(int64_t record_bytes)
    : record_bytes_(record_bytes),
      chunk_bytes_(DivideUp(16 * record_bytes, kHugePage) * kHugePage),
      per_chunk_(chunk_bytes_ / record_bytes),
      reciprocal_(UINT64_MAX / per_chunk_ + 1) {}

absl::StatusOr<Arena::Slab> Arena::NewSlab(int64_t bytes, const MemorySource& memory) {
  Slab slab;
  if (memory != nullptr) {
    SW_ASSIGN_OR_RETURN(slab.room, memory(bytes));
  }
  SW_ASSIGN_OR_RETURN(slab.data, AllocateBuffer(bytes));
  return slab;
}

absl::Status Arena::GrowFirstChunk(int64_t count, const MemorySource& memory) {
  int64_t capacity = std::max(count, 2 * capacity_);
  if (capacity * record_bytes_ > kLargestSmallChunk) capacity = per_chunk_;
  const int64_t bytes = capacity == per_chunk_ ? chunk_bytes_ : capacity * record_bytes_;
  SW_ASSIGN_OR_RETURN(Slab slab, NewSlab(bytes, memory));
  if (capacity_ > 0) std::memcpy(slab.data.get(), chunks_[0], capacity_ * record_bytes_);
  chunks_.resize(1);
  slabs_.resize(1);
  chunks_[0] = slab.data.get();
  slabs_[0] = std::move(slab);
  capacity_ = capacity;
  bytes_ = bytes;
  return absl::OkStatus();
}

absl::Status Arena::Reserve(int64_t count, const MemorySource& memory) {
  if (count > capacity_ && capacity_ < per_chunk_)
    SW_RETURN_IF_ERROR(GrowFirstChunk(count, memory));
  if (count <= capacity_) return absl::OkStatus();
  const auto have = static_cast<int64_t>(chunks_.size());
  const int64_t more = std::max(DivideUp(count, per_chunk_) - have, have / kGrowthDivisor);
  SW_ASSIGN_OR_RETURN(Slab slab, NewSlab(more * chunk_bytes_, memory));
  chunks_.reserve(have + more);
  char* const first = slabs_.emplace_back(std::move(slab)).data.get();
  for (int64_t i = 0; i < more; ++i) chunks_.push_back(first + i * chunk_bytes_);
  capacity_ += more * per_chunk_;
  bytes_ += more * chunk_bytes_;
  return absl::OkStatus();
}

}  // namespace shardwise
