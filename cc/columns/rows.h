// Taking columns apart and putting them together, row by row. Rows in range, and columns that
// differ only in their number of rows, are preconditions.

#ifndef SHARDWISE_CC_COLUMNS_ROWS_H_
#define SHARDWISE_CC_COLUMNS_ROWS_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "cc/base/value.h"

namespace shardwise {

int64_t NumRows(const Value& column);

// These two share the column's contents, but for a single string.
absl::StatusOr<Value> SliceRows(const Value& column, int64_t begin, int64_t count);
absl::StatusOr<Value> RowOf(const Value& column, int64_t row);

// The rest give new memory, with int64 offsets.

// Row i is row `rows[i]` of `columns[sources[i]]`. With one column, `sources` may be empty.
absl::StatusOr<Value> TakeRows(absl::Span<const Value* const> columns,
                               absl::Span<const uint32_t> sources, absl::Span<const int64_t> rows);

// The inverse of RowOf, for one or more rows, which are contiguous.
absl::StatusOr<Value> StackRows(absl::Span<const Value* const> rows);

// A copy of a tensor or a Ragged.
absl::StatusOr<Value> CloneLeaf(const Value& leaf);

}  // namespace shardwise

#endif  // SHARDWISE_CC_COLUMNS_ROWS_H_
