// Runs a CopyPlan: threads take tasks, and a task is a range of one bundle's tiles.
//
// An output larger than the cache is written with streaming stores, which spare memory the read of
// every line that is about to be overwritten. They only pay for whole cache lines, so short runs
// are first assembled in a staging block that stays in the first-level cache. The hardware's
// prefetcher cannot follow such alternating bursts of reads and writes, so each member that is
// moved also asks for its share of the next tile.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "absl/container/inlined_vector.h"
#include "absl/types/span.h"
#include "cc/base/limits.h"
#include "cc/base/thread_pool.h"
#include "cc/kernels/copy/block.h"
#include "cc/kernels/copy/copy_plan.h"

namespace shardwise {
namespace {

// Waking a thread pays from this much work on, where starting a run counts as a few bytes.
constexpr int64_t kParallelBytes = int64_t{2} << 20;
constexpr int64_t kBytesPerRun = 4;
constexpr int64_t kLongRun = 1024;  // Streamed as it is, without staging.

}  // namespace

class CopyPlan::Runner {
 public:
  // The staging blocks are scratch space: clearing them would cost more than a small copy.
  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-member-init)
  Runner(const CopyPlan& plan, absl::Span<const void* const> src, absl::Span<void* const> dst,
         bool streaming)
      : plan_(plan), src_(src), dst_(dst), streaming_(streaming) {}

  void RunTasks(int64_t begin, int64_t end) {
    auto bundle = std::partition_point(plan_.bundles_.begin(), plan_.bundles_.end(),
                                       [&](const Bundle& b) { return b.first_task <= begin; });
    for (--bundle; bundle != plan_.bundles_.end() && bundle->first_task < end; ++bundle) {
      RunTiles(*bundle, std::max<int64_t>(begin - bundle->first_task, 0) * bundle->tiles_per_task,
               std::min((end - bundle->first_task) * bundle->tiles_per_task, bundle->tiles));
    }
    if (streaming_) FinishStreaming();
  }

 private:
  // A tile's position along one axis. The last digit counts bytes within the runs.
  struct Digit {
    int64_t at;
    int64_t step;
    int64_t end;
  };

  void RunTiles(const Bundle& bundle, int64_t begin, int64_t end) {
    const auto members = absl::MakeConstSpan(&plan_.members_[static_cast<size_t>(bundle.first)],
                                             static_cast<size_t>(bundle.size));
    tile_.clear();
    for (const CopyAxis& axis : members[0].axes) tile_.push_back({0, 1, axis.extent});
    tile_[tile_.size() - 2].step = bundle.tile_outer;
    tile_.back().step = bundle.tile_inner;
    tile_.push_back({0, bundle.tile_run, bundle.max_run});
    int64_t rest = begin;
    for (auto digit = tile_.rbegin(); rest != 0; ++digit) {
      const int64_t count = (digit->end + digit->step - 1) / digit->step;
      digit->at = rest % count * digit->step;
      rest /= count;
    }

    for (int64_t i = begin; i < end; ++i) {
      RunTile(bundle, members);
      for (auto digit = tile_.rbegin(); digit != tile_.rend(); ++digit) {
        digit->at += digit->step;
        if (digit->at < digit->end) break;
        digit->at = 0;
      }
    }
  }

  // The member's part of the current tile. Its run is 0 if a longer member goes on without it.
  CopyBlock BlockOf(const Member& member) const {
    const size_t rank = member.axes.size();
    const Digit& bytes = tile_[rank];
    if (bytes.at >= member.run) return {};
    int64_t from = member.src_offset + bytes.at;
    int64_t to = member.dst_offset + bytes.at;
    for (size_t i = 0; i < rank; ++i) {
      from += tile_[i].at * member.axes[i].src_stride;
      to += tile_[i].at * member.axes[i].dst_stride;
    }
    const auto clipped = [&](size_t i) -> CopyAxis {
      return {std::min(tile_[i].step, tile_[i].end - tile_[i].at), member.axes[i].src_stride,
              member.axes[i].dst_stride};
    };
    return {static_cast<const char*>(src_[static_cast<size_t>(member.src_buffer)]) + from,
            static_cast<char*>(dst_[static_cast<size_t>(member.dst_buffer)]) + to,
            std::min(bytes.step, member.run - bytes.at), clipped(rank - 2), clipped(rank - 1)};
  }

  void RunTile(const Bundle& bundle, absl::Span<const Member> members) {
    // In the cache, 8-byte runs are moved sooner one by one than through a staging block.
    if (bundle.kind == Bundle::Kind::kSplit &&
        (streaming_ || bundle.max_run < 8 || bundle.size == 2)) {
      Split(bundle, members);
    } else if (bundle.kind == Bundle::Kind::kMerge) {
      Merge(bundle, members);
    } else if (bundle.fills_dst && bundle.max_run < kLongRun &&
               ShouldStage(BlockOf(members[0]), bundle.width)) {
      int64_t column = 0;
      for (const Member& member : members) {
        const CopyBlock block = BlockOf(member);
        Stage(block, column, bundle.width);
        ReadAhead(bundle, block);
        column += member.run;
      }
      Unstage(BlockOf(members[0]), bundle.width);
    } else {
      const CopyBlock first = BlockOf(members[0]);
      for (size_t i = 0; i < members.size(); ++i) {
        const CopyBlock block = i == 0 ? first : BlockOf(members[i]);
        bundle.shares_src ? ReadAhead(bundle, first, i) : ReadAhead(bundle, block);
        Write(block);
      }
    }
  }

  // Prefetches a member's next block. Given the first member's block and a member's `index`, it
  // prefetches that member's share of the source that they all read.
  void ReadAhead(const Bundle& bundle, CopyBlock block, std::optional<size_t> index = {}) const {
    if (!streaming_ || bundle.max_run >= kLongRun) return;
    const Digit& inner = tile_[tile_.size() - 2];
    if (index.has_value()) block.run = bundle.width;
    PrefetchNextBlock(block, inner.step < inner.end, static_cast<int64_t>(index.value_or(0)),
                      index.has_value() ? bundle.size : 1);
  }

  // Transposes the members' columns into rows of the staging block, and writes each row out.
  void Split(const Bundle& bundle, absl::Span<const Member> members) {
    const CopyBlock first = BlockOf(members[0]);
    const int64_t row = first.inner.extent * first.run;
    CopyBlock columns = {first.src, rows_, first.run, {bundle.size, first.run, row}, first.inner};
    if (bundle.size == 2 && !streaming_) {  // Any two rows are one stride apart.
      columns.dst = first.dst;
      columns.outer.dst_stride = Distance(first.dst, BlockOf(members[1]).dst);
      MoveBlock(columns);
      return;
    }
    MoveBlock(columns);
    for (size_t i = 0; i < members.size(); ++i) {
      ReadAhead(bundle, first, i);
      const CopyBlock block = {rows_ + i * row, BlockOf(members[i]).dst, row, {}, {}};
      streaming_ ? StreamBlock(block) : MoveBlock(block);
    }
  }

  // Collects the members as rows, and writes them out transposed.
  void Merge(const Bundle& bundle, absl::Span<const Member> members) {
    const CopyBlock first = BlockOf(members[0]);
    const int64_t row = first.inner.extent * first.run;
    CopyBlock rows = {rows_, first.dst, first.run, first.inner, {bundle.size, row, first.run}};
    if (bundle.size == 2) {
      rows.src = first.src;
      rows.inner.src_stride = Distance(first.src, BlockOf(members[1]).src);
    }
    for (size_t i = 0; i < members.size(); ++i) {
      const CopyBlock block = BlockOf(members[i]);
      if (bundle.size > 2) MoveBlock({block.src, rows_ + i * row, row, {}, {}});
      ReadAhead(bundle, block);
    }
    Write(rows);
  }

  void Write(const CopyBlock& block) {
    if (block.run == 0) return;
    if (streaming_ && block.run >= kLongRun) {
      StreamBlock(block);
    } else if (ShouldStage(block, block.run)) {
      Stage(block, 0, block.run);
      Unstage(block, block.run);
    } else {
      MoveBlock(block);
    }
  }

  // Whether the block, with runs of `width` bytes, has contiguous pieces that are worth streaming.
  bool ShouldStage(const CopyBlock& block, int64_t width) const {
    if (!streaming_ || block.inner.dst_stride != width) return false;
    const int64_t row = width * block.inner.extent;
    const int64_t all = row * block.outer.extent;
    return all <= kStagingBytes && (block.outer.dst_stride == row ? all : row) >= kShortestStream;
  }

  void Stage(CopyBlock block, int64_t column, int64_t width) {
    block.dst = staging_ + column;
    block.inner.dst_stride = width;
    block.outer.dst_stride = width * block.inner.extent;
    MoveBlock(block);
  }

  void Unstage(const CopyBlock& block, int64_t width) const {
    const int64_t row = width * block.inner.extent;
    if (block.outer.dst_stride == row) {
      StreamBlock({staging_, block.dst, row * block.outer.extent, {}, {}});
    } else {
      StreamBlock(
          {staging_, block.dst, row, {}, {block.outer.extent, row, block.outer.dst_stride}});
    }
  }

  alignas(64) char staging_[kStagingBytes];  // Output on its way to being streamed.
  alignas(64) char rows_[kStagingBytes];     // A row for each member of a split or a merge.
  const CopyPlan& plan_;
  absl::Span<const void* const> src_;
  absl::Span<void* const> dst_;
  absl::InlinedVector<Digit, kMaxRank + 1> tile_;  // Never on the heap.
  bool streaming_;
};

void CopyPlan::Run(absl::Span<const void* const> src, absl::Span<void* const> dst,
                   CopyOptions options) const {
  if (tasks_ == 0) return;
  const bool streaming = options.Streams(bytes_);
  const auto run = [&](int64_t begin, int64_t end) {
    Runner(*this, src, dst, streaming).RunTasks(begin, end);
  };
  if (options.parallel && runs_ >= (kParallelBytes - bytes_) / kBytesPerRun) {
    ParallelFor(tasks_, 1, run);
  } else {
    run(0, tasks_);
  }
}

}  // namespace shardwise
