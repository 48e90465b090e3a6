// The parts that one reader has decoded. Internal to this package.

#ifndef SHARDWISE_CC_DATA_PART_CACHE_H_
#define SHARDWISE_CC_DATA_PART_CACHE_H_

#include <algorithm>
#include <cstdint>
#include <map>
#include <memory>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "cc/data/chunks.h"

namespace shardwise::data {

// Keeps those that were used last: as many as its capacity, or as one gather needs. Not
// thread-safe.
class PartCache {
 public:
  struct Entry {
    uint64_t last_use = 0;
    // Null until it is decoded. Damage is kept too, or skipping its rows would decode it for each.
    std::unique_ptr<absl::StatusOr<Chunks>> decoded;
  };

  explicit PartCache(int64_t capacity) : capacity_(capacity) {}

  size_t capacity() const { return capacity_; }

  // Gives the entries of a source's parts, which last until the next call, and frees others to make
  // room for them.
  std::vector<Entry*> Use(const void* source, absl::Span<const size_t> parts) {
    const uint64_t before = clock_;
    std::vector<Entry*> used;
    for (const size_t part : parts)
      used.emplace_back(&entries_[{source, part}])->last_use = ++clock_;
    while (entries_.size() > capacity_) {
      const auto oldest = std::min_element(
          entries_.begin(), entries_.end(),
          [](const auto& a, const auto& b) { return a.second.last_use < b.second.last_use; });
      if (oldest->second.last_use > before) break;
      entries_.erase(oldest);
    }
    return used;
  }

 private:
  const size_t capacity_;
  uint64_t clock_ = 0;
  std::map<std::pair<const void*, size_t>, Entry> entries_;
};

}  // namespace shardwise::data

#endif  // SHARDWISE_CC_DATA_PART_CACHE_H_
