#include "cc/coordinator/scheduling/queue.h"

namespace shardwise::coordinator {

bool Queue::HasRoom(int64_t bytes) const {
  // Counting only while some are queued lets every worker have a call, however large.
  const bool bytes_fit =
      counters_.queued == 0 || bytes <= options_.max_queued_bytes - counters_.bytes;
  return bytes_fit && static_cast<int64_t>(closures_.size()) < options_.max_queued;
}

void Queue::Submit(ClosurePtr closure) {
  const Closure& added = *closures_.emplace_back(std::move(closure));
  unended_ += added.count;
  counters_.scheduled += added.count;
  counters_.queued += added.count;
  counters_.bytes += added.queued_bytes;
}

void Queue::PushFront(ClosurePtr closure) {
  closure->phase = Closure::Phase::kQueued;
  ++counters_.queued;
  closures_.push_front(std::move(closure));
}

const Closure* Queue::Front() {
  while (!closures_.empty() && closures_.front()->ended()) closures_.pop_front();
  return closures_.empty() ? nullptr : closures_.front().get();
}

ClosurePtr Queue::Pop() {
  --counters_.queued;
  Closure& front = *closures_.front();
  ClosurePtr closure;
  if (front.count == 1) {
    closure = std::move(closures_.front());
    closures_.pop_front();
  } else {
    closure = std::make_shared<Closure>();
    closure->call = front.call;
    closure->index = front.index++;
    --front.count;
  }
  closure->phase = Closure::Phase::kSent;
  return closure;
}

void Queue::End(Closure& closure, absl::Status error) {
  if (closure.ended()) return;
  if (!closure.pinned && !closure.quiet) first_error_.Update(error);
  int64_t& tally = error.ok() ? counters_.succeeded : counters_.failed;
  Finish(closure, std::move(error), tally);
}

void Queue::Cancel(Closure& closure, const absl::Status& reason) {
  if (!closure.ended()) Finish(closure, reason, counters_.cancelled);
}

void Queue::FailQueued(const absl::Status& error) {
  for (const ClosurePtr& closure : std::exchange(closures_, {})) End(*closure, error);
}

void Queue::CancelQueued(const absl::Status& reason) {
  for (const ClosurePtr& closure : std::exchange(closures_, {})) Cancel(*closure, reason);
}

void Queue::Finish(Closure& closure, absl::Status error, int64_t& tally) {
  if (!closure.pinned) {
    if (closure.phase == Closure::Phase::kQueued) counters_.queued -= closure.count;
    counters_.bytes -= closure.queued_bytes;
    unended_ -= closure.count;
    tally += closure.count;
  }
  closure.phase = Closure::Phase::kDone;
  if (!error.ok()) {
    closure.result = {};
    closure.unfetched = {};
    closure.kept_result = nullptr;
  }
  closure.error = std::move(error);
  // A per-worker value may have to be built again.
  if (closure.call->keep_as == 0) trash_.push_back(std::move(closure.call));
}

}  // namespace shardwise::coordinator
