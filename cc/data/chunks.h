// Rows that lie in several pieces of memory, as Arrow's record batches do, and gathering from them.
// Internal to this package.

#ifndef SHARDWISE_CC_DATA_CHUNKS_H_
#define SHARDWISE_CC_DATA_CHUNKS_H_

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "cc/base/value.h"
#include "cc/columns/arrow.h"
#include "cc/columns/packed_rows.h"

namespace shardwise::data {

// The last of `starts`, which never fall, that is at most `index`. The first must be.
inline size_t PieceOf(absl::Span<const int64_t> starts, int64_t index) {
  size_t first = 0;  // Without a branch, which shuffled indices would defeat.
  for (size_t count = starts.size(); count > 1; count -= count / 2) {
    first += (count / 2) & -static_cast<size_t>(starts[first + count / 2] <= index);
  }
  return first;
}

// Safe to read on several threads.
class Chunks {
 public:
  // Their stored form: a list of tuples of a Chunk's two fields.
  static Value ToValue(absl::Span<const Chunk> chunks);
  static absl::StatusOr<Chunks> FromValue(const Value& nest);

  int64_t rows() const { return starts_.back(); }
  const Value& row_specs() const { return row_specs_; }

  // Makes PackedRows of each piece, for reading in any order. Only the first call does anything.
  absl::Status PackRows(std::atomic<int64_t>& usual_bytes);

 private:
  friend class Picker;

  struct Piece {
    std::vector<Value> leaves;
    Value nulls;
    std::optional<PackedRows> records = std::nullopt;
  };

  Value row_specs_;
  std::vector<Piece> pieces_;
  std::vector<int64_t> starts_ = {0};  // Of each piece, then the total.
};

// INVALID_ARGUMENT, naming a column, unless two nests of specs are the same.
absl::Status CheckSameSpecs(const Value& specs, const Value& expected);

// Makes a batch of rows of Chunks that have the same specs, and that outlive it.
class Picker {
 public:
  explicit Picker(size_t count);

  // Null, or else the name of a column that has a null in that row.
  const std::string* Add(const Chunks& chunks, int64_t row);
  // Once one row or more has been added.
  absl::StatusOr<Value> Finish(const Value& row_specs) const;

 private:
  std::vector<const Chunks::Piece*> pieces_;
  std::array<uint32_t, 64> recent_ = {};  // By a hash of its address, where a piece may be listed.
  std::vector<uint32_t> sources_;
  std::vector<int64_t> rows_;
};

// The error for such a null. `where` is empty, or ends in a comma and a space.
absl::Status NullError(const std::string& where, const std::string& column, int64_t row);

}  // namespace shardwise::data

#endif  // SHARDWISE_CC_DATA_CHUNKS_H_
