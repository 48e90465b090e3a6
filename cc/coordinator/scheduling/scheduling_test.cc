#include "cc/coordinator/commits/testing.h"
#include "cc/coordinator/scheduling/scheduler.h"

namespace shardwise::coordinator {
namespace {

using Phase = Closure::Phase;

ClosurePtr NewClosure(int64_t bytes = 0, int64_t count = 1) {
  auto closure = std::make_shared<Closure>();
  closure->call = std::make_shared<Call>();
  closure->queued_bytes = bytes;
  closure->count = count;
  return closure;
}

TEST(Queue, ArgumentsCountUntilTheirFunctionEnds) {
  CoordinatorOptions options;
  options.max_queued_bytes = 100;
  Trash trash;
  Queue queue(options, trash);
  EXPECT_TRUE(queue.HasRoom(1000));
  queue.Submit(NewClosure(60));
  queue.Submit(NewClosure(30));
  const ClosurePtr running = queue.Pop(0, {});
  EXPECT_TRUE(queue.HasRoom(10));
  EXPECT_FALSE(queue.HasRoom(11));
  queue.End(*running, absl::OkStatus());
  EXPECT_TRUE(queue.HasRoom(70));
  queue.CancelQueued(absl::CancelledError());
  EXPECT_EQ(queue.counters().bytes, 0);
  EXPECT_TRUE(queue.all_ended());
}

TEST(Queue, AMapIsSplitAsItIsSent) {
  const CoordinatorOptions options;
  Trash trash;
  Queue queue(options, trash);
  queue.Submit(NewClosure(0, /*count=*/5));
  const ClosurePtr first = queue.Pop(0, {});
  EXPECT_EQ(queue.Pop(0, {})->index, 1);
  queue.PushFront(first);
  EXPECT_EQ(queue.counters().queued, 4);
  queue.FailQueued(absl::UnavailableError("nobody came"));
  EXPECT_EQ(queue.counters().failed, 4);
  SW_EXPECT_ERROR(queue.TakeFirstError(), kUnavailable, "nobody");
  SW_EXPECT_OK(queue.first_error());
}

class Scheduling : public CommitsFixture {
 protected:
  void OnJoined(Peer& peer) override {
    CommitsFixture::OnJoined(peer);
    if (peer.is_worker()) scheduler_.OnJoined(peer);
  }
  void OnUp(Peer& peer, const wire::Welcome& welcome, bool restarted) override {
    peer.is_worker() ? scheduler_.OnUp(peer, welcome, restarted)
                     : CommitsFixture::OnUp(peer, welcome, restarted);
  }
  void OnDown(Peer& peer, bool unexpected) override { scheduler_.OnDown(peer, unexpected); }
  void OnMessage(Peer& peer, remote::FromServer& message) override {
    peer.is_worker() ? scheduler_.OnMessage(peer, message)
                     : CommitsFixture::OnMessage(peer, message);
  }
  void Pump() override {
    scheduler_.Dispatch();
    CommitsFixture::Pump();
  }

  ClosurePtr Submit() {
    ClosurePtr closure = NewClosure();
    scheduler_.queue().Submit(closure);
    return closure;
  }

  // Reports that the worker's latest task has staged writes on ps:0, and has kept its result if
  // that has `result_bytes`.
  uint64_t Finish(const std::string& worker, int64_t result_bytes = 0) {
    wire::FromServer report;
    wire::Done& done = *report.add_dones();
    done.set_attempt(Received(worker).tasks().rbegin()->attempt());
    done.set_start_nanos(1);
    done.set_run_nanos(1'000'000'000);
    done.add_staged_on("ps:0");
    done.set_result_kept(result_bytes > 0);
    done.set_result_bytes(result_bytes);
    Say(worker, report);
    return done.attempt();
  }

  Trash trash_;
  Scheduler scheduler_{options_, membership_, log_, lender_, ids_, *clock_, trace_, trash_};
};

TEST_F(Scheduling, AValueIsReadyOnceItsServersHaveAppliedIt) {
  Join("worker:0");
  const ClosurePtr closure = Submit();
  Finish("worker:0");
  EXPECT_EQ(closure->phase, Phase::kCommitted);
  EXPECT_FALSE(scheduler_.Cancel(*closure, absl::CancelledError()));
  EXPECT_EQ(Serve("ps:0"), Lines({"commit 3 @3"}));
  EXPECT_TRUE(scheduler_.idle());
}

TEST_F(Scheduling, ALostWorkersAttemptIsDroppedEverywhereAndRetried) {
  Join("worker:0");
  Join("worker:1");
  const ClosurePtr closure = Submit();
  EXPECT_EQ(Received("worker:0").tasks(0).attempt(), 3);
  BreakStream("worker:0");
  EXPECT_EQ(Serve("ps:1"), Lines({"drop 3"}));
  EXPECT_EQ(Received("worker:1").tasks(0).attempt(), 4);
  EXPECT_EQ(closure->workers_lost, 1);
  Welcome("worker:0");  // It had lived, so the function was not at fault.
  EXPECT_EQ(closure->workers_lost, 0);
}

TEST_F(Scheduling, HeldReportsCommitOnlyWhenTheyAreLetGo) {
  Join("worker:0");
  Submit();
  scheduler_.HoldReports(true);
  Finish("worker:0");
  EXPECT_EQ(Serve("ps:0"), Lines());
  scheduler_.HoldReports(false);
  EXPECT_EQ(Serve("ps:0"), Lines({"commit 3 @3"}));
}

TEST_F(Scheduling, ALargeResultComesBeforeTheCommitUnlessItIsPastTheBudget) {
  Join("worker:0");
  const ClosurePtr within = Submit();
  const uint64_t attempt = Finish("worker:0", 1 << 20);
  EXPECT_EQ(Received("worker:0").fetches(0), attempt);
  EXPECT_EQ(within->phase, Phase::kSent);
  wire::FromServer result;
  result.add_replies()->set_id(attempt);
  Say("worker:0", result);
  EXPECT_EQ(within->phase, Phase::kCommitted);
  EXPECT_EQ(Received("worker:0").releases(0), attempt);

  const ClosurePtr past = Submit();
  Finish("worker:0", options_.max_unfetched_bytes + 1);
  EXPECT_EQ(past->phase, Phase::kCommitted);
  EXPECT_NE(past->kept_result, nullptr);
}

TEST_F(Scheduling, APerWorkerValueIsBuiltFirstAndAgainAfterARestart) {
  auto build = std::make_shared<Call>();
  build->keep_as = ids_.New();
  scheduler_.builds().Add(build);
  Submit();
  Join("worker:0");
  const uint64_t id = build->keep_as;
  EXPECT_EQ(Finish("worker:0"),
            scheduler_.builds().closure(*membership_.workers()[0], id)->attempt);
  Serve("ps:0");
  EXPECT_EQ(scheduler_.builds().LostOn(id), Lines());
  BreakStream("worker:0");
  Welcome("worker:0", 2);
  EXPECT_EQ(Received("worker:0").tasks(0).keep_as(), id);
  EXPECT_EQ(scheduler_.builds().LostOn(id), Lines({"worker:0"}));
}

}  // namespace
}  // namespace shardwise::coordinator
