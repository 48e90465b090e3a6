// The innermost loops of the copy kernel: each moves one cache-sized block on the calling thread.

#ifndef SHARDWISE_CC_KERNELS_COPY_BLOCK_H_
#define SHARDWISE_CC_KERNELS_COPY_BLOCK_H_

#include <cstdint>

namespace shardwise {

// One axis of a copy. Strides count bytes and may be negative; a source stride may be zero.
struct CopyAxis {
  int64_t extent = 1;
  int64_t src_stride = 0;
  int64_t dst_stride = 0;
};

// `outer.extent` x `inner.extent` runs of `run` contiguous bytes. No alignment is assumed, and the
// two sides must not overlap.
struct CopyBlock {
  const char* src = nullptr;
  char* dst = nullptr;
  int64_t run = 0;
  CopyAxis outer;
  CopyAxis inner;
};

// The stride that leads from one address to another, whichever buffers they are in.
inline int64_t Distance(const char* from, const char* to) {
  return static_cast<int64_t>(reinterpret_cast<uintptr_t>(to) - reinterpret_cast<uintptr_t>(from));
}

// Copies the block with ordinary stores.
void MoveBlock(const CopyBlock& block);

// Copies the block with stores that bypass the cache, wherever a run covers a whole cache line.
// Call FinishStreaming before telling another thread that the bytes are there.
void StreamBlock(const CopyBlock& block);
void FinishStreaming();

// Asks for the source of the block that comes after this one: next along the inner axis, or else
// the outer. Of that, only share number `part` of `parts`. It need not exist.
void PrefetchNextBlock(const CopyBlock& block, bool along_inner, int64_t part, int64_t parts);

// Shorter runs have too few whole cache lines to be worth streaming.
inline constexpr int64_t kShortestStream = 256;

// Copies a block of 1, 2, 4 or 8-byte runs whose source is contiguous along `outer` and whose
// destination is contiguous along `inner`, by transposing in registers. Returns how much of the
// block's leading corner it covered, which may be nothing; MoveBlock finishes the rest.
struct TransposedCorner {
  int64_t outer = 0;
  int64_t inner = 0;
};
TransposedCorner TransposeBlock(const CopyBlock& block);

}  // namespace shardwise

#endif  // SHARDWISE_CC_KERNELS_COPY_BLOCK_H_
