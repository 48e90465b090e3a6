#include "cc/tpu/replicate.h"

#include <stdexcept>
#include <vector>

#include "cc/base/testing.h"
#include "cc/dtensor/pack.h"
#include "cc/values/scopes.h"

namespace shardwise {
namespace {

Mesh Line(int64_t size) { return Mesh::Create({{"x", size}}).value(); }

absl::StatusOr<std::vector<Value>> RunOn(const Mesh& mesh, Function::Body body,
                                         std::vector<Value> inputs = {}) {
  return Replicate(Scope(), *Function::Create(std::move(body)), mesh,
                   Value::Tuple(std::move(inputs)));
}

absl::StatusOr<Value> SumShards(const Scope& scope, const Value& args) {
  const Tensor& shard = args.items()[0].tensor();
  EXPECT_TRUE(shard.read_only());
  SW_ASSIGN_OR_RETURN(Tensor total,
                      EnclosingTpuContext(scope)->Run({CollectiveKind::kAllReduce}, shard));
  return Value(total);
}

TEST(ReplicateTest, SumsShardsOnMoreReplicasThanCores) {
  std::vector<int32_t> values(128);
  for (int32_t i = 0; i < 128; ++i) values[i] = i;
  const Layout layout = Layout::FromSpecs({"x"}, Line(64)).value();
  const Value packed(PackArray(MakeTensor<int32_t>({128}, values), layout).value());
  SW_ASSERT_OK_AND_ASSIGN(const std::vector<Value> totals, RunOn(Line(64), SumShards, {packed}));
  ASSERT_EQ(totals.size(), 64U);
  for (const Value& total : totals) {
    EXPECT_EQ(ValuesOf<int32_t>(total.tensor()), (std::vector<int32_t>{63 * 64, 64 * 64}));
  }
  SW_EXPECT_ERROR(RunOn(Line(2), SumShards, {packed}), kInvalidArgument, "relayout it first");
}

TEST(ReplicateTest, AnExceptionFailsItsReplicaAndFreesTheOthers) {
  const auto body = [](const Scope& scope, const Value&) -> absl::StatusOr<Value> {
    const std::shared_ptr<Replica> replica = EnclosingTpuContext(scope);
    if (replica->id() == 1) throw std::bad_alloc();
    SW_RETURN_IF_ERROR(replica->Run({CollectiveKind::kBarrier}).status());
    return Value();
  };
  SW_EXPECT_ERROR(RunOn(Line(3), body), kResourceExhausted, "replica 1: ");
}

TEST(ReplicasTest, AReplicaThatIsDroppedFails) {
  const auto run = Replicas::Create(Scope(), Line(2), Value()).value();
  const std::shared_ptr<Replica> first = run->Open(0).value();
  SW_ASSERT_OK(first->Start({CollectiveKind::kBarrier}));
  SW_EXPECT_OK(run->Open(1));
  SW_EXPECT_ERROR(first->Wait(absl::ZeroDuration()), kAborted, "replica 1 failed: it was released");
  SW_EXPECT_ERROR(run->Open(1), kFailedPrecondition, "already been opened");
  SW_EXPECT_ERROR(run->Open(2), kInvalidArgument, "none at index 2");
}

TEST(ContextTest, IsFoundThroughFramesAndCanBeSkipped) {
  EXPECT_EQ(EnclosingTpuContext(Scope()), nullptr);
  EXPECT_EQ(OutsideOrSkipTpuContext(Scope()), Scope());

  const auto outer = Replicas::Create(Scope(), Line(2), Value()).value()->Open(1).value();
  const Scope in_outer = outer->Enter();
  const auto inner = Replicas::Create(in_outer, Line(3), Value()).value()->Open(2).value();
  const Scope deep = WithNonDistributedSaving(WithFrame(inner->Enter(), "body"));

  const ContextAndFrame found = EnclosingTpuContextAndFrame(deep);
  EXPECT_EQ(found.context, inner);
  EXPECT_EQ(found.frame->name(), "replicate");
  EXPECT_NE(found.frame, EnclosingTpuContextAndFrame(in_outer).frame);

  const Scope skipped = OutsideOrSkipTpuContext(deep);
  EXPECT_EQ(EnclosingTpuContext(skipped), outer);
  EXPECT_EQ(CurrentReplica(skipped)->index, 1);
  EXPECT_EQ(CurrentFrame(skipped)->name(), "body");
  EXPECT_TRUE(IsSavingNonDistributed(skipped));

  const Scope outside = OutsideOrSkipTpuContext(skipped);
  EXPECT_EQ(EnclosingTpuContext(outside), nullptr);
  EXPECT_EQ(CurrentReplica(outside), nullptr);
}

}  // namespace
}  // namespace shardwise
