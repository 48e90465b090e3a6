#include "cc/kernels/update/pool.h"

#include <cstddef>
#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cc/kernels/update/pool.cc"
#include "hwy/foreach_target.h"  // IWYU pragma: keep
// foreach_target.h must come first.
#include "cc/base/lanes-inl.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace shardwise {
namespace HWY_NAMESPACE {
namespace {

constexpr int64_t kRowsAhead = 32;

void Collect(const char* const* rows, int64_t count, int64_t row_bytes, char* out) {
  const hn::CappedTag<uint8_t, 32> d;
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  const bool by_vectors = lanes > 1 && row_bytes % lanes == 0 && row_bytes <= 1024;
  for (int64_t i = 0; i < count; ++i, out += row_bytes) {
    if (i + kRowsAhead < count) PrefetchRow(rows[i + kRowsAhead], row_bytes);
    const auto* from = reinterpret_cast<const uint8_t*>(rows[i]);
    if (!by_vectors) {
      std::memcpy(out, from, row_bytes);
      continue;
    }
    for (int64_t at = 0; at < row_bytes; at += lanes) {
      hn::StoreU(hn::LoadU(d, from + at), d, reinterpret_cast<uint8_t*>(out + at));
    }
  }
}

// A bag is summed in registers, a few vectors of its width at a time.
template <class Format>
HWY_FLATTEN void PoolAs(const Pooling& given, int64_t begin, int64_t end, char* sums) {
  using Stored = typename Format::Stored;
  using Lane = typename Format::Lane;
  const Pooling job = given;  // Stores would force the fields to be read again.
  const hn::ScalableTag<Lane> full;
  const size_t lanes = hn::Lanes(full);
  const auto width = static_cast<size_t>(job.width);
  const auto row_bytes = static_cast<int64_t>(width * sizeof(Stored));
  const auto* weights = static_cast<const Lane*>(job.weights);
  const int64_t last_row = job.bounds[end] - 1;
  for (int64_t bag = begin; bag < end; ++bag) {
    const int64_t first = job.bounds[bag];
    const int64_t stop = job.bounds[bag + 1];
    Stored* const out = reinterpret_cast<Stored*>(sums) + (bag - begin) * width;
    const auto term = [&](auto d, int64_t i, size_t at) HWY_ATTR {
      const auto row = Format::Load(d, reinterpret_cast<const Stored*>(job.rows[i]) + at);
      return weights == nullptr ? row : hn::Mul(row, hn::Set(d, weights[i]));
    };
    const auto finish = [&](auto d, auto sum, size_t at) HWY_ATTR {
      const bool divides = job.mean && stop - first > 1;
      Format::Store(d, divides ? hn::Div(sum, hn::Set(d, static_cast<Lane>(stop - first))) : sum,
                    out + at);
    };
    const auto look_ahead = [&](int64_t i, size_t at) HWY_ATTR {
      if (at == 0 && i + kRowsAhead <= last_row) PrefetchRow(job.rows[i + kRowsAhead], row_bytes);
    };
    // Sums a vector of the width from `at` on for each of `totals`, which start as zeros.
    const auto sum_vectors = [&](size_t at, auto... totals) HWY_ATTR
        __attribute__((always_inline)) {
          for (int64_t i = first; i < stop; ++i) {
            look_ahead(i, at);
            size_t from = at;
            ((totals = hn::Add(totals, term(full, i, from)), from += lanes), ...);
          }
          ((finish(full, totals, at), at += lanes), ...);
          return at;
        };
    const auto z = hn::Zero(full);
    size_t at = 0;
    while (at + 8 * lanes <= width) at = sum_vectors(at, z, z, z, z, z, z, z, z);
    if (at + 4 * lanes <= width) at = sum_vectors(at, z, z, z, z);
    if (at + 2 * lanes <= width) at = sum_vectors(at, z, z);
    ForEachVector<Lane>(at, width, [&](auto d, size_t from) HWY_ATTR {
      auto sum = hn::Zero(d);
      for (int64_t i = first; i < stop; ++i) {
        look_ahead(i, from);
        sum = hn::Add(sum, term(d, i, from));
      }
      finish(d, sum, from);
    });
  }
}

void Pool(const Pooling& job, int64_t begin, int64_t end, char* sums) {
  if (job.dtype == DType::kFloat32) return PoolAs<Plain<float> >(job, begin, end, sums);
  if (job.dtype == DType::kFloat64) return PoolAs<Plain<double> >(job, begin, end, sums);
  if (job.dtype == DType::kFloat16) return PoolAs<Half<Float16Codec> >(job, begin, end, sums);
  PoolAs<Half<Bfloat16Codec> >(job, begin, end, sums);
}

// Without their signs, floats rank as their bits do, with NaNs above all others.
template <typename T>
bool WithinAs(const T* data, size_t count, T limit) {
  const hn::ScalableTag<T> d;
  const hn::RebindToSigned<decltype(d)> bits;
  const auto most = hn::BitCast(bits, hn::Set(d, limit));
  auto signs = hn::Zero(bits);
  size_t i = 0;
  for (; i + hn::Lanes(d) <= count; i += hn::Lanes(d)) {
    signs = hn::Or(signs, hn::Sub(most, hn::BitCast(bits, hn::Abs(hn::LoadU(d, data + i)))));
  }
  for (; i < count; ++i) {
    if (!(data[i] >= -limit && data[i] <= limit)) return false;
  }
  return hn::AllFalse(bits, hn::Lt(signs, hn::Zero(bits)));
}

bool Within(DType dtype, const char* data, int64_t count, double limit) {
  if (dtype == DType::kFloat64)
    return WithinAs(reinterpret_cast<const double*>(data), count, limit);
  return WithinAs(reinterpret_cast<const float*>(data), count, static_cast<float>(limit));
}

}  // namespace
}  // namespace HWY_NAMESPACE
}  // namespace shardwise
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace shardwise {

HWY_EXPORT(Collect);
HWY_EXPORT(Pool);
HWY_EXPORT(Within);

void CollectRows(const char* const* rows, int64_t count, int64_t row_bytes, char* out) {
  if (row_bytes > 0) HWY_DYNAMIC_DISPATCH(Collect)(rows, count, row_bytes, out);
}

void PoolRows(const Pooling& pooling, int64_t begin, int64_t end, char* out) {
  HWY_DYNAMIC_DISPATCH(Pool)(pooling, begin, end, out);
}

bool AllWithin(DType dtype, const char* data, int64_t count, double limit) {
  return HWY_DYNAMIC_DISPATCH(Within)(dtype, data, count, limit);
}

}  // namespace shardwise
#endif
