// A map from keys to records of a fixed size, which can also say which was updated longest ago.
// A shard has one for its rows, and one for the keys that it is counting.
//
// Records are numbered without gaps, so each field of them is a plain array, as a checkpoint needs.

#ifndef SHARDWISE_CC_TABLE_RECORDS_H_
#define SHARDWISE_CC_TABLE_RECORDS_H_

#include <cstdint>

#include "absl/status/status.h"
#include "cc/table/arena.h"
#include "cc/table/key_index.h"

namespace shardwise {

// Only Reserve allocates. Const methods may run on several threads at once.
class Records {
 public:
  // Keeping times takes 16 bytes for each record.
  Records(int64_t record_bytes, bool keeps_times)
      : data_(record_bytes), keeps_times_(keeps_times) {}

  absl::Status Reserve(int64_t count, const MemorySource& memory);

  const KeyIndex& index() const { return index_; }
  int64_t size() const { return index_.size(); }
  int64_t bytes() const { return data_.bytes() + index_.bytes() + heap_.bytes() + places_.bytes(); }
  char* operator[](uint32_t number) const { return data_[number]; }

  // Adds an uninitialized record for a key that is absent, and gives its number.
  uint32_t Add(int64_t key, int64_t time) noexcept;
  // The last record takes its number.
  void Remove(uint32_t number) noexcept;
  void Clear() noexcept { index_.Clear(); }

  bool keeps_times() const { return keeps_times_; }
  // Does nothing unless it keeps times.
  void SetTime(uint32_t number, int64_t time) noexcept;
  // These two need times. Of the records with the earliest, the one with the least key is oldest.
  int64_t time(uint32_t number) const { return node(places_.at<uint32_t>(number)).time; }
  uint32_t oldest() const { return node(0).number; }

 private:
  struct __attribute__((packed, aligned(4))) Node {
    int64_t time;
    uint32_t number;
  };

  Node& node(int64_t place) const { return heap_.at<Node>(static_cast<uint32_t>(place)); }
  bool Before(const Node& a, const Node& b) const;
  // Puts `moving` where it belongs in a heap of `size`, starting from a hole at `place`.
  void Settle(Node moving, int64_t place, int64_t size);

  KeyIndex index_;
  Arena data_;
  bool keeps_times_;
  Arena heap_{sizeof(Node)};        // Each node has four children, and the oldest is first.
  Arena places_{sizeof(uint32_t)};  // By number, where its node is.
};

}  // namespace shardwise

#endif  // SHARDWISE_CC_TABLE_RECORDS_H_
