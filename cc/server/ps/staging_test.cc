#include <random>

#include "cc/base/testing.h"
#include "cc/device/host.h"
#include "cc/kernels/copy/copy.h"
#include "cc/server/ps/attempt_store.h"
#include "cc/server/ps/request_log.h"

namespace shardwise::server {
namespace {

using Numbers = std::vector<int64_t>;

Tensor Scalar(int64_t value) { return MakeTensor<int64_t>({}, {value}); }

// One shard of zeros, with attempts on it.
class Staging : public testing::Test {
 protected:
  void Make(const Shape& shape) {
    attempts_.Reset();
    shard_ = shards_.Add(1, {DType::kInt64, shape}).value();
    shard_->array = Tensor::Zeros(DType::kInt64, shape).value();
  }

  absl::Status Stage(uint64_t attempt, const Operation& write, int64_t limit = 0) {
    return attempts_.Stage({attempt, shard_, write, 0, 0, limit});
  }

  Numbers Read(uint64_t attempt, const Operation& read) {
    PreparedOperation prepared;
    SW_EXPECT_OK(PrepareOperation(DType::kInt64, shard_->spec.shape, read, prepared));
    const std::shared_ptr<StagedWrites> staged = attempts_.Find(attempt, *shard_);
    return ValuesOf<int64_t>(staged->Read(*shard_, staged->size(), prepared, 0).value());
  }

  void Commit(uint64_t attempt) {
    attempts_.Find(attempt, *shard_)->ApplyTo(*shard_);
    attempts_.Drop(attempt);
  }

  Memory memory_{int64_t{1} << 30};
  ShardStore shards_{memory_};
  AttemptStore attempts_{memory_, [](auto&&...) {}};
  ShardPtr shard_;
};

// An operation of any addressing on an array of shape [12, 3, 2].
Operation RandomOperation(std::mt19937& random, bool writes) {
  const auto below = [&](int64_t bound) { return static_cast<int64_t>(random() % bound); };
  const auto values = [&](const Shape& shape) -> std::optional<Tensor> {
    Numbers numbers(NumElements(shape));
    for (int64_t& number : numbers) number = below(100);
    return writes ? std::optional(MakeTensor<int64_t>(shape, numbers)) : std::nullopt;
  };
  const Tensor rows = MakeTensor<int32_t>({2}, {static_cast<int32_t>(below(12)), 3});
  switch (below(writes ? 30 : 6)) {
    case 0:
      return {writes ? OpCode::kAssignAdd : OpCode::kReadValue, std::nullopt, values({12, 3, 2})};
    case 1:
      return {writes ? OpCode::kScatterMax : OpCode::kPooledSum, rows, values({})};
    default:
      break;
  }
  switch (below(3)) {
    case 0:
      return {writes ? OpCode::kScatterAdd : OpCode::kSparseRead, rows, values({2, 3, 2})};
    case 1:
      return {writes ? OpCode::kScatterNdUpdate : OpCode::kGatherNd,
              MakeTensor<int64_t>({2, 2}, {below(12), below(3), below(12), 1}), values({2, 2})};
    default:
      return {writes ? OpCode::kSliceAssign : OpCode::kSliceRead,
              SliceIndices({SliceItem::Range(below(12), below(12), Numbers{1, 2, -1, -3}[below(4)]),
                            SliceItem::Range(below(3))}),
              values({2})};
  }
}

TEST_F(Staging, ReadsAndTheCommitMatchWritingInPlace) {
  for (int seed = 0; seed < 200; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    Make({12, 3, 2});
    for (int64_t i = 0; i < 72; ++i) shard_->array.as<int64_t>()[i] = -i;
    const Numbers before = ValuesOf<int64_t>(shard_->array);
    Tensor model = Clone(shard_->array).value();
    for (int step = 0; step < 10; ++step) {
      const Operation write = RandomOperation(random, true);
      SW_ASSERT_OK(ApplyOperation(model, write));
      SW_ASSERT_OK(Stage(5, write));
      const Operation read = RandomOperation(random, false);
      ASSERT_EQ(Read(5, read), ValuesOf<int64_t>(ApplyOperation(model, read)->value_or(Tensor())));
    }
    ASSERT_EQ(ValuesOf<int64_t>(shard_->array), before);
    Commit(5);
    ASSERT_EQ(ValuesOf<int64_t>(shard_->array), ValuesOf<int64_t>(model));
  }
}

TEST_F(Staging, ASliceReadAfterAScatterCopiesOnlyTheWrittenRows) {
  Make({1 << 16, 8});
  const int64_t before = memory_.used();
  SW_ASSERT_OK(Stage(5, {OpCode::kScatterAdd, MakeTensor<int64_t>({1}, {2}), Scalar(9)}));
  const Numbers column = Read(5, {OpCode::kSliceRead, BoxIndices({0, 1}, {1 << 16, 1})});
  EXPECT_EQ(column[2], 9);
  EXPECT_LT(memory_.used() - before, 4096);
}

TEST_F(Staging, EachWriteIsAppliedOnceHoweverManyReadsFollow) {
  Make({});
  const Tensor amount = Scalar(1);
  for (int i = 1; i <= 50; ++i) {
    *amount.as<int64_t>() = 1;
    SW_ASSERT_OK(Stage(5, {OpCode::kAssignAdd, std::nullopt, amount}));
    EXPECT_EQ(Read(5, {}), Numbers({i}));
    *amount.as<int64_t>() = 1000;  // A replay would see this.
    EXPECT_EQ(Read(5, {}), Numbers({i}));
  }
}

TEST_F(Staging, OthersCommitsShowAtOnceIfThatIsCheapAndOtherwiseInTime) {
  Make({});
  const Operation add_one{OpCode::kAssignAdd, std::nullopt, Scalar(1)};
  for (const int64_t writes : {1, 5000}) {
    *shard_->array.as<int64_t>() = 0;
    for (int64_t i = 0; i < writes; ++i) SW_ASSERT_OK(Stage(5, add_one));
    EXPECT_EQ(Read(5, {})[0], writes);
    SW_ASSERT_OK(Stage(6, add_one));
    Commit(6);
    int stale_reads = 0;
    while (Read(5, {})[0] == writes && stale_reads < 100) ++stale_reads;
    EXPECT_EQ(stale_reads > 0, writes > 1);
    EXPECT_LT(stale_reads, 100);
    attempts_.Drop(5);
  }
}

TEST_F(Staging, AnAttemptIsLimitedAndGivesItsMemoryBack) {
  Make({4});
  const int64_t before = memory_.used();
  const Operation write{OpCode::kAssign, std::nullopt, shard_->array};
  SW_ASSERT_OK(Stage(5, write, /*limit=*/1));
  const Operation another{OpCode::kAssignAdd, std::nullopt, shard_->array};
  SW_EXPECT_ERROR(Stage(5, another, /*limit=*/1), kResourceExhausted, "max_staged_bytes");
  SW_ASSERT_OK(Stage(7, write));
  attempts_.RaiseWatermark(6);
  EXPECT_TRUE(attempts_.is_past(5));
  EXPECT_FALSE(attempts_.Commit(5, [](JobPtr) {}));
  int jobs = 0;
  EXPECT_TRUE(attempts_.Commit(7, [&](JobPtr) { ++jobs; }));
  EXPECT_EQ(jobs, 1);
  EXPECT_EQ(attempts_.bytes(), 0);
  EXPECT_EQ(memory_.used(), before);
}

TEST_F(Staging, ARepeatedWriteTakesNoMoreMemoryAndCountsEachTime) {
  Make({2});
  const Tensor first = MakeTensor<int64_t>({1}, {0});
  const Tensor second = MakeTensor<int64_t>({1}, {1});
  // Each differs from the one before it in one thing.
  for (const Operation& write : {Operation{OpCode::kScatterAdd, first, Scalar(1)},
                                 Operation{OpCode::kScatterAdd, first, Scalar(2)},
                                 Operation{OpCode::kScatterAdd, second, Scalar(2)},
                                 Operation{OpCode::kScatterMul, second, Scalar(2)}}) {
    SW_ASSERT_OK(Stage(5, write));
    const int64_t used = memory_.used();
    for (int i = 0; i < 9; ++i) SW_ASSERT_OK(Stage(5, write, /*limit=*/1));
    EXPECT_EQ(memory_.used(), used);
  }
  const Numbers expected = {30, 20 << 10};
  EXPECT_EQ(Read(5, {}), expected);
  Commit(5);
  EXPECT_EQ(ValuesOf<int64_t>(shard_->array), expected);
}

TEST(RequestLog, ARepeatGetsTheSameAnswerAndNeverAFalseSuccess) {
  RequestLog log(/*max_failures=*/1);
  const absl::Status full = absl::ResourceExhaustedError("full");
  log.Begin(1);
  log.AddWork(1);
  EXPECT_EQ(log.EndWork(1, full), std::nullopt);
  EXPECT_EQ(log.Outcome(1), std::nullopt);
  EXPECT_EQ(log.EndWork(1, absl::OkStatus()), full);
  EXPECT_EQ(log.Outcome(1), full);
  EXPECT_FALSE(log.seen(2));
  for (const uint64_t request : {2, 3}) {
    log.Begin(request);
    log.EndWork(request, request == 3 ? full : absl::OkStatus());
  }
  EXPECT_EQ(log.Outcome(2), absl::OkStatus());
  SW_EXPECT_ERROR(log.Outcome(1).value_or(absl::OkStatus()), kUnavailable, "no longer knows");
}

}  // namespace
}  // namespace shardwise::server
