// Traffic grows with the work and no faster. The test prints what it counts.

#include <cstdio>

#include "tests/simulation/world.h"

namespace shardwise {
namespace {

struct Traffic {
  double idle_bytes_per_worker_second;
  double messages_per_step;
  double bytes_per_step;
};

// Each step draws a batch, reads its rows from two servers, computes, and updates them.
Traffic Measure(int workers) {
  World world({workers, 2});
  const auto table = world.Zeros({2}, {2});
  const auto iterator = world.Iterate(Dataset::Range(0, 1 << 30).value(), {/*shard=*/true});
  const auto step =
      World::Define([&](const Scope& scope, const Value& args) -> absl::StatusOr<Value> {
        SW_RETURN_IF_ERROR(args.items()[0].object<Iterator>()->Next(scope).status());
        SW_RETURN_IF_ERROR(args.items()[1].object<AbstractVariable>()->Read(scope).status());
        world.Sleep(absl::Milliseconds(20));
        SW_RETURN_IF_ERROR(Add(scope, args.items()[1], Scalar(1)));
        return Value();
      });
  const auto train = [&](int steps) {
    for (int i = 0; i < steps; ++i) world.Schedule(step, {Value(iterator), Value(table)});
    SW_EXPECT_OK(world->Join());
  };
  SW_EXPECT_OK(world->WaitFor(rpc::Role::kWorker));
  train(workers);  // Opens the streams from workers to servers.

  int64_t messages = 0;
  int64_t bytes = 0;
  world.network().SetTap([&](auto&&, auto&&, const rpc::Message& message) {
    constexpr int64_t kFrameBytes = 14;  // What HTTP/2 and gRPC add, so that heartbeats count.
    ++messages;
    bytes += kFrameBytes + static_cast<int64_t>(message.header.size());
  });
  Traffic traffic{};
  const int steps = 2 * workers;
  train(steps);
  traffic.messages_per_step = static_cast<double>(messages) / steps;
  traffic.bytes_per_step = static_cast<double>(bytes) / steps;
  world.Sleep(absl::Seconds(1));
  bytes = 0;
  world.Sleep(absl::Seconds(2));
  traffic.idle_bytes_per_worker_second = static_cast<double>(bytes) / workers / 2;
  world.network().SetTap(nullptr);

  EXPECT_EQ(Read(table), std::vector<int64_t>(2, steps + workers));
  std::printf("%5d workers: %.1f idle bytes a second each; %.2f messages and %.0f bytes a step\n",
              workers, traffic.idle_bytes_per_worker_second, traffic.messages_per_step,
              traffic.bytes_per_step);
  return traffic;
}

TEST(Scale, TrafficIsFlatFromTenWorkersToAThousand) {
  const Traffic few = Measure(10);
  for (const int workers : {100, 1000}) {
    const Traffic many = Measure(workers);
    EXPECT_LT(many.idle_bytes_per_worker_second, few.idle_bytes_per_worker_second * 1.1);
    EXPECT_LT(many.messages_per_step, few.messages_per_step * 1.1);
    EXPECT_LT(many.bytes_per_step, few.bytes_per_step * 1.2);  // Larger numbers take more bytes.
  }
}

}  // namespace
}  // namespace shardwise
