#include "cc/collective/rendezvous.h"

#include <algorithm>
#include <random>
#include <thread>
#include <vector>

#include "cc/base/testing.h"
#include "cc/collective/execute.h"
#include "cc/collective/mesh_group.h"
#include "cc/collective/thread_group.h"

namespace shardwise {
namespace {

using Kind = CollectiveKind;
using Floats = std::vector<float>;
using GroupPtr = std::shared_ptr<Group>;

constexpr absl::Duration kNow = absl::ZeroDuration();
constexpr absl::Duration kEver = absl::InfiniteDuration();

Mesh Grid() { return Mesh::Create({{"x", 2}, {"y", 3}}).value(); }

Tensor Scalar(float value) { return MakeTensor<float>({}, {value}); }

// Magnitudes differ so much that any other order of addition gives other bits.
Floats Noise(int64_t position, int64_t count) {
  std::mt19937 random(position);
  Floats values(count);
  for (float& value : values)
    value = float(random() % 2001 - 1000.0) * float(1 << random() % 20) / 7;
  return values;
}

// The members for each choice of dimensions on Grid(), written out.
std::vector<int64_t> NaiveMembers(const std::vector<std::string>& dims, int64_t p) {
  if (dims == std::vector<std::string>{"x"}) return {p % 3, p % 3 + 3};
  if (dims == std::vector<std::string>{"y"}) return {p / 3 * 3, p / 3 * 3 + 1, p / 3 * 3 + 2};
  if (dims == std::vector<std::string>{"y", "x"}) return {0, 3, 1, 4, 2, 5};
  return {0, 1, 2, 3, 4, 5};
}

// What position `p` should get when each contributes Noise of `count` elements.
Floats Naive(const Collective& collective, int64_t p, int64_t count) {
  const std::vector<int64_t> members = NaiveMembers(collective.dims, p);
  const Kind kind = collective.kind;
  if (kind == Kind::kBroadcast) return Noise(members[collective.root], count);
  const bool splits = kind == Kind::kReduceScatter || kind == Kind::kAllToAll;
  const int64_t length = splits ? count / int64_t(members.size()) : count;
  const int64_t member = std::find(members.begin(), members.end(), p) - members.begin();
  Floats result;
  for (const int64_t other : members) {
    const Floats input = Noise(other, count);
    const float* part = input.data() + (splits ? member * length : 0);
    if (result.empty() || kind == Kind::kAllGather || kind == Kind::kAllToAll) {
      result.insert(result.end(), part, part + length);
    } else {
      for (int64_t i = 0; i < length; ++i) result[i] += part[i];
    }
  }
  return result;
}

// Drives all local replicas from this thread, last first, through one collective.
void Check(Rendezvous& meet, const Collective& collective, int64_t count) {
  const absl::Span<const int64_t> positions = meet.mesh().local_positions();
  for (auto p = positions.rbegin(); p != positions.rend(); ++p) {
    SW_ASSERT_OK(meet.Start(*p, collective, MakeTensor<float>({count}, Noise(*p, count))));
  }
  for (const int64_t p : positions) {
    SW_ASSERT_OK_AND_ASSIGN(const std::optional<Tensor> result, meet.Wait(p, kEver));
    EXPECT_EQ(ValuesOf<float>(result.value_or(Tensor())), Naive(collective, p, count))
        << "kind " << int(collective.kind) << " at " << p;
  }
}

void CheckEverything(const Mesh& mesh) {
  SW_ASSERT_OK_AND_ASSIGN(const auto meet, Rendezvous::Create(mesh));
  for (const std::vector<std::string>& dims :
       std::vector<std::vector<std::string>>{{}, {"x"}, {"y"}, {"y", "x"}}) {
    for (const Kind kind : {Kind::kAllReduce, Kind::kAllGather, Kind::kReduceScatter,
                            Kind::kAllToAll, Kind::kBroadcast}) {
      Check(*meet, {kind, dims, Reduction::kSum, 0, 0, /*root=*/1}, 12);
      Check(*meet, {kind, dims}, 0);
    }
  }
  Check(*meet, {Kind::kAllReduce, {"x"}}, kLargeAllReduceBytes / 4 + 1);
  for (const int64_t p : mesh.local_positions()) SW_EXPECT_OK(meet->Finish(p, absl::OkStatus()));
  SW_ASSERT_OK_AND_ASSIGN(const bool done, meet->Join(kEver));
  EXPECT_TRUE(done);
}

TEST(RendezvousTest, OneThreadDrivesEveryCollective) { CheckEverything(Grid()); }

TEST(RendezvousTest, RanksGetTheBitsOfOneProcess) {
  for (const std::vector<int>& ranks : std::vector<std::vector<int>>{{}, {4, 1}, {5, 0, 2}, {3}}) {
    RunOnThreadGroup(6, [&](const GroupPtr& group) {
      CheckEverything(MeshOnGroup(Grid(), group, ranks).value());
    });
  }
}

TEST(RendezvousTest, PollingSaysWhatIsPending) {
  const auto meet = Rendezvous::Create(Mesh::Create({{"x", 2}}).value()).value();
  SW_EXPECT_ERROR(meet->Wait(0, kNow), kFailedPrecondition, "started no collective");
  SW_ASSERT_OK(meet->Start(0, {Kind::kBarrier}, {}));
  EXPECT_FALSE(meet->Wait(0, kNow).value().has_value());
  EXPECT_FALSE(meet->Join(absl::Milliseconds(1)).value());
  SW_EXPECT_ERROR(meet->Start(0, {Kind::kBarrier}, {}), kFailedPrecondition, "not yet taken");
  SW_ASSERT_OK(meet->Start(1, {Kind::kBarrier}, {}));
  EXPECT_TRUE(meet->Wait(0, kNow).value().has_value());
}

TEST(RendezvousTest, BadArgumentsDisturbNoOne) {
  const auto meet = Rendezvous::Create(Grid()).value();
  const Tensor four = MakeTensor<float>({4}, {1, 2, 3, 4});
  const auto start = [&](const Collective& c, const Tensor& t) { return meet->Start(0, c, t); };
  SW_EXPECT_ERROR(start({Kind::kAllReduce, {"z"}}, four), kInvalidArgument, "no dimension \"z\"");
  SW_EXPECT_ERROR(start({Kind::kAllReduce, {"x", "x"}}, four), kInvalidArgument, "twice");
  SW_EXPECT_ERROR(start({Kind::kAllReduce}, {}), kInvalidArgument, "input array is required");
  SW_EXPECT_ERROR(start({Kind::kAllReduce, {}, Reduction(9)}, four), kInvalidArgument, "");
  SW_EXPECT_ERROR(start({Kind::kReduceScatter, {"y"}}, four), kInvalidArgument, "3 equal parts");
  SW_EXPECT_ERROR(start({Kind::kAllToAll}, Scalar(1)), kInvalidArgument, "no axis 0");
  SW_EXPECT_ERROR(start({Kind::kBroadcast, {"x"}, Reduction::kSum, 0, 0, 2}, four),
                  kInvalidArgument, "root 2");
  SW_EXPECT_ERROR(start({Kind(0)}, four), kInvalidArgument, "unknown kind");
  Check(*meet, {Kind::kAllReduce}, 3);
}

// Runs `body` for each position of a 2x2 mesh, on threads, first in one process and then on 2 and 4
// ranks. Every rank must end with `code` and `text`.
void ExpectRunToFail(const std::function<absl::Status(Rendezvous&, int64_t)>& body,
                     absl::StatusCode code, const std::string& text) {
  const auto run = [&](const Mesh& mesh) {
    const auto meet = Rendezvous::Create(mesh, Rendezvous::Exchanges::kOnCreatingThread).value();
    std::vector<std::thread> threads;
    for (const int64_t p : mesh.local_positions()) {
      threads.emplace_back([&, p] { SW_EXPECT_OK(meet->Finish(p, body(*meet, p))); });
    }
    EXPECT_TRUE(HasCode(meet->Join(kEver).status(), code, text));
    for (std::thread& thread : threads) thread.join();
  };
  const Mesh mesh = Mesh::Create({{"x", 2}, {"y", 2}}).value();
  run(mesh);
  for (const int size : {2, 4}) {
    RunOnThreadGroup(size, [&](const GroupPtr& group) {
      run(MeshOnGroup(mesh, group).value());
      SW_EXPECT_OK(group->Agree("the group is still in step"));
    });
  }
}

absl::Status Meet(Rendezvous& meet, int64_t p, const Collective& collective, Tensor input = {}) {
  SW_RETURN_IF_ERROR(meet.Start(p, collective, std::move(input)));
  return meet.Wait(p, kEver).status();
}

TEST(RendezvousTest, AFailureIsNamedToTheOthersAndKeepsItsCode) {
  ExpectRunToFail(
      [](Rendezvous& meet, int64_t p) {
        if (p == 3) return absl::NotFoundError("no such row");
        absl::Status status = Meet(meet, p, {Kind::kBarrier});
        SW_EXPECT_ERROR(status, kAborted, "replica 3 (x=1, y=1");
        return status;
      },
      absl::StatusCode::kNotFound, "): no such row");
}

TEST(RendezvousTest, AnEarlyReturnIsNamed) {
  ExpectRunToFail(
      [](Rendezvous& meet, int64_t p) {
        if (p == 2) return absl::OkStatus();
        absl::Status status = Meet(meet, p, {Kind::kBarrier});
        SW_EXPECT_ERROR(status, kFailedPrecondition, "replica 2 (x=1, y=0");
        return status;
      },
      absl::StatusCode::kFailedPrecondition, "returned without joining the barrier over x,y");
}

TEST(RendezvousTest, ADifferentCollectiveIsNamed) {
  ExpectRunToFail(
      [](Rendezvous& meet, int64_t p) {
        return Meet(meet, p, {p == 1 ? Kind::kAllGather : Kind::kAllReduce}, Scalar(1));
      },
      absl::StatusCode::kInvalidArgument, "called all_gather(concat axis 0) of float32[1]");
}

TEST(RendezvousTest, ADifferentShapeIsNamed) {
  ExpectRunToFail(
      [](Rendezvous& meet, int64_t p) {
        return Meet(meet, p, {Kind::kAllReduce}, p == 1 ? Scalar(1).Reshape({1}) : Scalar(1));
      },
      absl::StatusCode::kInvalidArgument, "called all_reduce(sum) of float32[1]");
}

TEST(RendezvousTest, WaitingInARingIsNamed) {
  ExpectRunToFail(
      [](Rendezvous& meet, int64_t p) {
        return Meet(meet, p, {Kind::kBarrier, {p == 0 || p == 3 ? "x" : "y"}});
      },
      absl::StatusCode::kInvalidArgument, "which called barrier over y");
}

TEST(RendezvousTest, SubgroupsMayRunDifferentNumbersOfCollectives) {
  ExpectRunToFail(
      [](Rendezvous& meet, int64_t p) {
        for (int64_t i = 0; i < 5 * (p % 2); ++i) {
          SW_RETURN_IF_ERROR(Meet(meet, p, {Kind::kAllReduce, {"x"}}, Scalar(1)));
        }
        SW_RETURN_IF_ERROR(Meet(meet, p, {Kind::kBarrier}));
        return p == 0 ? absl::UnknownError("reached the end") : absl::OkStatus();
      },
      absl::StatusCode::kUnknown, "reached the end");
}

TEST(RendezvousTest, CancellingReachesEveryRank) {
  ExpectRunToFail(
      [](Rendezvous& meet, int64_t p) {
        if (p == 0) meet.Cancel(absl::CancelledError("enough"));
        return Meet(meet, p, {Kind::kBarrier});
      },
      absl::StatusCode::kCancelled, "enough");
}

TEST(RendezvousTest, TheCreatingThreadExchangesWhileItWaitsAsAReplica) {
  RunOnThreadGroup(2, [](const GroupPtr& group) {
    const Mesh mesh = MeshOnGroup(Mesh::Create({{"x", 4}}).value(), group).value();
    const auto meet = Rendezvous::Create(mesh, Rendezvous::Exchanges::kOnCreatingThread).value();
    const auto replica = [&](int64_t p) {
      for (int i = 0; i < 50; ++i) SW_EXPECT_OK(Meet(*meet, p, {Kind::kBarrier}));
      SW_EXPECT_OK(meet->Finish(p, absl::OkStatus()));
    };
    std::thread other(replica, mesh.local_positions()[1]);
    replica(mesh.local_positions()[0]);
    SW_EXPECT_OK(meet->Join(kEver));
    other.join();
  });
}

TEST(RendezvousTest, RanksWithDifferentMeshesAreRefused) {
  RunOnThreadGroup(2, [](const GroupPtr& group) {
    const Mesh mesh = Mesh::Create({{"x", 2 + 2 * group->rank()}}).value();
    SW_EXPECT_ERROR(Rendezvous::Create(MeshOnGroup(mesh, group).value()), kInvalidArgument,
                    "rank 1 is at \"replicate over x=4 on ranks 0,1\"");
  });
}

}  // namespace
}  // namespace shardwise
