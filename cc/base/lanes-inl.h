// Formats: how elements in memory become the lanes of a vector. For files that are compiled once
// for each instruction set; include it after hwy/foreach_target.h.
//
// The 16-bit floats are widened to float and narrowed again with the integer arithmetic of half.h,
// because Highway's own conversions round differently from one target to the next.

#if defined(SHARDWISE_CC_BASE_LANES_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef SHARDWISE_CC_BASE_LANES_INL_H_
#undef SHARDWISE_CC_BASE_LANES_INL_H_
#else
#define SHARDWISE_CC_BASE_LANES_INL_H_
#endif

#include <cstddef>
#include <cstdint>

#include "cc/base/prefetch.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace shardwise {
namespace HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

template <typename T>
struct Plain {
  using Stored = T;
  using Lane = T;

  template <class D>
  static HWY_INLINE hn::Vec<D> Load(D d, const T* at) {
    return hn::LoadU(d, at);
  }
  template <class D>
  static HWY_INLINE void Store(D d, hn::Vec<D> value, T* at) {
    hn::StoreU(value, d, at);
  }
};

// `Codec` maps between a float and its 16 bits, which lie in a 32-bit lane.
template <class Codec>
struct Half {
  using Stored = uint16_t;
  using Lane = float;

  template <class D>
  static HWY_INLINE hn::Vec<D> Load(D d, const uint16_t* at) {
    const hn::RebindToSigned<D> di;
    return Codec::Decode(d, hn::PromoteTo(di, hn::LoadU(hn::Rebind<uint16_t, D>(), at)));
  }
  template <class D>
  static HWY_INLINE void Store(D d, hn::Vec<D> value, uint16_t* at) {
    const hn::Rebind<uint16_t, D> d16;
    hn::StoreU(hn::DemoteTo(d16, Codec::Encode(d, value)), d16, at);
  }
};

// A NaN keeps its upper bits in both codecs, so that a minimum or maximum that keeps the old value
// keeps it exactly. A NaN that arithmetic made is quiet already.
struct Bfloat16Codec {
  template <class D, class V>
  static HWY_INLINE hn::Vec<D> Decode(D d, V bits) {
    return hn::BitCast(d, hn::ShiftLeft<16>(bits));
  }
  template <class D>
  static HWY_INLINE auto Encode(D /*d*/, hn::Vec<D> value) {
    const hn::RebindToUnsigned<D> du;
    const auto bits = hn::BitCast(du, value);
    // The lower half of such a NaN is zero, so rounding leaves it alone.
    const auto odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(du, 1));
    const auto rounded = hn::Add(hn::Add(bits, hn::Set(du, 0x7FFF)), odd);
    return hn::BitCast(hn::RebindToSigned<D>(), hn::ShiftRight<16>(rounded));
  }
};

struct Float16Codec {
  template <class D, class V>
  static HWY_INLINE hn::Vec<D> Decode(D d, V bits) {
    const hn::RebindToSigned<D> di;
    const V magnitude = hn::And(bits, hn::Set(di, 0x7FFF));
    const V rest = hn::ShiftLeft<13>(magnitude);
    const V subnormal = hn::BitCast(di, hn::Mul(hn::ConvertTo(d, magnitude), hn::Set(d, 0x1p-24F)));
    V wide = hn::Add(rest, hn::Set(di, 0x38000000));
    wide = hn::IfThenElse(hn::Lt(magnitude, hn::Set(di, 0x400)), subnormal, wide);
    wide = hn::IfThenElse(hn::Gt(magnitude, hn::Set(di, 0x7BFF)),
                          hn::Or(rest, hn::Set(di, 0x7F800000)), wide);
    return hn::BitCast(d, hn::Or(wide, hn::ShiftLeft<16>(hn::Xor(bits, magnitude))));
  }
  template <class D>
  static HWY_INLINE auto Encode(D d, hn::Vec<D> value) {
    const hn::RebindToSigned<D> di;
    const auto bits = hn::BitCast(di, value);
    const auto rest = hn::And(bits, hn::Set(di, 0x7FFFFFFF));
    const auto upper = hn::ShiftRight<13>(rest);
    const auto normal = hn::ShiftRight<13>(
        hn::Add(hn::Sub(rest, hn::Set(di, 0x38000000 - 0xFFF)), hn::And(upper, hn::Set(di, 1))));
    const auto subnormal = hn::Sub(hn::BitCast(di, hn::Add(hn::BitCast(d, rest), hn::Set(d, 0.5F))),
                                   hn::Set(di, 0x3F000000));
    auto half = hn::IfThenElse(hn::Lt(rest, hn::Set(di, 0x38800000)), subnormal,
                               hn::Min(normal, hn::Set(di, 0x7C00)));
    half = hn::IfThenElse(hn::Gt(rest, hn::Set(di, 0x7F800000)),
                          hn::And(upper, hn::Set(di, 0x7FFF)), half);
    return hn::Or(half, hn::And(hn::ShiftRight<16>(bits), hn::Set(di, 0x8000)));
  }
};

// Calls `body(d, i)` so as to cover the elements from `i` to `end`: with whole vectors, then with
// those of 16 bytes, and then with single lanes.
template <typename Lane, class Body>
HWY_INLINE void ForEachVector(size_t i, size_t end, const Body& body) {
  const hn::ScalableTag<Lane> d;
  for (; i + hn::Lanes(d) <= end; i += hn::Lanes(d)) body(d, i);
  if (i == end) return;
  const hn::CappedTag<Lane, 16 / sizeof(Lane)> part;
  for (; i + hn::Lanes(part) <= end; i += hn::Lanes(part)) body(part, i);
  for (; i < end; ++i) body(hn::CappedTag<Lane, 1>(), i);
}

// Asks for the start of a row. The hardware follows on from there.
HWY_INLINE void PrefetchRow(const char* row, int64_t bytes) {
  const char* const last = row + (bytes < 512 ? bytes : 512) - 1;
  for (; row < last; row += 64) PrefetchFar(row);
  PrefetchFar(last);
}

}  // namespace HWY_NAMESPACE
}  // namespace shardwise
HWY_AFTER_NAMESPACE();

#endif  // SHARDWISE_CC_BASE_LANES_INL_H_
