// How one axis of an array is divided among shards.

#ifndef SHARDWISE_CC_LAYOUT_AXIS_H_
#define SHARDWISE_CC_LAYOUT_AXIS_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace shardwise {

// What to do when an axis does not divide evenly. The numbers are part of the ABI and wire form.
enum class SplitRule : int32_t {
  kEven = 0,       // Refuse.
  kCeil = 1,       // 10 over 4 is 3,3,3,1. Nests per mesh dimension: 3,2,3,2 over 2x2.
  kBalanced = 2,   // 10 over 4 is 3,3,2,2.
  kReplicate = 3,  // Even, but 2 units over 4 shards go to shards 0,1 and 2,3.
  kGrouped = 4,    // Balanced, but a segment's units are as many times larger as its ratio.
};

absl::string_view SplitRuleName(SplitRule rule);  // Such as "ceil"; empty if there is no such rule.
absl::StatusOr<SplitRule> ParseSplitRule(absl::string_view name);

// The axis is cut into `segments`, each segment into blocks of `unit` elements, and each
// segment's blocks are dealt out in order by `split`.
struct AxisLayout {
  std::vector<std::string> dims;  // Mesh dimensions, major first. Empty means unsharded.
  SplitRule split = SplitRule::kEven;
  std::vector<int64_t> sizes;     // Each shard's extent, in place of `split` and `segments`.
  std::vector<int64_t> segments;  // Ratios of fused blocks, such as {2, 1, 1}.
  int64_t unit = 1;
};

inline bool operator==(const AxisLayout& a, const AxisLayout& b) {
  return a.dims == b.dims && a.split == b.split && a.sizes == b.sizes && a.segments == b.segments &&
         a.unit == b.unit;
}

// A run of an axis that a shard holds. Never empty.
struct AxisRange {
  int64_t offset = 0;
  int64_t extent = 0;
  int64_t local_offset = 0;
  // The consecutive shards that hold this run, all at the same local offset. There is more than
  // one only under SplitRule::kReplicate.
  int64_t first_holder = 0;
  int64_t num_holders = 1;
};

using AxisRanges = absl::InlinedVector<AxisRange, 1>;

}  // namespace shardwise

#endif  // SHARDWISE_CC_LAYOUT_AXIS_H_
