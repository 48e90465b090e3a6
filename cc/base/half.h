// Scalar conversions between float and the 16-bit formats. They round to nearest even, keep
// subnormals, and turn a NaN into a quiet NaN of the same sign.

#ifndef SHARDWISE_CC_BASE_HALF_H_
#define SHARDWISE_CC_BASE_HALF_H_

#include <cstdint>

#include "absl/base/casts.h"

namespace shardwise {

inline float Bfloat16ToFloat(uint16_t bits) { return absl::bit_cast<float>(uint32_t{bits} << 16); }

inline uint16_t FloatToBfloat16(float value) {
  const auto bits = absl::bit_cast<uint32_t>(value);
  if ((bits & 0x7FFFFFFF) > 0x7F800000) return static_cast<uint16_t>((bits >> 16) | 0x40);
  return static_cast<uint16_t>((bits + 0x7FFF + ((bits >> 16) & 1)) >> 16);
}

inline float Float16ToFloat(uint16_t bits) {
  const uint32_t sign = uint32_t{bits & 0x8000U} << 16;
  const uint32_t rest = uint32_t{bits & 0x7FFFU} << 13;
  if (rest >= 0x0F800000) return absl::bit_cast<float>(sign | 0x7F800000 | rest);
  if (rest >= 0x00800000) return absl::bit_cast<float>(sign | (rest + 0x38000000));
  const float subnormal = static_cast<float>(bits & 0x3FF) * 0x1p-24F;
  return absl::bit_cast<float>(sign | absl::bit_cast<uint32_t>(subnormal));
}

inline uint16_t FloatToFloat16(float value) {
  const auto bits = absl::bit_cast<uint32_t>(value);
  const uint32_t rest = bits & 0x7FFFFFFF;
  uint32_t half = 0;
  if (rest > 0x7F800000) {
    half = 0x7E00 | ((rest >> 13) & 0x3FF);
  } else if (rest >= 0x47800000) {
    half = 0x7C00;
  } else if (rest >= 0x38800000) {
    half = (rest - 0x38000000 + 0xFFF + ((rest >> 13) & 1)) >> 13;
  } else {  // Floats near 0.5 are 2^-24 apart, as subnormals are, so the addition does the
            // rounding.
    half = absl::bit_cast<uint32_t>(absl::bit_cast<float>(rest) + 0.5F) - 0x3F000000;
  }
  return static_cast<uint16_t>(((bits >> 16) & 0x8000) | half);
}

}  // namespace shardwise

#endif  // SHARDWISE_CC_BASE_HALF_H_
