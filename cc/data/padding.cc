// The stage that lengthens a dataset of batches with batches of no rows.

#include <algorithm>
#include <utility>

#include "cc/base/status.h"
#include "cc/data/elements.h"
#include "cc/data/stages.h"

namespace shardwise::data {
namespace {

class Pad final : public Stage {
 public:
  using Stage::Stage;

  absl::StatusOr<Value> Fetch(Walk& walk, uint64_t epoch, int64_t index) const override {
    if (index < given()) return input().Fetch(walk, epoch, index);
    auto& empty = walk.StateOf<Value>(this);
    if (empty.is_none()) {
      SW_ASSIGN_OR_RETURN(empty, MakeEmpty(walk, epoch));
    }
    return empty;
  }

  void Expect(Walk& walk, uint64_t epoch, int64_t index) const override {
    if (index < given()) input().Expect(walk, epoch, index);
  }

  absl::StatusOr<Cuts> FindCuts(uint64_t epoch, int64_t limit) const override {
    return input().FindCuts(epoch, std::min(limit, given()));
  }

 private:
  int64_t given() const { return input().length().count; }

  // A real batch knows extents that a spec may not.
  absl::StatusOr<Value> MakeEmpty(Walk& walk, uint64_t epoch) const {
    if (given() > 0) {
      SW_ASSIGN_OR_RETURN(const Value last, input().Fetch(walk, epoch, given() - 1));
      SW_RETURN_IF_ERROR(CommonRows(last, "equal_steps").status());
      return SliceEach(last, 0, 0);
    }
    SW_ASSIGN_OR_RETURN(const Value specs, Describe());
    return MapLeaves(specs, [](const Value& spec) {
      return NoRows(LeafSpec::FromValue(spec).value_or(LeafSpec()));
    });
  }

  absl::StatusOr<Length> ComputeLength() const override {
    Length length = input().length();
    if (!length.indexed || length.count < 0) {
      return InvalidArgument("equal_steps can fill up only a finite, indexed dataset");
    }
    length.count = std::max(length.count, setting(0));
    return length;
  }

  absl::StatusOr<Value> ComputeSpec() const override {
    SW_ASSIGN_OR_RETURN(const Value specs, input().Describe());
    return MapSpecs(specs, [](LeafSpec& spec) {
      if (spec.unknown_rank) return absl::OkStatus();
      if (spec.shape.empty()) return InvalidArgument("equal_steps needs batches, not scalars");
      spec.shape[0] = kUnknownExtent;
      return absl::OkStatus();
    });
  }
};

}  // namespace

absl::StatusOr<StagePtr> NewPad(Recipe recipe) { return std::make_shared<Pad>(std::move(recipe)); }

}  // namespace shardwise::data
