#include "cc/coordinator/saving/checkpointer.h"

#include "cc/coordinator/commits/testing.h"

namespace shardwise::coordinator {
namespace {

using Phase = Checkpointer::Phase;
using User = Catalog::User;

class Saving : public CommitsFixture {
 protected:
  absl::Status Restore(std::vector<uint64_t> shards, const absl::Status& outcome) {
    checkpointer_.BeginRestore(std::move(shards));
    checkpointer_.BeginWriting();
    absl::Status verdict = checkpointer_.Conclude(outcome);
    checkpointer_.End();
    return verdict;
  }

  int rewinds_ = 0;
  Checkpointer checkpointer_{catalog_, trace_, *clock_, [this] { ++rewinds_; }};
};

TEST_F(Saving, ARestoreRewindsOnceAndHasItsShardsToItself) {
  checkpointer_.BeginRestore({1});
  EXPECT_EQ(checkpointer_.phase(), Phase::kChecking);
  SW_EXPECT_OK(catalog_.Check(1, User::kAnyone));
  checkpointer_.BeginWriting();
  checkpointer_.BeginWriting();
  EXPECT_EQ(checkpointer_.phase(), Phase::kRestoring);
  SW_EXPECT_ERROR(catalog_.Check(1, User::kAnyone), kUnavailable, "is restoring");
  SW_EXPECT_OK(catalog_.Check(1, User::kRestore));
  SW_EXPECT_OK(checkpointer_.Conclude(absl::OkStatus()));
  checkpointer_.End();
  EXPECT_EQ(checkpointer_.phase(), Phase::kIdle);
  SW_EXPECT_OK(catalog_.Check(1, User::kAnyone));
  EXPECT_EQ(rewinds_, 1);
}

TEST_F(Saving, AFailureBeforeTheFirstWriteChangesNothing) {
  checkpointer_.BeginRestore({1});
  checkpointer_.End();
  SW_EXPECT_OK(catalog_.Check(1, User::kAnyone));
  EXPECT_EQ(rewinds_, 0);
}

TEST_F(Saving, ALaterOneDamagesItsOwnShardsUntilTheyAreMadeAgain) {
  SW_EXPECT_ERROR(Restore({1}, absl::DataLossError("a bad disk")), kDataLoss, "disk");
  EXPECT_EQ(Serve("ps:0"), Lines({"delete 1 @3"}));
  SW_EXPECT_OK(Restore({2}, absl::OkStatus()));
  SW_EXPECT_ERROR(catalog_.Check(1, User::kAnyone), kUnavailable, "half restored");
  catalog_.Create(1, {}, [](const auto& /*reply*/) {});
  Serve("ps:0");
  SW_EXPECT_OK(catalog_.Check(1, User::kAnyone));
}

TEST_F(Saving, ARestartDuringARestoreFailsIt) {
  checkpointer_.BeginRestore({1, 2});
  checkpointer_.BeginWriting();
  BreakStream("ps:1");
  Welcome("ps:1", 2);
  SW_EXPECT_ERROR(checkpointer_.Conclude(absl::OkStatus()), kUnavailable, "ps:1 has restarted");
  SW_EXPECT_ERROR(catalog_.Check(1, User::kAnyone), kUnavailable, "half restored");
}

}  // namespace
}  // namespace shardwise::coordinator
