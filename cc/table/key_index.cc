#include "cc/table/key_index.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "cc/base/status.h"

namespace shardwise {
namespace {

// Of a bucket's 10 places. About one key in 25 is then in an overflow bucket.
constexpr int64_t kKeysPerBucket = 6;

uint16_t TagOf(uint64_t hash) { return std::max<uint16_t>(static_cast<uint16_t>(hash >> 48), 1); }

// The top bit of each 16-bit lane that is zero.
uint64_t ZeroLanes(uint64_t word) {
  constexpr uint64_t kLow = 0x7FFF7FFF7FFF7FFF;
  return ~(((word & kLow) + kLow) | word | kLow);
}

// For the lowest bit of a match. Tag 4 * word + lane has the bit 16 * lane + word.
int PositionOf(uint64_t match) {
  const int bit = __builtin_ctzll(match);
  return 4 * (bit % 16) + bit / 16;
}

}  // namespace

inline uint64_t KeyIndex::Bucket::Match(uint16_t tag) const {
  uint64_t words[3];
  std::memcpy(words, this, sizeof words);
  const uint64_t wanted = tag * uint64_t{0x0001000100010001};
  return ZeroLanes(words[0] ^ wanted) >> 15 | ZeroLanes(words[1] ^ wanted) >> 14 |
         (ZeroLanes(words[2] ^ wanted) & 0xFFFFFFFF) >> 13;
}

inline int KeyIndex::Bucket::count() const {
  int count = 0;
  for (const uint16_t tag : tags) count += tag != 0 ? 1 : 0;
  return count;
}

inline KeyIndex::Bucket& KeyIndex::Home(uint64_t hash) const {
  const uint32_t split = static_cast<uint32_t>(hash) & (2 * round_ - 1);
  return buckets_.at<Bucket>(split - (round_ & -static_cast<uint32_t>(split >= num_buckets_)));
}

absl::Status KeyIndex::Reserve(int64_t count, const MemorySource& memory) {
  if (count > kMaxSize) {
    return Error(absl::StatusCode::kResourceExhausted, "a shard holds at most ", kMaxSize,
                 " keys; use more shards, or set ttl or max_rows");
  }
  SW_RETURN_IF_ERROR(keys_.Reserve(count, memory));
  SW_RETURN_IF_ERROR(buckets_.Reserve(count / kKeysPerBucket + 1, memory));
  // Enough even if all keys were in one chain. Most of it is never touched.
  return overflow_.Reserve(count / kPerBucket, memory);
}

uint32_t KeyIndex::Find(int64_t key) const {
  if (size_ == 0) return kAbsent;
  const uint64_t hash = hash_(key);
  for (const Bucket* bucket = &Home(hash);; bucket = &Next(*bucket)) {
    for (uint64_t match = bucket->Match(TagOf(hash)); match != 0; match &= match - 1) {
      const uint32_t number = bucket->numbers[PositionOf(match)];
      if (this->key(number) == key) return number;
    }
    if (bucket->next == 0) return kAbsent;
  }
}

// Each pass over a block asks for the memory that the next one needs.
void KeyIndex::Find(Keys keys, uint32_t* numbers) const {
  if (size_ == 0) return (void)std::fill_n(numbers, keys.size(), kAbsent);
  constexpr size_t kBlock = 256;
  std::array<const Bucket*, kBlock> homes{};
  std::array<uint16_t, kBlock> tags{};
  std::array<uint8_t, kBlock> further{};
  while (!keys.empty()) {
    const size_t count = std::min(kBlock, keys.size());
    for (size_t i = 0; i < count; ++i) {
      const uint64_t hash = hash_(keys[i]);
      tags[i] = TagOf(hash);
      homes[i] = &Home(hash);
      __builtin_prefetch(homes[i]);
    }
    // Without a match, the search goes on in the next bucket.
    const auto probe = [&](size_t i) {
      const uint64_t match = homes[i]->Match(tags[i]);
      numbers[i] = match != 0 ? homes[i]->numbers[PositionOf(match)] : kAbsent;
      if (match != 0) __builtin_prefetch(keys_[numbers[i]]);
      return match == 0 && homes[i]->next != 0;
    };
    size_t num_further = 0;
    for (size_t i = 0; i < count; ++i) {
      if (!probe(i)) continue;
      homes[i] = &Next(*homes[i]);
      __builtin_prefetch(homes[i]);
      further[num_further++] = static_cast<uint8_t>(i);
    }
    for (size_t j = 0; j < num_further; ++j) probe(further[j]);
    for (size_t i = 0; i < count; ++i) {
      const bool sure = numbers[i] != kAbsent ? key(numbers[i]) == keys[i] : homes[i]->next == 0;
      if (!sure) numbers[i] = Find(keys[i]);
    }
    keys.remove_prefix(count);
    numbers += count;
  }
}

void KeyIndex::Prefetch(int64_t key) const {
  if (size_ > 0) __builtin_prefetch(&Home(hash_(key)));
}

uint32_t KeyIndex::Add(int64_t key) noexcept {
  if (num_buckets_ == 0) {
    buckets_.at<Bucket>(0) = {};
    num_buckets_ = round_ = 1;
  }
  const auto number = static_cast<uint32_t>(size_++);
  keys_.at<int64_t>(number) = key;
  const uint64_t hash = hash_(key);
  Bucket* tail = &Home(hash);
  while (tail->next != 0) tail = &Next(*tail);
  Entry end{tail, tail->count()};
  Append(end, TagOf(hash), number);
  if (size_ > num_buckets_ * kKeysPerBucket) Split();
  return number;
}

void KeyIndex::Append(Entry& end, uint16_t tag, uint32_t number) {
  if (end.position == kPerBucket) {
    const bool reuses = overflow_free_ != 0;
    end.bucket->next = reuses ? overflow_free_ : ++overflow_used_;
    end = {&Next(*end.bucket), 0};
    if (reuses) overflow_free_ = end.bucket->next;
    *end.bucket = {};
  }
  end.bucket->tags[end.position] = tag;
  end.bucket->numbers[end.position++] = number;
}

void KeyIndex::FreeOverflow(uint32_t link) {
  overflow_.at<Bucket>(link - 1).next = std::exchange(overflow_free_, link);
}

// Adds a bucket, and deals the keys of the one that it splits from between the two.
void KeyIndex::Split() {
  const uint32_t bit = round_;
  Entry ends[] = {{&buckets_.at<Bucket>(num_buckets_ - bit), 0},
                  {&buckets_.at<Bucket>(num_buckets_), 0}};
  Bucket old = std::exchange(*ends[0].bucket, {});
  *ends[1].bucket = {};
  if (++num_buckets_ == 2 * round_) round_ *= 2;
  const Bucket& upcoming = buckets_.at<Bucket>(std::min(num_buckets_ - round_ + 2, round_ - 1));
  for (int i = 0, n = upcoming.count(); i < n; ++i) __builtin_prefetch(keys_[upcoming.numbers[i]]);
  while (true) {
    for (int i = 0, n = old.count(); i < n; ++i) {
      Append(ends[(hash_(key(old.numbers[i])) & bit) != 0 ? 1 : 0], old.tags[i], old.numbers[i]);
    }
    const uint32_t link = old.next;
    if (link == 0) return;
    old = Next(old);
    FreeOverflow(link);
  }
}

KeyIndex::Entry KeyIndex::EntryOf(uint32_t number) const {
  const uint64_t hash = hash_(key(number));
  for (Bucket* bucket = &Home(hash);; bucket = &Next(*bucket)) {
    for (uint64_t match = bucket->Match(TagOf(hash)); match != 0; match &= match - 1) {
      if (bucket->numbers[PositionOf(match)] == number) return {bucket, PositionOf(match)};
    }
  }
}

void KeyIndex::Remove(uint32_t number) noexcept {
  // The last entry of its chain fills the hole.
  const Entry hole = EntryOf(number);
  Bucket* before = nullptr;
  Bucket* tail = &Home(hash_(key(number)));
  while (tail->next != 0) before = std::exchange(tail, &Next(*tail));
  const int end = tail->count() - 1;
  hole.bucket->tags[hole.position] = tail->tags[end];
  hole.bucket->numbers[hole.position] = tail->numbers[end];
  tail->tags[end] = 0;
  if (end == 0 && before != nullptr) FreeOverflow(std::exchange(before->next, 0));

  const auto last = static_cast<uint32_t>(--size_);
  if (number == last) return;
  const Entry renumbered = EntryOf(last);
  renumbered.bucket->numbers[renumbered.position] = number;
  keys_.at<int64_t>(number) = key(last);
}

void KeyIndex::Clear() noexcept {
  size_ = 0;
  num_buckets_ = round_ = overflow_used_ = overflow_free_ = 0;
}

}  // namespace shardwise
