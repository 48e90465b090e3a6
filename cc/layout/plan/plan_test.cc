// What the C ABI cannot reach. The property tests are in tests/python/layout.

#include "cc/layout/plan/plan.h"

#include <memory>
#include <utility>
#include <vector>

#include "cc/base/testing.h"
#include "cc/base/value.h"
#include "cc/layout/text/notation.h"

namespace shardwise {
namespace {

Layout Parse(absl::string_view mesh, absl::string_view spec) {
  return ParseLayout(spec, ParseMesh(mesh).value()).value();
}

TEST(PlanTest, ValidationCatchesEachKindOfWrongTransfer) {
  SW_ASSERT_OK_AND_ASSIGN(const ReshardPlan plan,
                          ReshardPlan::Create({4, 6}, Parse("x=2", "x,-"), Parse("x=3", "-,x")));
  SW_ASSERT_OK_AND_ASSIGN(const std::vector<Transfer> right, plan.Incoming(1));
  SW_EXPECT_OK(plan.ValidateIncoming(1, right));

  using Damage = void (*)(std::vector<Transfer>&);
  const std::pair<Damage, const char*> damages[] = {
      {[](auto& list) { list.pop_back(); }, "no box holds element [2,0]"},
      {[](auto& list) { list.push_back(list[0]); }, "repeats"},
      {[](auto& list) { list[0].source = 1; }, "its source does not hold"},
      {[](auto& list) { list[0].source = 2; }, "not in the mesh"},
      {[](auto& list) { list[0].target = 2; }, "for target 2"},
      {[](auto& list) { ++list[0].source_offset[1]; }, "its source does not hold"},
      {[](auto& list) { ++list[1].target_offset[0]; }, "its target does not hold"},
      {[](auto& list) { --list[0].extents[1]; }, "no box holds element [0,1]"},
      {[](auto& list) { list[0].extents.pop_back(); }, "rank 2"},
      {[](auto& list) { list[0].op = PartialOp::kSum; }, "copied first"},
      {[](auto& list) { --list.emplace_back(list[0]).extents[0]; }, "two different boxes"},
  };
  for (const auto& [damage, message] : damages) {
    std::vector<Transfer> wrong = right;
    damage(wrong);
    SW_EXPECT_ERROR(plan.ValidateIncoming(1, wrong), kInvalidArgument, message);
  }
}

TEST(PlanTest, ValidationCatchesAMissingTerm) {
  SW_ASSERT_OK_AND_ASSIGN(const ReshardPlan plan,
                          ReshardPlan::Create({4}, Parse("x=3", "-;sum:x"), Layout::Whole()));
  SW_ASSERT_OK_AND_ASSIGN(std::vector<Transfer> transfers, plan.Incoming(0));
  transfers.pop_back();
  SW_EXPECT_ERROR(plan.ValidateIncoming(0, transfers), kInvalidArgument, "2 of its 3 terms");
}

TEST(PlanTest, AVisitorsErrorStopsTheWalk) {
  SW_ASSERT_OK_AND_ASSIGN(const ReshardPlan plan,
                          ReshardPlan::Create({8}, Layout::Whole(), Parse("x=4", "x")));
  int visits = 0;
  const auto fail = [&](const Transfer&) { return absl::AbortedError(absl::StrCat(++visits)); };
  SW_EXPECT_ERROR(plan.ForEachTransfer(fail), kAborted, "1");
  SW_EXPECT_ERROR(plan.ForEachOutgoing(0, fail), kAborted, "2");
}

TEST(PlanTest, RememberedPlansAreToldApartByShape) {
  const Layout layout = Parse("x=2", "x");
  for (const int64_t extent : {4, 8, 4}) {
    SW_ASSERT_OK_AND_ASSIGN(const ReshardPlan plan, ReshardPlan::Create({extent}, layout, layout));
    EXPECT_EQ(plan.TargetShape(1), Shape{extent / 2});
  }
  SW_EXPECT_ERROR(ReshardPlan::Create({3}, layout, layout), kInvalidArgument, "size 3");
}

TEST(PlanTest, ARememberedPlanDoesNotKeepItsGroupAlive) {
  struct FakeGroup : Object {
    const char* type_name() const override { return "group"; }
  };
  const auto group = std::make_shared<FakeGroup>();
  {
    const Layout layout = ParseLayout("x", ParseMesh("x=2")->WithGroup(group)).value();
    SW_ASSERT_OK_AND_ASSIGN(const ReshardPlan plan, ReshardPlan::Create({4}, layout, layout));
    EXPECT_EQ(plan.source().mesh().group(), group);
  }
  EXPECT_EQ(group.use_count(), 1);
}

}  // namespace
}  // namespace shardwise
