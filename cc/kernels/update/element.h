// The C++ type behind each dtype that has arithmetic.

#ifndef SHARDWISE_CC_KERNELS_UPDATE_ELEMENT_H_
#define SHARDWISE_CC_KERNELS_UPDATE_ELEMENT_H_

#include <complex>
#include <cstdint>
#include <type_traits>

#include "cc/base/dtype.h"
#include "cc/base/half.h"

namespace shardwise {

struct Float16 {
  uint16_t bits;
  static Float16 From(float value) { return {FloatToFloat16(value)}; }
};

struct Bfloat16 {
  uint16_t bits;
  static Bfloat16 From(float value) { return {FloatToBfloat16(value)}; }
};

template <typename T>
inline constexpr bool kIsHalf = std::is_same_v<T, Float16> || std::is_same_v<T, Bfloat16>;

template <typename T>
inline constexpr bool kIsComplex =
    std::is_same_v<T, std::complex<float>> || std::is_same_v<T, std::complex<double>>;

// The same number in a type that C++ can compute with.
template <typename T>
T Widen(T value) {
  return value;
}
inline float Widen(Float16 value) { return Float16ToFloat(value.bits); }
inline float Widen(Bfloat16 value) { return Bfloat16ToFloat(value.bits); }

// Calls `visit(T{})` with the type of `dtype`. Does nothing for bool and 8-bit floats.
template <typename Visit>
void VisitNumeric(DType dtype, const Visit& visit) {
  // NOLINTBEGIN(bugprone-branch-clone): the branches differ in type.
  switch (dtype) {
      // clang-format off
    case DType::kInt8: return visit(int8_t{});
    case DType::kInt16: return visit(int16_t{});
    case DType::kInt32: return visit(int32_t{});
    case DType::kInt64: return visit(int64_t{});
    case DType::kUint8: return visit(uint8_t{});
    case DType::kUint16: return visit(uint16_t{});
    case DType::kUint32: return visit(uint32_t{});
    case DType::kUint64: return visit(uint64_t{});
    case DType::kFloat16: return visit(Float16{});
    case DType::kBfloat16: return visit(Bfloat16{});
    case DType::kFloat32: return visit(float{});
    case DType::kFloat64: return visit(double{});
    case DType::kComplex64: return visit(std::complex<float>{});
    case DType::kComplex128: return visit(std::complex<double>{});
    default: return;
      // clang-format on
  }
  // NOLINTEND(bugprone-branch-clone)
}

}  // namespace shardwise

#endif  // SHARDWISE_CC_KERNELS_UPDATE_ELEMENT_H_
