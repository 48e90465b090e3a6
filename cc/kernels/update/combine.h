// The ways in which an update meets the value that is already there.

#ifndef SHARDWISE_CC_KERNELS_UPDATE_COMBINE_H_
#define SHARDWISE_CC_KERNELS_UPDATE_COMBINE_H_

#include <cstdint>

#include "cc/base/dtype.h"

namespace shardwise {

// new = old (op) update. Integers wrap, and their division truncates toward zero. Floats follow
// IEEE 754, subnormals included, and 16-bit floats round after every step. kMin and kMax keep the
// old value on a tie or when either side is NaN.
enum class Combine : uint8_t { kUpdate, kAdd, kSub, kMul, kDiv, kMin, kMax };

// Bool and 8-bit floats have only kUpdate, and complex numbers have no order.
constexpr bool CanCombine(Combine combine, DType dtype) {
  if (combine == Combine::kUpdate) return true;
  if (IsComplex(dtype)) return combine != Combine::kMin && combine != Combine::kMax;
  return IsInteger(dtype) || (IsFloat(dtype) && DTypeSize(dtype) > 1);
}

// The functions below take aligned elements in C order. They require CanCombine, and no zero
// among integer divisors.

// target[i] = target[i] (op) update[i]. Large jobs use the thread pool.
void CombineElements(Combine combine, DType dtype, void* target, const void* update, int64_t count);

// The same on the calling thread, and into `out`, which may be `old` but does not overlap `update`.
void CombineInto(Combine combine, DType dtype, const void* old, const void* update, int64_t count,
                 void* out);

// Whether any of `count` numbers equals zero.
bool HasZero(DType dtype, const void* data, int64_t count);

// Divides each number by a positive count, which need not fit their type. Integers truncate.
void DivideBy(DType dtype, void* data, int64_t count, int64_t divisor);

}  // namespace shardwise

#endif  // SHARDWISE_CC_KERNELS_UPDATE_COMBINE_H_
