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

template <class Copy>
HWY_INLINE void CollectBy(const char* const* rows, int64_t count, int64_t row_bytes, char* out,
                          const Copy& copy) {
  for (int64_t i = 0; i < count; ++i, out += row_bytes) {
    if (i + kRowsAhead < count) PrefetchRow(rows[i + kRowsAhead], row_bytes);
    copy(reinterpret_cast<const uint8_t*>(rows[i]), reinterpret_cast<uint8_t*>(out));
  }
}

// Rows of kBytes or more, as moves of that size, of which the last two may overlap.
template <int64_t kBytes>
HWY_INLINE void CollectInMoves(const char* const* rows, int64_t count, int64_t row_bytes,
                               char* out) {
  const auto move = [](const uint8_t* from, uint8_t* to) HWY_ATTR {
    const hn::CappedTag<uint8_t, kBytes> d;
    for (size_t at = 0; at < kBytes; at += hn::Lanes(d))
      hn::StoreU(hn::LoadU(d, from + at), d, to + at);
  };
  const int64_t last = row_bytes - kBytes;
  CollectBy(rows, count, row_bytes, out, [&](const uint8_t* from, uint8_t* to) HWY_ATTR {
    for (int64_t at = 0; at < last; at += kBytes) move(from + at, to + at);
    move(from + last, to + last);
  });
}

HWY_FLATTEN void Collect(const char* const* rows, int64_t count, int64_t row_bytes, char* out) {
  if (row_bytes > 1024 || row_bytes < 4 || HWY_TARGET == HWY_SCALAR) {
    return CollectBy(rows, count, row_bytes, out,
                     [&](const uint8_t* from, uint8_t* to) { std::memcpy(to, from, row_bytes); });
  }
  if (row_bytes >= 64) return CollectInMoves<64>(rows, count, row_bytes, out);
  if (row_bytes >= 16) return CollectInMoves<16>(rows, count, row_bytes, out);
  CollectInMoves<4>(rows, count, row_bytes, out);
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

template <typename T>
HWY_FLATTEN void AddAs(size_t width, const char* rows, const uint32_t* places, int64_t count,
                       char* sums) {
  const T* row = reinterpret_cast<const T*>(rows);
  for (int64_t i = 0; i < count; ++i, row += width) {
    T* const sum = reinterpret_cast<T*>(sums) + places[i] * width;
    ForEachVector<T>(0, width, [&](auto d, size_t at) HWY_ATTR {
      hn::StoreU(hn::Add(hn::LoadU(d, sum + at), hn::LoadU(d, row + at)), d, sum + at);
    });
  }
}

void AddRows(DType dtype, int64_t width, const char* rows, const uint32_t* places, int64_t count,
             char* sums) {
  (dtype == DType::kFloat64 ? AddAs<double> : AddAs<float>)(width, rows, places, count, sums);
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

HWY_EXPORT(AddRows);
HWY_EXPORT(Collect);
HWY_EXPORT(Pool);
HWY_EXPORT(Within);

void CollectRows(const char* const* rows, int64_t count, int64_t row_bytes, char* out) {
  if (row_bytes > 0) HWY_DYNAMIC_DISPATCH(Collect)(rows, count, row_bytes, out);
}

void PoolRows(const Pooling& pooling, int64_t begin, int64_t end, char* out) {
  HWY_DYNAMIC_DISPATCH(Pool)(pooling, begin, end, out);
}

void AddToRows(DType dtype, int64_t width, const char* rows, const uint32_t* places, int64_t count,
               char* sums) {
  HWY_DYNAMIC_DISPATCH(AddRows)(dtype, width, rows, places, count, sums);
}

bool AllWithin(DType dtype, const char* data, int64_t count, double limit) {
  return HWY_DYNAMIC_DISPATCH(Within)(dtype, data, count, limit);
}

}  // namespace shardwise
#endif
