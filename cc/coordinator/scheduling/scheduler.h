// Decides what becomes of each attempt: whether it commits, fails, or is tried again. It never
// blocks or reads a socket: it is told what happened, and fills the peers' outboxes.

#ifndef SHARDWISE_CC_COORDINATOR_SCHEDULING_SCHEDULER_H_
#define SHARDWISE_CC_COORDINATOR_SCHEDULING_SCHEDULER_H_

#include <cstdint>
#include <deque>
#include <list>
#include <memory>
#include <optional>
#include <set>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "cc/coordinator/commits/commit_log.h"
#include "cc/coordinator/common/ids.h"
#include "cc/coordinator/common/options.h"
#include "cc/coordinator/common/trace.h"
#include "cc/coordinator/common/trash.h"
#include "cc/coordinator/iterators/lender.h"
#include "cc/coordinator/membership/membership.h"
#include "cc/coordinator/scheduling/builds.h"
#include "cc/coordinator/scheduling/closure.h"
#include "cc/coordinator/scheduling/dispatcher.h"
#include "cc/coordinator/scheduling/queue.h"
#include "cc/coordinator/scheduling/results.h"
#include "cc/coordinator/scheduling/step_tracer.h"
#include "cc/rpc/clock.h"

namespace shardwise::coordinator {

// Not thread-safe.
class Scheduler {
 public:
  Scheduler(const CoordinatorOptions& options, const Membership& membership, CommitLog& log,
            Lender& lender, Ids& ids, rpc::Clock& clock, Trace& trace, Trash& trash);

  Queue& queue() { return queue_; }
  Builds& builds() { return builds_; }
  Dispatcher& dispatcher() { return dispatcher_; }
  const Queue& queue() const { return queue_; }
  const Dispatcher& dispatcher() const { return dispatcher_; }
  const Results& results() const { return results_; }

  // Everything submitted has ended, and none of it is still running.
  bool idle() const { return queue_.all_ended() && cancelled_in_flight_ == 0; }
  // A worker has failed to reach a server, which has yet to answer the coordinator or be taken out.
  bool probing() const { return unanswered_probes_ > 0; }
  int64_t retries() const { return retries_; }
  int64_t taken_back() const { return taken_back_; }

  // False if it is pinned, or has committed or ended.
  bool Cancel(Closure& closure, const absl::Status& reason);
  void CancelAll(const absl::Status& reason);
  // Ends every closure, the pinned ones too.
  void Shut(const absl::Status& reason);
  // Frees whatever a lease with this id stood for on the workers.
  void Release(uint64_t id);

  // Sends out what can be sent, and fails the queue if no worker has come for too long.
  void Dispatch();
  // While reports are held, no function commits.
  void HoldReports(bool hold);

  // What happens to workers.

  void OnJoined(Peer& worker);
  void OnUp(Peer& worker, const wire::Welcome& welcome, bool restarted);
  // If it was `unexpected`, the closures that the worker had may be the cause.
  void OnDown(Peer& worker, bool unexpected);
  void OnMessage(Peer& worker, remote::FromServer& message);

 private:
  struct Worker {
    // Its reports that wait, in order: for a save to end, or for a large result to come.
    std::list<remote::FromServer> reports;
    std::weak_ptr<Closure> blamed;  // For its last disappearance.
  };

  bool CanActOn(const Peer& worker, remote::FromServer& report) const;
  void ActOnReports(Peer& worker);
  void ActOn(Peer& worker, remote::FromServer& report);
  void OnDone(Peer& worker, const wire::Done& done, remote::Packed result);
  absl::Status Commit(const ClosurePtr& closure, const wire::Done& done,
                      const CommitLog::Attempt& attempt);
  void OnServerLost(ClosurePtr closure, const wire::Done& done);
  void Blame(Peer& worker, ClosurePtr closure, bool alone);
  void Retry(ClosurePtr closure);
  void DismissDrainedWorkers();
  void CheckStarvation();

  const CoordinatorOptions& options_;
  const Membership& membership_;
  CommitLog& log_;
  Lender& lender_;
  rpc::Clock& clock_;

  StepTracer tracer_;
  Queue queue_;
  Results results_;
  Dispatcher dispatcher_;
  Builds builds_;

  std::deque<Worker> workers_;  // By index.
  std::set<int> to_dismiss_;    // Draining workers that have not been told goodbye.
  bool holding_reports_ = false;
  int64_t cancelled_in_flight_ = 0;
  std::optional<absl::Duration> starved_since_;
  int64_t unanswered_probes_ = 0;
  int64_t retries_ = 0;
  int64_t taken_back_ = 0;
};

}  // namespace shardwise::coordinator

#endif  // SHARDWISE_CC_COORDINATOR_SCHEDULING_SCHEDULER_H_
