// What a ReshardPlan keeps, and how it generates transfers from that.

#ifndef SHARDWISE_CC_LAYOUT_PLAN_PLAN_TABLES_H_
#define SHARDWISE_CC_LAYOUT_PLAN_PLAN_TABLES_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "cc/base/shape.h"
#include "cc/layout/layout.h"
#include "cc/layout/plan/plan.h"
#include "cc/layout/splitter.h"

namespace shardwise {

// Immutable. Positions passed to it must be valid.
class PlanTables {
 public:
  // Both layouts must hold `shape`.
  PlanTables(ShapeView shape, Layout source, Layout target);

  const Shape& shape() const { return shape_; }
  int64_t num_transfers() const { return num_transfers_; }
  // How many terms of a partial source are combined into each element of the target.
  int64_t num_reduced_terms() const { return source_.mesh().SizeAlong(reduced_dims_); }
  bool IsZeroFilled(int64_t target) const;

  absl::Status VisitIncoming(int64_t target, ReshardPlan::Visitor visit) const;
  absl::Status VisitOutgoing(int64_t source, ReshardPlan::Visitor visit) const;
  absl::StatusOr<PlanCost> Cost(int64_t element_bytes) const;

 private:
  static constexpr int64_t kNoHome = -1;

  // A run of one axis that a target needs, and the source shard that supplies it.
  struct Overlap {
    int64_t offset;
    int64_t extent;
    int64_t source_offset;
    int64_t target_offset;
    int64_t source_position;  // The shard's part of the position: see Mesh::PositionAlong.
  };
  using Overlaps = absl::InlinedVector<absl::InlinedVector<Overlap, 2>, 4>;  // By axis.

  // A target, filed under the copy of the source that it reads and the shard that it holds.
  struct Reader {
    int64_t base;
    int64_t shard_position;
    int64_t target;
  };

  int rank() const { return static_cast<int>(shape_.size()); }
  void MatchPartialDims();
  void FindHomes();
  int64_t ChooseBase(int64_t target) const;
  int64_t ChooseHolder(int64_t target, int axis, const AxisRange& piece) const;
  int64_t BaseOf(int64_t source) const;
  int64_t CountIncoming(int64_t target) const;
  // What `target` reads from any source, or from one.
  Overlaps FindOverlaps(int64_t target, std::optional<int64_t> source) const;
  absl::Status VisitTerm(int64_t target, int64_t term, const Overlaps& overlaps,
                         ReshardPlan::Visitor visit) const;
  int64_t CountKept(int64_t target) const;

  Shape shape_;
  Layout source_;
  Layout target_;
  // By axis: see Layout::Pieces.
  std::vector<std::vector<AxisRange>> source_pieces_;
  std::vector<std::vector<AxisRange>> target_pieces_;

  DimIndices source_shared_dims_;  // Partial on both sides: their terms stay apart.
  DimIndices target_shared_dims_;
  DimIndices reduced_dims_;  // Partial in the source alone.
  DimIndices spare_dims_;    // Partial in the target alone.

  bool source_is_one_device_ = false;
  bool target_is_one_device_ = false;
  std::vector<int64_t> homes_;   // By target: the source position on the same device, or kNoHome.
  std::vector<Reader> readers_;  // Sorted.
  int64_t num_transfers_ = 0;
};

}  // namespace shardwise

#endif  // SHARDWISE_CC_LAYOUT_PLAN_PLAN_TABLES_H_
