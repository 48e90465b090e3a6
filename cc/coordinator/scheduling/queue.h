// The closures that wait for any worker, first in, first out, and the tally of how all have ended.
//
// A worker that takes an element of a map with runs reserves the rest of that run, and takes from
// there until it is through. Reserved closures still count as queued.

#ifndef SHARDWISE_CC_COORDINATOR_SCHEDULING_QUEUE_H_
#define SHARDWISE_CC_COORDINATOR_SCHEDULING_QUEUE_H_

#include <cstdint>
#include <deque>
#include <map>
#include <utility>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "cc/coordinator/common/options.h"
#include "cc/coordinator/common/trash.h"
#include "cc/coordinator/scheduling/closure.h"

namespace shardwise::coordinator {

// Not thread-safe.
class Queue {
 public:
  // Pinned closures are left out.
  struct Counters {
    int64_t scheduled = 0;
    int64_t queued = 0;
    int64_t succeeded = 0;
    int64_t failed = 0;
    int64_t cancelled = 0;
    int64_t bytes = 0;  // Of the arguments of those that have not ended, which a retry would need.
    // `scheduled` and `succeeded`, when the last closure came that found all others ended.
    int64_t scheduled_before = 0;
    int64_t succeeded_before = 0;
  };

  Queue(const CoordinatorOptions& options, Trash& trash) : options_(options), trash_(trash) {}

  // Whether a call of `bytes` is within both limits. One of any size fits while nothing else waits.
  bool HasRoom(int64_t bytes) const;
  void Submit(ClosurePtr closure);
  // For one that was sent, and must run again.
  void PushFront(ClosurePtr closure);
  // The first that nobody has reserved, or null.
  const Closure* Front();
  // What a worker would take next, or null.
  const Closure* Front(int worker);
  // Takes that, or one element of it if it is a map.
  ClosurePtr Pop(int worker, absl::Duration now);

  bool HasRun(int worker) const { return runs_.count(worker) > 0; }
  // Puts back at the front what the worker has reserved.
  void GiveUpRun(int worker);
  // Gives an idle worker half of the run that will take longest, if that is long enough to be worth
  // decoding a window again. Says whether it did.
  bool ShareRun(int worker, absl::Duration now);

  // These two take any closure, queued or not, and do nothing to one that has ended.
  void End(Closure& closure, absl::Status error);
  void Cancel(Closure& closure, const absl::Status& reason);
  void FailQueued(const absl::Status& error);
  void CancelQueued(const absl::Status& reason);

  bool all_ended() const { return unended_ == 0; }
  const Counters& counters() const { return counters_; }
  // The first failure that nobody has been told of.
  const absl::Status& first_error() const { return first_error_; }
  absl::Status TakeFirstError() { return std::exchange(first_error_, absl::OkStatus()); }

 private:
  struct Run {
    std::deque<ClosurePtr> closures;
    int64_t left = 0;  // Elements.
    int64_t taken = 0;
    absl::Duration since;
  };

  void GiveUpRuns();
  void Finish(Closure& closure, absl::Status error, int64_t& tally);

  const CoordinatorOptions& options_;
  Trash& trash_;
  std::deque<ClosurePtr> closures_;  // One that has ended is skipped when it reaches the front.
  std::map<int, Run> runs_;          // By worker. None is empty.
  int64_t unended_ = 0;
  Counters counters_;
  absl::Status first_error_;
};

}  // namespace shardwise::coordinator

#endif  // SHARDWISE_CC_COORDINATOR_SCHEDULING_QUEUE_H_
