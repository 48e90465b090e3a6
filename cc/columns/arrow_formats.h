// The letters by which Arrow's C interface names the types of numbers.

#ifndef SHARDWISE_CC_COLUMNS_ARROW_FORMATS_H_
#define SHARDWISE_CC_COLUMNS_ARROW_FORMATS_H_

#include "cc/base/dtype.h"

namespace shardwise::arrow {

struct NumberFormat {
  const char* format;
  DType dtype;
};

inline constexpr NumberFormat kNumberFormats[] = {
    {"b", DType::kBool},   {"c", DType::kInt8},    {"C", DType::kUint8},   {"s", DType::kInt16},
    {"S", DType::kUint16}, {"i", DType::kInt32},   {"I", DType::kUint32},  {"l", DType::kInt64},
    {"L", DType::kUint64}, {"e", DType::kFloat16}, {"f", DType::kFloat32}, {"g", DType::kFloat64},
};

}  // namespace shardwise::arrow

#endif  // SHARDWISE_CC_COLUMNS_ARROW_FORMATS_H_
