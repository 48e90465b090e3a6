// Columns laid out row by row, for reading in random order. A row then costs a few cache misses,
// and not one for each column.

#ifndef SHARDWISE_CC_COLUMNS_PACKED_ROWS_H_
#define SHARDWISE_CC_COLUMNS_PACKED_ROWS_H_

#include <atomic>
#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "cc/base/tensor.h"
#include "cc/base/value.h"

namespace shardwise {

// A record has a row's narrow arrays side by side. Immutable.
class PackedRows {
 public:
  // Copies columns of equal length, and replaces each by one with the same rows that does not keep
  // the old memory alive. On an error they are unchanged.
  //
  // Calls that share `usual_bytes`, which starts at 0, ask for buffers of one size where they can.
  // The pool then gives each the memory of an earlier one, and does not keep some of every size.
  static absl::StatusOr<PackedRows> Pack(std::vector<Value>& columns,
                                         std::atomic<int64_t>& usual_bytes);

  // TakeRows for every column, from records of columns that differ only in their number of rows.
  static absl::StatusOr<std::vector<Value>> Take(absl::Span<const PackedRows* const> tables,
                                                 absl::Span<const uint32_t> sources,
                                                 absl::Span<const int64_t> rows);

 private:
  struct Field {
    size_t column;
    int64_t offset;
    int64_t bytes;
  };

  std::vector<Value> columns_;
  std::vector<Field> fields_;
  std::vector<size_t> others_;  // The columns that are not in the records.
  int64_t size_ = 0;            // Of a record.
  Tensor records_;
};

}  // namespace shardwise

#endif  // SHARDWISE_CC_COLUMNS_PACKED_ROWS_H_
