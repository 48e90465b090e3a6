// The copies that take an array from one layout to another, as plain data.
//
//   SW_ASSIGN_OR_RETURN(ReshardPlan plan, ReshardPlan::Create(shape, Layout::Whole(), layout));
//   SW_RETURN_IF_ERROR(plan.ForEachTransfer([&](const Transfer& t) {
//     return Copy(array, t.source_offset, shards[t.target], t.target_offset, t.extents);
//   }));
//
// Each element of each target shard is written by exactly one copy. It comes from the target's own
// device if that holds it; otherwise the reads are spread over the replicas. A plan depends only on
// its shape and layouts, never on which positions are local, so every process computes the same.

#ifndef SHARDWISE_CC_LAYOUT_PLAN_PLAN_H_
#define SHARDWISE_CC_LAYOUT_PLAN_PLAN_H_

#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "cc/base/shape.h"
#include "cc/layout/layout.h"

namespace shardwise {

class PlanTables;

// The most transfers that are returned as one list. ForEachTransfer has no limit.
inline constexpr int64_t kMaxListedTransfers = int64_t{1} << 22;

// One box to move. Everything counts elements, and no extent is zero.
struct Transfer {
  int64_t source = 0;  // A position of the source mesh.
  int64_t target = 0;  // A position of the target mesh.
  Shape offset;        // In the whole array.
  Shape source_offset;
  Shape target_offset;
  Shape extents;
  // kNone copies. Anything else combines the source with what an earlier transfer, of the very
  // same box, left in the target; that happens only when the source layout is partial.
  PartialOp op = PartialOp::kNone;
  bool same_device = false;
};

bool operator==(const Transfer& a, const Transfer& b);

struct PlanCost {
  int64_t bytes_kept = 0;   // Copied within a device.
  int64_t bytes_moved = 0;  // Sent between devices.
  int64_t peak_bytes = 0;   // The most that one device holds: its source and target shards.
};

// Immutable, cheap to copy, and safe to use from any thread.
//
// Creating a plan and asking its cost take time linear in the number of positions. Transfers are
// generated on demand, in time linear in their number. Each thread remembers its last few small
// plans by Layout::id(), so creating one again allocates nothing.
//
// The order of transfers is by target, then by term of a partial source, then row-major by offset.
// Every list below keeps that order, so a sender and a receiver agree on it.
class ReshardPlan {
 public:
  // The meshes may differ in shape and size. INVALID_ARGUMENT if a layout cannot hold `shape`.
  static absl::StatusOr<ReshardPlan> Create(ShapeView shape, const Layout& source,
                                            const Layout& target);

  const Shape& shape() const;
  const Layout& source() const { return source_; }
  const Layout& target() const { return target_; }
  int64_t num_transfers() const;

  // The local array's shape at a valid position.
  Shape SourceShape(int64_t position) const;
  Shape TargetShape(int64_t position) const;

  // Whether a valid target position gets no transfers and must be filled with zeros (-0.0 is the
  // exact one): it is a spare term of a partial sum.
  bool IsZeroFilled(int64_t target) const;

  // Each stops at the visitor's first error. The Transfer is valid only during the visit.
  using Visitor = absl::FunctionRef<absl::Status(const Transfer&)>;
  absl::Status ForEachTransfer(Visitor visit) const;
  absl::Status ForEachIncoming(int64_t target, Visitor visit) const;
  absl::Status ForEachOutgoing(int64_t source, Visitor visit) const;

  // The same as lists, or RESOURCE_EXHAUSTED past kMaxListedTransfers.
  absl::StatusOr<std::vector<Transfer>> Transfers() const;
  absl::StatusOr<std::vector<Transfer>> Incoming(int64_t target) const;
  absl::StatusOr<std::vector<Transfer>> Outgoing(int64_t source) const;
  // What `position` sends as a source position or receives as a target position, each once. It
  // must be a position of at least one of the meshes.
  absl::StatusOr<std::vector<Transfer>> TransfersOf(int64_t position) const;

  // OUT_OF_RANGE if a total does not fit 63 bits.
  absl::StatusOr<PlanCost> Cost(int64_t element_bytes) const;

  // Checks every transfer against the two layouts' boxes: each reads what it claims to, and
  // together they write each target element once. A failure is INTERNAL.
  absl::Status Validate() const;
  // The same for a list that claims to be all that one target receives, such as a caller's own
  // version of Incoming(). A failure is INVALID_ARGUMENT.
  absl::Status ValidateIncoming(int64_t target, absl::Span<const Transfer> transfers) const;

 private:
  ReshardPlan(Layout source, Layout target, std::shared_ptr<const PlanTables> tables)
      : source_(std::move(source)), target_(std::move(target)), tables_(std::move(tables)) {}

  Layout source_;
  Layout target_;
  std::shared_ptr<const PlanTables> tables_;
};

}  // namespace shardwise

#endif  // SHARDWISE_CC_LAYOUT_PLAN_PLAN_H_
