// Decides which worker runs each closure, and keeps track of the attempts that are in flight.
//
// An idle worker gets a closure at once. A busy one gets more only when it reports, and then a few
// milliseconds' worth, so quick functions travel in batches while slow ones stay in the queue for
// whoever is free first. If the guess was wrong, an idle worker causes some to be taken back.
//
// Only a worker that something has happened to is looked at, so an event costs the same however
// many workers there are.

#ifndef SHARDWISE_CC_COORDINATOR_SCHEDULING_DISPATCHER_H_
#define SHARDWISE_CC_COORDINATOR_SCHEDULING_DISPATCHER_H_

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <set>
#include <unordered_map>
#include <vector>

#include "absl/time/time.h"
#include "cc/coordinator/commits/commit_log.h"
#include "cc/coordinator/iterators/lender.h"
#include "cc/coordinator/membership/peer.h"
#include "cc/coordinator/scheduling/closure.h"
#include "cc/coordinator/scheduling/queue.h"
#include "cc/coordinator/scheduling/results.h"
#include "cc/rpc/clock.h"

namespace shardwise::coordinator {

// Not thread-safe.
class Dispatcher {
 public:
  // An idle worker takes over tasks that have waited on another for this long.
  static constexpr absl::Duration kTakeBackDelay = absl::Milliseconds(2);

  struct Activity {
    int64_t in_flight = 0;
    int64_t completed = 0;
    double rate = 0;  // Functions a second, between the last two ticks.
    bool draining = false;
  };

  Dispatcher(Queue& queue, CommitLog& log, Lender& lender, const Results& results,
             rpc::Clock& clock)
      : queue_(queue),
        log_(log),
        lender_(lender),
        results_(results),
        clock_(clock),
        last_tick_(clock.Now()) {}

  // Queues a closure: a pinned one for its worker, ahead of all other work; another at the front.
  void Requeue(ClosurePtr closure);
  // Takes a pinned closure out of its worker's queue, if it is there.
  void Unpin(const Closure& closure);
  // Ends the pinned closures that wait for the worker.
  void FailPinned(const Peer& worker, const absl::Status& error);

  // Sends closures to the workers that can take them. Each begins an attempt in the log.
  void Dispatch();
  // Whether any worker can be given work.
  bool has_usable_worker() const { return usable_ > 0; }
  // Whether a worker is idle while tasks wait on another.
  bool unbalanced() const { return with_spare_tasks_ > 0 && !idle_.empty(); }
  // Takes tasks back from where they have waited for `patience`: half of them, or all.
  void TakeBack(absl::Duration patience, bool all);
  // Updates the rates.
  void Tick();
  // Has workers free the function, if `id` is one's.
  void ReleaseDefinition(uint64_t id);

  // What happens to workers.

  void OnJoined(Peer& worker);
  // With `busy`, it is still inside a function of an earlier stream, until OnIdle.
  void OnUp(const Peer& worker, bool busy);
  void OnIdle(const Peer& worker);
  // Asks a worker that is leaving to give back what it has not started.
  void OnLeaving(const Peer& worker);
  void OnDraining(const Peer& worker);
  // Returns the attempt's closure, or null if it is not in flight there.
  ClosurePtr OnDone(const Peer& worker, const wire::Done& done);
  // Returns the closures that were in flight, in the order sent.
  std::vector<ClosurePtr> OnDown(const Peer& worker);

  // Null if the attempt is not in flight there.
  const Closure* FindInFlight(const Peer& worker, uint64_t attempt) const;
  std::vector<ClosurePtr> AllInFlight() const;
  Activity activity(const Peer& worker) const;

 private:
  struct InFlight {
    ClosurePtr closure;
    absl::Duration sent_at;
  };

  struct Worker {
    Peer* peer = nullptr;
    std::map<uint64_t, InFlight> in_flight;  // By attempt: sent, and not yet reported.
    std::map<uint64_t, ClosurePtr> pinned;   // By order: to be sent before anything else.

    bool busy = false;
    bool draining = false;
    bool exclusive = false;       // Nothing may be sent behind the one attempt that it has.
    bool due_more = false;        // It is listed in `due_more_`.
    bool taking_back = false;     // It was asked for tasks, and has not answered.
    bool reads_in_order = false;  // Its last function read a run, or a dataset without an index.
    absl::Duration run_time = absl::InfiniteDuration();  // Of its recent functions.
    std::optional<absl::Duration> round_trip;            // The shortest so far.

    // What Refresh last made of the above.
    bool usable = false;
    bool idle = false;
    bool has_spare_tasks = false;

    int64_t completed = 0;
    int64_t completed_at_tick = 0;
    double rate = 0;
  };

  // Follows every change to a worker.
  void Refresh(Worker& worker);
  void MarkDueMore(Worker& worker);
  void SendAhead(Worker& worker, int64_t share);
  void Send(Worker& worker, ClosurePtr closure);

  Queue& queue_;
  CommitLog& log_;
  Lender& lender_;
  const Results& results_;
  rpc::Clock& clock_;

  std::deque<Worker> workers_;  // By index, as are the sets below.
  std::set<int> idle_;
  std::set<int> idle_with_pinned_;
  std::vector<int> due_more_;  // They have finished something, or just got their first closure.
  int64_t usable_ = 0;
  int64_t with_spare_tasks_ = 0;
  int next_worker_ = 0;  // Idle workers take turns.
  // By definition: the workers that have been sent it on their current stream.
  std::unordered_map<uint64_t, std::set<int>> holders_;
  absl::Duration last_tick_;
};

}  // namespace shardwise::coordinator

#endif  // SHARDWISE_CC_COORDINATOR_SCHEDULING_DISPATCHER_H_
