// Of two coordinators the younger wins, whatever their clocks say and whoever is connected.

#include "tests/simulation/world.h"

namespace shardwise {
namespace {

// A machine whose time of day is wrong.
class SkewedClock final : public rpc::Clock {
 public:
  SkewedClock(std::shared_ptr<rpc::Clock> clock, absl::Duration skew)
      : clock_(std::move(clock)), skew_(skew) {}

  absl::Duration Now() override { return clock_->Now(); }
  absl::Time WallTime() override { return clock_->WallTime() + skew_; }
  void After(absl::Duration delay, std::function<void()> callback) override {
    clock_->After(delay, std::move(callback));
  }
  bool Await(std::unique_lock<std::mutex>& lock, std::condition_variable& changed,
             absl::Duration timeout, absl::FunctionRef<bool()> ready) override {
    return clock_->Await(lock, changed, timeout, ready);
  }
  void Spawn(std::function<void()> body) override { clock_->Spawn(std::move(body)); }

 private:
  const std::shared_ptr<rpc::Clock> clock_;
  const absl::Duration skew_;
};

std::shared_ptr<AbstractVariable> Seven(ClusterCoordinator& coordinator) {
  const Initializer seven = Initializer::Constant(Value::Int(7));
  return coordinator.CreateVariable(Scope(), DType::kInt64, {2}, seven, {2}).value();
}

TEST(Takeover, ANewCoordinatorDisplacesTheOld) {
  World world;
  const auto old_variable = world.Zeros({});
  SW_ASSERT_OK(world->WaitFor(rpc::Role::kWorker));
  const auto successor = world.NewCoordinator("successor");
  world.Sleep(absl::Seconds(1));
  SW_EXPECT_ERROR(world->Join(), kAborted, "another coordinator");
  SW_EXPECT_ERROR(old_variable->Read(Scope()), kAborted, "another coordinator");
  SW_EXPECT_ERROR(successor->Schedule(Echo(), Value::Tuple({Value(old_variable)})),
                  kInvalidArgument, "another coordinator");
  EXPECT_EQ(Result(successor->Schedule(Echo(), Value::Tuple({Value::Int(3)})).value())->int_value(),
            3);
  EXPECT_EQ(world.Counter("ps:0", "variables"), 0);
}

TEST(Takeover, OneThatWakesWhileItsSuccessorIsCutOffChangesNothing) {
  for (const absl::Duration skew : {absl::ZeroDuration(), absl::Hours(-1), absl::Hours(1)}) {
    SCOPED_TRACE(absl::FormatDuration(skew));
    World world;
    const auto old_variable = world.Zeros({2}, {2});
    world.Sleep(absl::Seconds(1));
    world.network().Freeze("coordinator", true);
    const auto successor =
        world.NewCoordinator("successor", std::make_shared<SkewedClock>(world.clock(), skew));
    const auto variable = Seven(*successor);

    // Its streams break, and it cannot mend them for a while.
    world.network().SetJudge([](int64_t, const std::string& from, const std::string& to) {
      const bool cut = from == "successor" || to == "successor";
      return cut ? rpc::Network::Fate::kBreak : rpc::Network::Fate::kDeliver;
    });
    world.Sleep(absl::Seconds(3));
    world.network().Freeze("coordinator", false);
    world.Sleep(absl::Seconds(3));
    SW_EXPECT_ERROR(old_variable->Read(Scope()), kAborted, "another coordinator");

    world.network().SetJudge(nullptr);
    SW_ASSERT_OK(successor->WaitFor(rpc::Role::kParameterServer));
    EXPECT_EQ(Read(variable), std::vector<int64_t>({7, 7}));
  }
}

TEST(Takeover, OneThatNeverGotThroughCannotDisplaceALaterOne) {
  World world;
  world.network().Freeze("coordinator", true);
  world.Sleep(absl::Seconds(1));
  const auto successor = world.NewCoordinator("successor");
  const auto variable = Seven(*successor);
  world.network().Freeze("coordinator", false);
  world.Sleep(absl::Seconds(30));
  SW_EXPECT_ERROR(world->WaitFor(rpc::Role::kParameterServer), kUnavailable, "has taken over");
  EXPECT_EQ(Read(variable), std::vector<int64_t>({7, 7}));
}

}  // namespace
}  // namespace shardwise
