// The protocol, message by message. Read these before proto/coordinator/wire.proto.

#include "tests/simulation/transcript.h"
#include "tests/simulation/world.h"

namespace shardwise {
namespace {

WorldOptions InOrder(int workers, int servers) {
  WorldOptions options{workers, servers};
  options.max_delay = absl::ZeroDuration();
  return options;
}

TEST(Protocol, ACommit) {
  World world(InOrder(1, 2));
  Transcript transcript(world);
  const auto table = world.Zeros({2}, {2});
  SW_ASSERT_OK(world->WaitFor(rpc::Role::kWorker));
  EXPECT_EQ(transcript.Take(), R"(@1)");

  // The worker stages its writes. The attempt commits when the coordinator makes it an entry.
  world.Schedule(Increment(), {Value(table)});
  SW_ASSERT_OK(world->Join());
  EXPECT_EQ(transcript.Take(), R"(@2)");

  // The coordinator's own write takes the same two steps.
  SW_ASSERT_OK(Add(Scope(), Value(table), Scalar(1)));
  EXPECT_EQ(transcript.Take(), R"(@3)");
}

TEST(Protocol, TheLossOfAServer) {
  World world(InOrder(1, 2));
  const auto table = world.Zeros({2}, {2});
  const std::string path = testing::TempDir() + "/loss";
  SW_ASSERT_OK(world->Save(Scope(), path, Value(table)));
  Transcript transcript(world);

  // ps:1 comes back empty. What was staged on ps:0 is dropped, so no step is half applied.
  world.Restart("ps:1");
  world.Schedule(Increment(), {Value(table)});
  SW_EXPECT_ERROR(world->Join(), kUnavailable, "ps:1 has restarted");
  world.Sleep(absl::Milliseconds(1));
  EXPECT_EQ(transcript.Take(), R"(@4)");

  // A restore fences off the attempts from before it, makes the lost shard again, and writes both.
  SW_ASSERT_OK(world->Restore(Scope(), path, Value(table)));
  EXPECT_EQ(transcript.Take(), R"(@5)");
}

TEST(Protocol, ATakeover) {
  World world(InOrder(0, 1));
  Transcript transcript(world);
  SW_ASSERT_OK(world->WaitFor(rpc::Role::kParameterServer));
  world.Sleep(absl::Milliseconds(1));

  // The first coordinator is frozen while a second one comes and goes.
  world.network().Freeze("coordinator", true);
  const auto successor = world.NewCoordinator("successor");
  SW_ASSERT_OK(successor->WaitFor(rpc::Role::kParameterServer));
  SW_ASSERT_OK(successor->Close());
  EXPECT_EQ(transcript.Take(), R"(@6)");

  // When it wakes, the server is free, and refuses it all the same.
  world.network().Freeze("coordinator", false);
  world.Sleep(absl::Seconds(1));
  EXPECT_EQ(transcript.Take(), R"(@7)");
  SW_EXPECT_ERROR(world->Join(), kAborted, "another coordinator");
}

}  // namespace
}  // namespace shardwise
