// Element types. Their numbers are those of the C ABI and of stored data: never renumber.

#ifndef SHARDWISE_CC_BASE_DTYPE_H_
#define SHARDWISE_CC_BASE_DTYPE_H_

#include <cstdint>
#include <type_traits>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace shardwise {

enum class DType : int32_t {
  kBool = 1,
  kInt8 = 2,
  kInt16 = 3,
  kInt32 = 4,
  kInt64 = 5,
  kUint8 = 6,
  kUint16 = 7,
  kUint32 = 8,
  kUint64 = 9,
  kFloat16 = 10,
  kBfloat16 = 11,
  kFloat32 = 12,
  kFloat64 = 13,
  kComplex64 = 14,
  kComplex128 = 15,
  kFloat8E4m3fn = 16,
  kFloat8E5m2 = 17,
  kFloat8E4m3fnuz = 18,
  kFloat8E5m2fnuz = 19,
  kFloat8E8m0fnu = 20,
};

enum class DTypeKind : uint8_t { kBool, kSigned, kUnsigned, kFloat, kComplex };

struct DTypeInfo {
  DType dtype;
  const char* name;  // As NumPy and ml_dtypes spell it.
  int64_t size;      // In bytes.
  DTypeKind kind;
};

// In order of number, from 1.
inline constexpr DTypeInfo kDTypes[] = {
    {DType::kBool, "bool", 1, DTypeKind::kBool},
    {DType::kInt8, "int8", 1, DTypeKind::kSigned},
    {DType::kInt16, "int16", 2, DTypeKind::kSigned},
    {DType::kInt32, "int32", 4, DTypeKind::kSigned},
    {DType::kInt64, "int64", 8, DTypeKind::kSigned},
    {DType::kUint8, "uint8", 1, DTypeKind::kUnsigned},
    {DType::kUint16, "uint16", 2, DTypeKind::kUnsigned},
    {DType::kUint32, "uint32", 4, DTypeKind::kUnsigned},
    {DType::kUint64, "uint64", 8, DTypeKind::kUnsigned},
    {DType::kFloat16, "float16", 2, DTypeKind::kFloat},
    {DType::kBfloat16, "bfloat16", 2, DTypeKind::kFloat},
    {DType::kFloat32, "float32", 4, DTypeKind::kFloat},
    {DType::kFloat64, "float64", 8, DTypeKind::kFloat},
    {DType::kComplex64, "complex64", 8, DTypeKind::kComplex},
    {DType::kComplex128, "complex128", 16, DTypeKind::kComplex},
    {DType::kFloat8E4m3fn, "float8_e4m3fn", 1, DTypeKind::kFloat},
    {DType::kFloat8E5m2, "float8_e5m2", 1, DTypeKind::kFloat},
    {DType::kFloat8E4m3fnuz, "float8_e4m3fnuz", 1, DTypeKind::kFloat},
    {DType::kFloat8E5m2fnuz, "float8_e5m2fnuz", 1, DTypeKind::kFloat},
    {DType::kFloat8E8m0fnu, "float8_e8m0fnu", 1, DTypeKind::kFloat},
};

constexpr const DTypeInfo& InfoOf(DType dtype) { return kDTypes[static_cast<int>(dtype) - 1]; }
constexpr int64_t DTypeSize(DType dtype) { return InfoOf(dtype).size; }
constexpr const char* DTypeName(DType dtype) { return InfoOf(dtype).name; }
constexpr bool IsFloat(DType dtype) { return InfoOf(dtype).kind == DTypeKind::kFloat; }
constexpr bool IsComplex(DType dtype) { return InfoOf(dtype).kind == DTypeKind::kComplex; }
constexpr bool IsInteger(DType dtype) {
  return InfoOf(dtype).kind == DTypeKind::kSigned || InfoOf(dtype).kind == DTypeKind::kUnsigned;
}

// The only ways to make a DType from outside input. Unknown ones are INVALID_ARGUMENT.
absl::StatusOr<DType> DTypeFromNumber(int64_t number);
absl::StatusOr<DType> DTypeFromName(absl::string_view name);

// The dtype of a built-in arithmetic type.
template <typename T>
constexpr DType DTypeOf() {
  static_assert(std::is_arithmetic_v<T> && sizeof(T) <= 8);
  if (std::is_same_v<T, bool>) return DType::kBool;
  if (std::is_floating_point_v<T>) return sizeof(T) == 4 ? DType::kFloat32 : DType::kFloat64;
  const DType narrowest = std::is_signed_v<T> ? DType::kInt8 : DType::kUint8;
  return static_cast<DType>(static_cast<int>(narrowest) + __builtin_ctz(sizeof(T)));
}

}  // namespace shardwise

#endif  // SHARDWISE_CC_BASE_DTYPE_H_
