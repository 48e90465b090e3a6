// Past a budget the caller waits or is refused, and the servers keep their data.

#include <tuple>

#include "cc/device/slice.h"
#include "tests/simulation/world.h"

namespace shardwise {
namespace {

using Body = absl::StatusOr<Value>;
using Numbers = std::vector<int64_t>;

constexpr int64_t kMiB = int64_t{1} << 20;

Value Mebibyte() { return Value(Tensor::Zeros(DType::kUint8, {kMiB}).value()); }

std::shared_ptr<Function> WriteForEver() {
  return World::Define([](const Scope& scope, const Value& args) -> Body {
    const Tensor ones = Tensor::Zeros(DType::kInt64, {1 << 14}).value();
    for (;;) {
      SW_RETURN_IF_ERROR(Add(scope, args.items()[0], ones));
      SW_RETURN_IF_ERROR(Add(scope, args.items()[0], Scalar(1)));
    }
  });
}

TEST(Budgets, QueuedArgumentsMakeSchedulingWait) {
  WorldOptions options{1, 0};
  options.coordinator.max_queued_bytes = 3 * kMiB + 1000;
  World world(options);
  const auto nap = World::Define([&](auto&&...) { return world.Sleep(absl::Seconds(1)), Value(); });
  const Value args = Value::Tuple({Mebibyte()});
  int accepted = 0;
  while (accepted < 10 && world->Schedule(nap, args, {}, absl::Milliseconds(1)).value()) ++accepted;
  EXPECT_LE(accepted, 4);
  EXPECT_GE(world.Counter("queued_bytes"), 3 * kMiB);
  EXPECT_NE(world->Schedule(nap, args).value(), nullptr);
  SW_ASSERT_OK(world->Join());

  // One that is over the budget by itself still runs.
  world.Schedule(nap, std::vector<Value>(5, Mebibyte()));
  SW_ASSERT_OK(world->Join());
  EXPECT_EQ(world.Counter("queued_bytes"), 0);
}

TEST(Budgets, AFunctionThatNeverStopsWritingIsStopped) {
  for (const auto& [staged, memory, way_out] :
       {std::tuple(kMiB, 64 * kMiB, "raise max_staged_bytes"),
        std::tuple(1024 * kMiB, 4 * kMiB, "raise --memory")}) {
    WorldOptions options{1, 1};
    options.coordinator.max_staged_bytes = staged;
    options.server_memory = memory;
    World world(options);
    const auto table = world.Zeros({1 << 14});
    world.Schedule(WriteForEver(), {Value(table)});
    SW_EXPECT_ERROR(world->Join(), kResourceExhausted, way_out);
    world.Schedule(Increment(), {Value(table)});
    SW_ASSERT_OK(world->Join());
    EXPECT_EQ(Read(table), Numbers(1 << 14, 1));
    EXPECT_EQ(world.Counter("ps:0", "memory_used"), 8 << 14);
  }
}

TEST(Budgets, AFullServerRefusesShardsAndServesThoseThatItHas) {
  WorldOptions options{1, 1};
  options.server_memory = 16 * kMiB;
  World world(options);
  const auto create = [&] { return world->CreateVariable(Scope(), DType::kInt64, {1 << 16}, {}); };
  std::vector<std::shared_ptr<AbstractVariable>> variables;
  for (int i = 0; i < 28; ++i) variables.push_back(create().value());
  SW_EXPECT_ERROR(create(), kResourceExhausted, "ps:0: no room for a shard of 524288 bytes");
  world.Schedule(Increment(), {Value(variables[0])});
  SW_ASSERT_OK(world->Join());
  EXPECT_EQ(Read(variables[0]), Numbers(1 << 16, 1));
  variables.pop_back();
  SW_EXPECT_OK(create());
}

TEST(Budgets, TheCoordinatorsOwnWriteLandsOnAllShardsOrNone) {
  WorldOptions options{0, 2};
  options.server_memory = 8 * kMiB;
  World world(options);
  constexpr int64_t kRows = kMiB / 2;
  const auto table = world.Zeros({kRows}, {2});
  auto ballast = world.Zeros({9 * kMiB / 16}, {0, "ps:1"});
  const Tensor ones = MakeTensor<int64_t>({kRows}, Numbers(kRows, 1));
  SW_EXPECT_ERROR(Add(Scope(), Value(table), ones), kResourceExhausted, "ps:1");
  ballast = nullptr;
  world.Sleep(absl::Seconds(1));
  EXPECT_TRUE(Read(table) == Numbers(kRows, 0));
  SW_ASSERT_OK(Add(Scope(), Value(table), ones));
  EXPECT_TRUE(Read(table) == Numbers(kRows, 1));
}

TEST(Budgets, AStagedWriteThatIsSentAgainNeedsNoMoreRoom) {
  WorldOptions options{0, 1};
  options.server_memory = 5 * kMiB;
  World world(options);
  constexpr int64_t kRows = kMiB / 4;
  const auto table = world.Zeros({kRows});
  world.BreakNextMessage("ps:0", "coordinator");
  SW_ASSERT_OK(Add(Scope(), Value(table), MakeTensor<int64_t>({kRows}, Numbers(kRows, 1))));
  EXPECT_EQ(world.network().payload_bytes(), 4 * kMiB);
  EXPECT_TRUE(Read(table) == Numbers(kRows, 1));
}

TEST(Budgets, ASliceOfStagedRowsTakesNoCopyOfTheShard) {
  WorldOptions options{1, 1};
  options.server_memory = 10 * kMiB;
  World world(options);
  const auto table = world.Zeros({kMiB});
  const auto step = World::Define([](const Scope& scope, const Value& args) -> Body {
    AbstractVariable& mine = *args.items()[0].object<AbstractVariable>();
    SW_RETURN_IF_ERROR(
        mine.Write(scope, {OpCode::kScatterAdd, MakeTensor<int64_t>({1}, {6}), Scalar(2)}));
    SW_ASSIGN_OR_RETURN(Tensor slice, mine.Read(scope, {OpCode::kSliceRead, BoxIndices({5}, {3})}));
    return Value(std::move(slice));
  });
  SW_ASSERT_OK_AND_ASSIGN(const Value slice, Result(world.Schedule(step, {Value(table)})));
  EXPECT_EQ(ValuesOf<int64_t>(slice.tensor()), Numbers({0, 2, 0}));
}

TEST(Budgets, ResultsOutliveTheirWorkerUpToTheBudget) {
  WorldOptions options{1, 0};
  options.coordinator.max_unfetched_bytes = 2 * kMiB + 1000;
  World world(options);
  const auto big = World::Define([](auto&&...) { return Mebibyte(); });
  std::vector<std::shared_ptr<RemoteValue>> results;
  for (int i = 0; i < 3; ++i) results.push_back(world.Schedule(big));
  SW_ASSERT_OK(world->Join());
  world.Restart("worker:0");
  SW_EXPECT_OK(results[0]->Get());
  SW_EXPECT_OK(results[1]->Get());
  SW_EXPECT_ERROR(results[2]->Get(), kDataLoss, "max_unfetched_bytes");
  EXPECT_EQ(world.Counter("unfetched_bytes"), 0);
}

TEST(Budgets, AWorkerThatIsFullOfResultsSaysSo) {
  WorldOptions options{1, 0};
  options.coordinator.max_unfetched_bytes = 1;
  options.server_memory = 3 * kMiB;
  World world(options);
  const auto big = World::Define([](auto&&...) { return Mebibyte(); });
  std::vector<std::shared_ptr<RemoteValue>> results;
  for (int i = 0; i < 3; ++i) results.push_back(world.Schedule(big));
  SW_EXPECT_ERROR(world->Join(), kResourceExhausted, "fetch results or drop them");
  SW_EXPECT_OK(results[0]->Get());
  SW_EXPECT_OK(Result(world.Schedule(big)));
}

}  // namespace
}  // namespace shardwise
