// Decides which worker runs each closure, and which attempt commits. It never blocks or reads a
// socket: it is told what happened, and fills the peers' outboxes. Guarded by the coordinator's
// lock.

#ifndef SHARDWISE_CC_COORDINATOR_SCHEDULER_H_
#define SHARDWISE_CC_COORDINATOR_SCHEDULER_H_

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "cc/coordinator/closure.h"
#include "cc/coordinator/lender.h"
#include "cc/coordinator/options.h"
#include "cc/coordinator/peer.h"
#include "cc/coordinator/server_peer.h"
#include "cc/coordinator/trace.h"
#include "cc/rpc/clock.h"

namespace shardwise::coordinator {

// What the parts of a coordinator share.
struct Context {
  // Attempts and leases are numbered from one counter.
  uint64_t NewId() { return ++last_id; }
  LeasePtr NewLease() { return std::make_shared<Lease>(NewId(), ended_leases); }

  CoordinatorOptions options;
  std::shared_ptr<rpc::Clock> clock;
  std::shared_ptr<EndedLeases> ended_leases;
  Workers workers;
  Servers servers;
  Lender lender{workers};
  Trace trace;
  uint64_t last_id = 0;
  // Destroyed once the lock is released, since freeing a caller's array may run the caller's code.
  std::vector<std::shared_ptr<const void>> trash;
};

// A peer's track in the trace.
inline int TrackOf(const Peer& peer) {
  return peer.index + (peer.role == rpc::Role::kWorker ? 2 : 1'000'000);
}

class Scheduler {
 public:
  struct Counters {
    int64_t scheduled = 0;
    int64_t queued = 0;
    int64_t succeeded = 0;
    int64_t failed = 0;
    int64_t cancelled = 0;
    int64_t retries = 0;
    int64_t taken_back = 0;
  };

  // An idle worker takes over tasks that have waited on another for this long.
  static constexpr absl::Duration kTakeBackDelay = absl::Milliseconds(2);

  explicit Scheduler(Context& context) : context_(context) {}

  // What callers ask for (scheduler.cc).

  void Submit(ClosurePtr closure);
  ClosurePtr SubmitTo(WorkerPeer& worker, std::shared_ptr<const Call> call);
  // Builds the per-worker value `call->keep_as` on each worker, now and whenever one needs it.
  void AddPerWorkerValue(const std::shared_ptr<const Call>& call);
  // Asks the worker for a result that it kept.
  static void Fetch(Closure& closure);
  // Frees whatever a lease with this id stood for on the workers.
  void Release(uint64_t id);

  // False if it is pinned, or has committed or ended.
  bool Cancel(Closure& closure, const absl::Status& reason);
  void CancelAll(const absl::Status& reason);
  // Ends every closure, the pinned ones too.
  void Shut(const absl::Status& reason);

  bool full() const { return static_cast<int64_t>(queue_.size()) >= context_.options.max_queued; }
  // Everything submitted has ended, and none of it is still running.
  bool idle() const { return unended_ == 0 && cancelled_flights_ == 0; }
  // The first failure that nobody has been told of.
  absl::Status& first_error() { return first_error_; }
  const Counters& counters() const { return counters_; }
  // Every attempt below this is committed or dropped.
  uint64_t Watermark() const;

  // What workers do (reports.cc).

  void OnJoined(WorkerPeer& worker);
  void OnUp(WorkerPeer& worker, const wire::Welcome& welcome, bool restarted);
  // With `blame`, the closures on board may be the cause.
  void OnDown(WorkerPeer& worker, bool blame);
  void OnAbsent(WorkerPeer& worker);
  void OnReport(WorkerPeer& worker, remote::FromServer& message);
  static void OnFetched(WorkerPeer& worker, remote::FromServer& message);

  // Sending (dispatch.cc).

  void Dispatch();
  // Whether a worker is idle while tasks wait on another.
  bool Lopsided() const;
  // Takes tasks back from where they have waited for `patience`: half of them, or all.
  void TakeBack(absl::Duration patience, bool all);

 private:
  void End(Closure& closure, absl::Status error);
  void Requeue(ClosurePtr closure);
  void Retry(ClosurePtr closure);
  void Build(WorkerPeer& worker, const std::shared_ptr<const Call>& call);

  void OnDone(WorkerPeer& worker, wire::Done& done, remote::Packed result);
  void OnServerLost(ClosurePtr closure, const wire::Done& done);
  absl::Status Commit(WorkerPeer& worker, const ClosurePtr& closure, const wire::Done& done);
  void Abandon(WorkerPeer& worker, const wire::Done& done);
  void Blame(WorkerPeer& worker, ClosurePtr closure, bool alone);

  Closure* Front();
  ClosurePtr PopFront();
  void Send(WorkerPeer& worker, ClosurePtr closure);
  void SendAhead(WorkerPeer& worker, int64_t share);
  void CheckStarvation();
  static void Dismiss(WorkerPeer& worker);

  Context& context_;
  std::deque<ClosurePtr> queue_;
  std::map<uint64_t, std::shared_ptr<const Call>> per_worker_values_;
  int64_t unended_ = 0;
  int64_t cancelled_flights_ = 0;
  absl::Status first_error_;
  std::optional<absl::Duration> starved_since_;
  size_t next_worker_ = 0;
  Counters counters_;
};

}  // namespace shardwise::coordinator

#endif  // SHARDWISE_CC_COORDINATOR_SCHEDULER_H_
