// For each shard of a sharded folder, where it starts in its file and its blocks' checksums. A
// model can have millions of shards, so the table takes little memory and spills to a scratch file.

#ifndef SHARDWISE_CC_FORMATS_SHARD_TABLE_H_
#define SHARDWISE_CC_FORMATS_SHARD_TABLE_H_

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "cc/fs/spill_buffer.h"

namespace shardwise {

// Shards are numbered in the order that they are added. Add needs the table to itself; the other
// methods may run together, on different shards.
class ShardTable {
 public:
  struct Shard {
    int64_t offset;  // From the end of its file's header.
    std::string checksums;
  };

  int64_t size() const { return size_; }

  absl::Status Add(absl::string_view checksums);
  absl::Status SetOffset(int64_t shard, int64_t offset);
  // FAILED_PRECONDITION unless they are as many as before.
  absl::Status SetChecksums(int64_t shard, absl::string_view checksums);
  absl::StatusOr<Shard> Get(int64_t shard) const;

 private:
  struct Row {
    int64_t offset;
    int64_t digits_start;
    int64_t digits_size;
  };

  absl::StatusOr<Row> RowOf(int64_t shard) const;

  SpillBuffer rows_;
  SpillBuffer digits_;
  int64_t size_ = 0;
};

}  // namespace shardwise

#endif  // SHARDWISE_CC_FORMATS_SHARD_TABLE_H_
