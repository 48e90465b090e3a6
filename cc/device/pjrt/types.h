// How PJRT, XLA and StableHLO each name an element type.

#ifndef SHARDWISE_CC_DEVICE_PJRT_TYPES_H_
#define SHARDWISE_CC_DEVICE_PJRT_TYPES_H_

#include <iterator>

#include "cc/base/dtype.h"
#include "pjrt_c_api.h"

namespace shardwise::pjrt {

struct ElementType {
  PJRT_Buffer_Type pjrt;
  int xla;
  const char* mlir;
};

// In the order of kDTypes.
inline constexpr ElementType kElementTypes[] = {
    {PJRT_Buffer_Type_PRED, 1, "i1"},
    {PJRT_Buffer_Type_S8, 2, "i8"},
    {PJRT_Buffer_Type_S16, 3, "i16"},
    {PJRT_Buffer_Type_S32, 4, "i32"},
    {PJRT_Buffer_Type_S64, 5, "i64"},
    {PJRT_Buffer_Type_U8, 6, "ui8"},
    {PJRT_Buffer_Type_U16, 7, "ui16"},
    {PJRT_Buffer_Type_U32, 8, "ui32"},
    {PJRT_Buffer_Type_U64, 9, "ui64"},
    {PJRT_Buffer_Type_F16, 10, "f16"},
    {PJRT_Buffer_Type_BF16, 16, "bf16"},
    {PJRT_Buffer_Type_F32, 11, "f32"},
    {PJRT_Buffer_Type_F64, 12, "f64"},
    {PJRT_Buffer_Type_C64, 15, "complex<f32>"},
    {PJRT_Buffer_Type_C128, 18, "complex<f64>"},
    {PJRT_Buffer_Type_F8E4M3FN, 20, "f8E4M3FN"},
    {PJRT_Buffer_Type_F8E5M2, 19, "f8E5M2"},
    {PJRT_Buffer_Type_F8E4M3FNUZ, 25, "f8E4M3FNUZ"},
    {PJRT_Buffer_Type_F8E5M2FNUZ, 24, "f8E5M2FNUZ"},
    {PJRT_Buffer_Type_F8E8M0FNU, 33, "f8E8M0FNU"},
};
static_assert(std::size(kElementTypes) == std::size(kDTypes));

inline constexpr int kXlaTuple = 13;

constexpr const ElementType& ElementTypeOf(DType dtype) {
  return kElementTypes[static_cast<int>(dtype) - 1];
}

}  // namespace shardwise::pjrt

#endif  // SHARDWISE_CC_DEVICE_PJRT_TYPES_H_
