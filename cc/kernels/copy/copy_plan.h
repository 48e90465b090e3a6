// The one strided-copy kernel. Packing, gathering, relayout and checkpoints all end here.
//
// A plan holds any number of box copies between numbered buffers. It is made once and run often:
//
//   // Splits a 4 x 6 float matrix into its left and right halves.
//   const CopyAxes half = {{4, 24, 12}, {3, 4, 4}};
//   const CopyPlan plan(sizeof(float), {{0, 0, 0, 0, half}, {0, 12, 1, 0, half}});
//   plan.Run({matrix}, {left, right});
//
// Regions that interleave in a buffer, as these two do, are copied in one pass over it.

#ifndef SHARDWISE_CC_KERNELS_COPY_COPY_PLAN_H_
#define SHARDWISE_CC_KERNELS_COPY_COPY_PLAN_H_

#include <cstdint>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/types/span.h"
#include "cc/kernels/copy/block.h"

namespace shardwise {

using CopyAxes = absl::InlinedVector<CopyAxis, 4>;

// A box of elements to copy. Offsets locate its first element, in bytes from each buffer's address.
struct CopyRegion {
  int src_buffer = 0;
  int64_t src_offset = 0;
  int dst_buffer = 0;
  int64_t dst_offset = 0;
  CopyAxes axes;  // In any order. None means one element.
};

struct CopyOptions {
  enum class Stores {
    kAuto,       // Streaming if the output is too large to stay in the cache.
    kCached,     // For output that is read again at once, such as a staging buffer.
    kStreaming,  // For a small part of a large output.
  };
  Stores stores = Stores::kAuto;
  bool parallel = true;  // Whether a large copy may use the thread pool.

  // Whether an output of this size is written with streaming stores.
  bool Streams(int64_t bytes) const {
    return stores == Stores::kAuto ? bytes >= (int64_t{8} << 20) : stores == Stores::kStreaming;
  }
};

// Immutable, so any number of threads may run it at once.
class CopyPlan {
 public:
  CopyPlan() = default;

  // The caller vouches that regions lie inside their buffers, and that no byte is written twice or
  // both read and written.
  CopyPlan(int64_t element_size, absl::Span<const CopyRegion> regions);

  // Copies every region, given each buffer's address, and returns when all bytes are visible to
  // the calling thread. Buffers need no alignment. It allocates nothing.
  void Run(absl::Span<const void* const> src, absl::Span<void* const> dst,
           CopyOptions options = {}) const;

  // How many bytes one run writes.
  int64_t bytes() const { return bytes_; }

 private:
  // A region in normal form: runs of contiguous bytes along at least two axes, of which the last
  // two span a tile.
  struct Member : CopyRegion {
    int64_t run = 0;
  };

  // Consecutive members with equal extents, which are copied tile by tile together.
  struct Bundle {
    enum class Kind {
      kApart,  // Each member is moved by itself.
      kSplit,  // The members' short runs lie side by side in the source.
      kMerge,  // They lie side by side in the destination.
    };
    Kind kind = Kind::kApart;
    int first = 0;
    int size = 0;
    int64_t width = 0;        // The sum of the members' runs.
    int64_t max_run = 0;      // The longest of them.
    bool fills_dst = false;   // Whether together they write whole rows of one buffer.
    bool shares_src = false;  // Whether their runs lie side by side in the source.
    int64_t tile_outer = 1;
    int64_t tile_inner = 1;
    int64_t tile_run = 1;
    int64_t tiles = 0;
    int64_t tiles_per_task = 1;
    int64_t first_task = 0;
  };

  class Planner;
  class Runner;

  std::vector<Member> members_;
  std::vector<Bundle> bundles_;
  int64_t bytes_ = 0;
  int64_t runs_ = 0;
  int64_t tasks_ = 0;

  static constexpr int64_t kStagingBytes = int64_t{32} << 10;
};

}  // namespace shardwise

#endif  // SHARDWISE_CC_KERNELS_COPY_COPY_PLAN_H_
