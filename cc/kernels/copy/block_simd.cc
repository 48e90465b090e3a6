// Streaming stores and in-register transposes, compiled once for each instruction set.
//
// A transpose works on squares of 16-byte vectors: log2(n) perfect shuffles of n vectors of n lanes
// transpose them. That already outruns memory, so wider vectors would gain nothing. A ragged edge
// is covered by a last square that overlaps its neighbour. A dense side that is narrower than a
// square (three colour channels, say) lets each vector spill into the rows that follow: surplus
// lanes are ignored when read, and overwritten by the next row when written. Pairs, which
// would waste most of a square, have shuffles of their own.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "cc/kernels/copy/block.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cc/kernels/copy/block_simd.cc"
#include "hwy/foreach_target.h"  // IWYU pragma: keep
// foreach_target.h must come first.
#include "hwy/cache_control.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace shardwise {
namespace HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

#if HWY_TARGET == HWY_SCALAR || HWY_HAVE_SCALABLE || HWY_TARGET == HWY_SVE_256 || \
    HWY_TARGET == HWY_SVE2_128

// These targets have no 16-byte vectors that an array can hold.
void StreamRun(char* dst, const char* src, int64_t bytes) {
  std::memcpy(dst, src, static_cast<size_t>(bytes));
}

template <typename T>
TransposedCorner Transpose(const CopyBlock& /*block*/) {
  return {};
}

#else

HWY_INLINE void StreamRun(char* dst, const char* src, int64_t bytes) {
  constexpr int64_t kLine = 64;
  const hn::CappedTag<uint8_t, kLine> d;
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  const auto to_line = static_cast<int64_t>(-reinterpret_cast<uintptr_t>(dst) % kLine);
  int64_t done = std::min(to_line, bytes);
  if (done != 0) std::memcpy(dst, src, static_cast<size_t>(done));
  for (; done + kLine <= bytes; done += kLine) {
#pragma GCC unroll 4
    for (int64_t i = 0; i < kLine; i += lanes) {
      hn::Stream(hn::LoadU(d, reinterpret_cast<const uint8_t*>(src + done + i)), d,
                 reinterpret_cast<uint8_t*>(dst + done + i));
    }
  }
  if (done != bytes) std::memcpy(dst + done, src + done, static_cast<size_t>(bytes - done));
}

// Vectors are read and written as bytes, since elements may be unaligned.
template <typename D>
HWY_INLINE hn::Vec<D> LoadAt(D d, const char* from) {
  return hn::BitCast(
      d, hn::LoadU(hn::Repartition<uint8_t, D>(), reinterpret_cast<const uint8_t*>(from)));
}

template <typename D>
HWY_INLINE void StoreAt(hn::Vec<D> vector, D /*d*/, char* to) {
  const hn::Repartition<uint8_t, D> bytes;
  hn::StoreU(hn::BitCast(bytes, vector), bytes, reinterpret_cast<uint8_t*>(to));
}

// Loads `loads` vectors, transposes them as a square, and stores the first `stores` of the result.
template <typename T>
HWY_INLINE void TransposeSquare(const char* src, int64_t src_stride, int64_t loads, char* dst,
                                int64_t dst_stride, int64_t stores) {
  constexpr int kSide = 16 / sizeof(T);
  const hn::Full128<T> d;
  hn::Vec<decltype(d)> rows[kSide];
#pragma GCC unroll 16
  for (int i = 0; i < kSide; ++i) {
    rows[i] = LoadAt(d, i < loads ? src + i * src_stride : src);
  }
#pragma GCC unroll 4
  for (size_t width = sizeof(T); width < 16; width *= 2) {
    hn::Vec<decltype(d)> shuffled[kSide];
#pragma GCC unroll 16
    for (int i = 0; i < kSide; i += 2) {
      shuffled[i] = hn::InterleaveLower(d, rows[i / 2], rows[(i + kSide) / 2]);
      shuffled[i + 1] = hn::InterleaveUpper(d, rows[i / 2], rows[(i + kSide) / 2]);
    }
#pragma GCC unroll 16
    for (int i = 0; i < kSide; ++i) rows[i] = shuffled[i];
  }
#pragma GCC unroll 16
  for (int i = 0; i < kSide; ++i) {
    if (i < stores) StoreAt(rows[i], d, dst + i * dst_stride);
  }
}

// Deals `count` pairs out to two rows, and returns how many of them whole vectors covered.
template <typename T>
int64_t Unzip(const char* pairs, int64_t count, char* rows, int64_t row_stride) {
  const hn::ScalableTag<T> d;
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  int64_t i = 0;
  for (; i + lanes <= count; i += lanes) {
    const auto low = LoadAt(d, pairs + 2 * i * sizeof(T));
    const auto high = LoadAt(d, pairs + (2 * i + lanes) * sizeof(T));
    StoreAt(hn::ConcatEven(d, high, low), d, rows + i * sizeof(T));
    StoreAt(hn::ConcatOdd(d, high, low), d, rows + row_stride + i * sizeof(T));
  }
  return i;
}

// The inverse.
template <typename T>
int64_t Zip(const char* rows, int64_t row_stride, int64_t count, char* pairs) {
  const hn::Full128<T> d;
  constexpr int64_t kLanes = 16 / sizeof(T);
  int64_t i = 0;
#pragma GCC unroll 2
  for (; i + kLanes <= count; i += kLanes) {
    const auto first = LoadAt(d, rows + i * sizeof(T));
    const auto second = LoadAt(d, rows + row_stride + i * sizeof(T));
    StoreAt(hn::InterleaveLower(d, first, second), d, pairs + 2 * i * sizeof(T));
    StoreAt(hn::InterleaveUpper(d, first, second), d, pairs + (2 * i + kLanes) * sizeof(T));
  }
  return i;
}

template <typename T>
TransposedCorner Transpose(const CopyBlock& block) {
  constexpr int64_t kSize = sizeof(T);
  constexpr int64_t kSide = 16 / kSize;
  const char* const src = block.src;
  char* const dst = block.dst;
  const int64_t src_stride = block.inner.src_stride;
  const int64_t dst_stride = block.outer.dst_stride;
  const int64_t outer = block.outer.extent;
  const int64_t inner = block.inner.extent;

  if (outer == 2 && src_stride == 2 * kSize) return {outer, Unzip<T>(src, inner, dst, dst_stride)};
  if (inner == 2 && dst_stride == 2 * kSize) return {Zip<T>(src, src_stride, outer, dst), inner};
  if (outer >= kSide && inner >= kSide) {
    // Rows that are a power of two apart evict each other from the cache, so the side on which
    // they are more so is the one that is walked along its rows.
    const bool along_src = (src_stride & -src_stride) > (dst_stride & -dst_stride);
    const CopyAxis slow = along_src ? block.inner : block.outer;
    const CopyAxis fast = along_src ? block.outer : block.inner;
    for (int64_t next_i = 0; next_i < slow.extent; next_i += kSide) {
      const int64_t i = std::min(next_i, slow.extent - kSide);
      for (int64_t next_j = 0; next_j < fast.extent; next_j += kSide) {
        const int64_t j = std::min(next_j, fast.extent - kSide);
        TransposeSquare<T>(src + i * slow.src_stride + j * fast.src_stride, src_stride, kSide,
                           dst + i * slow.dst_stride + j * fast.dst_stride, dst_stride, kSide);
      }
    }
    return {outer, inner};
  }
  // A narrow side stops a square early, so that no vector spills out of the block.
  if (outer < kSide && src_stride == outer * kSize) {
    int64_t j = 0;
    for (; j + 2 * kSide <= inner; j += kSide) {
      TransposeSquare<T>(src + j * src_stride, src_stride, kSide, dst + j * kSize, dst_stride,
                         outer);
    }
    return {outer, j};
  }
  if (inner < kSide && dst_stride == inner * kSize) {
    int64_t i = 0;
    for (; i + 2 * kSide <= outer; i += kSide) {
      TransposeSquare<T>(src + i * kSize, src_stride, inner, dst + i * dst_stride, dst_stride,
                         kSide);
    }
    return {i, inner};
  }
  return {};
}

#endif

void StreamRuns(const CopyBlock& block) {
  for (int64_t i = 0; i < block.outer.extent; ++i) {
    for (int64_t j = 0; j < block.inner.extent; ++j) {
      StreamRun(block.dst + i * block.outer.dst_stride + j * block.inner.dst_stride,
                block.src + i * block.outer.src_stride + j * block.inner.src_stride, block.run);
    }
  }
}

TransposedCorner TransposeRuns(const CopyBlock& block) {
  switch (block.run) {
    case 1:
      return Transpose<uint8_t>(block);
    case 2:
      return Transpose<uint16_t>(block);
    case 4:
      return Transpose<uint32_t>(block);
    case 8:
      return Transpose<uint64_t>(block);
    default:
      return {};
  }
}

}  // namespace
}  // namespace HWY_NAMESPACE
}  // namespace shardwise
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace shardwise {

HWY_EXPORT(StreamRuns);
HWY_EXPORT(TransposeRuns);

void StreamBlock(const CopyBlock& block) { HWY_DYNAMIC_DISPATCH(StreamRuns)(block); }

void FinishStreaming() { hwy::FlushStream(); }

TransposedCorner TransposeBlock(const CopyBlock& block) {
  return HWY_DYNAMIC_DISPATCH(TransposeRuns)(block);
}

}  // namespace shardwise
#endif  // HWY_ONCE
