// A save is one cut of the order of commits, while steps go on and whatever fails.

#include <algorithm>
#include <numeric>
#include <set>

#include "cc/exchange/exchange.h"
#include "cc/fs/testing.h"
#include "cc/reshard/reshard.h"
#include "tests/simulation/faults.h"
#include "tests/simulation/seeds.h"

namespace shardwise {
namespace {

using Numbers = std::vector<int64_t>;

constexpr char kPath[] = "mem://bucket/run";

Tensor Vector(const Numbers& numbers) {
  return MakeTensor<int64_t>({static_cast<int64_t>(numbers.size())}, numbers);
}

// Each of its operations takes a while, in which steps commit.
class SlowBucket {
 public:
  SlowBucket() {
    bucket_.SetHook([this](absl::string_view operation, const std::string& path) {
      if (clock_ != nullptr) rpc::Sleep(*clock_, absl::Microseconds(200));
      return fault ? fault(operation, path) : absl::OkStatus();
    });
  }

  // Has every other server fail to prove that it sees this bucket.
  void HideFromSomeServers() {
    fault = [probes = 0](absl::string_view operation, const std::string& path) mutable {
      const bool hides =
          operation == "create" && absl::StrContains(path, ".probe-") && ++probes % 2 == 0;
      return hides ? absl::PermissionDeniedError("no keys") : absl::OkStatus();
    };
  }

  void SetClock(std::shared_ptr<rpc::Clock> clock) { clock_ = std::move(clock); }
  size_t size() const { return bucket_.Paths().size(); }

  TestBucket::Hook fault;

 private:
  std::shared_ptr<rpc::Clock> clock_;
  TestBucket bucket_;
};

// Step n gives the key n a row in one table and takes its row in another, adds to row n of a
// variable with Adagrad, and adds 1 to a counter. So all of a cut must show the same steps.
class Job {
 public:
  Job(World& world, int64_t steps, int64_t shards = 0)
      : world_(world),
        steps_(steps),
        added_(world
                   ->CreateTable({"added", DType::kFloat32, 1, *Optimizer::Adagrad(1), RowRecipe()},
                                 shards)
                   .value()),
        left_(world->CreateTable({"left", DType::kFloat32, 1}, shards).value()),
        dense_(world
                   ->CreateVariable(Scope(), DType::kFloat32, {steps}, {},
                                    {2, "", "dense", *Optimizer::Adagrad(1)})
                   .value()),
        counter_(world.Zeros({1})),
        iterator_(world.Iterate(Dataset::Range(0, steps)->Shuffle(3).value(), {true})),
        step_(World::Define([&world](const Scope& scope, const Value& args) {
          return Step(world, scope, args.items()[0]);
        })) {
    Numbers keys(steps);
    std::iota(keys.begin(), keys.end(), 0);
    SW_EXPECT_OK(
        left_->Assign(Scope(), Vector(keys), MakeTensor({steps, 1}, std::vector<float>(steps, 1))));
  }

  // The counter is there twice, as tied weights are.
  Value State() const {
    return Value::Dict({{"added", Value(added_)},
                        {"at", Value(iterator_)},
                        {"counter", Value(counter_)},
                        {"dense", Value(dense_)},
                        {"left", Value(left_)},
                        {"tied", Value(counter_)}});
  }

  int64_t committed() const { return Read(counter_)[0]; }

  void ScheduleTheRest() {
    for (int64_t i = committed(); i < steps_; ++i)
      SW_ASSERT_OK(world_->Schedule(step_, Value::Tuple({State()})));
  }

  // Gives the steps in the checkpoint.
  int64_t ExpectOneCut(const std::string& path) const {
    const absl::StatusOr<Checkpoint> saved = OpenCheckpoint(path);
    SW_EXPECT_OK(saved);
    if (!saved.ok()) return -1;
    const auto set_of = [&](const char* name) {
      const Numbers keys = ValuesOf<int64_t>(saved->Read(name).value());
      return std::multiset<int64_t>(keys.begin(), keys.end());
    };
    const std::multiset<int64_t> done = set_of("added.keys");
    const std::multiset<int64_t> left = set_of("left.keys");
    const auto count = static_cast<int64_t>(done.size());
    const std::vector<float> pushes = ValuesOf<float>(saved->Read("dense.accumulator").value());
    const std::vector<float> weights = ValuesOf<float>(saved->Read("dense").value());
    for (int64_t n = 0; n < steps_; ++n) {
      EXPECT_EQ(done.count(n) + left.count(n), 1) << n;
      EXPECT_EQ(pushes[n], done.count(n)) << n;
      EXPECT_EQ(weights[n] != 0, done.count(n) > 0) << n;
    }
    EXPECT_EQ(ValuesOf<float>(saved->Read("added.accumulator").value()),
              std::vector<float>(count, 1));
    for (const char* name : {"counter", "tied", "added.steps", "dense.steps"}) {
      EXPECT_EQ(*set_of(name).begin(), count) << name;
    }
    return count;
  }

  // This also proves that the iterator was saved at the same cut.
  void ExpectExactAfterRestoring(const std::string& path) {
    SW_ASSERT_OK(world_->Restore(Scope(), path, State()));
    ScheduleTheRest();
    SW_ASSERT_OK(world_->Join());
    SW_ASSERT_OK(world_->Save(Scope(), "mem://bucket/end", State()));
    EXPECT_EQ(ExpectOneCut("mem://bucket/end"), steps_);
  }

 private:
  static absl::StatusOr<Value> Step(World& world, const Scope& scope, const Value& state) {
    SW_ASSIGN_OR_RETURN(const Value element, state.Find("at")->object<Iterator>()->Next(scope));
    const Tensor key = Vector(ValuesOf<int64_t>(element.tensor()));
    SW_ASSIGN_OR_RETURN(
        const auto pulled,
        Pulled::Create(scope, {{state.Find("added")->object<Table>(), nullptr, key},
                               {nullptr, state.Find("dense")->object<AbstractVariable>(), key}}));
    SW_RETURN_IF_ERROR(
        pulled->Push(scope, {MakeTensor<float>({1, 1}, {1}), MakeTensor<float>({1}, {1})}));
    SW_RETURN_IF_ERROR(state.Find("left")->object<Table>()->Remove(scope, key));
    SW_RETURN_IF_ERROR(Add(scope, *state.Find("counter"), Scalar(1)));
    world.Sleep(absl::Milliseconds(1));
    return Value();
  }

  World& world_;
  const int64_t steps_;
  const std::shared_ptr<Table> added_, left_;
  const std::shared_ptr<AbstractVariable> dense_, counter_;
  const std::shared_ptr<Iterator> iterator_;
  const std::shared_ptr<Function> step_;
};

int64_t OnServers(World& world, const char* counter) {
  return world.Counter("ps:0", counter) + world.Counter("ps:1", counter);
}

TEST(Snapshots, StepsCommitWhileServersWriteAndReadTheirOwnShards) {
  SlowBucket bucket;
  World world;
  bucket.SetClock(world.clock());
  Job job(world, 200);
  job.ScheduleTheRest();
  world.Sleep(absl::Milliseconds(20));
  const int64_t before = job.committed();
  SW_ASSERT_OK_AND_ASSIGN(const auto saving, world->StartSave(Scope(), kPath, job.State()));
  const int64_t at_return = job.committed();
  EXPECT_FALSE(saving->done());
  SW_ASSERT_OK(saving->Wait());
  const int64_t after = job.committed();
  const int64_t cut = job.ExpectOneCut(kPath);
  EXPECT_TRUE(0 < before && before <= cut && cut <= at_return && at_return + 5 < after)
      << before << " " << cut << " " << at_return << " " << after;
  EXPECT_GT(std::min(world.Counter("ps:0", "saved_bytes"), world.Counter("ps:1", "saved_bytes")),
            1000);
  job.ExpectExactAfterRestoring(kPath);
  EXPECT_GT(
      std::min(world.Counter("ps:0", "restored_bytes"), world.Counter("ps:1", "restored_bytes")),
      1000);
}

TEST(Snapshots, GoThroughTheCoordinatorForServersThatDoNotSeeTheStoreAndForOneFile) {
  SlowBucket bucket;
  World world;
  bucket.SetClock(world.clock());
  Job job(world, 200);
  job.ScheduleTheRest();
  bucket.HideFromSomeServers();
  SW_ASSERT_OK(world->Save(Scope(), kPath, job.State()));
  EXPECT_EQ(std::min(world.Counter("ps:0", "saved_bytes"), world.Counter("ps:1", "saved_bytes")),
            0);
  const int64_t saved_bytes = OnServers(world, "saved_bytes");
  EXPECT_GT(saved_bytes, 0);
  SW_ASSERT_OK(world->Save(Scope(), "mem://bucket/one.safetensors", job.State()));
  EXPECT_EQ(OnServers(world, "saved_bytes"), saved_bytes);
  EXPECT_LT(job.ExpectOneCut(kPath), job.ExpectOneCut("mem://bucket/one.safetensors"));
  job.ExpectExactAfterRestoring("mem://bucket/one.safetensors");
  EXPECT_EQ(OnServers(world, "restored_bytes"), 0);
}

TEST(Snapshots, AreRestoredOntoOtherShardsAndFromAnotherCut) {
  const SlowBucket bucket;
  World world;
  Job first(world, 60);
  first.ScheduleTheRest();
  world.Sleep(absl::Milliseconds(30));
  SW_ASSERT_OK(world->Save(Scope(), kPath, first.State()));
  ReshardOptions evenly;
  evenly.rules =
      Rules::Create(ParseMesh("shards=2").value(), {"*.keys=shards", "*.rows=shards,-"}).value();
  SW_ASSERT_OK(ReshardCheckpoint(OpenCheckpoint(kPath).value(), "mem://bucket/even", evenly));
  first.ExpectExactAfterRestoring("mem://bucket/even");
  Job(world, 60, /*shards=*/5).ExpectExactAfterRestoring(kPath);
}

TEST(Snapshots, AreOneCutWhicheverMessageIsLost) {
  for (const Fate fate : {Fate::kBreak, Fate::kLastWord}) {
    bool reached = true;
    for (int64_t target = 0; reached && !HasFailure(); ++target) {
      SCOPED_TRACE(target);
      SlowBucket bucket;
      World world;
      Job job(world, 12);
      bucket.HideFromSomeServers();
      job.ScheduleTheRest();
      int64_t seen = 0;
      world.network().SetJudge([&](int64_t, const std::string& from, const std::string& to) {
        return from[0] != 'w' && to[0] != 'w' && seen++ == target ? fate : Fate::kDeliver;
      });
      SW_ASSERT_OK(world->Save(Scope(), kPath, job.State()));
      job.ExpectOneCut(kPath);
      SW_ASSERT_OK(world->Restore(Scope(), kPath, job.State()));
      reached = seen > target;
      world.network().SetJudge(nullptr);
      job.ScheduleTheRest();
      SW_ASSERT_OK(world->Join());
      SW_ASSERT_OK(world->Save(Scope(), kPath, job.State()));
      EXPECT_EQ(job.ExpectOneCut(kPath), 12);
    }
  }
}

TEST(Snapshots, EachFailedOperationOfTheStoreHarmsNeitherTheRunNorTheLastCheckpoint) {
  int failures = 0;
  for (int target = 0, count = 0; count >= target && !HasFailure(); ++target) {
    SCOPED_TRACE(target);
    SlowBucket bucket;
    World world;
    Job job(world, 8);
    SW_ASSERT_OK(world->Save(Scope(), kPath, job.State()));
    const size_t files = bucket.size();
    job.ScheduleTheRest();
    count = 0;
    bucket.fault = [&](auto&&...) {
      return count++ == target ? absl::ResourceExhaustedError("the disk is full")
                               : absl::OkStatus();
    };
    const absl::Status saved = world->Save(Scope(), kPath, job.State());
    bucket.fault = nullptr;
    if (!saved.ok()) {
      SW_EXPECT_ERROR(saved, kResourceExhausted, "the disk is full");
      ++failures;
    }
    job.ExpectOneCut(kPath);
    SW_ASSERT_OK(world->Join());
    SW_ASSERT_OK(world->Save(Scope(), kPath, job.State()));
    EXPECT_EQ(job.ExpectOneCut(kPath), 8);
    EXPECT_EQ(bucket.size(), files);
  }
  EXPECT_GT(failures, 20);
}

TEST(Snapshots, AFailureThatNobodyWaitsForGoesToTheNextSaveOrToClose) {
  SlowBucket bucket;
  World world;
  bucket.SetClock(world.clock());
  Job job(world, 8);
  SW_ASSERT_OK(world->StartSave(Scope(), "gs://nowhere", job.State()));
  SW_EXPECT_ERROR(world->Save(Scope(), kPath, job.State()), kUnimplemented,
                  "the earlier save to gs://nowhere");
  SW_ASSERT_OK(world->Save(Scope(), kPath, job.State()));
  SW_ASSERT_OK(world->StartSave(Scope(), kPath, job.State()));
  world.Kill("ps:1");
  SW_EXPECT_ERROR(world->Close(), kUnavailable, "parameter server ps:1");
  EXPECT_EQ(job.ExpectOneCut(kPath), 0);
}

TEST(Snapshots, AServerWithoutRoomFailsASaveInTheBackgroundAndHoldsStepsForAnyOther) {
  SlowBucket bucket;
  WorldOptions options{2, 1};
  options.server_memory = 4 << 20;
  World world(options);
  bucket.SetClock(world.clock());
  const Value large(world.Zeros({300'000}));
  const auto step = World::Define([&](const Scope& scope,
                                      const Value& args) -> absl::StatusOr<Value> {
    world.Sleep(absl::Milliseconds(1));
    Numbers rows(75);  // Each is in another unit of the undo log, and in all they are everywhere.
    for (int64_t i = 0; i < 75; ++i) rows[i] = i * 4000 + args.items()[1].int_value() * 4;
    SW_RETURN_IF_ERROR(args.items()[0].object<AbstractVariable>()->Write(
        scope, {OpCode::kScatterAdd, Vector(rows), Scalar(1)}));
    return Value();
  });
  for (const bool waits : {false, true}) {
    for (int64_t i = 0; i < 1000; ++i) world.Schedule(step, {large, Value::Int(i)});
    bucket.fault = [&, first = true](absl::string_view /*operation*/,
                                     const std::string& /*path*/) mutable {
      if (std::exchange(first, false)) world.Sleep(absl::Seconds(2));
      return absl::OkStatus();
    };
    if (waits) {
      SW_ASSERT_OK(world->Save(Scope(), kPath, large));
    } else {
      SW_EXPECT_ERROR(world->StartSave(Scope(), kPath, large).value()->Wait(), kResourceExhausted,
                      "raise --memory");
    }
    SW_ASSERT_OK(world->Join());
  }
  const Numbers saved = ValuesOf<int64_t>(OpenCheckpoint(kPath)->Read("value").value());
  EXPECT_EQ(std::accumulate(saved.begin(), saved.end(), int64_t{0}) % 75, 0);
}

TEST(Snapshots, AreOneCutUnderRandomKills) {
  int saves = 0;
  int failures = 0;
  for (uint64_t seed = 0; seed < Seeds(60) && !HasFailure(); ++seed) {
    SCOPED_TRACE(absl::StrCat("seed ", seed));
    SlowBucket bucket;
    World world(Patient(seed));
    bucket.SetClock(world.clock());
    if (seed % 3 == 0) bucket.HideFromSomeServers();
    const std::string path = seed % 4 == 0 ? absl::StrCat(testing::TempDir(), "/cuts") : kPath;
    SaveOptions unsynced;
    unsynced.sync = false;
    Job job(world, 150, static_cast<int64_t>(seed % 5));
    SW_ASSERT_OK(world->Save(Scope(), path, job.State(), unsynced));
    job.ScheduleTheRest();
    std::mt19937_64 random(seed);
    for (int round = 0; round < 5; ++round) {
      const auto saving = world->StartSave(Scope(), path, job.State(), unsynced).value();
      world.Sleep(absl::Microseconds(random() % 12'000));
      const bool kills_server = random() % 3 == 0;
      world.Restart(kills_server ? absl::StrCat("ps:", random() % 2)
                                 : absl::StrCat("worker:", random() % 3));
      const absl::Status saved = saving->Wait().status();
      EXPECT_TRUE(saved.ok() || (kills_server && absl::IsUnavailable(saved))) << saved;
      ++(saved.ok() ? saves : failures);
      job.ExpectOneCut(path);
      if (!kills_server) continue;
      SW_ASSERT_OK(world->Restore(Scope(), path, job.State()));
      job.ScheduleTheRest();
    }
    job.ExpectExactAfterRestoring(path);
  }
  EXPECT_GT(failures, 0);
  EXPECT_GT(saves, failures);
}

}  // namespace

}  // namespace shardwise
