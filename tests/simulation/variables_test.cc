#include <atomic>
#include <thread>

#include "cc/base/interrupt.h"
#include "tests/simulation/transcript.h"
#include "tests/simulation/world.h"

namespace shardwise {
namespace {

using Body = absl::StatusOr<Value>;
using Numbers = std::vector<int64_t>;

TEST(RemoteVariables, OnlyAnAttemptSeesWhatItStaged) {
  World world;
  const auto table = world.Zeros({4});
  const auto step = World::Define([&](const Scope& scope, const Value& args) -> Body {
    AbstractVariable& mine = *args.items()[0].object<AbstractVariable>();
    SW_RETURN_IF_ERROR(
        mine.Write(scope, {OpCode::kScatterAdd, MakeTensor<int32_t>({3}, {3, 1, 3}), Scalar(2)}));
    SW_ASSIGN_OR_RETURN(const Tensor rows,
                        mine.Read(scope, {OpCode::kSparseRead, MakeTensor<int64_t>({2}, {0, 3})}));
    SW_ASSIGN_OR_RETURN(const Tensor whole, mine.Read(scope));
    world.Sleep(absl::Seconds(2));
    return Value::Tuple({Value(rows), Value(whole)});
  });
  const auto seen = world.Schedule(step, {Value(table)});
  world.Sleep(absl::Seconds(1));
  EXPECT_EQ(Read(table), Numbers({0, 0, 0, 0}));
  EXPECT_EQ(ValuesOf<int64_t>(Result(seen)->items()[0].tensor()), Numbers({0, 4}));
  EXPECT_EQ(ValuesOf<int64_t>(Result(seen)->items()[1].tensor()), Numbers({0, 2, 0, 4}));
  EXPECT_EQ(Read(table), Numbers({0, 2, 0, 4}));
}

TEST(RemoteVariables, AWorkerSeesItsEarlierFunctionsUpdates) {
  World world({1, 1});
  const auto total = world.Zeros({});
  const auto read_and_assign = World::Define([](const Scope& scope, const Value& args) -> Body {
    AbstractVariable& variable = *args.items()[0].object<AbstractVariable>();
    SW_ASSIGN_OR_RETURN(const Tensor old, variable.Read(scope));
    SW_RETURN_IF_ERROR(
        variable.Write(scope, {OpCode::kAssign, {}, Scalar(*old.as<int64_t>() + 1)}));
    return Value();
  });
  for (int i = 0; i < 100; ++i) world.Schedule(read_and_assign, {Value(total)});
  SW_ASSERT_OK(world->Join());
  EXPECT_EQ(Read(total)[0], 100);
}

TEST(RemoteVariables, AnAttemptGoesOnOverANewStream) {
  for (const bool writes_again : {false, true}) {
    World world({1, 1});
    const auto total = world.Zeros({});
    const auto first = World::Define([&](const Scope& scope, const Value& args) -> Body {
      SW_RETURN_IF_ERROR(Add(scope, args.items()[0], Scalar(1)));
      SW_RETURN_IF_ERROR(args.items()[0].object<AbstractVariable>()->Read(scope).status());
      world.BreakNextMessage("ps:0", "worker:0");  // At its next heartbeat.
      world.Sleep(absl::Seconds(3));
      if (writes_again) SW_RETURN_IF_ERROR(Add(scope, args.items()[0], Scalar(1)));
      world.network().Freeze("coordinator", true);  // So that the next function starts first.
      world.clock()->After(absl::Milliseconds(100),
                           [&] { world.network().Freeze("coordinator", false); });
      return Value();
    });
    const auto read = World::Define([](const Scope& scope, const Value& args) -> Body {
      SW_ASSIGN_OR_RETURN(Tensor seen, args.items()[0].object<AbstractVariable>()->Read(scope));
      return Value::Int(*seen.as<int64_t>());
    });
    // After these, the worker is sent its functions ahead of time.
    for (int i = 0; i < 50; ++i) world.Schedule(Echo(), {Value()});
    world.Schedule(first, {Value(total)});
    const auto seen = world.Schedule(read, {Value(total)});
    SW_ASSERT_OK_AND_ASSIGN(const bool done, world->Join(absl::Seconds(30)));
    ASSERT_TRUE(done);
    EXPECT_EQ(Result(seen)->int_value(), writes_again ? 2 : 1);
    EXPECT_EQ(world.Counter("retries"), 0);
  }
}

TEST(RemoteVariables, AnInterruptedWriteSaysThatItMayLand) {
  World world({0, 1});
  const auto total = world.Zeros({});
  world.Freeze("ps:0", true);
  {
    const ScopedInterruptCheck always({[](void*) -> uint8_t { return 1; }, nullptr});
    SW_EXPECT_ERROR(Add(Scope(), Value(total), Scalar(1)), kCancelled, "may still land");
  }
  world.Freeze("ps:0", false);
  EXPECT_EQ(Read(total)[0], 1);
}

TEST(RemoteVariables, ImmediateUpdatesShowEarlyAndMayRepeat) {
  World world({1, 1});
  const auto total = world.Zeros({});
  const auto step = World::Define([&](const Scope& scope, const Value& args) -> Body {
    SW_RETURN_IF_ERROR(Add(scope, args.items()[0], Scalar(1)));
    world.Sleep(absl::Seconds(2));
    return Value();
  });
  world.Schedule(step, {Value(total)}, {"", Updates::kImmediate});
  world.Sleep(absl::Seconds(1));
  EXPECT_EQ(Read(total)[0], 1);
  world.Restart("worker:0");
  SW_ASSERT_OK(world->Join());
  EXPECT_EQ(Read(total)[0], 2);
}

TEST(RemoteVariables, AnImmediateUpdateComesAfterItsWorkersEarlierCommits) {
  World world({1, 1});
  const auto last = world.Zeros({});
  const auto assign = World::Define([](const Scope& scope, const Value& args) -> Body {
    AbstractVariable& variable = *args.items()[0].object<AbstractVariable>();
    const int64_t number = args.items()[1].int_value();
    SW_RETURN_IF_ERROR(variable.Write(scope, {OpCode::kAssign, {}, Scalar(number)}));
    if (number % 2 == 0) return Value::Int(number);
    SW_ASSIGN_OR_RETURN(const Tensor seen, variable.Read(scope));
    return Value::Int(*seen.as<int64_t>());
  });
  std::vector<std::shared_ptr<RemoteValue>> seen;
  for (int i = 0; i < 200; ++i) {
    const Updates updates = i % 2 == 0 ? Updates::kAtomic : Updates::kImmediate;
    seen.push_back(world.Schedule(assign, {Value(last), Value::Int(i)}, {"", updates}));
  }
  for (int i = 0; i < 200; ++i) EXPECT_EQ(Result(seen[i])->int_value(), i);
  EXPECT_EQ(Read(last)[0], 199);
}

TEST(RemoteVariables, ALongOperationOnOneShardDelaysNoOther) {
  WorldOptions options{0, 1};
  options.real_time = true;
  World world(options);
  const auto small = world.Zeros({});
  std::atomic<bool> started = false;
  std::atomic<bool> may_end = false;
  const auto slow = World::Define([&](auto&&...) {
    for (started = true; !may_end;) std::this_thread::yield();
    return Value(Scalar(5));
  });
  std::thread creator([&] {
    const auto on_the_server = Initializer::OfBox(Function::FromRef({slow->name(), Value()}));
    EXPECT_EQ(Read(world->CreateVariable(Scope(), DType::kInt64, {}, on_the_server).value())[0], 5);
  });
  while (!started) std::this_thread::yield();
  SW_EXPECT_OK(Add(Scope(), Value(small), Scalar(1)));
  EXPECT_EQ(Read(small)[0], 1);
  EXPECT_EQ(world.Counter("ps:0", "variables"), 2);  // By a new stream.
  may_end = true;
  creator.join();
}

TEST(RemoteVariables, AHalfRestoredVariableStaysUnavailableUntilItIsRestored) {
  World world({1, 2});
  const auto table = world.Zeros({4}, {2});
  const auto other = world.Zeros({}, {0, "ps:0"});
  const std::string path = testing::TempDir() + "/half";
  SW_ASSERT_OK(world->Save(Scope(), path + "-table", Value(table)));
  SW_ASSERT_OK(world->Save(Scope(), path + "-other", Value(other)));
  SW_ASSERT_OK(Add(Scope(), Value(table), Scalar(1)));

  // ps:1 checks its shard, and falls silent when the restore begins to write.
  Transcript transcript(world);
  world.network().SetJudge([&](auto&&...) {
    if (absl::StrContains(transcript.Take(), "rewinds")) world.Freeze("ps:1", true);
    return rpc::Network::Fate::kDeliver;
  });
  SW_EXPECT_ERROR(world->Restore(Scope(), path + "-table", Value(table)), kUnavailable, "ps:1");
  world.network().SetJudge(nullptr);
  world.Freeze("ps:1", false);
  SW_ASSERT_OK(world->WaitFor(rpc::Role::kParameterServer));

  SW_EXPECT_OK(other->Read(Scope()));
  SW_ASSERT_OK(world->Restore(Scope(), path + "-other", Value(other)));
  SW_EXPECT_ERROR(table->Read(Scope()), kUnavailable, "half restored");
  SW_EXPECT_ERROR(world->Save(Scope(), path, Value(table)), kUnavailable, "half restored");
  world.Schedule(Increment(), {Value(table)});
  SW_EXPECT_ERROR(world->Join(), kUnavailable, "half restored");
  SW_ASSERT_OK(world->Restore(Scope(), path + "-table", Value(table)));
  EXPECT_EQ(Read(table), Numbers(4, 0));
}

TEST(RemoteVariables, TheCoordinatorsOwnWritesLandOnceThoughRepliesAreLost) {
  World world({0, 1});
  const auto total = world.Zeros({});
  world.network().SetJudge([](int64_t number, auto&&...) {
    return number % 7 == 0 ? rpc::Network::Fate::kLastWord : rpc::Network::Fate::kDeliver;
  });
  for (int i = 0; i < 50; ++i) SW_ASSERT_OK(Add(Scope(), Value(total), Scalar(1)));
  EXPECT_EQ(Read(total)[0], 50);
}

TEST(RemoteVariables, ShardsAreMadeOnTheirServersAndFreed) {
  World world;
  auto table = world
                   ->CreateVariable(Scope(), DType::kInt64, {1001, 8},
                                    Initializer::Constant(Value::Int(3)), {2})
                   .value();
  EXPECT_EQ(world.network().payload_bytes(), 0);
  EXPECT_EQ(world.Counter("ps:0", "bytes"), 501 * 64);
  EXPECT_EQ(world.Counter("ps:1", "bytes"), 500 * 64);
  EXPECT_EQ(Read(table), Numbers(8008, 3));
  table.reset();
  world.Sleep(absl::Seconds(1));
  EXPECT_EQ(world.Counter("ps:0", "variables") + world.Counter("ps:1", "variables"), 0);
}

TEST(RemoteVariables, ADeadServerIsNamedUntilItIsRestored) {
  World world({2, 1});
  const auto total = world.Zeros({});
  const auto unsaved = world.Zeros({});
  const std::string path = testing::TempDir() + "/dead";
  SW_ASSERT_OK(Add(Scope(), Value(total), Scalar(5)));
  SW_ASSERT_OK(world->Save(Scope(), path, Value(total)));

  world.Kill("ps:0");
  world.Schedule(Increment(), {Value(total)});
  SW_EXPECT_ERROR(world->Join(absl::Seconds(5)), kUnavailable, "parameter server ps:0");
  SW_EXPECT_ERROR(total->Read(Scope()), kUnavailable, "ps:0");

  world.Start("ps:0");
  SW_ASSERT_OK(world->WaitFor(rpc::Role::kParameterServer));
  world.Schedule(Increment(), {Value(total)});
  SW_EXPECT_ERROR(world->Join(), kUnavailable, "ps:0 has restarted");
  SW_EXPECT_ERROR(world->Restore(Scope(), path + "-absent", Value(total)), kNotFound, "");
  SW_EXPECT_ERROR(Add(Scope(), Value(total), Scalar(1)), kUnavailable, "ps:0 has restarted");

  SW_ASSERT_OK(world->Restore(Scope(), path, Value(total)));
  world.Schedule(Increment(), {Value(total)});
  SW_ASSERT_OK(world->Join());
  EXPECT_EQ(Read(total)[0], 6);
  SW_EXPECT_ERROR(unsaved->Read(Scope()), kUnavailable, "lost this variable");
}

TEST(RemoteVariables, ALongAbsentServerIsRestoredAsSoonAsItIsBack) {
  for (const bool moves : {true, false}) {
    World world({1, 1});
    const auto total = world.Zeros({});
    const std::string path = testing::TempDir() + "/absent";
    SW_ASSERT_OK(world->Save(Scope(), path, Value(total)));
    world.Freeze("ps:0", true);
    world.Sleep(absl::Minutes(2));
    SW_EXPECT_ERROR(world->WaitFor(rpc::Role::kParameterServer), kUnavailable, "ps:0");
    if (moves) {
      world.Restart("ps:0");
      SW_EXPECT_OK(world->WaitFor(rpc::Role::kParameterServer));
    } else {
      world.Freeze("ps:0", false);
    }
    SW_EXPECT_OK(world->Restore(Scope(), path, Value(total)));
  }
}

TEST(RemoteVariables, AWriteThatComesAfterItsAttemptWasDroppedIsNotKept) {
  World world({2, 1});
  const auto total = world.Zeros({});
  SW_ASSERT_OK(world->WaitFor(rpc::Role::kWorker));
  // While this runs, the watermark stays below the other attempt.
  world.Schedule(World::Define([&](auto&&...) { return world.Sleep(absl::Seconds(30)), Value(); }));
  std::string cut_off;
  world.network().SetJudge([&](int64_t, const std::string& from, const std::string& to) {
    const bool lost = !cut_off.empty() && (from == "coordinator" || to == "coordinator") &&
                      (from == cut_off || to == cut_off);
    return lost ? rpc::Network::Fate::kSwallow : rpc::Network::Fate::kDeliver;
  });
  const auto late = World::Define([&](const Scope& scope, const Value& args) -> Body {
    cut_off = world.server(WorkerOf(scope)).address();
    world.Sleep(absl::Seconds(1));
    world.Freeze(WorkerOf(scope), true);
    SW_RETURN_IF_ERROR(Add(scope, args.items()[0], Scalar(1)));
    return Value();
  });
  const auto stale = world.Schedule(late, {Value(total)});
  world.Sleep(absl::Seconds(15));
  stale->Cancel();
  world.network().Freeze(cut_off, false);
  world.Sleep(absl::Seconds(1));
  EXPECT_EQ(world.Counter("ps:0", "open_attempts"), 1);
  world.Sleep(absl::Seconds(20));
  EXPECT_EQ(world.Counter("ps:0", "open_attempts"), 0);
}

TEST(RemoteVariables, AServerThatOnlyFrozeNeedsNoRestoreAndNoStepIsHalfApplied) {
  for (int moment = 0; moment < 40; ++moment) {
    World world;
    const auto left = world.Zeros({}, {0, "ps:0"});
    const auto right = world.Zeros({}, {0, "ps:1"});
    const auto both = World::Define([](const Scope& scope, const Value& args) -> Body {
      for (const Value& variable : args.items())
        SW_RETURN_IF_ERROR(Add(scope, variable, Scalar(1)));
      return Value();
    });
    for (int i = 0; i < 2000; ++i) world.Schedule(both, {Value(left), Value(right)});
    world.Sleep(absl::Microseconds(100 * moment));
    world.Freeze("ps:1", true);
    SW_EXPECT_ERROR(world->Join(), kUnavailable, "ps:1");
    world.Freeze("ps:1", false);
    SW_ASSERT_OK(world->WaitFor(rpc::Role::kParameterServer));
    ASSERT_EQ(Read(left), Read(right)) << moment;
  }
}

TEST(RemoteVariables, AnAttemptFromBeforeARestoreIsRefused) {
  World world({1, 1});
  const auto total = world.Zeros({});
  const std::string path = testing::TempDir() + "/fence";
  SW_ASSERT_OK(world->Save(Scope(), path, Value(total)));
  const auto late = World::Define([&](const Scope& scope, const Value& args) -> Body {
    SW_RETURN_IF_ERROR(Add(scope, args.items()[0], Scalar(1)));
    world.Sleep(absl::Seconds(2));
    SW_RETURN_IF_ERROR(Add(scope, args.items()[0], Scalar(1)));
    return Value();
  });
  const auto stale = world.Schedule(late, {Value(total)}, {"", Updates::kImmediate});
  world.Sleep(absl::Seconds(1));
  // The worker never hears of the restore, though it can still reach the server.
  world.network().SetJudge([](int64_t, const std::string& from, const std::string& to) {
    return from == "coordinator" && to[0] == 'w' ? rpc::Network::Fate::kSwallow
                                                 : rpc::Network::Fate::kDeliver;
  });
  world.Freeze("worker:0", true);
  SW_ASSERT_OK(world->Restore(Scope(), path, Value(total)));
  world.Sleep(absl::Seconds(2));
  world.Freeze("worker:0", false);
  world.Sleep(absl::Seconds(1));
  SW_EXPECT_ERROR(stale->Wait(), kCancelled, "restore");
  EXPECT_EQ(Read(total)[0], 0);
}

}  // namespace
}  // namespace shardwise
