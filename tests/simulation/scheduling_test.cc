#include <algorithm>
#include <utility>

#include "tests/simulation/world.h"

namespace shardwise {
namespace {

using Body = absl::StatusOr<Value>;

// Sleeps for its argument, in milliseconds, and returns its worker's name.
std::shared_ptr<Function> Nap(World& world) {
  return World::Define([&](const Scope& scope, const Value& args) {
    world.Sleep(absl::Milliseconds(args.items()[0].int_value()));
    return Value::String(WorkerOf(scope));
  });
}

Value Big() { return Value(Tensor::Zeros(DType::kUint8, {1 << 20}).value()); }

// Large results stay on the workers of this world.
WorldOptions WithNoRoomForResults(int workers) {
  WorldOptions options{workers, 0};
  options.coordinator.max_unfetched_bytes = 1000;
  return options;
}

TEST(Scheduling, OneWorkerRunsInOrderAndInBatches) {
  World world({1, 0});
  std::vector<int64_t> order;
  const auto note = World::Define([&](const Scope&, const Value& args) {
    order.push_back(args.items()[0].int_value());
    return Value();
  });
  for (int i = 0; i < 5000; ++i) world.Schedule(note, {Value::Int(i)});
  EXPECT_FALSE(world->Done().value());
  SW_ASSERT_OK(world->Join());
  ASSERT_EQ(order.size(), 5000);
  EXPECT_TRUE(std::is_sorted(order.begin(), order.end()));
  EXPECT_LT(world.network().messages(), 500);
}

TEST(Scheduling, TasksBehindASlowOneAreTakenBack) {
  World world({2, 0});
  const auto nap = Nap(world);
  for (int i = 0; i < 200; ++i) world.Schedule(nap, {Value::Int(0)});
  const auto slow = world.Schedule(nap, {Value::Int(5000)});
  std::vector<Value> quick;
  for (int i = 0; i < 200; ++i) quick.emplace_back(world.Schedule(nap, {Value::Int(0)}));
  world.Sleep(absl::Milliseconds(200));
  EXPECT_TRUE(Fetch(Value::List(quick), absl::ZeroDuration()).value().has_value());
  EXPECT_EQ(slow->state(), RemoteValue::State::kNotReady);
  EXPECT_GT(world.Counter("taken_back"), 0);
  EXPECT_EQ(world.Counter("retries"), 0);
}

TEST(Scheduling, TheQueueIsBounded) {
  WorldOptions options{1, 0};
  options.coordinator.max_queued = 3;
  World world(options);
  const auto nap = Nap(world);
  const Value args = Value::Tuple({Value::Int(1000)});
  for (int i = 0; i < 4; ++i) SW_ASSERT_OK(world->Schedule(nap, args));
  EXPECT_EQ(world->Schedule(nap, args, {}, absl::Milliseconds(500)).value(), nullptr);
  EXPECT_NE(world->Schedule(nap, args).value(), nullptr);
  EXPECT_EQ(world.Counter("scheduled"), 5);
}

TEST(Scheduling, AnErrorCancelsTheRestAndIsReportedOnce) {
  World world;
  const auto total = world.Zeros({});
  bool returned = false;
  const auto slow = World::Define([&](const Scope& scope, const Value& args) -> Body {
    SW_RETURN_IF_ERROR(Add(scope, args.items()[0], Scalar(1)));
    world.Sleep(absl::Seconds(3));
    returned = DescribeCurrentTask(scope).Find("cancelled")->bool_value();
    return Value();
  });
  const auto fail = World::Define([&](const Scope& scope, const Value& args) -> Body {
    SW_RETURN_IF_ERROR(Add(scope, args.items()[0], Scalar(10)));
    return absl::InternalError("on purpose");
  });
  SW_ASSERT_OK(world->WaitFor(rpc::Role::kWorker));
  const auto running = world.Schedule(slow, {Value(total)});
  const auto failed = world.Schedule(fail, {Value(total)});
  const auto other = world.Schedule(Echo(), {Value::Int(4)});
  for (int i = 0; i < 3; ++i) world.Schedule(slow, {Value(total)});
  const auto queued = world.Schedule(Echo(), {Value::Int(5)});
  SW_EXPECT_ERROR(failed->Wait(), kInternal, "on purpose");
  EXPECT_EQ(Result(other)->int_value(), 4);

  SW_EXPECT_ERROR(world->Done(), kInternal, "on purpose");
  EXPECT_TRUE(returned);
  SW_EXPECT_ERROR(running->Wait(), kCancelled, "");
  SW_EXPECT_ERROR(queued->Wait(), kCancelled, "");
  EXPECT_TRUE(world->Join().value());
  EXPECT_EQ(Read(total)[0], 0);
  EXPECT_EQ(Result(world.Schedule(Echo(), {Value::Int(6)}))->int_value(), 6);
}

TEST(Scheduling, AKillerIsGivenUpAndItsNeighboursAreNot) {
  World world({2, 0});
  int kills = 0;
  const auto killer = World::Define([&](const Scope& scope, const Value&) {
    ++kills;
    world.Restart(WorkerOf(scope));
    return Value();
  });
  std::vector<Value> neighbours;
  std::shared_ptr<RemoteValue> guilty;
  const auto echo = Echo();
  for (int i = 0; i < 400; ++i) {
    if (i == 200) guilty = world.Schedule(killer);
    neighbours.emplace_back(world.Schedule(echo, {Value::Int(i)}));
  }
  SW_EXPECT_ERROR(guilty->Wait(), kAborted, "its worker died while running it 4 times");
  EXPECT_EQ(kills, 5);  // The first time, it had company.
  SW_EXPECT_OK(Fetch(Value::List(neighbours)));
}

TEST(Scheduling, ABrokenStreamIsNotTheFunctionsFault) {
  World world({1, 0});
  int runs = 0;
  int cut = 0;
  world.network().SetJudge([&](auto&&...) {
    return runs > cut && ++cut < 10 ? rpc::Network::Fate::kBreak : rpc::Network::Fate::kDeliver;
  });
  EXPECT_EQ(Result(world.Schedule(World::Define([&](auto&&...) {
              return Value::Int(++runs);
            })))->int_value(),
            10);
}

TEST(Scheduling, AFunctionThatBreaksEveryStreamIsGivenUp) {
  World world({1, 0});
  int runs = 0;
  int cut = 0;
  world.network().SetJudge([&](auto&&...) {
    return std::exchange(cut, runs) < runs ? rpc::Network::Fate::kBreak
                                           : rpc::Network::Fate::kDeliver;
  });
  world.Schedule(World::Define([&](auto&&...) { return Value::Int(++runs); }));
  SW_EXPECT_ERROR(world->Join(absl::Seconds(10)), kAborted, "keeps breaking");
}

TEST(Scheduling, WithNoWorkerWorkWaitsAndIsThenReported) {
  World world({0, 0});
  const auto early = world.Schedule(Echo(), {Value::Int(1)});
  EXPECT_FALSE(world->Join(absl::Seconds(50)).value());
  world.Start("worker:0");
  EXPECT_EQ(Result(early)->int_value(), 1);

  world.Kill("worker:0");
  const auto late = world.Schedule(Echo(), {Value::Int(2)});
  SW_EXPECT_ERROR(world->Join(), kUnavailable, "no worker came within 1m: worker:0");
  SW_EXPECT_ERROR(late->Wait(), kUnavailable, "worker:0");
  SW_EXPECT_ERROR(world->WaitFor(rpc::Role::kWorker), kUnavailable, "worker:0");
}

TEST(Scheduling, ALargeResultStaysUntilFetchedOrReleased) {
  World world(WithNoRoomForResults(1));
  const auto big = World::Define([](auto&&...) { return Big(); });
  auto dropped = world.Schedule(big);
  const auto fetched = world.Schedule(big);
  SW_ASSERT_OK(world->Join());
  EXPECT_EQ(world.network().payload_bytes(), 0);
  EXPECT_EQ(world.Counter("worker:0", "results"), 2);
  dropped.reset();
  EXPECT_EQ(Result(fetched)->tensor().data(), Result(fetched)->tensor().data());
  EXPECT_EQ(world.network().payload_bytes(), 1 << 20);
  world.Sleep(absl::Seconds(1));
  EXPECT_EQ(world.Counter("worker:0", "results"), 0);
}

TEST(Scheduling, ALargeResultOutlivesAFreezeButNotADeath) {
  World world(WithNoRoomForResults(1));
  int runs = 0;
  const auto big = World::Define([&](auto&&...) { return ++runs, Big(); });
  const auto first = world.Schedule(big);
  const auto second = world.Schedule(big);
  SW_ASSERT_OK(world->Join());
  world.Freeze("worker:0", true);
  SW_EXPECT_ERROR(first->Get(), kDataLoss, "cannot be reached");
  world.Freeze("worker:0", false);
  SW_ASSERT_OK(world->WaitFor(rpc::Role::kWorker));
  SW_EXPECT_OK(first->Get());
  world.Restart("worker:0");
  SW_EXPECT_ERROR(second->Get(), kDataLoss, "worker:0, which has restarted");
  EXPECT_EQ(runs, 2);
}

TEST(Scheduling, ADrainedWorkerFinishesAndHandsOver) {
  World world(WithNoRoomForResults(2));
  std::vector<Value> results;
  const auto big =
      World::Define([&](auto&&...) { return world.Sleep(absl::Milliseconds(2)), Big(); });
  for (int i = 0; i < 20; ++i) results.emplace_back(world.Schedule(big));
  world.Sleep(absl::Milliseconds(10));
  world.server("worker:0").Drain();
  SW_ASSERT_OK(world->Join());
  EXPECT_TRUE(world.server("worker:0").stopped());
  SW_EXPECT_OK(Fetch(Value::List(results)));
  EXPECT_EQ(world.Counter("retries"), 0);
}

TEST(Scheduling, AFunctionWithAPayloadIsSentOnceAndFreed) {
  World world({1, 0});
  int loads = 0;
  const auto loader = World::Define([&](auto&&...) { return ++loads, Value(Echo()); });
  auto function = Function::FromRef({loader->name(), Big()});
  for (int i = 0; i < 50; ++i) world.Schedule(function, {Value::Int(i)});
  SW_ASSERT_OK(world->Join());
  EXPECT_EQ(loads, 1);
  EXPECT_EQ(world.network().payload_bytes(), 1 << 20);
  function.reset();
  world.Sleep(absl::Seconds(2));
  EXPECT_EQ(world.Counter("worker:0", "functions"), 0);
}

TEST(Scheduling, AMapOfALargeFunctionStillTravelsInBatches) {
  World world({1, 0});
  const auto loader = World::Define([](auto&&...) { return Value(Echo()); });
  const auto numbers =
      PerWorkerValues::FromDataset(world.coordinator(), *Dataset::Range(0, 5000), {true}).value();
  SW_ASSERT_OK(world->Map(Function::FromRef({loader->name(), Big()}), *numbers));
  SW_ASSERT_OK(world->Join());
  EXPECT_LT(world.network().messages(), 500);
}

TEST(Scheduling, ARetiredWorkerStartsNothingNew) {
  World world({2, 0});
  const auto nap = Nap(world);
  SW_ASSERT_OK(world->WaitFor(rpc::Role::kWorker));
  world.cluster()->Retire("worker:0");
  std::vector<std::shared_ptr<RemoteValue>> names;
  for (int i = 0; i < 10; ++i) names.push_back(world.Schedule(nap, {Value::Int(1)}));
  for (const auto& name : names) EXPECT_EQ(Result(name)->data(), "worker:1");
  EXPECT_EQ(world.Counter("retries"), 0);
}

TEST(Scheduling, AServerInTheWrongRoleIsReportedAtOnce) {
  World world({0, 1});
  const auto cluster = std::make_shared<rpc::Cluster>(world.cluster()->transport());
  cluster->Set({rpc::Role::kWorker, "worker:0", world.server("ps:0").address()});
  const auto confused = ClusterCoordinator::Create(cluster, {}, world.clock()).value();
  SW_ASSERT_OK(confused->Schedule(Echo()));
  SW_EXPECT_ERROR(confused->Join(absl::Seconds(1)), kFailedPrecondition, "not a worker");
}

}  // namespace
}  // namespace shardwise
