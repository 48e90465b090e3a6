#include "cc/table/key_index.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "cc/base/prefetch.h"
#include "cc/base/status.h"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

namespace shardwise {
namespace {

// Of a bucket's 10 places. About one key in 25 is then in an overflow bucket.
constexpr int64_t kKeysPerBucket = 6;

constexpr size_t kBlock = 1024;  // How many keys are searched for together.

uint16_t TagOf(uint64_t hash) { return std::max<uint16_t>(static_cast<uint16_t>(hash >> 48), 1); }

// For the lowest bit of a match, in which tag i has the bit 2 * i.
int PositionOf(uint64_t match) { return __builtin_ctzll(match) / 2; }
constexpr uint64_t kLastPosition = uint64_t{1} << 18;

}  // namespace

inline uint64_t KeyIndex::Bucket::Match(uint16_t tag) const {
#ifdef __SSE2__
  const auto compare = [&](const void* eight) {
    const __m128i lanes = _mm_loadu_si128(static_cast<const __m128i*>(eight));
    return _mm_movemask_epi8(_mm_cmpeq_epi16(lanes, _mm_set1_epi16(static_cast<int16_t>(tag))));
  };
  return (compare(tags) | compare(tags + 2) << 4) & 0x55555;
#else
  uint64_t match = 0;
  for (int i = 0; i < kPerBucket; ++i) match |= uint64_t{tags[i] == tag} << 2 * i;
  return match;
#endif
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

void KeyIndex::Find(Keys keys, uint32_t* numbers) const {
  if (size_ == 0) return (void)std::fill_n(numbers, keys.size(), kAbsent);
  for (size_t first = 0; first < keys.size(); first += kBlock) {
    FindBlock(keys.subspan(first, kBlock), numbers + first);
  }
}

// A key waits for memory twice: for its bucket, and then for the key that its tag points to. So one
// loop works on three keys at a time, each a stage further on, with no branch on what it finds.
void KeyIndex::FindBlock(Keys keys, uint32_t* numbers) const {
  constexpr size_t kLag = 24;
  // NOLINTBEGIN(cppcoreguidelines-pro-type-member-init): each is written before it is read.
  std::array<const Bucket*, kBlock> homes;
  std::array<uint16_t, kBlock> tags;
  std::array<uint16_t, kBlock> missed;
  // NOLINTEND(cppcoreguidelines-pro-type-member-init)
  // Without a match, key 0 is the candidate.
  const auto guess = [&](size_t i) {
    const uint64_t match = homes[i]->Match(tags[i]);
    const uint32_t number = homes[i]->numbers[PositionOf(match | kLastPosition)];
    numbers[i] = number & -static_cast<uint32_t>(match != 0);
    PrefetchFar(&keys_.at<int64_t>(numbers[i]));
  };
  const size_t count = keys.size();
  size_t num_missed = 0;
  for (size_t i = 0; i < count + 2 * kLag; ++i) {
    if (i < count) {
      const uint64_t hash = hash_(keys[i]);
      tags[i] = TagOf(hash);
      homes[i] = &Home(hash);
      PrefetchFar(homes[i]);
    }
    if (i - kLag < count) guess(i - kLag);
    if (const size_t last = i - 2 * kLag; last < count) {
      missed[num_missed] = static_cast<uint16_t>(last);
      num_missed += key(numbers[last]) != keys[last] ? 1 : 0;
    }
  }
  // What is left is absent, or in an overflow bucket, or shares its tag with another key.
  size_t num_further = 0;
  for (const uint16_t i : absl::MakeSpan(missed.data(), num_missed)) {
    if (homes[i]->Match(tags[i]) != 0) {
      numbers[i] = Find(keys[i]);
    } else if (homes[i]->next == 0) {
      numbers[i] = kAbsent;
    } else {
      Prefetch(homes[i] = &Next(*homes[i]));
      missed[num_further++] = i;
    }
  }
  const auto further = absl::MakeSpan(missed.data(), num_further);
  for (const uint16_t i : further) guess(i);
  for (const uint16_t i : further) {
    if (key(numbers[i]) != keys[i]) numbers[i] = Find(keys[i]);
  }
}

void KeyIndex::PrepareToAdd(int64_t key) const {
  if (size_ > 0) Prefetch(&Home(hash_(key)));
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
  for (int i = 0, n = upcoming.count(); i < n; ++i) Prefetch(keys_[upcoming.numbers[i]]);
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
