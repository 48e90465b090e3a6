// Copies and sums of rows that are given by their addresses, as those of a hash table or of several
// servers' replies are. These run on the calling thread, and allocate nothing.

#ifndef SHARDWISE_CC_KERNELS_UPDATE_POOL_H_
#define SHARDWISE_CC_KERNELS_UPDATE_POOL_H_

#include <cstdint>

#include "cc/base/dtype.h"

namespace shardwise {

// Copies `row_bytes` from each of `count` rows, one after another, to `out`.
void CollectRows(const char* const* rows, int64_t count, int64_t row_bytes, char* out);

// The type in which floats of 16 to 64 bits are summed.
constexpr DType SumType(DType dtype) {
  return dtype == DType::kFloat64 ? DType::kFloat64 : DType::kFloat32;
}

// The row of bag b is the sum, from zero and in order, of weights[i] * rows[i] for i from bounds[b]
// up to bounds[b + 1]. It is rounded to `dtype` once, at the end.
struct Pooling {
  DType dtype = DType::kFloat32;  // Of the rows and the sums: a float of 16 to 64 bits.
  int64_t width = 0;
  const char* const* rows = nullptr;
  const void* weights = nullptr;  // Of SumType(dtype). Null means ones.
  const int64_t* bounds = nullptr;
  bool mean = false;  // Divides each sum by its number of rows.
};

// Writes the rows of the bags from `begin` up to `end`, one after another, to `out`.
void PoolRows(const Pooling& pooling, int64_t begin, int64_t end, char* out);

// Adds each of `count` rows of float32 or float64, in order, to row places[i] of `sums`.
void AddToRows(DType dtype, int64_t width, const char* rows, const uint32_t* places, int64_t count,
               char* sums);

// Whether each of `count` floats of 32 or 64 bits lies within [-limit, limit]. A NaN does not.
bool AllWithin(DType dtype, const char* data, int64_t count, double limit);

}  // namespace shardwise

#endif  // SHARDWISE_CC_KERNELS_UPDATE_POOL_H_
