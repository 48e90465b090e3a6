// A cast goes block by block through a wide type that holds every value of its source exactly:
// int64, uint64 or double. So each type needs one widening and three narrowings, not one routine
// per pair, and a value is still rounded only once. On the way to a 16 or 8-bit float, a value is
// first rounded "to odd" (an inexact result gets its last bit set), which no later rounding to
// fewer bits can tell from the exact value.

#include "cc/kernels/update/cast.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <type_traits>

#include "absl/base/casts.h"
#include "cc/base/status.h"
#include "cc/base/thread_pool.h"
#include "cc/kernels/copy/copy.h"
#include "cc/kernels/update/element.h"
#include "cc/kernels/update/float8.h"
#include "cc/kernels/update/row_kernel.h"

namespace shardwise {
namespace {

constexpr int64_t kBlock = 1024;

template <typename Wide>
float RoundToOdd(Wide value) {
  const auto nearest = static_cast<float>(value);
  using Exact = std::conditional_t<std::is_integral_v<Wide>, long double, double>;
  const Exact error = std::abs(static_cast<Exact>(value)) - std::abs(static_cast<Exact>(nearest));
  auto bits = absl::bit_cast<uint32_t>(nearest);
  bits -= static_cast<uint32_t>(error < 0);
  bits |= static_cast<uint32_t>(error < 0 || error > 0);
  return absl::bit_cast<float>(bits);
}

template <typename T, typename Wide>
T Narrow(Wide value) {
  if constexpr (kIsHalf<T>) {
    return T::From(RoundToOdd(value));
  } else if constexpr (kIsComplex<T>) {
    return T(static_cast<typename T::value_type>(value));
  } else if constexpr (std::is_integral_v<T> && std::is_floating_point_v<Wide>) {
    using Limits = std::numeric_limits<T>;
    if (std::isnan(value)) return 0;
    if (value >= static_cast<double>(Limits::max())) return Limits::max();
    return value <= static_cast<double>(Limits::min()) ? Limits::min() : static_cast<T>(value);
  } else {
    return static_cast<T>(value);
  }
}

template <typename Wide>
void NarrowBlock(const Wide* wide, int64_t count, DType to, char* out) {
  if (to == DType::kBool) {
    for (int64_t i = 0; i < count; ++i) out[i] = static_cast<char>(wide[i] != 0);
  } else if (IsFloat8(to)) {
    for (int64_t i = 0; i < count; ++i) {
      out[i] = static_cast<char>(FloatToFloat8(to, RoundToOdd(wide[i])));
    }
  }
  VisitNumeric(to, [&](auto zero) {
    using T = decltype(zero);
    for (int64_t i = 0; i < count; ++i) reinterpret_cast<T*>(out)[i] = Narrow<T>(wide[i]);
  });
}

// Casts up to kBlock real numbers.
void CastBlock(DType from, const char* in, int64_t count, DType to, char* out) {
  if (from == DType::kBool || IsFloat8(from)) {
    std::array<double, kBlock> wide;
    for (int64_t i = 0; i < count; ++i) {
      const auto bits = static_cast<uint8_t>(in[i]);
      wide[i] = from == DType::kBool ? static_cast<float>(bits != 0) : Float8ToFloat(from, bits);
    }
    return NarrowBlock(wide.data(), count, to, out);
  }
  VisitNumeric(from, [&](auto zero) {
    using T = decltype(zero);
    if constexpr (!kIsComplex<T>) {
      using Integer = std::conditional_t<std::is_same_v<T, uint64_t>, uint64_t, int64_t>;
      std::array<std::conditional_t<std::is_integral_v<T>, Integer, double>, kBlock> wide;
      const T* numbers = reinterpret_cast<const T*>(in);
      std::transform(numbers, numbers + count, wide.begin(), [](T x) { return Widen(x); });
      NarrowBlock(wide.data(), count, to, out);
    }
  });
}

// The casts that shrink and restore model weights skip the wide type.
template <typename From, typename To>
bool CastDirectly(const char* in, int64_t count, char* out) {
  for (int64_t i = 0; i < count; ++i) {
    const float value = Widen(reinterpret_cast<const From*>(in)[i]);
    if constexpr (kIsHalf<To>) {
      reinterpret_cast<To*>(out)[i] = To::From(value);
    } else {
      reinterpret_cast<To*>(out)[i] = value;
    }
  }
  return true;
}

template <typename From>
bool CastDirectly(const char* in, int64_t count, DType to, char* out) {
  if (to == DType::kFloat32) return CastDirectly<From, float>(in, count, out);
  if (to == DType::kFloat16) return CastDirectly<From, Float16>(in, count, out);
  return to == DType::kBfloat16 && CastDirectly<From, Bfloat16>(in, count, out);
}

void CastRange(DType from, const char* in, int64_t count, DType to, char* out) {
  if (from == DType::kFloat32 && CastDirectly<float>(in, count, to, out)) return;
  if (from == DType::kFloat16 && CastDirectly<Float16>(in, count, to, out)) return;
  if (from == DType::kBfloat16 && CastDirectly<Bfloat16>(in, count, to, out)) return;
  for (int64_t i = 0; i < count; i += kBlock) {
    CastBlock(from, in + i * DTypeSize(from), std::min(kBlock, count - i), to,
              out + i * DTypeSize(to));
  }
}

DType PartOf(DType complex) {
  return complex == DType::kComplex64 ? DType::kFloat32 : DType::kFloat64;
}

// Among up to kBlock floats.
int64_t CountNotFinite(DType dtype, const char* data, int64_t count) {
  std::array<double, kBlock> wide;
  CastBlock(dtype, data, count, DType::kFloat64, reinterpret_cast<char*>(wide.data()));
  return std::count_if(wide.begin(), wide.begin() + count,
                       [](double x) { return !std::isfinite(x); });
}

}  // namespace

int64_t CastFloats(DType from, const char* in, int64_t count, DType to, char* out) {
  int64_t overflows = 0;
  for (int64_t i = 0; i < count; i += kBlock) {
    const int64_t size = std::min(kBlock, count - i);
    const char* before = in + i * DTypeSize(from);
    char* after = out + i * DTypeSize(to);
    if (TryVectorCast(from, before, size, to, after)) continue;
    if (from == DType::kFloat64 && to != from) {
      std::array<float, kBlock> single;
      CastBlock(from, before, size, DType::kFloat32, reinterpret_cast<char*>(single.data()));
      CastRange(DType::kFloat32, reinterpret_cast<const char*>(single.data()), size, to, after);
    } else {
      CastRange(from, before, size, to, after);
    }
    const int64_t not_finite = CountNotFinite(to, after, size);
    if (not_finite > 0) overflows += not_finite - CountNotFinite(from, before, size);
  }
  return overflows;
}

absl::StatusOr<Tensor> Cast(const Tensor& tensor, DType dtype) {
  DType from = tensor.dtype();
  if (from == dtype) return tensor;
  if (IsComplex(from) && !IsComplex(dtype)) {
    return InvalidArgument("casting ", DTypeName(from), " to ", DTypeName(dtype),
                           " would drop the imaginary part");
  }
  SW_ASSIGN_OR_RETURN(const Tensor dense, MakeContiguous(tensor));
  SW_ASSIGN_OR_RETURN(Tensor result, Tensor::Allocate(dtype, tensor.shape()));
  int64_t count = tensor.num_elements();
  if (IsComplex(from)) {
    from = PartOf(from);
    dtype = PartOf(dtype);
    count *= 2;
  }
  ParallelFor(count, 64 * kBlock, [&](int64_t begin, int64_t end) {
    CastRange(from, dense.data() + begin * DTypeSize(from), end - begin, dtype,
              result.data() + begin * DTypeSize(dtype));
  });
  return result;
}

}  // namespace shardwise
