// Reading rows by index.

#ifndef SHARDWISE_CC_KERNELS_UPDATE_GATHER_H_
#define SHARDWISE_CC_KERNELS_UPDATE_GATHER_H_

#include <cstdint>

#include "absl/types/span.h"
#include "cc/base/dtype.h"

namespace shardwise {

// Copies `row_bytes` from table + rows[i] * row_stride to out + i * row_bytes, for each i. The
// rows must be in range. Large jobs use the thread pool.
void GatherRows(const void* table, int64_t row_stride, int64_t row_bytes,
                absl::Span<const int64_t> rows, void* out);

// Sums rows of `width` elements bag by bag, in order, into one row of `out` per bag. Bag b holds
// rows[bounds[b]] up to rows[bounds[b + 1]], and is zero if empty. The type must have sums.
void SumRows(DType dtype, const void* table, int64_t width, absl::Span<const int64_t> rows,
             absl::Span<const int64_t> bounds, void* out);

}  // namespace shardwise

#endif  // SHARDWISE_CC_KERNELS_UPDATE_GATHER_H_
