// The promise: whatever fails, every row counts once and no step is half applied.

#include <algorithm>
#include <atomic>
#include <numeric>
#include <random>

#include "tests/simulation/faults.h"
#include "tests/simulation/seeds.h"

namespace shardwise {
namespace {

// Each step adds a random amount, which depends on the weights that it read, to its rows of two
// variables on two servers. Two attempts never pick the same, so parts of both would show.
class Training {
 public:
  enum class Feed : uint8_t { kIterator, kSlots, kSequential, kMap, kTwoDraws, kCount };

  Training(World& world, int64_t rows, absl::Duration step_time = absl::Milliseconds(1))
      : world_(world),
        rows_(rows),
        step_time_(step_time),
        left_(world.Zeros({rows}, {0, "ps:0"})),
        right_(world.Zeros({rows}, {0, "ps:1"})),
        counts_(world.Zeros({rows}, {2})) {}

  void Start(Feed feed) {
    Dataset batches = Dataset::Range(0, rows_)->Shuffle(7)->Batch(kBatch).value();
    if (feed == Feed::kSequential) {
      batches = batches.Filter(World::Define([](auto&&...) { return Value::Bool(true); })).value();
    }
    const int draws = feed == Feed::kTwoDraws ? 2 : 1;
    step_ = World::Define([this, draws](const Scope& scope,
                                        const Value& args) -> absl::StatusOr<Value> {
      const auto iterator = args.items()[0].object<Iterator>();
      for (int i = 0; i < draws; ++i) {
        SW_ASSIGN_OR_RETURN(const Value batch, iterator ? iterator->Next(scope) : args.items()[0]);
        SW_RETURN_IF_ERROR(Update(scope, batch.tensor(), args.items().subspan(1)));
      }
      return Value();
    });
    if (feed == Feed::kMap) {
      const auto dataset =
          PerWorkerValues::FromDataset(world_.coordinator(), batches, {true}).value();
      SW_ASSERT_OK(world_->Map(step_, *dataset,
                               Value::Tuple({Value(left_), Value(right_), Value(counts_)})));
      return;
    }
    iterator_ = world_.Iterate(batches, {true, feed == Feed::kSlots ? 3 : 1});
    Schedule(rows_ / kBatch / draws);
  }

  void Schedule(int64_t steps) {
    for (int64_t i = 0; i < steps; ++i) {
      world_.Schedule(step_, {Value(iterator_), Value(left_), Value(right_), Value(counts_)});
    }
  }

  Value State() const {
    return Value::Tuple({Value(iterator_), Value(left_), Value(right_), Value(counts_)});
  }

  int64_t StepsLeft() const {
    const std::vector<int64_t> counts = Read(counts_);
    return (rows_ - std::accumulate(counts.begin(), counts.end(), int64_t{0})) / kBatch;
  }

  void ExpectExact() {
    SW_ASSERT_OK(world_->Join());
    EXPECT_EQ(Read(counts_), std::vector<int64_t>(rows_, 1));
    const std::vector<int64_t> left = Read(left_);
    EXPECT_EQ(left, Read(right_));
    EXPECT_EQ(std::count(left.begin(), left.end(), 0), 0);
  }

 private:
  static constexpr int64_t kBatch = 2;

  absl::Status Update(const Scope& scope, const Tensor& rows, absl::Span<const Value> variables) {
    const auto variable = [&](int i) { return variables[i].object<AbstractVariable>(); };
    SW_ASSIGN_OR_RETURN(const Tensor weights, variable(0)->Read(scope));
    const std::vector<int64_t> seen = ValuesOf<int64_t>(weights);
    const Tensor amount =
        Scalar(++tries_ * 1000 + std::accumulate(seen.begin(), seen.end(), int64_t{0}) % 997);
    SW_RETURN_IF_ERROR(variable(0)->Write(scope, {OpCode::kScatterAdd, rows, amount}));
    // A read sends what is staged, so a death during the pause leaves half a step on a server.
    SW_RETURN_IF_ERROR(variable(1)->Read(scope, {OpCode::kSparseRead, rows}).status());
    world_.Sleep(step_time_);
    SW_RETURN_IF_ERROR(variable(1)->Write(scope, {OpCode::kScatterAdd, rows, amount}));
    return variable(2)->Write(scope, {OpCode::kScatterAdd, rows, Scalar(1)});
  }

  World& world_;
  const int64_t rows_;
  const absl::Duration step_time_;
  const std::shared_ptr<AbstractVariable> left_, right_, counts_;
  std::shared_ptr<Iterator> iterator_;
  std::shared_ptr<Function> step_;
  std::atomic<int64_t> tries_{0};
};

using Feed = Training::Feed;

void FailEachMessage(Feed feed, const Fault& fail) {
  shardwise::FailEachMessage(fail, [feed](World& world) {
    Training training(world, 8);
    training.Start(feed);
    training.ExpectExact();
  });
}

class EachMessage : public testing::TestWithParam<Feed> {};

TEST_P(EachMessage, BreaksItsStream) {
  FailEachMessage(GetParam(), [](auto&&...) { return Fate::kBreak; });
}

TEST_P(EachMessage, LosesItsReply) {
  FailEachMessage(GetParam(), [](auto&&...) { return Fate::kLastWord; });
}

TEST_P(EachMessage, VanishesInSilence) {
  FailEachMessage(GetParam(), [](auto&&...) { return Fate::kSwallow; });
}

TEST_P(EachMessage, CoincidesWithAWorkersDeath) { FailEachMessage(GetParam(), RestartAWorker); }

INSTANTIATE_TEST_SUITE_P(ExactlyOnce, EachMessage, testing::Values(Feed::kIterator, Feed::kMap));

TEST(ExactlyOnce, AWorkerCutOffForGoodAtEachMessage) {
  FailEachMessage(Feed::kSlots, [](World& world, const std::string& /*from*/) {
    world.Freeze("worker:0", true);
    return Fate::kDeliver;
  });
}

TEST(ExactlyOnce, UnderRandomFaults) {
  int64_t retries = 0;
  for (uint64_t seed = 0; seed < Seeds(150) && !HasFailure(); ++seed) {
    SCOPED_TRACE(absl::StrCat("seed ", seed));
    World world(Patient(seed));
    Training training(world, 80);
    training.Start(static_cast<Feed>(seed % static_cast<int>(Feed::kCount)));
    Torment(world, seed, absl::Milliseconds(1), absl::Seconds(15));
    training.ExpectExact();
    retries += world.Counter("retries");
    world.Sleep(absl::Seconds(30));
    EXPECT_EQ(world.Counter("ps:0", "open_attempts") + world.Counter("ps:1", "open_attempts"), 0);
  }
  EXPECT_GT(retries, Seeds(150));
}

// Servers freeze and restart too, and the program saves, restores, cancels and drains as it likes.
TEST(ExactlyOnce, UnderRandomOutages) {
  const std::string path = testing::TempDir() + "/outages";
  SaveOptions unsynced;
  unsynced.sync = false;
  for (uint64_t seed = 0; seed < Seeds(40) && !HasFailure(); ++seed) {
    SCOPED_TRACE(absl::StrCat("seed ", seed));
    World world(Patient(seed));
    Training training(world, 120);
    training.Start(static_cast<Feed>(seed % static_cast<int>(Feed::kMap)));
    SW_ASSERT_OK(world->Save(Scope(), path, training.State(), unsynced));
    std::mt19937_64 random(seed);
    const auto stop = [&] {
      world->Cancel();
      const absl::Status joined = world->Join().status();
      ASSERT_TRUE(joined.ok() || absl::IsUnavailable(joined)) << joined;
    };
    for (int round = 0; round < 10; ++round) {
      world.Sleep(absl::Microseconds(random() % 8000));
      const std::string server = absl::StrCat("ps:", random() % 2);
      const std::string worker = absl::StrCat("worker:", random() % 3);
      switch (random() % 7) {
        case 0:
          SW_ASSERT_OK(world->Save(Scope(), path, training.State(), unsynced));
          continue;
        case 1:
          world.server(worker).Drain();
          world.Sleep(absl::Microseconds(random() % 8000));
          [[fallthrough]];
        case 2:
          world.Restart(worker);
          continue;
        case 3:
          world.Restart(server);
          world.Sleep(absl::Microseconds(random() % 3000));
          [[fallthrough]];
        case 4:
          SW_ASSERT_OK(world->Restore(Scope(), path, training.State()));
          break;
        case 5:
          world.Freeze(server, true);
          world.Sleep(absl::Seconds(random() % 20));
          world.Freeze(server, false);
          SW_ASSERT_OK(world->WaitFor(rpc::Role::kParameterServer));
          [[fallthrough]];
        default:
          stop();
      }
      training.Schedule(training.StepsLeft());
    }
    training.ExpectExact();
  }
}

TEST(ExactlyOnce, ARunIsAFunctionOfItsSeed) {
  const auto run = [](uint64_t seed) {
    World world(Patient(seed));
    Training training(world, 40);
    training.Start(Feed::kIterator);
    Torment(world, seed, absl::Milliseconds(1), absl::Seconds(15));
    training.ExpectExact();
    return std::pair(world.network().messages(), world.clock()->Now());
  };
  EXPECT_EQ(run(5), run(5));
  EXPECT_NE(run(5), run(6));
}

// Threads run freely here, so this is the one for a race detector.
TEST(ExactlyOnce, OnRealThreads) {
  for (const Feed feed : {Feed::kIterator, Feed::kMap, Feed::kTwoDraws}) {
    WorldOptions options = Patient(1);
    options.real_time = true;
    World world(options);
    Training training(world, 400, absl::ZeroDuration());
    training.Start(feed);
    for (int round = 0; round < 6; ++round) {
      world.Sleep(absl::Milliseconds(3));
      world.Restart(absl::StrCat("worker:", round % 3));
    }
    training.ExpectExact();
  }
}

TEST(ExactlyOnce, ASaveIsOneCutWheneverItFalls) {
  const std::string path = testing::TempDir() + "/cut";
  for (uint64_t seed = 0; seed < 12 && !HasFailure(); ++seed) {
    SCOPED_TRACE(absl::StrCat("seed ", seed));
    const Feed feed = seed % 2 == 0 ? Feed::kIterator : Feed::kSlots;
    {
      World world({2, 2, seed});
      Training training(world, 80);
      training.Start(feed);
      world.Sleep(absl::Milliseconds(8 + 3 * seed));
      SW_ASSERT_OK(world->Save(Scope(), path, training.State()));
      training.ExpectExact();
    }
    World world({3, 2, seed});
    Training training(world, 80);
    training.Start(feed);
    world.Sleep(absl::Milliseconds(seed));  // Its own work so far must leave no trace.
    SW_ASSERT_OK(world->Restore(Scope(), path, training.State()));
    EXPECT_GT(training.StepsLeft(), 0);
    EXPECT_LT(training.StepsLeft(), 40);
    training.Schedule(training.StepsLeft());
    training.ExpectExact();
  }
}

TEST(ExactlyOnce, AfterAServerRestartsAtAnyMoment) {
  const std::string path = testing::TempDir() + "/restart";
  for (uint64_t seed = 0; seed < 20 && !HasFailure(); ++seed) {
    SCOPED_TRACE(absl::StrCat("seed ", seed));
    World world({2, 2, seed});
    Training training(world, 120);
    training.Start(Feed::kIterator);
    world.Sleep(absl::Milliseconds(15));
    SW_ASSERT_OK(world->Save(Scope(), path, training.State()));
    world.Sleep(absl::Microseconds(370 * seed));
    world.Restart("ps:1");
    if (seed % 2 == 0) {
      SW_EXPECT_ERROR(world->Join(), kUnavailable, "ps:1");
    }
    SW_ASSERT_OK(world->Restore(Scope(), path, training.State()));
    training.Schedule(training.StepsLeft());
    training.ExpectExact();
  }
}

}  // namespace
}  // namespace shardwise
