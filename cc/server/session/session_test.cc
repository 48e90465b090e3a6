#include "cc/base/testing.h"
#include "cc/server/session/epochs.h"
#include "cc/server/session/memory.h"

namespace shardwise::server {
namespace {

wire::Hello HelloFrom(uint64_t session, uint64_t epoch, bool returning = false) {
  wire::Hello hello;
  hello.set_session(session);
  hello.set_epoch(epoch);
  hello.set_returning(returning);
  return hello;
}

TEST(Epochs, OnlyTheIncumbentOrANewerCoordinatorIsAdmitted) {
  Epochs epochs;
  EXPECT_TRUE(epochs.Check(HelloFrom(1, 50, /*returning=*/true)).ok());
  epochs.Accept(HelloFrom(1, 50), absl::Seconds(0));
  epochs.Accept(HelloFrom(2, 70), absl::Seconds(1));
  EXPECT_TRUE(epochs.Check(HelloFrom(2, 70, /*returning=*/true)).ok());
  EXPECT_TRUE(epochs.Check(HelloFrom(3, 71)).ok());
  EXPECT_FALSE(epochs.Check(HelloFrom(3, 70)).ok());
  EXPECT_FALSE(epochs.Check(HelloFrom(1, 50)).ok());
}

TEST(Epochs, ACoordinatorWithoutOneIsTheNewestUnlessItReturns) {
  Epochs epochs;
  epochs.Accept(HelloFrom(1, 50), absl::Seconds(0));
  EXPECT_FALSE(epochs.Check(HelloFrom(2, 0, /*returning=*/true)).ok());
  ASSERT_TRUE(epochs.Check(HelloFrom(2, 0)).ok());
  epochs.Accept(HelloFrom(2, 0), absl::Seconds(1));
  EXPECT_TRUE(epochs.Check(HelloFrom(2, 0, /*returning=*/true)).ok());
  EXPECT_FALSE(epochs.Check(HelloFrom(1, 50, /*returning=*/true)).ok());
}

TEST(Epochs, WithinAJobItsOwnEpochsDecideWhateverTheClocksSay) {
  const auto of_job = [](uint64_t session, uint64_t epoch, uint64_t job_epoch) {
    wire::Hello hello = HelloFrom(session, epoch);
    hello.set_job(9);
    hello.set_job_epoch(job_epoch);
    return hello;
  };
  Epochs epochs;
  epochs.Accept(of_job(1, 50, 2), absl::Seconds(0));
  EXPECT_TRUE(epochs.Check(of_job(2, 10, 3)).ok());
  EXPECT_TRUE(absl::IsAborted(epochs.Check(of_job(2, 90, 1))));
}

TEST(Epochs, TheIncumbentsAgeCountsFromItsStart) {
  Epochs epochs;
  wire::Hello hello = HelloFrom(1, 50);
  hello.set_age_nanos(7);
  epochs.Accept(hello, absl::Nanoseconds(100));
  wire::Incumbent incumbent;
  epochs.Describe(hello, absl::Nanoseconds(130), incumbent);
  EXPECT_EQ(incumbent.epoch(), 50);
  EXPECT_EQ(incumbent.age_nanos(), 37);
}

TEST(Memory, ShardsLeaveRoomForTheRest) {
  Memory memory(800);
  SW_EXPECT_ERROR(memory.ReserveShard(701), kResourceExhausted, "the limit is 800; raise --memory");
  SW_ASSERT_OK_AND_ASSIGN(const Memory::Reservation shard, memory.ReserveShard(700));
  SW_EXPECT_OK(memory.Reserve(100, "a write"));
  SW_EXPECT_ERROR(memory.Reserve(101, "a write"), kResourceExhausted, "a write of 101 bytes");
}

TEST(Memory, AnAttachedReservationLastsAsLongAsAnyView) {
  Memory memory(800);
  Tensor row = Attach(MakeTensor<int32_t>({2}, {4, 5}), *memory.Reserve(8, "a reply"))->Row(1);
  EXPECT_EQ(*row.as<int32_t>(), 5);
  EXPECT_EQ(memory.used(), 8);
  row = Tensor();
  EXPECT_EQ(memory.used(), 0);
}

}  // namespace
}  // namespace shardwise::server
