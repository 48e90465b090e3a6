// What job_faults_test.cc leaves out, since no fault causes it: copies that could differ, servers
// that are short of memory, and threads that run freely.

#include <memory>
#include <numeric>
#include <utility>

#include "cc/exchange/exchange.h"
#include "cc/fs/testing.h"
#include "tests/simulation/world.h"

namespace shardwise {
namespace {

// Flips a bit of the next large array that its member receives, once `armed`.
class FlippingTransport final : public rpc::Transport {
 public:
  FlippingTransport(std::shared_ptr<rpc::Transport> real, bool& armed)
      : real_(std::move(real)), armed_(armed) {}

  absl::StatusOr<std::unique_ptr<rpc::Listener>> Listen(const std::string& address,
                                                        Acceptor acceptor) override {
    return real_->Listen(address, [this, acceptor](std::shared_ptr<rpc::Stream> stream) {
      rpc::Receiver receiver = acceptor(std::move(stream));
      receiver.on_message = [this, handle = receiver.on_message](rpc::Message message) {
        if (!message.payloads.empty() && std::exchange(armed_, false)) {
          *message.payloads[0].as<uint8_t>() ^= 1U;
        }
        handle(std::move(message));
      };
      return receiver;
    });
  }
  std::shared_ptr<rpc::Stream> Connect(const std::string& address,
                                       rpc::Receiver receiver) override {
    return real_->Connect(address, std::move(receiver));
  }

 private:
  const std::shared_ptr<rpc::Transport> real_;
  bool& armed_;
};

WorldOptions TwoCopies() {
  WorldOptions options{1, 2};
  options.coordinator.replicas = 2;
  return options;
}

TEST(Copies, ACheckFindsOneBitOfDifference) {
  bool armed = false;
  WorldOptions options = TwoCopies();
  options.wrap_transport = [&](const std::string& name, auto transport) {
    if (name == "ps:1") transport = std::make_shared<FlippingTransport>(transport, armed);
    return transport;
  };
  World world(options);
  const auto variable = world.Zeros({1000});
  SW_ASSERT_OK(Add(Scope(), Value(variable), Scalar(1)));
  SW_EXPECT_OK(world->CheckCopies());
  armed = true;
  SW_ASSERT_OK(Add(Scope(), Value(variable), Scalar(1)));
  SW_EXPECT_ERROR(world->CheckCopies(), kDataLoss, "ps:1");
}

TEST(Copies, ADrainHandsOverAShardWhoseBacklogDoesNotFit) {
  constexpr int64_t kWidth = 1 << 16;
  constexpr int kSteps = 120;
  WorldOptions options{1, 2};
  options.server_memory = 48 << 20;
  World world(options);
  PlacementOptions first;
  first.server = "ps:0";
  const auto variable = world.Zeros({72, kWidth}, first);  // 36 MiB.
  const auto add_to_a_row =
      World::Define([](const Scope& scope, const Value& args) -> absl::StatusOr<Value> {
        AbstractVariable& target = *args.items()[0].object<AbstractVariable>();
        const Tensor row = MakeTensor<int64_t>({1}, {0});
        SW_RETURN_IF_ERROR(
            target.Read(scope, {OpCode::kGatherNd, MakeTensor<int64_t>({2}, {0, 0})}).status());
        const Tensor ones = MakeTensor({1, kWidth}, std::vector<int64_t>(kWidth, 1));
        SW_RETURN_IF_ERROR(target.Write(scope, {OpCode::kScatterAdd, row, ones}));
        return Value();
      });
  for (int step = 0; step < kSteps; ++step) world.Schedule(add_to_a_row, {Value(variable)});
  world.Sleep(absl::Milliseconds(10));
  world.server("ps:0").Drain();
  SW_ASSERT_OK(world->Join());
  world.Sleep(absl::Seconds(1));
  EXPECT_TRUE(world.server("ps:0").stopped());
  SW_ASSERT_OK_AND_ASSIGN(
      const Tensor row,
      variable->Read(Scope(), {OpCode::kSparseRead, MakeTensor<int64_t>({1}, {0})}));
  EXPECT_EQ(ValuesOf<int64_t>(row), std::vector<int64_t>(kWidth, kSteps));
}

// For a race detector. The rows are large enough for the servers to use their own threads.
TEST(Copies, AJobOnRealThreads) {
  constexpr int64_t kKeys = 1500;
  constexpr int64_t kDim = 256;
  constexpr int kRounds = 3;
  constexpr int kSteps = 8;
  const TestBucket bucket;
  WorldOptions options = TwoCopies();
  options.workers = 2;
  options.real_time = true;
  options.coordinator.job = "mem://bucket/job";
  options.coordinator.checkpoint_every = absl::Milliseconds(20);
  options.coordinator.heartbeat_timeout = absl::Minutes(5);
  options.coordinator.trace_path = "/dev/null";
  World world(options);
  SW_ASSERT_OK_AND_ASSIGN(const auto table, world->CreateTable({"t", DType::kFloat32, kDim,
                                                                *Optimizer::Sgd(1), RowRecipe()}));
  std::vector<int64_t> keys(kKeys);
  std::iota(keys.begin(), keys.end(), 0);
  const auto step =
      World::Define([keys](const Scope& scope, const Value& args) -> absl::StatusOr<Value> {
        Lookup rows{args.items()[0].object<Table>()};
        rows.keys = MakeTensor({kKeys}, keys);
        SW_ASSIGN_OR_RETURN(const auto pulled, Pulled::Create(scope, {rows}));
        SW_RETURN_IF_ERROR(
            pulled->Push(scope, {MakeTensor({kKeys, kDim}, std::vector<float>(kKeys * kDim, -1))}));
        return Value();
      });
  for (int round = 0; round < kRounds; ++round) {
    for (int i = 0; i < kSteps; ++i) world.Schedule(step, {Value(table)});
    world.Restart(absl::StrCat("ps:", round % 2));
    SW_ASSERT_OK(world->Checkpoint());
    SW_ASSERT_OK(world->Join());
    while (world.Counter("refilled_copies") < 3 * (round + 1) ||
           world.Counter("missing_copies") > 0) {
      world.Sleep(absl::Milliseconds(5));
    }
    SW_ASSERT_OK(world->CheckCopies());
  }
  SW_ASSERT_OK_AND_ASSIGN(const auto exported, table->Export(Scope()));
  EXPECT_EQ(ValuesOf<float>(exported.second), std::vector<float>(kKeys * kDim, kRounds * kSteps));
}

}  // namespace
}  // namespace shardwise
