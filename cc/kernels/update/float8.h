// Scalar conversions between float and the 8-bit formats.

#ifndef SHARDWISE_CC_KERNELS_UPDATE_FLOAT8_H_
#define SHARDWISE_CC_KERNELS_UPDATE_FLOAT8_H_

#include <cstdint>

#include "cc/base/dtype.h"

namespace shardwise {

constexpr bool IsFloat8(DType dtype) { return IsFloat(dtype) && DTypeSize(dtype) == 1; }

float Float8ToFloat(DType dtype, uint8_t bits);

// Rounds to nearest even. What is too large becomes infinity if the format has one, else NaN.
// float8_e8m0fnu holds only powers of two: ties round up, and zero and negative values are NaN.
uint8_t FloatToFloat8(DType dtype, float value);

}  // namespace shardwise

#endif  // SHARDWISE_CC_KERNELS_UPDATE_FLOAT8_H_
