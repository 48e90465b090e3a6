#include "cc/collective/group.h"

#include <cstring>
#include <string>
#include <vector>

#include "cc/base/testing.h"
#include "cc/collective/function_group.h"
#include "cc/collective/mesh_group.h"
#include "cc/collective/thread_group.h"

namespace shardwise {
namespace {

using GroupPtr = std::shared_ptr<Group>;

TEST(GroupTest, ExchangesMessagesOfAnyLength) {
  const auto message = [](int from, int to) { return std::string(from * to, char('a' + from)); };
  RunOnThreadGroup(3, [&](const GroupPtr& group) {
    const int me = group->rank();
    const std::string texts[] = {message(me, 0), message(me, 1), message(me, 2)};
    SW_ASSERT_OK_AND_ASSIGN(const auto got,
                            group->Exchange("swap", {texts[0], texts[1], texts[2]}));
    EXPECT_EQ(got, (std::vector<std::string>{message(0, me), message(1, me), message(2, me)}));
    SW_ASSERT_OK_AND_ASSIGN(const auto all, group->AllGather("gather", texts[1]));
    EXPECT_EQ(all, (std::vector<std::string>{"", "b", "cc"}));
  });
}

TEST(GroupTest, AllRanksGetTheLowestFailureAndCarryOn) {
  RunOnThreadGroup(4, [](const GroupPtr& group) {
    const absl::Status statuses[] = {absl::OkStatus(), absl::NotFoundError("no file"),
                                     absl::OkStatus(), absl::InternalError("other")};
    SW_EXPECT_ERROR(group->Agree("open", statuses[group->rank()]), kNotFound, "rank 1: no file");
    SW_EXPECT_OK(group->Agree("next"));
  });
}

TEST(GroupTest, RanksAtDifferentOperationsAreTold) {
  RunOnThreadGroup(3, [](const GroupPtr& group) {
    const absl::Status status =
        group->rank() == 2 ? group->AllGather("read", "data").status() : group->Agree("write");
    SW_EXPECT_ERROR(status, kInvalidArgument, "rank 0 is at \"write\" but rank 2 is at \"read\"");
    const absl::Status same_text =
        group->rank() == 2 ? group->AllGather("read", "data").status() : group->Agree("read");
    SW_EXPECT_ERROR(same_text, kInvalidArgument, "disagree");
    SW_EXPECT_OK(group->Agree("next"));
  });
}

TEST(GroupTest, AReservationKeepsOthersOut) {
  RunOnThreadGroup(1, [](const GroupPtr& group) {
    {
      Group::Reservation reservation(*group);
      SW_EXPECT_ERROR(group->Agree("relayout"), kFailedPrecondition, "outside replicate");
      const std::lock_guard<Group::Reservation> use(reservation);
      SW_EXPECT_OK(group->Agree("round"));
    }
    SW_EXPECT_OK(group->Agree("relayout"));
  });
}

GroupPtr LoneGroup(const std::function<absl::Status(const Tensor&, const Tensor&)>& engine) {
  const auto body = [engine](const Scope&, const Value& args) -> absl::StatusOr<Value> {
    SW_RETURN_IF_ERROR(engine(args.items()[0].tensor(), args.items()[1].tensor()));
    return Value();
  };
  return GroupFromFunction(0, 1, Function::Create(body)).value();
}

TEST(FunctionGroupTest, MovesBytesThroughTheFunction) {
  const GroupPtr group = LoneGroup([](const Tensor& receive, const Tensor& send) {
    std::memcpy(receive.data(), send.data(), send.num_bytes());
    return absl::OkStatus();
  });
  EXPECT_EQ(group->AllGather("echo", "hello").value(), std::vector<std::string>{"hello"});
}

TEST(FunctionGroupTest, AFailureOfTheEngineIsFinal) {
  int calls = 0;
  const GroupPtr group = LoneGroup([&](const Tensor&, const Tensor&) {
    ++calls;
    return absl::UnavailableError("cable");
  });
  SW_EXPECT_ERROR(group->Agree("first"), kUnavailable, "all-to-all failed: cable");
  SW_EXPECT_ERROR(group->Agree("second"), kUnavailable, "cable");
  EXPECT_EQ(calls, 1);
}

TEST(FunctionGroupTest, AnEngineThatDeliversNothingIsCaught) {
  const GroupPtr group = LoneGroup([](const Tensor& receive, const Tensor&) {
    std::memset(receive.data(), 0, receive.num_bytes());
    return absl::OkStatus();
  });
  SW_EXPECT_ERROR(group->Agree("first"), kDataLoss, "did not bring rank 0");
}

TEST(MeshOnGroupTest, GivesEachListedRankARunOfPositions) {
  RunOnThreadGroup(3, [](const GroupPtr& group) {
    const Mesh whole = Mesh::Create({{"x", 2}, {"y", 2}}).value();
    SW_ASSERT_OK_AND_ASSIGN(const Mesh mesh, MeshOnGroup(whole, group, {2, 0}));
    const std::vector<int64_t> expected[] = {{2, 3}, {}, {0, 1}};
    EXPECT_EQ(mesh.local_positions(), absl::MakeConstSpan(expected[group->rank()]));
    EXPECT_EQ(GroupOf(mesh), group);
    EXPECT_EQ(RankOfPosition(mesh, 1), 2);
    EXPECT_EQ(RankOfPosition(mesh, 2), 0);
    EXPECT_NE(mesh, MeshOnGroup(whole, group, {0, 2}).value());
    EXPECT_EQ(DescribeForRanks(Layout::FromSpecs({"y"}, mesh).value()),
              "sharding_specs:y, mesh:x=2,y=2 on ranks 2,0");

    SW_EXPECT_ERROR(MeshOnGroup(whole, group), kInvalidArgument, "equally by 3 ranks");
    SW_EXPECT_ERROR(MeshOnGroup(whole, group, {1, 1}), kInvalidArgument, "twice");
    SW_EXPECT_ERROR(MeshOnGroup(whole, group, {3}), kInvalidArgument, "no rank 3");
  });
}

}  // namespace
}  // namespace shardwise
