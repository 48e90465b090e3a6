// Checks transfers against Layout::Boxes, without the tables that generated them.

#include <algorithm>
#include <map>
#include <set>
#include <vector>

#include "absl/strings/str_cat.h"
#include "cc/base/status.h"
#include "cc/layout/plan/cover.h"
#include "cc/layout/plan/plan.h"
#include "cc/layout/plan/plan_tables.h"

namespace shardwise {
namespace {

// Whether `box` holds the transfer's elements, at `local_offset` of its shard.
bool Holds(const Box& box, const Transfer& transfer, const Shape& local_offset) {
  for (size_t axis = 0; axis < box.offset.size(); ++axis) {
    if (transfer.offset[axis] < box.offset[axis]) return false;
    const int64_t skipped = transfer.offset[axis] - box.offset[axis];
    if (transfer.extents[axis] < 1 || transfer.extents[axis] > box.extents[axis] - skipped ||
        local_offset[axis] != box.local_offset[axis] + skipped) {
      return false;
    }
  }
  return true;
}

absl::Status CheckHeld(absl::Span<const Box> boxes, const Transfer& transfer,
                       const Shape& local_offset, absl::string_view side) {
  if (std::any_of(boxes.begin(), boxes.end(),
                  [&](const Box& box) { return Holds(box, transfer, local_offset); })) {
    return absl::OkStatus();
  }
  return InvalidArgument("its ", side, " does not hold the box of extents ",
                         ShapeToString(transfer.extents), " at ", ShapeToString(transfer.offset),
                         " at local offset ", ShapeToString(local_offset));
}

// What has been seen of one target's transfers.
class IncomingCheck {
 public:
  IncomingCheck(const ReshardPlan& plan, int64_t target, std::vector<Box> target_boxes)
      : plan_(plan), target_(target), target_boxes_(std::move(target_boxes)) {}

  absl::Status Add(const Transfer& transfer) {
    const size_t rank = plan_.shape().size();
    if (transfer.target != target_) return InvalidArgument("it is for target ", transfer.target);
    if (transfer.offset.size() != rank || transfer.source_offset.size() != rank ||
        transfer.target_offset.size() != rank || transfer.extents.size() != rank) {
      return InvalidArgument("it does not have rank ", rank);
    }
    SW_ASSIGN_OR_RETURN(const std::vector<Box> source_boxes,
                        plan_.source().Boxes(plan_.shape(), transfer.source));
    SW_RETURN_IF_ERROR(CheckHeld(source_boxes, transfer, transfer.source_offset, "source"));
    SW_RETURN_IF_ERROR(CheckHeld(target_boxes_, transfer, transfer.target_offset, "target"));

    const auto [entry, first] = terms_.try_emplace({transfer.target_offset, transfer.extents});
    if (transfer.op != (first ? PartialOp::kNone : plan_.source().partial().op)) {
      return InvalidArgument("a box must be copied first and combined afterwards");
    }
    if (!entry->second.insert(plan_.source().TermIndex(transfer.source)).second) {
      return InvalidArgument("it repeats an earlier transfer");
    }
    return absl::OkStatus();
  }

  absl::Status Finish(int64_t num_terms) const {
    std::vector<Box> written;
    for (const auto& [box, terms] : terms_) {
      if (static_cast<int64_t>(terms.size()) != num_terms) {
        return InvalidArgument("the box at local offset ", ShapeToString(box.first), " gets ",
                               terms.size(), " of its ", num_terms, " terms");
      }
      written.push_back({box.first, box.second, box.first});
    }
    return CoverWithBoxes(plan_.TargetShape(target_), written).status();
  }

 private:
  const ReshardPlan& plan_;
  int64_t target_;
  std::vector<Box> target_boxes_;
  std::map<std::pair<Shape, Shape>, std::set<int64_t>> terms_;  // By local offset and extents.
};

}  // namespace

absl::Status ReshardPlan::ValidateIncoming(int64_t target,
                                           absl::Span<const Transfer> transfers) const {
  SW_ASSIGN_OR_RETURN(std::vector<Box> boxes, target_.Boxes(shape(), target));
  if (IsZeroFilled(target)) {
    return transfers.empty() ? absl::OkStatus()
                             : InvalidArgument("target ", target, " must be left as zeros");
  }
  IncomingCheck check(*this, target, std::move(boxes));
  for (size_t i = 0; i < transfers.size(); ++i) {
    if (const absl::Status status = check.Add(transfers[i]); !status.ok()) {
      return Annotate(status, absl::StrCat("transfer ", i, " of target ", target));
    }
  }
  return Annotate(check.Finish(tables_->num_reduced_terms()), absl::StrCat("target ", target));
}

absl::Status ReshardPlan::Validate() const {
  for (int64_t target = 0; target < target_.num_positions(); ++target) {
    SW_ASSIGN_OR_RETURN(const std::vector<Transfer> transfers, Incoming(target));
    if (const absl::Status status = ValidateIncoming(target, transfers); !status.ok()) {
      return Error(absl::StatusCode::kInternal, "the plan is wrong: ", status.message());
    }
  }
  return absl::OkStatus();
}

}  // namespace shardwise
