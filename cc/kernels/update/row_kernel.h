// The one inner loop behind every update: combine rows with rows, on the calling thread.

#ifndef SHARDWISE_CC_KERNELS_UPDATE_ROW_KERNEL_H_
#define SHARDWISE_CC_KERNELS_UPDATE_ROW_KERNEL_H_

#include <algorithm>
#include <cstdint>

#include "cc/base/dtype.h"
#include "cc/base/prefetch.h"
#include "cc/kernels/update/combine.h"

namespace shardwise {

// For i in [0, count), in order: out[rows[i]] = old[rows[i]] (op) updates[update_rows[i]].
struct RowJob {
  char* out = nullptr;
  const char* old = nullptr;      // Usually `out` itself. Rows of both are `row_bytes` apart.
  const int64_t* rows = nullptr;  // Null means i.
  const char* updates = nullptr;
  const int64_t* update_rows = nullptr;  // Null means i.
  int64_t update_stride = 0;
  int64_t count = 1;
  int64_t row_bytes = 0;
};

using RowKernel = void (*)(const RowJob& job);

// The best kernel for this processor and rows of `width` elements. Requires CanCombine.
RowKernel FindRowKernel(Combine combine, DType dtype, int64_t width);

// Its sources: vector code, which is null for what vectors lack; scalar code for any arithmetic;
// and plain copies.
RowKernel VectorRowKernel(Combine combine, DType dtype);
RowKernel ScalarRowKernel(Combine combine, DType dtype);
void CopyRows(const RowJob& job);

// Casts between floats of 16 and 32 bits. False, with anything in `out`, for other dtypes, for a
// count that is not whole vectors, or if a result is not finite.
bool TryVectorCast(DType from, const char* in, int64_t count, DType to, char* out);

// Whether every index is in [0, extent).
bool AllInRange(const int64_t* indices, int64_t count, int64_t extent);

// Calls `body(out, old, update)` for each row of `job`. Rows picked by index are scattered in
// memory, so they are prefetched far enough ahead to keep the memory system busy.
template <typename Body>
[[gnu::always_inline]] inline void ForEachRow(const RowJob& job, int64_t row_bytes,
                                              const Body& body) {
  constexpr int64_t kLine = 64;
  const RowJob local = job;  // Stores through char* would force the fields to be read again.
  const int64_t head = std::min(row_bytes, 8 * kLine);  // The hardware follows on from there.
  const int64_t ahead = row_bytes <= kLine ? 32 : 16;
  const auto moves_on = [](const int64_t* rows, int64_t i) {
    return rows != nullptr && rows[i] != rows[i - 1];
  };
  for (int64_t i = 0; i < local.count; ++i) {
    if (i + ahead < local.count) {
      if (moves_on(local.rows, i + ahead)) {
        const char* next = local.old + local.rows[i + ahead] * row_bytes;
        for (int64_t at = 0; at < head; at += kLine) Prefetch(next + at);
      }
      if (moves_on(local.update_rows, i + ahead)) {
        const char* next = local.updates + local.update_rows[i + ahead] * local.update_stride;
        for (int64_t at = 0; at < head; at += kLine) Prefetch(next + at);
      }
    }
    const int64_t offset = (local.rows != nullptr ? local.rows[i] : i) * row_bytes;
    const int64_t source = local.update_rows != nullptr ? local.update_rows[i] : i;
    body(local.out + offset, local.old + offset, local.updates + source * local.update_stride);
  }
}

// The same for rows of a few bytes, where the loop itself is the cost. A plain gather or scatter
// gets a loop so short that the processor runs far enough ahead of its loads by itself.
template <int64_t kRowBytes, typename Body>
[[gnu::always_inline]] inline void ForEachShortRow(const RowJob& job, const Body& body) {
  const RowJob local = job;
  if (local.rows == nullptr && local.update_rows != nullptr) {
#pragma GCC unroll 4
    for (int64_t i = 0; i < local.count; ++i) {
      body(local.out + i * kRowBytes, local.old + i * kRowBytes,
           local.updates + local.update_rows[i] * local.update_stride);
    }
  } else if (local.rows != nullptr && local.update_rows == nullptr && local.old == local.out) {
#pragma GCC unroll 4
    for (int64_t i = 0; i < local.count; ++i) {
      char* row = local.out + local.rows[i] * kRowBytes;
      body(row, row, local.updates + i * local.update_stride);
    }
  } else {
    ForEachRow(job, kRowBytes, body);
  }
}

}  // namespace shardwise

#endif  // SHARDWISE_CC_KERNELS_UPDATE_ROW_KERNEL_H_
