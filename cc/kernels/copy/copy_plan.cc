// Planning a copy takes three steps.
//
// 1. Normalize each region: drop axes of one element, make destination strides positive and
//    descending, merge axes that are contiguous on both sides, and fold the innermost into a run.
// 2. Bundle regions whose runs lie side by side in one buffer (or repeat one another, as replicas
//    do), so that one pass over that buffer serves them all.
// 3. Cut each bundle into tiles that fit the first-level cache, and tiles into tasks for threads.
//    If the source is contiguous along another axis than the destination, the tile spans both.
//
// copy_run.cc moves the tiles.

#include "cc/kernels/copy/copy_plan.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/types/span.h"
#include "cc/kernels/copy/block.h"

namespace shardwise {
namespace {

constexpr int64_t kTileBytes = int64_t{8} << 10;
constexpr int64_t kTaskBytes = int64_t{128} << 10;
constexpr int64_t kLongestTileRun = int64_t{64} << 10;
// The least that a tile should write in one piece, to use whole cache lines.
constexpr int64_t kSegmentBytes = 512;
// A copy this small stays in the cache, so reading its source in one pass gains nothing.
constexpr int64_t kCachedBytes = int64_t{1} << 20;
constexpr int kMaxBundle = 64;
constexpr int64_t kShortRun = 8;  // The longest run that is transposed in registers.

int64_t CeilDiv(int64_t a, int64_t b) { return (a + b - 1) / b; }

// One side of a region, so that bundling by source and by destination is the same code.
struct Side {
  int CopyRegion::* buffer;
  int64_t CopyRegion::* offset;
  int64_t CopyAxis::* stride;
};
constexpr Side kSrc = {&CopyRegion::src_buffer, &CopyRegion::src_offset, &CopyAxis::src_stride};
constexpr Side kDst = {&CopyRegion::dst_buffer, &CopyRegion::dst_offset, &CopyAxis::dst_stride};

void Reverse(CopyRegion& region, CopyAxis& axis) {
  region.src_offset += (axis.extent - 1) * axis.src_stride;
  region.dst_offset += (axis.extent - 1) * axis.dst_stride;
  axis.src_stride = -axis.src_stride;
  axis.dst_stride = -axis.dst_stride;
}

}  // namespace

class CopyPlan::Planner {
 public:
  explicit Planner(CopyPlan& plan) : plan_(plan) {}

  void Plan(int64_t element_size, absl::Span<const CopyRegion> regions) {
    std::vector<Member> members;
    members.reserve(regions.size());
    for (const CopyRegion& region : regions) {
      int64_t bytes = element_size;
      for (const CopyAxis& axis : region.axes) bytes *= axis.extent;
      if (bytes == 0) continue;
      plan_.bytes_ += bytes;
      members.push_back(Normalize(region, element_size));
      plan_.runs_ += bytes / members.back().run;
    }
    plan_.members_.reserve(members.size());
    if (members.size() > 1) members = TakeBundles(std::move(members), kSrc);
    if (members.size() > 1) members = TakeBundles(std::move(members), kDst);
    for (Member& member : members) AddBundle(absl::MakeSpan(&member, 1));
  }

 private:
  static Member Normalize(const CopyRegion& region, int64_t element_size) {
    Member member = {region, element_size};
    CopyAxes sorted;
    for (CopyAxis axis : region.axes) {
      if (axis.extent == 1) continue;
      if (axis.dst_stride < 0) Reverse(member, axis);
      sorted.push_back(axis);
    }
    std::sort(sorted.begin(), sorted.end(),
              [](const CopyAxis& a, const CopyAxis& b) { return a.dst_stride > b.dst_stride; });

    CopyAxes& axes = member.axes;
    axes.clear();
    for (const CopyAxis& axis : sorted) {
      if (!axes.empty() && axes.back().src_stride == axis.src_stride * axis.extent &&
          axes.back().dst_stride == axis.dst_stride * axis.extent) {
        axes.back() = {axes.back().extent * axis.extent, axis.src_stride, axis.dst_stride};
      } else {
        axes.push_back(axis);
      }
    }
    if (!axes.empty() && axes.back().src_stride == element_size &&
        axes.back().dst_stride == element_size) {
      member.run *= axes.back().extent;
      axes.pop_back();
    }
    while (axes.size() < 2) axes.insert(axes.begin(), CopyAxis());
    return member;
  }

  static bool IsBeside(const Member& a, const Member& b, const Side& side) {
    return a.*side.buffer == b.*side.buffer && a.*side.offset + a.run == b.*side.offset;
  }

  // Whether `b` may follow `a` in a bundle.
  static bool Follows(const Member& a, const Member& b, const Side& side) {
    const bool replica = a.*side.buffer == b.*side.buffer && a.*side.offset == b.*side.offset;
    const bool interleaved = IsBeside(a, b, side) && a.axes.back().extent > 1;
    return (replica || interleaved) &&
           std::equal(a.axes.begin(), a.axes.end(), b.axes.begin(), b.axes.end(),
                      [&](const CopyAxis& x, const CopyAxis& y) {
                        return x.extent == y.extent && x.*side.stride == y.*side.stride;
                      });
  }

  // Adds the bundles that share a buffer on this side, and returns the members left alone.
  std::vector<Member> TakeBundles(std::vector<Member> members, const Side& side) {
    // Replicas of short runs go to separate bundles, each of which can then be transposed.
    struct Place {
      int buffer;
      int replica;
      int64_t offset;
      size_t index;
      bool operator<(const Place& other) const {
        return std::tie(buffer, replica, offset, index) <
               std::tie(other.buffer, other.replica, other.offset, other.index);
      }
    };
    std::vector<Place> order;
    order.reserve(members.size());
    for (size_t i = 0; i < members.size(); ++i) {
      order.push_back({members[i].*side.buffer, 0, members[i].*side.offset, i});
    }
    std::sort(order.begin(), order.end());
    for (size_t i = 1; i < order.size(); ++i) {
      const Place& last = order[i - 1];
      if (last.buffer == order[i].buffer && last.offset == order[i].offset &&
          members[order[i].index].run <= kShortRun) {
        order[i].replica = last.replica + 1;
      }
    }
    std::sort(order.begin(), order.end());

    std::vector<Member> alone;
    std::vector<Member> bundle;
    const auto close = [&] {
      if (bundle.size() == 1) alone.push_back(std::move(bundle[0]));
      if (bundle.size() > 1) AddBundle(absl::MakeSpan(bundle));
      bundle.clear();
    };
    for (const Place& place : order) {
      Member& member = members[place.index];
      if (bundle.size() == kMaxBundle ||
          (!bundle.empty() && !Follows(bundle.back(), member, side))) {
        close();
      }
      bundle.push_back(std::move(member));
    }
    close();
    return alone;
  }

  static bool AreSideBySide(absl::Span<const Member> members, const Side& side) {
    for (size_t i = 1; i < members.size(); ++i) {
      if (!IsBeside(members[i - 1], members[i], side) ||
          !Follows(members[i - 1], members[i], side)) {
        return false;
      }
    }
    return members.size() > 1;
  }

  // Whether the members are the columns of a matrix on one side, and contiguous on the other.
  static bool AreColumns(absl::Span<const Member> members, const Side& side, const Side& other) {
    const int64_t run = members[0].run;
    return run <= kShortRun && (run & (run - 1)) == 0 && members[0].axes.back().extent >= 64 &&
           AreSideBySide(members, side) &&
           std::all_of(members.begin(), members.end(), [&](const Member& member) {
             return member.run == run && member.axes.back().*other.stride == run;
           });
  }

  // If some outer axis steps through the source more finely than the inner one does, moves it next
  // to the inner one in every member and returns true.
  static bool PairTransposedAxes(absl::Span<Member> members) {
    const CopyAxes& axes = members[0].axes;
    size_t finest = axes.size() - 1;
    for (size_t i = 0; i + 1 < axes.size(); ++i) {
      const int64_t stride = std::abs(axes[i].src_stride);
      if (stride != 0 && stride < std::abs(axes[finest].src_stride)) finest = i;
    }
    if (finest == axes.size() - 1) return false;
    const bool reversed = axes[finest].src_stride < 0;
    for (Member& member : members) {
      CopyAxis* const axis = &member.axes[finest];
      if (reversed) Reverse(member, *axis);
      std::rotate(axis, axis + 1, &member.axes.back());
    }
    return true;
  }

  void ChooseTile(Bundle& bundle, const CopyAxes& axes, bool transposed) const {
    const int64_t outer = axes[axes.size() - 2].extent;
    const int64_t inner = axes.back().extent;
    const int64_t segment = CeilDiv(kSegmentBytes, bundle.max_run);
    int64_t rows = std::max(kTileBytes / bundle.width, segment);
    int64_t bytes = kTileBytes;
    if (transposed) {
      bytes = kStagingBytes;
      rows = std::max(bytes / (bundle.width * outer), segment);
    } else if (bundle.kind == Bundle::Kind::kApart) {
      // Turning to the next member costs as much as moving a few hundred bytes.
      rows =
          std::max(rows, std::min(kStagingBytes / bundle.width, kTileBytes / 2 / bundle.max_run));
      if (plan_.bytes_ <= kCachedBytes && bundle.max_run >= 64) rows = inner;
    }
    // Whole cache lines, so that a tile starts as well aligned as the first one.
    if (rows > 64) rows -= rows % 64;
    bundle.tile_inner = std::min(rows, inner);
    if (transposed || (rows >= inner && bundle.kind == Bundle::Kind::kApart)) {
      bundle.tile_outer = std::clamp<int64_t>(bytes / (bundle.width * bundle.tile_inner), 1, outer);
    }
    bundle.tile_run = std::min(bundle.max_run, kLongestTileRun);

    bundle.tiles = CeilDiv(outer, bundle.tile_outer) * CeilDiv(inner, bundle.tile_inner) *
                   CeilDiv(bundle.max_run, bundle.tile_run);
    for (size_t i = 0; i + 2 < axes.size(); ++i) bundle.tiles *= axes[i].extent;
    const int64_t tile_bytes = bundle.tile_outer * bundle.tile_inner *
                               std::min(bundle.width, bundle.tile_run * bundle.size);
    bundle.tiles_per_task = CeilDiv(kTaskBytes, tile_bytes);
  }

  void AddBundle(absl::Span<Member> members) {
    Bundle bundle;
    bundle.first = static_cast<int>(plan_.members_.size());
    bundle.size = static_cast<int>(members.size());
    for (const Member& member : members) {
      bundle.width += member.run;
      bundle.max_run = std::max(bundle.max_run, member.run);
    }
    bundle.fills_dst =
        members[0].axes.back().dst_stride == bundle.width && AreSideBySide(members, kDst);
    bundle.shares_src = AreSideBySide(members, kSrc);
    bool transposed = false;
    if (AreColumns(members, kSrc, kDst)) {
      bundle.kind = Bundle::Kind::kSplit;
    } else if (AreColumns(members, kDst, kSrc)) {
      bundle.kind = Bundle::Kind::kMerge;
    } else if (bundle.max_run < kSegmentBytes / 2) {
      transposed = PairTransposedAxes(members);
    }
    ChooseTile(bundle, members[0].axes, transposed);
    bundle.first_task = plan_.tasks_;
    plan_.tasks_ += CeilDiv(bundle.tiles, bundle.tiles_per_task);
    plan_.bundles_.push_back(bundle);
    for (Member& member : members) plan_.members_.push_back(std::move(member));
  }

  CopyPlan& plan_;
};

CopyPlan::CopyPlan(int64_t element_size, absl::Span<const CopyRegion> regions) {
  Planner(*this).Plan(element_size, regions);
}

}  // namespace shardwise
