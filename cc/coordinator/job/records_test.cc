#include "cc/coordinator/job/records.h"

#include <optional>
#include <vector>

#include "cc/base/testing.h"
#include "cc/fs/testing.h"

namespace shardwise::coordinator {
namespace {

constexpr char kFolder[] = "mem://bucket/job";

class Records : public testing::Test {
 protected:
  JobRecords Claim() { return JobRecords::Claim(kFolder, ++writers_).value(); }

  static void Append(JobRecords& records, uint64_t count) {
    for (uint64_t entry = 1; entry <= count; ++entry) {
      stored::State state;
      state.set_entry(entry);
      SW_ASSERT_OK(records.Append(state));
      SW_ASSERT_OK(records.Prune());
    }
  }

  TestBucket bucket_;
  uint64_t writers_ = 0;
};

TEST_F(Records, AClaimInheritsTheLastStateThroughOtherClaims) {
  JobRecords first = Claim();
  EXPECT_EQ(first.inherited().number(), 0);
  Append(first, 3);
  Claim();
  const JobRecords third = Claim();
  EXPECT_EQ(third.epoch(), 3);
  EXPECT_EQ(third.job(), first.job());
  EXPECT_EQ(third.inherited().state().entry(), 3);
}

TEST_F(Records, ADisplacedWriterStaysSoWhenOldRecordsAreDeleted) {
  JobRecords first = Claim();
  Append(first, 1);
  SW_EXPECT_OK(first.CheckNotDisplaced());
  JobRecords second = Claim();
  Append(second, 20);
  EXPECT_EQ(ListRecords(kFolder).value(),
            std::vector<uint64_t>({1, 3, 16, 17, 18, 19, 20, 21, 22, 23}));
  SW_EXPECT_ERROR(first.CheckNotDisplaced(), kAborted, "taken over");
  SW_EXPECT_ERROR(first.Append({}), kAborted, "taken over");
}

TEST_F(Records, AWriteWhoseAnswerWasLostSucceedsTheNextTime) {
  JobRecords records = Claim();
  bucket_.SetHook([](absl::string_view operation, const std::string& /*path*/) {
    return operation == "finished" ? absl::UnavailableError("lost") : absl::OkStatus();
  });
  SW_EXPECT_ERROR(records.Append({}), kUnavailable, "lost");
  bucket_.SetHook(nullptr);
  SW_EXPECT_OK(records.Append({}));
  EXPECT_EQ(records.last_number(), 2);
}

TEST_F(Records, ASlowClaimOfADeletedNumberDoesNotCount) {
  JobRecords first = Claim();
  Append(first, 1);
  bucket_.SetHook([&](absl::string_view operation, const std::string& /*path*/) {
    if (operation != "finish") return absl::OkStatus();
    bucket_.SetHook(nullptr);
    Append(first, 20);
    return absl::OkStatus();
  });
  EXPECT_EQ(Claim().inherited().state().entry(), 20);
  SW_EXPECT_ERROR(first.Append({}), kAborted, "taken over");
}

}  // namespace
}  // namespace shardwise::coordinator
