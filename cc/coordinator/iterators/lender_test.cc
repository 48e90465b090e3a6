#include "cc/coordinator/iterators/lender.h"

#include "cc/coordinator/membership/testing.h"

namespace shardwise::coordinator {
namespace {

constexpr uint64_t kIterator = 7;

TEST(Ledger, WhatComesBackIsLentFirstAndASaveHasOnlyWhatCommitted) {
  Ledger ledger(/*slots=*/1, /*fingerprint=*/0);
  for (const int worker : {0, 1, 0}) ASSERT_TRUE(ledger.Lend(worker).has_value());
  ledger.Commit(1, {0, 1, {}});
  ledger.Commit(1, {0, 2, {}});  // It is not this worker's.
  EXPECT_EQ(ledger.Outstanding(1), 2);

  SW_ASSERT_OK_AND_ASSIGN(Ledger restored, ledger.Restored(ledger.Save()));
  ledger.ReturnAll(0);
  EXPECT_TRUE(ledger.loans().empty());
  for (const int64_t index : {0, 2, 3}) {
    EXPECT_EQ(ledger.Lend(1)->index, index);
    EXPECT_EQ(restored.Lend(1)->index, index);
  }
}

class LenderTest : public ScriptedCluster, public testing::Test {
 protected:
  LenderTest() : first_(Join("worker:0")), second_(Join("worker:1")) {
    Ledger two_elements(1, 0);
    two_elements.End(0, 2);
    lender_.Set(kIterator, two_elements);
    lender_.LendAhead(first_, kIterator, 1);
    lender_.LendAhead(second_, kIterator, 1);
    firsts_ = Received("worker:0").loans(0);
    seconds_ = Received("worker:1").loans(0);
  }

  void OnJoined(Peer& peer) override { lender_.OnJoined(peer); }
  void Pump() override { lender_.ServeBorrowers(); }

  // The attempt has drawn one element, and wants another.
  void Borrow(Peer& worker, uint64_t attempt) {
    wire::Borrow borrow;
    borrow.set_attempt(attempt);
    borrow.set_iterator(kIterator);
    borrow.set_drawn(1);
    borrow.set_drawn_in_all(1);
    lender_.AddBorrower(worker, borrow);
  }

  Lender lender_;
  Peer& first_;
  Peer& second_;
  wire::Element firsts_;
  wire::Element seconds_;
};

TEST_F(LenderTest, TheEndComesOnlyOnceTheOtherElementHasCommitted) {
  Borrow(first_, 1);
  EXPECT_EQ(Received("worker:0").answers_size(), 0);
  EXPECT_TRUE(Received("worker:1").recall());
  SW_ASSERT_OK(lender_.Commit(second_, {&seconds_}));
  EXPECT_EQ(Received("worker:0").answers(0).verdict(), wire::Answer::END);
}

TEST_F(LenderTest, OfTwoThatWaitForEachOtherTheYoungerYields) {
  Borrow(second_, 2);
  Borrow(first_, 1);
  EXPECT_EQ(Received("worker:1").answers(0).verdict(), wire::Answer::YIELD);
  lender_.Return(second_, seconds_);
  const wire::ToServer told = Received("worker:0");
  EXPECT_EQ(told.answers(0).verdict(), wire::Answer::LENT);
  EXPECT_EQ(told.loans(0).index(), seconds_.index());
}

TEST_F(LenderTest, DrawsCommitTogetherOrNotAtAll) {
  SW_EXPECT_ERROR(lender_.Commit(first_, {&firsts_, &seconds_}), kFailedPrecondition, "element 1");
  EXPECT_EQ(lender_.ledger(kIterator).LentTo(0), 1);
}

}  // namespace
}  // namespace shardwise::coordinator
