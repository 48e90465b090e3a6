// Normal values come from the Box-Muller transform, with the words paired as TensorFlow pairs them.
//
// A library's log and sincos differ between machines, and fused multiply-adds between instruction
// sets. So both functions are series in plain IEEE operations here, and every machine gets the same
// bits. Their arguments are first reduced exactly, which makes short series accurate to an ulp or
// two.

#include "cc/kernels/random/transform.h"

#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cc/kernels/random/transform.cc"
#include "hwy/foreach_target.h"  // IWYU pragma: keep
// foreach_target.h must come first.
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace shardwise {
namespace HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

template <typename T>
struct Math {
  using Word = hwy::MakeUnsigned<T>;
  using D = hn::CappedTag<T, kBlocksPerStep>;
  using DU = hn::RebindToUnsigned<D>;
  using V = hn::Vec<D>;
  using VU = hn::Vec<DU>;

  static constexpr int kMantissaBits = std::numeric_limits<T>::digits - 1;
  static constexpr Word kMantissaMask = (Word{1} << kMantissaBits) - 1;
  static constexpr size_t kTerms = sizeof(T) == 4 ? 6 : 11;
  // From here on, consecutive values are 1 apart, so a sum's low bits hold it as an integer.
  static constexpr auto kIntegers = static_cast<T>(Word{1} << kMantissaBits);
  using Series = std::array<T, kTerms>;

  // 2 / (2k + 1): log((1 + s) / (1 - s)) / s in powers of s^2.
  static constexpr Series LogSeries() {
    Series series = {};
    for (size_t k = 0; k < kTerms; ++k) series[k] = static_cast<T>(2 / (2.0 * k + 1));
    return series;
  }

  // (-1)^k / (2k + first)!: cos(x), or sin(x) / x, in powers of x^2.
  static constexpr Series CircleSeries(size_t first) {
    Series series = {};
    double term = 1;
    for (size_t k = 0; k < kTerms; ++k) {
      series[k] = static_cast<T>(term);
      term /= -static_cast<double>((2 * k + first + 1) * (2 * k + first + 2));
    }
    return series;
  }

  static HWY_INLINE V Constant(double value) { return hn::Set(D(), static_cast<T>(value)); }
  static HWY_INLINE VU Bits(V value) { return hn::BitCast(DU(), value); }

  static HWY_INLINE V Sum(const Series& series, V x) {
    V sum = hn::Set(D(), series[kTerms - 1]);
#pragma GCC unroll 16
    for (size_t k = kTerms - 1; k > 0; --k) {
      sum = hn::Add(hn::Mul(sum, x), hn::Set(D(), series[k - 1]));
    }
    return sum;
  }

  // The value in [1, 2) with the low bits of `bits` as its mantissa.
  static HWY_INLINE V Mantissa(VU bits) {
    return hn::BitCast(D(), hn::OrAnd(Bits(Constant(1)), bits, hn::Set(DU(), kMantissaMask)));
  }

  static HWY_INLINE V Uniform(VU words) {
    // A double's first word is its high one.
    if constexpr (sizeof(T) == 8) words = hn::RotateRight<32>(words);
    return hn::Sub(Mantissa(words), Constant(1));
  }

  // For a positive, normal x = m * 2^e, with m in [sqrt(1/2), sqrt(2)).
  static HWY_INLINE V Log(V x) {
    static constexpr Series kSeries = LogSeries();
    const V biased =
        hn::BitCast(D(), hn::Or(hn::ShiftRight<kMantissaBits>(Bits(x)), Bits(Constant(kIntegers))));
    V e = hn::Sub(biased, Constant(kIntegers + (std::numeric_limits<T>::max_exponent - 1)));
    V m = Mantissa(Bits(x));
    const auto large = hn::Gt(m, Constant(1.4142135623730951));
    m = hn::IfThenElse(large, hn::Mul(m, Constant(0.5)), m);
    e = hn::IfThenElse(large, hn::Add(e, Constant(1)), e);
    const V s = hn::Div(hn::Sub(m, Constant(1)), hn::Add(m, Constant(1)));
    return hn::Add(hn::Mul(s, Sum(kSeries, hn::Mul(s, s))),
                   hn::Mul(e, Constant(0.6931471805599453)));
  }

  // Of an angle of `turns` in [0, 1), as a whole number of quarter turns and a rest.
  static HWY_INLINE void SinCos(V turns, V& sin, V& cos) {
    static constexpr Series kSin = CircleSeries(1);
    static constexpr Series kCos = CircleSeries(0);
    const V quarters = hn::Mul(turns, Constant(4));
    const V whole = hn::Add(quarters, Constant(kIntegers));
    const V rest = hn::Sub(quarters, hn::Sub(whole, Constant(kIntegers)));
    const V x = hn::Mul(rest, Constant(1.5707963267948966));
    const V s = hn::Mul(x, Sum(kSin, hn::Mul(x, x)));
    const V c = Sum(kCos, hn::Mul(x, x));

    const VU one = hn::Set(DU(), 1);
    const auto odd = hn::RebindMask(D(), hn::TestBit(Bits(whole), one));
    sin = hn::Xor(hn::IfThenElse(odd, c, s), SignInLowerHalf(Bits(whole)));
    cos = hn::Xor(hn::IfThenElse(odd, s, c), SignInLowerHalf(hn::Add(Bits(whole), one)));
  }

  // The sign bit where quadrant number `quadrant` mod 4 is 2 or 3.
  static HWY_INLINE V SignInLowerHalf(VU quadrant) {
    return hn::BitCast(D(), hn::ShiftLeft<8 * sizeof(T) - 1>(hn::ShiftRight<1>(quadrant)));
  }

  static HWY_INLINE VU Finish(V x, Affine<T> affine) {
    return Bits(hn::Add(hn::Mul(x, hn::Set(D(), affine.scale)), hn::Set(D(), affine.shift)));
  }

  static void FillUniform(PhiloxBlock* blocks, size_t count, Affine<T> affine) {
    Word* const words = reinterpret_cast<Word*>(blocks);
    for (size_t i = 0; i < count * sizeof(PhiloxBlock) / sizeof(T); i += hn::Lanes(D())) {
      hn::StoreU(Finish(Uniform(hn::LoadU(DU(), words + i)), affine), DU(), words + i);
    }
  }

  static void FillNormal(PhiloxBlock* blocks, size_t count, Affine<T> affine) {
    Word* const words = reinterpret_cast<Word*>(blocks);
    for (size_t i = 0; i < count * sizeof(PhiloxBlock) / sizeof(T); i += 2 * hn::Lanes(D())) {
      VU first = hn::Zero(DU());
      VU second = first;
      hn::LoadInterleaved2(DU(), words + i, first, second);
      const V radius =
          hn::Sqrt(hn::Mul(Constant(-2), Log(hn::Max(Uniform(first), Constant(1e-7)))));
      V sin = radius;
      V cos = radius;
      SinCos(Uniform(second), sin, cos);
      hn::StoreInterleaved2(Finish(hn::Mul(sin, radius), affine),
                            Finish(hn::Mul(cos, radius), affine), DU(), words + i);
    }
  }
};

// Round gives the nearest value of a 16-bit format, ties to even, and Encode the bits of such a
// value. Neither takes a NaN.
struct Bfloat16 : Math<float> {
  static constexpr uint32_t kSteps = 1U << 7;

  static HWY_INLINE V Round(V x) {
    const VU odd = hn::And(hn::ShiftRight<16>(Bits(x)), hn::Set(DU(), 1));
    const VU sum = hn::Add(hn::Add(Bits(x), hn::Set(DU(), 0x7FFF)), odd);
    return hn::BitCast(D(), hn::And(sum, hn::Set(DU(), 0xFFFF0000)));
  }

  static HWY_INLINE VU Encode(V x) { return hn::ShiftRight<16>(Bits(x)); }
};

struct Float16 : Math<float> {
  static constexpr uint32_t kSteps = 1U << 10;

  // Adding a power of two whose ulp is the format's does the rounding.
  static HWY_INLINE V Round(V x) {
    const V infinity = Constant(std::numeric_limits<double>::infinity());
    const V size = hn::Min(hn::Abs(x), Constant(0x1p16));
    const V power = hn::Max(hn::Mul(hn::And(size, infinity), Constant(0x1p13)), Constant(0.5));
    const V rounded = hn::Sub(hn::Add(size, power), power);
    return hn::CopySignToAbs(hn::IfThenElse(hn::Lt(rounded, Constant(0x1p16)), rounded, infinity),
                             x);
  }

  static HWY_INLINE VU Encode(V x) {
    const V size = hn::Min(hn::Abs(x), Constant(0x1p16));
    const VU normal = hn::ShiftRight<13>(hn::Sub(Bits(size), Bits(Constant(0x1p-15))));
    const VU subnormal = hn::Sub(Bits(hn::Add(size, Constant(0.5))), Bits(Constant(0.5)));
    const auto small = hn::RebindMask(DU(), hn::Lt(size, Constant(0x1p-14)));
    return hn::OrAnd(hn::IfThenElse(small, subnormal, normal), hn::ShiftRight<16>(Bits(x)),
                     hn::Set(DU(), 0x8000));
  }
};

template <typename Format>
void FillHalves(PhiloxBlock* blocks, size_t count, bool from_words, Affine<float> affine) {
  const typename Format::D d;
  const typename Format::DU du;
  const hn::RebindToSigned<decltype(d)> di;
  const hn::Rebind<uint16_t, decltype(d)> halves;
  for (size_t i = 0; i < count * 4; i += hn::Lanes(d)) {
    const auto words = hn::LoadU(du, reinterpret_cast<const uint32_t*>(blocks) + i);
    const auto steps = hn::BitCast(di, hn::And(words, hn::Set(du, Format::kSteps - 1)));
    auto x = from_words ? hn::Mul(hn::ConvertTo(d, steps), hn::Set(d, 1.0F / Format::kSteps))
                        : Format::Round(hn::BitCast(d, words));
    x = Format::Round(hn::Mul(x, hn::Set(d, affine.scale)));
    x = Format::Round(hn::Add(x, hn::Set(d, affine.shift)));
    hn::StoreU(hn::DemoteTo(halves, hn::BitCast(di, Format::Encode(x))), halves,
               reinterpret_cast<uint16_t*>(blocks) + i);
  }
}

void Halves(PhiloxBlock* blocks, size_t count, DType dtype, bool from_words, Affine<float> affine) {
  if (dtype == DType::kFloat16) {
    FillHalves<Float16>(blocks, count, from_words, affine);
  } else {
    FillHalves<Bfloat16>(blocks, count, from_words, affine);
  }
}

void Uniform32(PhiloxBlock* blocks, size_t count, Affine<float> affine) {
  Math<float>::FillUniform(blocks, count, affine);
}
void Uniform64(PhiloxBlock* blocks, size_t count, Affine<double> affine) {
  Math<double>::FillUniform(blocks, count, affine);
}
void Normal32(PhiloxBlock* blocks, size_t count, Affine<float> affine) {
  Math<float>::FillNormal(blocks, count, affine);
}
void Normal64(PhiloxBlock* blocks, size_t count, Affine<double> affine) {
  Math<double>::FillNormal(blocks, count, affine);
}

}  // namespace
}  // namespace HWY_NAMESPACE
}  // namespace shardwise
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace shardwise {

HWY_EXPORT(Uniform32);
HWY_EXPORT(Uniform64);
HWY_EXPORT(Normal32);
HWY_EXPORT(Normal64);
HWY_EXPORT(Halves);

void ToHalves(PhiloxBlock* blocks, size_t count, DType dtype, bool from_words,
              Affine<float> affine) {
  HWY_DYNAMIC_DISPATCH(Halves)(blocks, count, dtype, from_words, affine);
}

void ToUniform(PhiloxBlock* blocks, size_t count, Affine<float> affine) {
  HWY_DYNAMIC_DISPATCH(Uniform32)(blocks, count, affine);
}
void ToUniform(PhiloxBlock* blocks, size_t count, Affine<double> affine) {
  HWY_DYNAMIC_DISPATCH(Uniform64)(blocks, count, affine);
}
void ToNormal(PhiloxBlock* blocks, size_t count, Affine<float> affine) {
  HWY_DYNAMIC_DISPATCH(Normal32)(blocks, count, affine);
}
void ToNormal(PhiloxBlock* blocks, size_t count, Affine<double> affine) {
  HWY_DYNAMIC_DISPATCH(Normal64)(blocks, count, affine);
}

}  // namespace shardwise
#endif  // HWY_ONCE
