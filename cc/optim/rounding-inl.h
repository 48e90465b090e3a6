// Stochastic rounding to 16 bits. A value goes to each of its two neighbours the more often the
// nearer it is, so an update far below a weight's precision still moves it, on average.

#if defined(SHARDWISE_CC_OPTIM_ROUNDING_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef SHARDWISE_CC_OPTIM_ROUNDING_INL_H_
#undef SHARDWISE_CC_OPTIM_ROUNDING_INL_H_
#else
#define SHARDWISE_CC_OPTIM_ROUNDING_INL_H_
#endif

#include <cstddef>
#include <cstdint>

#include "cc/base/dtype.h"
#include "cc/base/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace shardwise {
namespace HWY_NAMESPACE {

inline void Widen(DType dtype, const uint16_t* stored, size_t count, float* wide) {
  ForEachVector<float>(0, count, [&](auto d, size_t i) HWY_ATTR {
    hn::StoreU(dtype == DType::kFloat16 ? Half<Float16Codec>::Load(d, stored + i)
                                        : Half<Bfloat16Codec>::Load(d, stored + i),
               d, wide + i);
  });
}

// MurmurHash3's finalizer of `first`, `first + 1` and so on.
template <class D>
HWY_INLINE hn::Vec<D> Noise(D d, uint32_t first) {
  auto bits = hn::Add(hn::Iota(d, 0), hn::Set(d, first));
  bits = hn::Mul(hn::Xor(bits, hn::ShiftRight<16>(bits)), hn::Set(d, 0x85EBCA6B));
  bits = hn::Mul(hn::Xor(bits, hn::ShiftRight<13>(bits)), hn::Set(d, 0xC2B2AE35));
  return hn::Xor(bits, hn::ShiftRight<16>(bits));
}

// Adds noise to the low bits of a magnitude that are in `dropped`, and then clears them. `largest`
// has the bits of the largest result, so that nothing becomes infinite.
template <class D>
HWY_INLINE hn::Vec<D> Dither(D d, hn::Vec<D> magnitude, uint32_t noise, uint32_t dropped,
                             uint32_t largest) {
  const hn::RebindToUnsigned<D> du;
  const auto mask = hn::Set(du, dropped);
  const auto capped = hn::Min(hn::BitCast(du, magnitude), hn::Set(du, largest));
  return hn::BitCast(d, hn::AndNot(mask, hn::Add(capped, hn::And(Noise(du, noise), mask))));
}

// Element i is rounded by the noise numbered `noise + i`.
inline void NarrowAtRandom(DType dtype, const float* wide, size_t count, uint32_t noise,
                           uint16_t* stored) {
  ForEachVector<float>(0, count, [&](auto d, size_t i) HWY_ATTR {
    const auto value = hn::LoadU(d, wide + i);
    const auto size = hn::Abs(value);
    const uint32_t own = noise + static_cast<uint32_t>(i);
    const auto with_sign = [&](auto rounded) HWY_ATTR {
      return hn::IfThenElse(hn::Eq(value, value), hn::CopySign(rounded, value), value);
    };
    if (dtype == DType::kBfloat16) {
      const auto rounded = Dither(d, size, own, 0xFFFF, 0x7F7F0000);
      return Half<Bfloat16Codec>::Store(d, with_sign(rounded), stored + i);
    }
    // Subnormals are as far apart as the smallest normal numbers, so they are rounded among those.
    const auto smallest = hn::Set(d, 0x1p-14F);
    const auto lift = hn::IfThenElseZero(hn::Lt(size, smallest), smallest);
    const auto rounded = hn::Sub(Dither(d, hn::Add(size, lift), own, 0x1FFF, 0x477FE000), lift);
    Half<Float16Codec>::Store(d, with_sign(rounded), stored + i);
  });
}

}  // namespace HWY_NAMESPACE
}  // namespace shardwise
HWY_AFTER_NAMESPACE();

#endif  // SHARDWISE_CC_OPTIM_ROUNDING_INL_H_
