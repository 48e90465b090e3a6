// Updating rows by index.

#ifndef SHARDWISE_CC_KERNELS_UPDATE_SCATTER_H_
#define SHARDWISE_CC_KERNELS_UPDATE_SCATTER_H_

#include <cstdint>

#include "absl/types/span.h"
#include "cc/base/dtype.h"
#include "cc/kernels/update/combine.h"

namespace shardwise {

// Combines row rows[i] of a contiguous table with the `width` elements at updates + i *
// update_stride bytes, for each i. Duplicates apply in order, however many threads take part. The
// rows must be in range, and the requirements of CombineElements hold.
void ScatterRows(Combine combine, DType dtype, void* table, int64_t width,
                 absl::Span<const int64_t> rows, const void* updates, int64_t update_stride);

}  // namespace shardwise

#endif  // SHARDWISE_CC_KERNELS_UPDATE_SCATTER_H_
