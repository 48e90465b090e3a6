#include "cc/kernels/update/float8.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "absl/base/casts.h"

namespace shardwise {
namespace {

constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
constexpr int kSignBit = 0x80;

struct Format {
  int mantissa_bits;
  int bias;
  int largest;   // The code of the largest finite value.
  int overflow;  // The code of anything larger.
  int nan;       // kSignBit where NaN takes the place of negative zero.
};

Format FormatOf(DType dtype) {
  if (dtype == DType::kFloat8E4m3fn) return {3, 7, 0x7E, 0x7F, 0x7F};
  if (dtype == DType::kFloat8E5m2) return {2, 15, 0x7B, 0x7C, 0x7E};
  if (dtype == DType::kFloat8E4m3fnuz) return {3, 8, 0x7F, kSignBit, kSignBit};
  return {2, 16, 0x7F, kSignBit, kSignBit};
}

}  // namespace

float Float8ToFloat(DType dtype, uint8_t bits) {
  if (dtype == DType::kFloat8E8m0fnu) return bits == 0xFF ? kNan : std::ldexp(1.0F, bits - 127);
  const Format format = FormatOf(dtype);
  if (bits == format.nan) return kNan;
  const int code = bits & ~kSignBit;
  const int exponent = std::max(code >> format.mantissa_bits, 1);
  const int steps = code - ((exponent - 1) << format.mantissa_bits);
  float value =
      std::ldexp(static_cast<float>(steps), exponent - format.bias - format.mantissa_bits);
  if (code > format.largest) {
    value = code == format.overflow && code != format.nan ? INFINITY : kNan;
  }
  return bits == code ? value : -value;
}

uint8_t FloatToFloat8(DType dtype, float value) {
  if (dtype == DType::kFloat8E8m0fnu) {
    if (!(value > 0) || std::isinf(value)) return 0xFF;
    const auto bits = absl::bit_cast<uint32_t>(value);
    return bits < 0x600000 ? 0 : static_cast<uint8_t>((bits + 0x400000) >> 23);
  }
  const Format format = FormatOf(dtype);
  const int sign = std::signbit(value) ? kSignBit : 0;
  int code = std::isnan(value) ? format.nan : format.overflow;
  if (std::isfinite(value)) {
    // Codes count steps of equal size within each binade, so a carry moves on to the next one.
    const int exponent = value == 0 ? 1 : std::max(std::ilogb(value) + format.bias, 1);
    const float steps = std::ldexp(std::abs(value), format.bias + format.mantissa_bits - exponent);
    code = ((exponent - 1) << format.mantissa_bits) + static_cast<int>(std::nearbyint(steps));
    if (code > format.largest) code = format.overflow;
  }
  return static_cast<uint8_t>(code == 0 && format.nan == kSignBit ? 0 : code | sign);
}

}  // namespace shardwise
