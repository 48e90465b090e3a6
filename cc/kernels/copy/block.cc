#include "cc/kernels/copy/block.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "cc/base/prefetch.h"

namespace shardwise {
namespace {

// Calls move(dst, src) for each run. The operands are copied into locals because a store through a
// char pointer could, for all the compiler knows, change the block.
template <typename Move>
void ForEachRun(const CopyBlock& block, Move move) {
  const CopyAxis outer = block.outer;
  const CopyAxis inner = block.inner;
  const char* const src = block.src;
  char* const dst = block.dst;
  for (int64_t i = 0; i < outer.extent; ++i) {
    int64_t from = i * outer.src_stride;
    int64_t to = i * outer.dst_stride;
#pragma GCC unroll 4
    for (int64_t j = 0; j < inner.extent; ++j) {
      move(dst + to, src + from);
      from += inner.src_stride;
      to += inner.dst_stride;
    }
  }
}

// Runs of kSize to 2 * kSize bytes take one move of fixed size, or two that overlap.
template <int64_t kSize>
void MoveShortRuns(const CopyBlock& block) {
  const int64_t tail = block.run - kSize;
  if (tail == 0) {
    ForEachRun(block, [](char* dst, const char* src) { std::memcpy(dst, src, kSize); });
    return;
  }
  ForEachRun(block, [tail](char* dst, const char* src) {
    std::memcpy(dst, src, kSize);
    std::memcpy(dst + tail, src + tail, kSize);
  });
}

// Repeats one run along a contiguous inner axis, doubling what has been written.
void Repeat(const CopyBlock& block) {
  const int64_t bytes = block.run * block.inner.extent;
  for (int64_t i = 0; i < block.outer.extent; ++i) {
    char* dst = block.dst + i * block.outer.dst_stride;
    const char* src = block.src + i * block.outer.src_stride;
    if (block.run == 1) {
      std::memset(dst, *src, static_cast<size_t>(bytes));
      continue;
    }
    std::memcpy(dst, src, static_cast<size_t>(block.run));
    for (int64_t done = block.run; done < bytes; done *= 2) {
      std::memcpy(dst + done, dst, static_cast<size_t>(std::min(done, bytes - done)));
    }
  }
}

// Above 2 KiB, glibc copies with `rep movsb`. On AMD processors that crawls if the destination is
// just ahead of the source within a page, as rows of page-aligned shards often are.
void MoveLongRun(char* dst, const char* src, int64_t bytes) {
  const uintptr_t ahead =
      (reinterpret_cast<uintptr_t>(dst) - reinterpret_cast<uintptr_t>(src)) % 4096;
  const int64_t piece = ahead != 0 && ahead < 64 ? 2048 : bytes;
  for (int64_t done = 0; done < bytes; done += piece) {
    std::memcpy(dst + done, src + done, static_cast<size_t>(std::min(piece, bytes - done)));
  }
}

void MoveRuns(CopyBlock block) {
  const int64_t run = block.run;
  if (block.inner.src_stride == 0 && block.inner.dst_stride == run && block.inner.extent >= 64) {
    Repeat(block);
    return;
  }
  // The block is in the cache, so the order is free: loop fastest over an axis worth a loop.
  if (block.inner.extent < 8 && block.outer.extent > block.inner.extent && run < 64) {
    std::swap(block.outer, block.inner);
  }
  if (run > 128) {
    ForEachRun(block, [run](char* dst, const char* src) { MoveLongRun(dst, src, run); });
  } else if (run >= 64) {
    MoveShortRuns<64>(block);
  } else if (run >= 32) {
    MoveShortRuns<32>(block);
  } else if (run >= 16) {
    MoveShortRuns<16>(block);
  } else if (run >= 8) {
    MoveShortRuns<8>(block);
  } else if (run >= 4) {
    MoveShortRuns<4>(block);
  } else if (run >= 2) {
    MoveShortRuns<2>(block);
  } else if (run == 1) {
    MoveShortRuns<1>(block);
  }
}

// Moves outer indices [first_outer, end_outer) at inner indices from first_inner on.
void MoveEdge(CopyBlock block, int64_t first_outer, int64_t end_outer, int64_t first_inner) {
  block.outer.extent = end_outer - first_outer;
  block.inner.extent -= first_inner;
  if (block.outer.extent == 0 || block.inner.extent == 0) return;
  block.src += first_outer * block.outer.src_stride + first_inner * block.inner.src_stride;
  block.dst += first_outer * block.outer.dst_stride + first_inner * block.inner.dst_stride;
  MoveRuns(block);
}

}  // namespace

void PrefetchNextBlock(const CopyBlock& block, bool along_inner, int64_t part, int64_t parts) {
  constexpr int64_t kLine = 64;
  const CopyAxis& step = along_inner ? block.inner : block.outer;
  const int64_t first = block.inner.extent * part / parts;
  int64_t start = step.extent * step.src_stride + first * block.inner.src_stride;
  int64_t run = block.run;
  CopyAxis axes[] = {block.inner, block.outer};
  axes[0].extent = block.inner.extent * (part + 1) / parts - first;
  // An axis that skips no cache line only lengthens the runs.
  for (CopyAxis& axis : axes) {
    if (axis.extent == 0) return;
    if (std::abs(axis.src_stride) > std::max(run, kLine)) continue;
    const int64_t reach = (axis.extent - 1) * axis.src_stride;
    start += std::min<int64_t>(reach, 0);
    run += std::abs(reach);
    axis.extent = 1;
  }
  for (int64_t i = 0; i < axes[1].extent; ++i) {
    for (int64_t j = 0; j < axes[0].extent; ++j) {
      const uintptr_t begin =
          reinterpret_cast<uintptr_t>(block.src) +
          static_cast<uintptr_t>(start + i * axes[1].src_stride + j * axes[0].src_stride);
      for (uintptr_t at = begin - begin % kLine; at < begin + run; at += kLine) {
        // NOLINTNEXTLINE(performance-no-int-to-ptr): the address may lie past the buffer.
        PrefetchFar(reinterpret_cast<const void*>(at));
      }
    }
  }
  asm volatile("");  // GCC drops a function whose only effects are prefetches.
}

void MoveBlock(const CopyBlock& block) {
  if (block.run > 8 || block.outer.src_stride != block.run || block.inner.dst_stride != block.run) {
    MoveRuns(block);
    return;
  }
  const TransposedCorner done = TransposeBlock(block);
  MoveEdge(block, 0, done.outer, done.inner);
  MoveEdge(block, done.outer, block.outer.extent, 0);
}

}  // namespace shardwise
