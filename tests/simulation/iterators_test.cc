#include <algorithm>
#include <array>
#include <numeric>

#include "tests/simulation/world.h"

namespace shardwise {
namespace {

using Body = absl::StatusOr<Value>;
using Numbers = std::vector<int64_t>;
using State = RemoteValue::State;

Dataset Range(int64_t count) { return Dataset::Range(0, count).value(); }

Numbers UpTo(int64_t count) {
  Numbers numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

// Draws `count` elements, or with -1 all, and returns them as a list.
std::shared_ptr<Function> Draw(World& world, int count) {
  return World::Define([&world, count](const Scope& scope, const Value& args) -> Body {
    std::vector<Value> drawn;
    while (static_cast<int>(drawn.size()) != count) {
      Body element = args.items()[0].object<Iterator>()->Next(scope);
      if (count < 0 && absl::IsOutOfRange(element.status())) break;
      SW_ASSIGN_OR_RETURN(drawn.emplace_back(), std::move(element));
      world.Sleep(absl::Microseconds(300));
    }
    return Value::List(drawn);
  });
}

// What the successful ones of `steps` scheduled functions return, in the order scheduled.
Numbers Collect(World& world, const std::shared_ptr<Function>& function,
                const std::shared_ptr<Iterator>& iterator, int steps) {
  std::vector<std::shared_ptr<RemoteValue>> values(steps);
  for (auto& value : values) value = world.Schedule(function, {Value(iterator)});
  Numbers numbers;
  for (const auto& value : values) {
    for (const Value& leaf : Flatten(Result(value).value_or(Value::List({})))) {
      numbers.push_back(*leaf.tensor().as<int64_t>());
    }
  }
  return numbers;
}

Numbers Sorted(Numbers numbers) {
  std::sort(numbers.begin(), numbers.end());
  return numbers;
}

TEST(Iterators, OneWorkerDrawsInOrderAndResumesAfterARestart) {
  for (const bool shard : {false, true}) {
    World world({1, 0});
    const auto iterator = world.Iterate(Range(100), {shard});
    EXPECT_EQ(Collect(world, Draw(world, 3), iterator, 10), UpTo(30));
    world.Restart("worker:0");
    EXPECT_EQ(Collect(world, Draw(world, 1), iterator, 2), Numbers({30, 31}));
  }
}

TEST(Iterators, AFailedFunctionsDrawsComeBack) {
  World world({1, 0});
  const auto iterator = world.Iterate(Range(3), {true});
  EXPECT_EQ(Collect(world, Draw(world, 4), iterator, 1), Numbers());
  SW_EXPECT_ERROR(world->Join(), kOutOfRange, "");
  EXPECT_EQ(Collect(world, Draw(world, 3), iterator, 1), UpTo(3));
}

TEST(Iterators, WithoutShardEveryWorkerHasAll) {
  World world({2, 0});
  SW_ASSERT_OK(world->WaitFor(rpc::Role::kWorker));
  const auto iterator = world.Iterate(Range(3), {});
  EXPECT_EQ(Collect(world, Draw(world, -1), iterator, 2), Numbers({0, 1, 2, 0, 1, 2}));
}

TEST(Iterators, TheEndComesOnlyWhenEveryElementHasCounted) {
  for (uint64_t seed = 0; seed < 60; ++seed) {
    World world({3, 0, seed});
    const auto iterator = world.Iterate(Range(24), {true, 1 + static_cast<int>(seed % 4)});
    const int draws = std::array{1, 2, 3, -1, 1}[seed % 5];
    world.clock()->After(absl::Microseconds(150 * seed), [&] { world.Freeze("worker:1", true); });
    ASSERT_EQ(Sorted(Collect(world, Draw(world, draws), iterator, 40)), UpTo(24)) << seed;
    EXPECT_EQ(world->Join().status().code(),
              draws < 0 ? absl::StatusCode::kOk : absl::StatusCode::kOutOfRange);
    world.Sleep(absl::Seconds(1));
  }
}

TEST(Iterators, NStepsDrawTheFirstNElementsOfAnEndlessDataset) {
  for (uint64_t seed = 0; seed < 30; ++seed) {
    World world({3, 0, seed});
    const auto iterator = world.Iterate(Range(1'000'000), {true});
    ASSERT_EQ(Sorted(Collect(world, Draw(world, 1), iterator, 100)), UpTo(100)) << seed;
    EXPECT_EQ(world.Counter("retries"), 0);
  }
}

TEST(Iterators, ADepartedWorkersSlotKeepsUp) {
  World world({2, 0});
  const auto iterator = world.Iterate(Range(1'000'000), {true, 2});
  world.cluster()->Remove("worker:1");
  const Numbers drawn = Collect(world, Draw(world, 1), iterator, 400);
  EXPECT_GT(std::count_if(drawn.begin(), drawn.end(), [](int64_t n) { return n % 2 == 1; }), 150);
}

TEST(Iterators, AReplayThatDiffersIsAnError) {
  World world({1, 0});
  int64_t keep = 0;
  const auto fickle = World::Define([&](const Scope&, const Value& args) {
    return Value::Bool(*args.items()[0].tensor().as<int64_t>() % 2 == keep);
  });
  const auto iterator = world.Iterate(Range(20).Filter(fickle).value(), {true});
  EXPECT_EQ(Collect(world, Draw(world, 1), iterator, 3), Numbers({0, 2, 4}));
  keep = 1;
  world.Restart("worker:0");
  world.Schedule(Draw(world, 1), {Value(iterator)});
  SW_EXPECT_ERROR(world->Join(), kFailedPrecondition, "");
}

TEST(Iterators, UnevenFunctionsDoNotMakeWorkersReplay) {
  World world({2, 0});
  int passes = 0;
  const auto keep = World::Define([&](const Scope&, const Value& args) {
    if (*args.items()[0].tensor().as<int64_t>() == 0) ++passes;
    return Value::Bool(true);
  });
  const auto iterator = world.Iterate(Range(1000).Filter(keep).value(), {true});
  const auto step = World::Define([&](const Scope& scope, const Value& args) -> Body {
    SW_ASSIGN_OR_RETURN(Value element, args.items()[0].object<Iterator>()->Next(scope));
    if (*element.tensor().as<int64_t>() % 13 == 0) world.Sleep(absl::Milliseconds(8));
    return element;
  });
  for (int round = 0; round < 50; ++round) Collect(world, step, iterator, 20);
  EXPECT_EQ(passes, 2);
}

TEST(PerWorker, ADatasetReachesEachWorkerOnce) {
  World world({2, 0});
  const Tensor array = Tensor::Zeros(DType::kInt64, {1 << 17}).value();
  const auto iterator = world.Iterate(Dataset::FromTensors(Value(array)).value(), {true, 4});
  Collect(world, Draw(world, 1), iterator, 20);
  world.Freeze("worker:0", true);
  world.Sleep(absl::Seconds(20));
  world.Freeze("worker:0", false);
  SW_ASSERT_OK(world->WaitFor(rpc::Role::kWorker));
  Collect(world, Draw(world, 1), iterator, 20);
  EXPECT_EQ(world.network().payload_bytes(), 2 * array.num_bytes());
}

TEST(PerWorker, AValueIsAbortedRebuiltAndFreed) {
  World world({1, 0});
  int64_t builds = 0;
  auto values =
      PerWorkerValues::FromFunction(world.coordinator(),
                                    World::Define([&](auto&&...) { return Value::Int(++builds); }),
                                    Value::Tuple({}))
          .value();
  auto component = values->Components()->items()[0].object<RemoteValue>();
  EXPECT_EQ(component->state(), State::kNotReady);
  SW_ASSERT_OK(component->Wait());
  world.Kill("worker:0");
  world.Sleep(absl::Seconds(1));
  EXPECT_EQ(component->state(), State::kAborted);
  SW_EXPECT_ERROR(component->Wait(), kCancelled, "aborted");

  world.Start("worker:0");
  const auto echo = World::Define([](const Scope&, const Value& args) { return args.items()[0]; });
  EXPECT_EQ(Result(world.Schedule(echo, {Value(values)}))->int_value(), 2);
  EXPECT_EQ(component->state(), State::kReady);
  EXPECT_EQ(Result(component)->int_value(), 2);
  world.Start("worker:1");
  EXPECT_EQ(Fetch(values->Read().value())->value_or(Value()).ToString(), "(2, 3)");

  values.reset();
  component.reset();
  world.Sleep(absl::Seconds(1));
  EXPECT_EQ(world.Counter("worker:0", "per_worker_values"), 0);
}

TEST(PerWorker, AFailedBuildIsSilentUntilItIsTaken) {
  World world({1, 0});
  const auto values =
      PerWorkerValues::FromFunction(world.coordinator(), World::Define([](auto&&...) -> Body {
                                      return absl::NotFoundError("no such file");
                                    }),
                                    Value::Tuple({}))
          .value();
  const auto nothing = World::Define([](auto&&...) { return Value(); });
  world.Schedule(nothing);
  SW_EXPECT_OK(world->Join());
  world.Schedule(nothing, {Value(values)});
  SW_EXPECT_ERROR(world->Join(), kNotFound, "could not be built on worker:0: no such file");
}

TEST(PerWorker, ABuildThatKillsItsWorkerIsGivenUp) {
  World world({1, 0});
  const auto killer = World::Define([&](auto&&...) { return world.Restart("worker:0"), Value(); });
  const auto values =
      PerWorkerValues::FromFunction(world.coordinator(), killer, Value::Tuple({})).value();
  const auto nothing = World::Define([](auto&&...) { return Value(); });
  SW_EXPECT_OK(world.Schedule(nothing)->Wait());
  SW_EXPECT_ERROR(world.Schedule(nothing, {Value(values)})->Wait(), kUnavailable,
                  "could not be built");
}

}  // namespace
}  // namespace shardwise
