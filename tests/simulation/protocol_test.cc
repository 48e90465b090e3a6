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
  EXPECT_EQ(transcript.Take(), R"(
coordinator > worker:0     hello, epoch 1
coordinator > ps:0         hello, epoch 1
coordinator > ps:1         hello, epoch 1
   worker:0 > coordinator  welcome
       ps:0 > coordinator  welcome
       ps:1 > coordinator  welcome
coordinator > worker:0     find ps:0; find ps:1
coordinator > ps:0         #1 entry 1 creates shard 2
coordinator > ps:1         #1 entry 2 creates shard 3
       ps:0 > coordinator  #1 OK
       ps:1 > coordinator  #1 OK
)");

  // The worker stages its writes. The attempt commits when the coordinator makes it an entry.
  world.Schedule(Increment(), {Value(table)});
  SW_ASSERT_OK(world->Join());
  EXPECT_EQ(transcript.Take(), R"(
coordinator > worker:0     run attempt 5
   worker:0 > ps:0         hello, epoch 1
   worker:0 > ps:1         hello, epoch 1
   worker:0 > ps:0         #1 attempt 5 uses shard 2
   worker:0 > ps:1         #2 attempt 5 uses shard 3
       ps:0 > worker:0     #1 OK
       ps:1 > worker:0     #2 OK
   worker:0 > coordinator  attempt 5 finished, staged on ps:0,ps:1
coordinator > ps:0         #2 entry 3 commits attempt 5
coordinator > ps:1         #2 entry 3 commits attempt 5
       ps:0 > coordinator  #2 OK
       ps:1 > coordinator  #2 OK
)");

  // The coordinator's own write takes the same two steps.
  SW_ASSERT_OK(Add(Scope(), Value(table), Scalar(1)));
  EXPECT_EQ(transcript.Take(), R"(
coordinator > ps:0         #3 attempt 6 uses shard 2
coordinator > ps:1         #3 attempt 6 uses shard 3
       ps:0 > coordinator  #3 OK
       ps:1 > coordinator  #3 OK
coordinator > ps:0         #4 entry 4 commits attempt 6
coordinator > ps:1         #4 entry 4 commits attempt 6
       ps:0 > coordinator  #4 OK
       ps:1 > coordinator  #4 OK
)");
}

TEST(Protocol, TheLossOfAServer) {
  World world(InOrder(1, 2));
  const auto table = world.Zeros({2}, {2});
  const std::string path = testing::TempDir() + "/loss";
  SW_ASSERT_OK(world->WaitFor(rpc::Role::kWorker));
  Transcript transcript(world);

  // A save is an entry. Each server proves that it sees the folder, and then writes its shard.
  SW_ASSERT_OK(world->Save(Scope(), path, Value(table)));
  world.Sleep(absl::Milliseconds(1));
  EXPECT_EQ(transcript.Take(), R"(
coordinator > ps:0         #2 entry 3 snapshots shard 2
coordinator > ps:1         #2 entry 3 snapshots shard 3
       ps:0 > coordinator  #2 OK
       ps:1 > coordinator  #2 OK
coordinator > ps:0         #3 start a transfer
coordinator > ps:1         #3 start a transfer
       ps:0 > coordinator  #3 OK
       ps:1 > coordinator  #3 OK
coordinator > ps:0         #4 poll it
coordinator > ps:1         #4 poll it
       ps:0 > coordinator  #4 OK
       ps:1 > coordinator  #4 OK
coordinator > ps:0         #5 start a transfer
coordinator > ps:1         #5 start a transfer
       ps:0 > coordinator  #5 OK
       ps:1 > coordinator  #5 OK
coordinator > ps:0         #6 poll it
coordinator > ps:1         #6 poll it
       ps:0 > coordinator  #6 OK
       ps:1 > coordinator  #6 OK
coordinator > ps:0         #7 release
coordinator > ps:1         #7 release
       ps:0 > coordinator  #7 OK
       ps:1 > coordinator  #7 OK
)");

  // ps:1 comes back empty. What was staged on ps:0 is dropped, so no step is half applied.
  world.Restart("ps:1");
  world.Schedule(Increment(), {Value(table)});
  SW_EXPECT_ERROR(world->Join(), kUnavailable, "ps:1 has restarted");
  world.Sleep(absl::Milliseconds(1));
  EXPECT_EQ(transcript.Take(), R"(
coordinator > worker:0     find ps:1
coordinator > ps:1         hello, epoch 1
       ps:1 > coordinator  welcome
coordinator > worker:0     run attempt 6
   worker:0 > ps:0         hello, epoch 1
   worker:0 > ps:1         hello, epoch 1
   worker:0 > ps:0         #1 attempt 6 uses shard 2
   worker:0 > ps:1         #2 attempt 6 uses shard 3
       ps:0 > worker:0     #1 OK
       ps:1 > worker:0     #2 UNAVAILABLE
   worker:0 > coordinator  attempt 6 failed with UNAVAILABLE
coordinator > ps:0         #8 drop attempt 6
coordinator > ps:1         #8 drop attempt 6
       ps:0 > coordinator  #8 OK
       ps:1 > coordinator  #8 OK
)");

  // In a restore the servers open the checkpoint and check their shards. It then fences off the
  // attempts from before it, makes the lost shard again, and has both loaded.
  SW_ASSERT_OK(world->Restore(Scope(), path, Value(table)));
  EXPECT_EQ(transcript.Take(), R"(
coordinator > ps:0         #9 ping
       ps:0 > coordinator  #9 OK
coordinator > ps:1         #9 ping
       ps:1 > coordinator  #9 OK
coordinator > ps:0         #10 start a transfer
coordinator > ps:1         #10 start a transfer
       ps:0 > coordinator  #10 OK
       ps:1 > coordinator  #10 OK
coordinator > ps:0         #11 poll it
coordinator > ps:1         #11 poll it
       ps:0 > coordinator  #11 OK
       ps:1 > coordinator  #11 OK
coordinator > ps:0         #12 start a transfer
coordinator > ps:1         #12 start a transfer
       ps:0 > coordinator  #12 OK
       ps:1 > coordinator  #12 OK
coordinator > ps:0         #13 poll it
coordinator > ps:1         #13 poll it
       ps:0 > coordinator  #13 OK
       ps:1 > coordinator  #13 OK
coordinator > ps:0         #14 entry 4 rewinds
coordinator > ps:1         #14 entry 4 rewinds
coordinator > worker:0     hello, epoch 1
       ps:0 > coordinator  #14 OK
coordinator > ps:1         #15 entry 5 creates shard 3
       ps:1 > coordinator  #14 OK
   worker:0 > coordinator  welcome
       ps:1 > coordinator  #15 OK
coordinator > worker:0     find ps:0; find ps:1
coordinator > ps:0         #15 start a transfer
coordinator > ps:1         #16 start a transfer
       ps:0 > coordinator  #15 OK
       ps:1 > coordinator  #16 OK
coordinator > ps:0         #16 poll it
coordinator > ps:1         #17 poll it
       ps:0 > coordinator  #16 OK
       ps:1 > coordinator  #17 OK
coordinator > ps:0         #17 release
coordinator > ps:1         #18 release
       ps:0 > coordinator  #17 OK
       ps:1 > coordinator  #18 OK
)");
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
  EXPECT_EQ(transcript.Take(), R"(
coordinator > ps:0         hello, epoch 1
       ps:0 > coordinator  welcome
  successor > ps:0         hello, epoch 2
       ps:0 > successor    welcome
  successor > ps:0         goodbye
)");

  // When it wakes, the server is free, and refuses it all the same.
  world.network().Freeze("coordinator", false);
  world.Sleep(absl::Seconds(1));
  EXPECT_EQ(transcript.Take(), R"(
coordinator > ps:0         hello, epoch 1
       ps:0 > coordinator  refused with ABORTED; it serves epoch 2
)");
  SW_EXPECT_ERROR(world->Join(), kAborted, "another coordinator");
}

}  // namespace
}  // namespace shardwise
