// Row kernels in vector code, compiled once for each instruction set.
//
// Signed and unsigned sums are the same bits, as are complex sums and sums of twice as many reals,
// so they share kernels.

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "cc/kernels/update/row_kernel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cc/kernels/update/row_kernel_simd.cc"
#include "hwy/foreach_target.h"  // IWYU pragma: keep
// foreach_target.h must come first.
#include "cc/base/lanes-inl.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace shardwise {
namespace HWY_NAMESPACE {
namespace {

// The sign bit of index | (extent - 1 - index) is set exactly when the index is out of range.
bool InRange(const int64_t* indices, int64_t count, int64_t extent) {
  const hn::ScalableTag<int64_t> d;
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  const auto last = hn::Set(d, extent - 1);
  auto signs = hn::Zero(d);
  int64_t i = 0;
  for (; i + lanes <= count; i += lanes) {
    const auto next = hn::LoadU(d, indices + i);
    signs = hn::Or(signs, hn::Or(next, hn::Sub(last, next)));
  }
  for (; i < count; ++i) {
    if (indices[i] < 0 || indices[i] >= extent) return false;
  }
  return hn::AllFalse(d, hn::Lt(signs, hn::Zero(d)));
}

#if HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128

// Emulated vectors would gain nothing on the scalar kernels.
RowKernel PickKernel(Combine /*combine*/, DType /*dtype*/) { return nullptr; }
bool CastFinite(DType /*from*/, const char* /*in*/, int64_t /*count*/, DType /*to*/,
                char* /*out*/) {
  return false;
}

#else

template <Combine kOp, class V>
HWY_INLINE V Apply(V old, V update) {
  if constexpr (kOp == Combine::kAdd) return hn::Add(old, update);
  if constexpr (kOp == Combine::kSub) return hn::Sub(old, update);
  if constexpr (kOp == Combine::kMul) return hn::Mul(old, update);
  if constexpr (kOp == Combine::kDiv) return hn::Div(old, update);
  if constexpr (kOp == Combine::kMin) return hn::IfThenElse(hn::Lt(update, old), update, old);
  if constexpr (kOp == Combine::kMax) return hn::IfThenElse(hn::Gt(update, old), update, old);
}

// Combines whole vectors of `d` from element `i` on, and returns where it stopped.
template <Combine kOp, class Format, class D, typename T>
HWY_INLINE size_t Sweep(D d, T* out, const T* old, const T* update, size_t i, size_t width) {
  for (; i + hn::Lanes(d) <= width; i += hn::Lanes(d)) {
    Format::Store(d, Apply<kOp>(Format::Load(d, old + i), Format::Load(d, update + i)), out + i);
  }
  return i;
}

template <Combine kOp, class Format>
void CombineVectors(const RowJob& job) {
  using T = typename Format::Stored;
  using Lane = typename Format::Lane;
  const size_t width = static_cast<size_t>(job.row_bytes) / sizeof(T);
  ForEachRow(job, job.row_bytes, [width](char* to, const char* from, const char* by) HWY_ATTR {
    T* out = reinterpret_cast<T*>(to);
    const T* old = reinterpret_cast<const T*>(from);
    const T* update = reinterpret_cast<const T*>(by);
    size_t i = Sweep<kOp, Format>(hn::ScalableTag<Lane>(), out, old, update, 0, width);
    if (i == width) return;
    i = Sweep<kOp, Format>(hn::CappedTag<Lane, 16 / sizeof(Lane)>(), out, old, update, i, width);
    Sweep<kOp, Format>(hn::CappedTag<Lane, 1>(), out, old, update, i, width);
  });
}

template <class Format>
RowKernel SumKernel(Combine combine) {
  if (combine == Combine::kAdd) return CombineVectors<Combine::kAdd, Format>;
  if (combine == Combine::kSub) return CombineVectors<Combine::kSub, Format>;
  return nullptr;
}

template <class Format>
RowKernel OrderKernel(Combine combine) {
  if (combine == Combine::kMin) return CombineVectors<Combine::kMin, Format>;
  if (combine == Combine::kMax) return CombineVectors<Combine::kMax, Format>;
  return nullptr;
}

template <class Format>
RowKernel FloatKernel(Combine combine) {
  if (combine == Combine::kMul) return CombineVectors<Combine::kMul, Format>;
  if (combine == Combine::kDiv) return CombineVectors<Combine::kDiv, Format>;
  const RowKernel sum = SumKernel<Format>(combine);
  return sum != nullptr ? sum : OrderKernel<Format>(combine);
}

template <typename T>
RowKernel SignedKernel(Combine combine) {
  const RowKernel sum = SumKernel<Plain<std::make_unsigned_t<T> > >(combine);
  return sum != nullptr ? sum : OrderKernel<Plain<T> >(combine);
}

// `largest` has the bits of the largest float that is still finite as a To.
template <class From, class To>
bool CastVectors(const char* in, size_t count, char* out, int32_t largest) {
  const hn::ScalableTag<float> d;
  const hn::RebindToSigned<decltype(d)> di;
  if (count % hn::Lanes(d) != 0) return false;
  auto most = hn::Zero(di);
  for (size_t i = 0; i < count; i += hn::Lanes(d)) {
    const auto value = From::Load(d, reinterpret_cast<const typename From::Stored*>(in) + i);
    most = hn::Max(most, hn::And(hn::BitCast(di, value), hn::Set(di, 0x7FFFFFFF)));
    To::Store(d, value, reinterpret_cast<typename To::Stored*>(out) + i);
  }
  return hn::AllFalse(di, hn::Gt(most, hn::Set(di, largest)));
}

template <class From>
bool CastFrom(const char* in, size_t count, DType to, char* out) {
  if (to == DType::kFloat16)
    return CastVectors<From, Half<Float16Codec> >(in, count, out, 0x477FEFFF);
  if (to == DType::kBfloat16)
    return CastVectors<From, Half<Bfloat16Codec> >(in, count, out, 0x7F7F7FFF);
  return to == DType::kFloat32 && CastVectors<From, Plain<float> >(in, count, out, 0x7F7FFFFF);
}

bool CastFinite(DType from, const char* in, int64_t count, DType to, char* out) {
  if (from == DType::kFloat16) return CastFrom<Half<Float16Codec> >(in, count, to, out);
  if (from == DType::kBfloat16) return CastFrom<Half<Bfloat16Codec> >(in, count, to, out);
  return from == DType::kFloat32 && CastFrom<Plain<float> >(in, count, to, out);
}

RowKernel PickKernel(Combine combine, DType dtype) {
  switch (dtype) {
      // clang-format off
    case DType::kFloat16: return FloatKernel<Half<Float16Codec>>(combine);
    case DType::kBfloat16: return FloatKernel<Half<Bfloat16Codec>>(combine);
    case DType::kFloat32: return FloatKernel<Plain<float>>(combine);
    case DType::kComplex64: return SumKernel<Plain<float>>(combine);
#if HWY_HAVE_FLOAT64
    case DType::kFloat64: return FloatKernel<Plain<double>>(combine);
    case DType::kComplex128: return SumKernel<Plain<double>>(combine);
#endif
    case DType::kInt32: return SignedKernel<int32_t>(combine);
    case DType::kInt64: return SignedKernel<int64_t>(combine);
    case DType::kInt8: case DType::kUint8: return SumKernel<Plain<uint8_t>>(combine);
    case DType::kInt16: case DType::kUint16: return SumKernel<Plain<uint16_t>>(combine);
    case DType::kUint32: return SumKernel<Plain<uint32_t>>(combine);
    case DType::kUint64: return SumKernel<Plain<uint64_t>>(combine);
    default: return nullptr;
      // clang-format on
  }
}

#endif

}  // namespace
}  // namespace HWY_NAMESPACE
}  // namespace shardwise
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace shardwise {

HWY_EXPORT(CastFinite);
HWY_EXPORT(InRange);
HWY_EXPORT(PickKernel);

bool AllInRange(const int64_t* indices, int64_t count, int64_t extent) {
  return HWY_DYNAMIC_DISPATCH(InRange)(indices, count, extent);
}

bool TryVectorCast(DType from, const char* in, int64_t count, DType to, char* out) {
  return HWY_DYNAMIC_DISPATCH(CastFinite)(from, in, count, to, out);
}

RowKernel VectorRowKernel(Combine combine, DType dtype) {
  return HWY_DYNAMIC_DISPATCH(PickKernel)(combine, dtype);
}

}  // namespace shardwise
#endif
