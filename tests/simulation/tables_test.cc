// Pushes count exactly once, in slots and in admission counts too, and cost one round trip.

#include <algorithm>

#include "cc/columns/ragged.h"
#include "cc/exchange/exchange.h"
#include "proto/coordinator/wire.pb.h"
#include "tests/simulation/faults.h"
#include "tests/simulation/seeds.h"

namespace shardwise {
namespace {

using Numbers = std::vector<int64_t>;
using Floats = std::vector<float>;

Tensor Vector(const Numbers& numbers) {
  return MakeTensor<int64_t>({static_cast<int64_t>(numbers.size())}, numbers);
}

Tensor Ones(const Shape& shape) { return MakeTensor(shape, Floats(NumElements(shape), 1)); }

std::shared_ptr<Table> NewTable(World& world, const char* name, int64_t min_count = 1,
                                int64_t shards = 0) {
  TableOptions options{name, DType::kFloat32, 1, *Optimizer::Adagrad(1), RowRecipe()};
  options.min_count = min_count;
  return world->CreateTable(options, shards).value();
}

absl::Status PullAndPushOnes(const Scope& scope, const std::vector<Lookup>& lookups) {
  SW_ASSIGN_OR_RETURN(const auto pulled, Pulled::Create(scope, lookups));
  std::vector<std::optional<Tensor>> gradients;
  for (const Tensor& value : pulled->values()) gradients.emplace_back(Ones(value.shape()));
  return pulled->Push(scope, gradients);
}

// Every gradient is 1, so Adagrad's accumulator counts how often a row was pushed. Step n has the
// key n in `once` and `dense`, and n / 4 in the other tables: four times each, in all.
class Training {
 public:
  Training(World& world, int64_t steps, int64_t shards = 0)
      : world_(world),
        steps_(steps),
        once_(NewTable(world, "once", 1, shards)),
        admitted_(NewTable(world, "admitted", 4, shards)),
        counted_(NewTable(world, "counted", 5, shards)),
        dense_(world
                   ->CreateVariable(Scope(), DType::kFloat32, {steps}, {},
                                    {2, "", "dense", *Optimizer::Adagrad(1)})
                   .value()),
        iterator_(world.Iterate(Dataset::Range(0, steps).value(), {true})),
        step_(World::Define([&world](const Scope& scope, const Value& args) {
          return Step(world, scope, args.items());
        })) {}

  Value State() const {
    return Value::Tuple(
        {Value(iterator_), Value(once_), Value(admitted_), Value(counted_), Value(dense_)});
  }

  void ScheduleTheRest() {
    for (int64_t i = dense_->Steps(Scope()).value(); i < steps_; ++i) {
      SW_ASSERT_OK(world_->Schedule(step_, State()));
    }
  }

  void ExpectExact() {
    SW_ASSERT_OK(world_->Join());
    EXPECT_EQ(ValuesOf<float>(once_->Slots(Scope())->items()[0].tensor()), Floats(steps_, 1));
    EXPECT_EQ(ValuesOf<float>(admitted_->Slots(Scope())->items()[0].tensor()),
              Floats(steps_ / 4, 1));
    EXPECT_EQ(ValuesOf<float>(dense_->Slots(Scope())->items()[0].tensor()), Floats(steps_, 1));
    EXPECT_EQ(dense_->Steps(Scope()).value(), steps_);
    std::vector<int32_t> counts;
    int64_t shard = 0;
    for (const TableState& state : StatesOf(counted_)) {
      EXPECT_EQ(Numbers({state.rows, state.steps}), Numbers({0, steps_}));
      Operation read{OpCode::kTableColumn, Vector({0, state.counted, state.moves})};
      read.slot = Column::kCounts;
      const auto own = ValuesOf<int32_t>(counted_->Run(Scope(), {{shard++, read}})->at(0));
      counts.insert(counts.end(), own.begin(), own.end());
    }
    EXPECT_EQ(counts, std::vector<int32_t>(steps_ / 4, 4));
    const Value status = world_->Status();
    const absl::Span<const Value> reported = status.Find("tables")->items();
    EXPECT_EQ(reported[reported.size() - 3].Find("rows")->int_value(), steps_);
    EXPECT_EQ(Total(StatesOf(admitted_)).admissions, steps_ / 4);
  }

 private:
  static std::vector<TableState> StatesOf(const std::shared_ptr<Table>& table) {
    return table->States(Scope()).value();
  }

  static absl::StatusOr<Value> Step(World& world, const Scope& scope,
                                    absl::Span<const Value> args) {
    SW_ASSIGN_OR_RETURN(const Value element, args[0].object<Iterator>()->Next(scope));
    const int64_t number = ValuesOf<int64_t>(element.tensor())[0];
    const Tensor key = Vector({number});
    const Tensor group = Vector({number / 4});
    SW_RETURN_IF_ERROR(
        PullAndPushOnes(scope, {{args[1].object<Table>(), nullptr, key},
                                {args[2].object<Table>(), nullptr, group},
                                {args[3].object<Table>(), nullptr, group},
                                {nullptr, args[4].object<AbstractVariable>(), key}}));
    // A read sends what is staged, so a death during the pause leaves a whole push on the servers.
    SW_RETURN_IF_ERROR(args[1].object<Table>()->Contains(scope, key).status());
    world.Sleep(absl::Milliseconds(1));
    return Value();
  }

  World& world_;
  const int64_t steps_;
  const std::shared_ptr<Table> once_, admitted_, counted_;
  const std::shared_ptr<AbstractVariable> dense_;
  const std::shared_ptr<Iterator> iterator_;
  const std::shared_ptr<Function> step_;
};

void TrainBriefly(World& world) {
  Training training(world, 4);
  training.ScheduleTheRest();
  training.ExpectExact();
}

TEST(Pushes, CountOnceWhenAnyMessageLosesItsReply) {
  FailEachMessage([](auto&&...) { return Fate::kLastWord; }, TrainBriefly);
}

TEST(Pushes, CountOnceWhenAWorkerDiesAtAnyMessage) {
  FailEachMessage(RestartAWorker, TrainBriefly);
}

TEST(Pushes, CountOnceUnderRandomFaults) {
  int64_t retries = 0;
  for (uint64_t seed = 0; seed < Seeds(20) && !HasFailure(); ++seed) {
    SCOPED_TRACE(absl::StrCat("seed ", seed));
    World world(Patient(seed));
    Training training(world, 40, 1 + static_cast<int64_t>(seed % 5));
    training.ScheduleTheRest();
    Torment(world, seed, absl::Milliseconds(1), absl::Seconds(15));
    training.ExpectExact();
    retries += world.Counter("retries");
  }
  EXPECT_GT(retries, Seeds(20));
}

TEST(Pushes, CountOnceAcrossASaveALostServerAndAnotherNumberOfShards) {
  const std::string path = testing::TempDir() + "/tables";
  for (uint64_t seed = 0; seed < Seeds(5) && !HasFailure(); ++seed) {
    SCOPED_TRACE(absl::StrCat("seed ", seed));
    World world(Patient(seed));
    Training training(world, 40);
    training.ScheduleTheRest();
    world.Sleep(absl::Milliseconds(5 + 4 * (seed % 5)));
    SaveOptions unsynced;
    unsynced.sync = false;
    SW_ASSERT_OK(world->Save(Scope(), path, training.State(), unsynced));
    world.Restart("ps:1");
    SW_ASSERT_OK(world->Restore(Scope(), path, training.State()));
    training.ScheduleTheRest();
    training.ExpectExact();

    Training resharded(world, 40, 5);
    SW_ASSERT_OK(world->Restore(Scope(), path, resharded.State()));
    resharded.ScheduleTheRest();
    resharded.ExpectExact();
  }
}

TEST(Pulls, AreOneMessageToEachServerWithEachKeyOnceAndTablesAreDescribedOnce) {
  World world({1, 2});
  std::vector<Value> tables;
  for (int i = 0; i < 12; ++i) tables.emplace_back(NewTable(world, "t"));
  Numbers keys(8000);
  for (size_t i = 0; i < keys.size(); ++i) keys[i] = static_cast<int64_t>(i % 50);
  const auto step =
      World::Define([&](const Scope& scope, const Value& args) -> absl::StatusOr<Value> {
        std::vector<Lookup> lookups;
        for (const Value& table : args.items()) {
          lookups.insert(lookups.end(), 2, {table.object<Table>(), nullptr, Vector(keys)});
        }
        SW_RETURN_IF_ERROR(PullAndPushOnes(scope, lookups));
        return Value();
      });
  int64_t messages = 0, bytes = 0, descriptions = 0;
  world.network().SetTap([&](const auto& from, const auto& to, const rpc::Message& message) {
    wire::ToServer sent;
    const bool to_server = absl::StartsWith(from, "worker") && absl::StartsWith(to, "ps");
    if (!to_server && !(from == "coordinator" && absl::StartsWith(to, "worker"))) return;
    ASSERT_TRUE(sent.ParseFromString(message.header));
    descriptions += sent.objects_size();
    if (sent.requests().empty()) return;
    ++messages;
    bytes += static_cast<int64_t>(message.header.size());
    for (const Tensor& payload : message.payloads) bytes += payload.num_bytes();
  });
  for (int i = 0; i < 3; ++i) SW_ASSERT_OK(Result(world.Schedule(step, tables)));
  world.network().SetTap(nullptr);
  EXPECT_EQ(messages, 3 * 2 * 2);  // A pull and a push, to each of two servers.
  EXPECT_LT(bytes, 3 * 12 * (50 * 20 + 400));
  EXPECT_EQ(descriptions, 12);
  EXPECT_EQ(world.Counter("worker:0", "variables_and_tables"), 12);
  tables.clear();
  world.Sleep(absl::Seconds(30));
  EXPECT_EQ(world.Counter("worker:0", "variables_and_tables"), 0);
  EXPECT_EQ(world.Counter("ps:0", "memory_used"), 0);
}

TEST(Pushes, ThatOneServerHasNoRoomForChangeNothingOnAny) {
  WorldOptions options;
  options.server_memory = 8 << 20;
  World world(options);
  const auto small = NewTable(world, "small");
  const auto wide =
      world->CreateTable({"wide", DType::kFloat32, 1024, *Optimizer::Adam(1), RowRecipe()}, 1)
          .value();
  const auto step =
      World::Define([&](const Scope& scope, const Value& args) -> absl::StatusOr<Value> {
        Numbers keys(100);
        for (int64_t i = 0; i < 100; ++i) keys[i] = args.items()[0].int_value() * 100 + i;
        SW_RETURN_IF_ERROR(PullAndPushOnes(
            scope, {{small, nullptr, Vector(keys)}, {wide, nullptr, Vector(keys)}}));
        return Value();
      });
  absl::Status status;
  int64_t steps = -1;
  while (status.ok() && steps < 100) {
    world.Schedule(step, {Value::Int(++steps)});
    status = world->Join().status();
  }
  SW_EXPECT_ERROR(status, kResourceExhausted, "table 'wide'");
  SW_EXPECT_ERROR(step->Call(Scope(), Value::Tuple({Value::Int(steps)})), kResourceExhausted,
                  "--memory");
  for (const auto& table : {small, wide}) {
    const TableState total = Total(table->States(Scope()).value());
    EXPECT_EQ(Numbers({total.rows, total.steps}), Numbers({100 * steps, steps}));
  }
  EXPECT_GT(steps, 1);
}

// Makes a member look like one of release 1.0, which leaves a field out of its welcome.
class OldTransport final : public rpc::Transport {
 public:
  explicit OldTransport(std::shared_ptr<rpc::Transport> real) : real_(std::move(real)) {}

  absl::StatusOr<std::unique_ptr<rpc::Listener>> Listen(const std::string& address,
                                                        Acceptor acceptor) override {
    return real_->Listen(address, [acceptor](std::shared_ptr<rpc::Stream> stream) {
      return acceptor(std::make_shared<Stream>(std::move(stream)));
    });
  }
  std::shared_ptr<rpc::Stream> Connect(const std::string& address,
                                       rpc::Receiver receiver) override {
    return real_->Connect(address, std::move(receiver));
  }

 private:
  struct Stream final : rpc::Stream {
    explicit Stream(std::shared_ptr<rpc::Stream> stream) : real(std::move(stream)) {}
    void Close(absl::Status reason) override { real->Close(std::move(reason)); }
    void Send(rpc::Message message) override {
      if (wire::FromServer sent; sent.ParseFromString(message.header) && sent.has_welcome()) {
        sent.mutable_welcome()->clear_knows_1_1();
        message.header = sent.SerializeAsString();
      }
      real->Send(std::move(message));
    }

    std::shared_ptr<rpc::Stream> real;
  };

  const std::shared_ptr<rpc::Transport> real_;
};

TEST(OldMembers, ServeVariablesAndAreNamedWhenAskedForTables) {
  WorldOptions options{1, 2};
  options.wrap_transport = [](const std::string& name, auto transport) {
    if (name != "ps:0") transport = std::make_shared<OldTransport>(transport);
    return transport;
  };
  World world(options);
  SW_EXPECT_ERROR(world->CreateTable({"t", DType::kFloat32, 1}), kFailedPrecondition,
                  "ps:1 runs Shardwise 1.0");
  const auto plain = world.Zeros({4}, {2});
  SW_ASSERT_OK(Result(world.Schedule(Increment(), {Value(plain)})));
  EXPECT_EQ(Read(plain), Numbers(4, 1));
  EXPECT_EQ(world.Counter("worker:0", "variables_and_tables"), 0);
  const auto trained =
      world->CreateVariable(Scope(), DType::kFloat32, {1}, {}, {0, "ps:0", "", *Optimizer::Sgd(1)});
  SW_EXPECT_ERROR(Result(world.Schedule(Echo(), {Value(trained.value())})), kFailedPrecondition,
                  "worker:0 runs Shardwise 1.0");
  for (const Value& newer : {Ragged::Strings(Ragged::Kind::kText, {"a"}).value(),
                             Dataset::Range(0, 1)->IgnoreErrors()->ToValue()}) {
    world->Join().IgnoreError();
    SW_EXPECT_ERROR(Result(world.Schedule(Echo(), {newer})), kFailedPrecondition, "Shardwise 1.0");
  }
}

// Each push takes 1 from a row, so what a step reads tells how many steps it has seen.
TEST(Staleness, BoundsWhatAPullMissesAndSparesItsWait) {
  constexpr int kSteps = 200;
  std::vector<absl::Duration> times;
  for (const int staleness : {0, 1, 2}) {
    WorldOptions options{1, 1};
    options.coordinator.staleness = staleness;
    options.max_delay = absl::Milliseconds(2);
    World world(options);
    const auto table =
        world->CreateTable({"t", DType::kFloat32, 1, *Optimizer::Sgd(1), RowRecipe()}, 0).value();
    Floats seen;
    const auto step =
        World::Define([&](const Scope& scope, const Value& args) -> absl::StatusOr<Value> {
          const Lookup row{args.items()[0].object<Table>(), nullptr, Vector({7})};
          SW_ASSIGN_OR_RETURN(const auto pulled, Pulled::Prefetch(scope, {row}));
          SW_RETURN_IF_ERROR(pulled->Push(scope, {Ones({1, 1})}));
          seen.push_back(-*pulled->values()[0].as<float>());
          return Value();
        });
    const absl::Duration start = world.clock()->Now();
    for (int i = 0; i < kSteps; ++i) world.Schedule(step, {Value(table)});
    SW_ASSERT_OK(world->Join());
    times.push_back(world.clock()->Now() - start);
    float most_missed = 0;
    for (int i = 0; i < kSteps; ++i)
      most_missed = std::max(most_missed, static_cast<float>(i) - seen[i]);
    EXPECT_EQ(most_missed, staleness);
    EXPECT_EQ(ValuesOf<float>(table->Export(Scope())->second), Floats{-kSteps});
  }
  EXPECT_LT(times[1], 0.85 * times[0]);  // By the simulation's clock.
}

}  // namespace
}  // namespace shardwise
