// Numbers a set of 64-bit keys from 0, without gaps. The numbers depend only on the order of the
// calls, and never on the hash.
//
// It is a linear hash table (Litwin, 1980): it grows by splitting one bucket at a time, so there is
// no pause to rehash, and a key takes about 20 bytes at any size.

#ifndef SHARDWISE_CC_TABLE_KEY_INDEX_H_
#define SHARDWISE_CC_TABLE_KEY_INDEX_H_

#include <cstdint>

#include "absl/status/status.h"
#include "cc/table/arena.h"
#include "cc/table/keys.h"

namespace shardwise {

// Only Reserve allocates. Const methods may run on several threads at once.
class KeyIndex {
 public:
  static constexpr uint32_t kAbsent = UINT32_MAX;
  static constexpr int64_t kMaxSize = kAbsent - 1;

  // Makes room for `count` keys in all, whichever they are.
  absl::Status Reserve(int64_t count, const MemorySource& memory);

  int64_t size() const { return size_; }
  int64_t bytes() const { return keys_.bytes() + buckets_.bytes() + overflow_.bytes(); }
  int64_t key(uint32_t number) const { return keys_.at<int64_t>(number); }

  // The number of a key, or kAbsent. The second form overlaps the waits for memory.
  uint32_t Find(int64_t key) const;
  void Find(Keys keys, uint32_t* numbers) const;

  // Asks for the memory that adding a key will need.
  void PrepareToAdd(int64_t key) const;
  // Gives a key that is absent the number size().
  uint32_t Add(int64_t key) noexcept;
  // The key with the last number takes this one's.
  void Remove(uint32_t number) noexcept;
  void Clear() noexcept;

 private:
  static constexpr int kPerBucket = 10;

  // One cache line. Entries are packed at the front of a bucket's chain.
  struct Bucket {
    // A bit for each entry that has this tag. PositionOf says which.
    uint64_t Match(uint16_t tag) const;
    int count() const;

    uint16_t tags[kPerBucket];  // 16 bits of each key's hash, and 0 where there is no key.
    uint32_t numbers[kPerBucket];
    uint32_t next;  // In `overflow_`, counted from 1.
  };
  static_assert(sizeof(Bucket) == 64);

  struct Entry {
    Bucket* bucket;
    int position;
  };

  void FindBlock(Keys keys, uint32_t* numbers) const;
  Bucket& Home(uint64_t hash) const;
  Bucket& Next(const Bucket& bucket) const { return overflow_.at<Bucket>(bucket.next - 1); }
  Entry EntryOf(uint32_t number) const;
  // Writes at `end`, the first free place of a chain, and moves it on.
  void Append(Entry& end, uint16_t tag, uint32_t number);
  void FreeOverflow(uint32_t link);
  void Split();

  SecretHash hash_;
  Arena keys_{sizeof(int64_t)};
  Arena buckets_{sizeof(Bucket)};
  Arena overflow_{sizeof(Bucket)};
  int64_t size_ = 0;
  uint32_t num_buckets_ = 0;
  uint32_t round_ = 0;  // The largest power of two up to `num_buckets_`.
  uint32_t overflow_used_ = 0;
  uint32_t overflow_free_ = 0;  // A chain of buckets to use again.
};

}  // namespace shardwise

#endif  // SHARDWISE_CC_TABLE_KEY_INDEX_H_
