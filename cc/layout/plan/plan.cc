#include "cc/layout/plan/plan.h"

#include <algorithm>
#include <array>

#include "cc/base/status.h"
#include "cc/layout/plan/plan_tables.h"

namespace shardwise {
namespace {

// A thread's most recent small plans. It holds no process group, which must not outlive its users.
class RecentPlans {
 public:
  std::shared_ptr<const PlanTables> Find(ShapeView shape, const Layout& source,
                                         const Layout& target) const {
    for (const Entry& entry : entries_) {
      if (entry.source == source.id() && entry.target == target.id() &&
          ShapeView(entry.tables->shape()) == shape) {
        return entry.tables;
      }
    }
    return nullptr;
  }

  void Add(const Layout& source, const Layout& target, std::shared_ptr<const PlanTables> tables) {
    if (source.num_positions() + target.num_positions() > kMaxPositions) return;
    entries_[next_++ % entries_.size()] = {source.id(), target.id(), std::move(tables)};
  }

 private:
  static constexpr int64_t kMaxPositions = 512;

  struct Entry {
    uint64_t source = 0;  // No layout has the id 0.
    uint64_t target = 0;
    std::shared_ptr<const PlanTables> tables;
  };

  std::array<Entry, 16> entries_;
  size_t next_ = 0;
};

absl::StatusOr<Layout> WithoutGroup(const Layout& layout) {
  if (layout.mesh().group() == nullptr) return layout;
  return layout.WithMesh(layout.mesh().WithGroup(nullptr));
}

absl::Status TooManyToList() {
  return Error(absl::StatusCode::kResourceExhausted, "there are more than ", kMaxListedTransfers,
               " transfers, too many for one list; ask for them position by position");
}

// Lists what `walk` passes to its visitor.
absl::StatusOr<std::vector<Transfer>> List(
    absl::FunctionRef<absl::Status(ReshardPlan::Visitor)> walk) {
  std::vector<Transfer> transfers;
  SW_RETURN_IF_ERROR(walk([&](const Transfer& transfer) {
    if (transfers.size() == kMaxListedTransfers) return TooManyToList();
    transfers.push_back(transfer);
    return absl::OkStatus();
  }));
  return transfers;
}

}  // namespace

bool operator==(const Transfer& a, const Transfer& b) {
  return a.source == b.source && a.target == b.target && a.offset == b.offset &&
         a.source_offset == b.source_offset && a.target_offset == b.target_offset &&
         a.extents == b.extents && a.op == b.op && a.same_device == b.same_device;
}

absl::StatusOr<ReshardPlan> ReshardPlan::Create(ShapeView shape, const Layout& source,
                                                const Layout& target) {
  // On the heap, so that threads that never plan pay nothing.
  thread_local const auto recent = std::make_unique<RecentPlans>();
  std::shared_ptr<const PlanTables> tables = recent->Find(shape, source, target);
  if (tables == nullptr) {
    SW_RETURN_IF_ERROR(source.CheckShape(shape));
    SW_RETURN_IF_ERROR(target.CheckShape(shape));
    SW_ASSIGN_OR_RETURN(Layout from, WithoutGroup(source));
    SW_ASSIGN_OR_RETURN(Layout to, WithoutGroup(target));
    tables = std::make_shared<PlanTables>(shape, std::move(from), std::move(to));
    recent->Add(source, target, tables);
  }
  return ReshardPlan(source, target, std::move(tables));
}

const Shape& ReshardPlan::shape() const { return tables_->shape(); }
int64_t ReshardPlan::num_transfers() const { return tables_->num_transfers(); }
Shape ReshardPlan::SourceShape(int64_t position) const {
  return source_.ShapeAt(shape(), position);
}
Shape ReshardPlan::TargetShape(int64_t position) const {
  return target_.ShapeAt(shape(), position);
}
bool ReshardPlan::IsZeroFilled(int64_t target) const { return tables_->IsZeroFilled(target); }

absl::StatusOr<PlanCost> ReshardPlan::Cost(int64_t element_bytes) const {
  return tables_->Cost(element_bytes);
}

absl::Status ReshardPlan::ForEachTransfer(Visitor visit) const {
  for (int64_t target = 0; target < target_.num_positions(); ++target) {
    SW_RETURN_IF_ERROR(tables_->VisitIncoming(target, visit));
  }
  return absl::OkStatus();
}

absl::Status ReshardPlan::ForEachIncoming(int64_t target, Visitor visit) const {
  SW_RETURN_IF_ERROR(target_.mesh().CheckPosition(target));
  return tables_->VisitIncoming(target, visit);
}

absl::Status ReshardPlan::ForEachOutgoing(int64_t source, Visitor visit) const {
  SW_RETURN_IF_ERROR(source_.mesh().CheckPosition(source));
  return tables_->VisitOutgoing(source, visit);
}

absl::StatusOr<std::vector<Transfer>> ReshardPlan::Transfers() const {
  if (num_transfers() > kMaxListedTransfers) return TooManyToList();
  return List([&](Visitor add) { return ForEachTransfer(add); });
}

absl::StatusOr<std::vector<Transfer>> ReshardPlan::Incoming(int64_t target) const {
  return List([&](Visitor add) { return ForEachIncoming(target, add); });
}

absl::StatusOr<std::vector<Transfer>> ReshardPlan::Outgoing(int64_t source) const {
  return List([&](Visitor add) { return ForEachOutgoing(source, add); });
}

absl::StatusOr<std::vector<Transfer>> ReshardPlan::TransfersOf(int64_t position) const {
  const Layout& larger = source_.num_positions() > target_.num_positions() ? source_ : target_;
  SW_RETURN_IF_ERROR(larger.mesh().CheckPosition(position));
  const auto walk = [&](Visitor add) {
    if (position < target_.num_positions()) SW_RETURN_IF_ERROR(ForEachIncoming(position, add));
    if (position >= source_.num_positions()) return absl::OkStatus();
    return ForEachOutgoing(position, [&](const Transfer& transfer) {
      return transfer.target == position ? absl::OkStatus() : add(transfer);
    });
  };
  SW_ASSIGN_OR_RETURN(std::vector<Transfer> transfers, List(walk));
  // The incoming ones belong after those that go to earlier targets.
  const auto outgoing = std::partition_point(
      transfers.begin(), transfers.end(), [&](const Transfer& t) { return t.target == position; });
  const auto later = std::partition_point(outgoing, transfers.end(),
                                          [&](const Transfer& t) { return t.target < position; });
  std::rotate(transfers.begin(), outgoing, later);
  return transfers;
}

}  // namespace shardwise
