// Datasets of parts, whose elements go to workers in runs.

#include <algorithm>
#include <atomic>
#include <numeric>

#include "tests/simulation/faults.h"

namespace shardwise {
namespace {

using Body = absl::StatusOr<Value>;
using Numbers = std::vector<int64_t>;

constexpr int64_t kRows = 20;  // In a part.

struct Job {
  Job(World& world, int64_t parts, int64_t batch, absl::Duration step_time = absl::Milliseconds(1))
      : seen(world.Zeros({parts * kRows})) {
    const auto open = World::Define([this](const Scope&, const Value& args) {
      ++opened;
      Numbers rows(kRows);
      std::iota(rows.begin(), rows.end(), args.items()[0].int_value() * kRows);
      return Value(MakeTensor({kRows}, rows));
    });
    const std::vector<Part> all(parts, Part{kRows});
    const Value spec(TensorSpec{DType::kInt64, {}});
    shuffled = Dataset::FromParts(open, all, spec)->Shuffle(1).value();
    batches = shuffled.Batch(batch).value();
    step = World::Define([&world, step_time](const Scope& scope, const Value& args) -> Body {
      const auto iterator = args.items()[0].object<Iterator>();
      SW_ASSIGN_OR_RETURN(const Value rows, iterator ? iterator->Next(scope) : args.items()[0]);
      world.Sleep(WorkerOf(scope) == "worker:0" ? step_time : absl::Milliseconds(1));
      SW_RETURN_IF_ERROR(args.items()[1].object<AbstractVariable>()->Write(
          scope, {OpCode::kScatterAdd, rows.tensor(), Scalar(1)}));
      return Value();
    });
  }

  void Map(World& world, bool discard_results) const {
    ScheduleOptions options;
    options.discard_results = discard_results;
    const auto sent = PerWorkerValues::FromDataset(world.coordinator(), batches, {true}).value();
    SW_ASSERT_OK(world->Map(step, *sent, Value::Tuple({Value(seen)}), options));
  }

  void Draw(World& world, const std::shared_ptr<Iterator>& iterator, int64_t steps) const {
    for (int64_t i = 0; i < steps; ++i) world.Schedule(step, {Value(iterator), Value(seen)});
  }

  void ExpectEachRow(World& world, int64_t times) const {
    SW_ASSERT_OK(world->Join());
    EXPECT_EQ(Read(seen), Numbers(seen->shape()[0], times));
  }

  std::shared_ptr<AbstractVariable> seen;
  Dataset shuffled = Dataset::Range(0, 0).value();
  Dataset batches = shuffled;
  std::shared_ptr<Function> step;
  std::atomic<int> opened = 0;
};

TEST(Runs, TwoWorkersDecodeEachPartLittleMoreThanOnce) {
  for (uint64_t seed = 0; seed < 9; ++seed) {
    World world({2, 1, seed});
    Job job(world, 32 + 17 * static_cast<int64_t>(seed), 7);
    if (seed % 3 == 0) {
      job.Draw(world, world.Iterate(job.batches, {true}), *job.batches.Cardinality());
    } else {
      job.Map(world, seed % 3 == 1);
    }
    job.ExpectEachRow(world, 1);
    EXPECT_LE(job.opened * kRows * 10, job.seen->shape()[0] * 13) << seed;
    EXPECT_GT(
        std::min(world.Counter("worker:0", "completed"), world.Counter("worker:1", "completed")),
        *job.batches.Cardinality() / 3);
  }
}

TEST(Runs, ASlowWorkersRunIsShared) {
  for (const bool discard_results : {false, true}) {
    World world({2, 1});
    const Job job(world, 16, 2, absl::Milliseconds(200));  // Its own run would take 16 s.
    const absl::Duration start = world.clock()->Now();
    job.Map(world, discard_results);
    job.ExpectEachRow(world, 1);
    EXPECT_LT(world.clock()->Now() - start, absl::Seconds(4));
  }
}

TEST(Runs, AnEpochOfStepsDrawsOneEpoch) {
  World world({3, 1});
  const Job job(world, 24, 7);
  const auto iterator = world.Iterate(*job.batches.Repeat(), {true});
  for (int epoch = 1; epoch <= 3; ++epoch) {
    job.Draw(world, iterator, *job.batches.Cardinality());
    job.ExpectEachRow(world, epoch);
  }
}

TEST(Runs, EpochsThatEndInsideABatchDoNotDrift) {
  World world({3, 1});
  const Job job(world, 24, 7);
  const auto iterator = world.Iterate(*job.shuffled.Repeat()->Batch(7), {true});
  job.Draw(world, iterator, 480);
  job.ExpectEachRow(world, 7);
}

TEST(Runs, APositionInTheMiddleOfThemIsRestored) {
  for (int64_t steps = 0; steps <= 40; steps += 5) {
    World world({3, 1});
    const Job job(world, 12, 6);
    const auto first = world.Iterate(job.batches, {true});
    job.Draw(world, first, steps);
    SW_ASSERT_OK(world->Join());
    const auto second = world.Iterate(job.batches, {true});
    SW_ASSERT_OK(second->RestoreState(*first->SaveState()));
    job.Draw(world, second, 40 - steps);
    job.ExpectEachRow(world, 1);
  }
}

TEST(Runs, EachRowCountsOnceWhicheverMessageAWorkerDiesAt) {
  FailEachMessage(RestartAWorker, [](World& world) {
    const Job job(world, 8, 27);
    job.Map(world, /*discard_results=*/true);
    job.Draw(world, world.Iterate(job.batches, {true}), 6);
    job.ExpectEachRow(world, 2);
  });
}

TEST(Runs, CancellingEndsWhatIsReserved) {
  World world({2, 1});
  const Job job(world, 16, 2);
  job.Map(world, /*discard_results=*/false);
  world.Sleep(absl::Milliseconds(30));
  world->Cancel();
  SW_ASSERT_OK(world->Join());
  EXPECT_GT(world.Counter("cancelled"), 50);
  EXPECT_EQ(world.Counter("queued"), 0);
}

}  // namespace
}  // namespace shardwise
