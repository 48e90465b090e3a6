#include "cc/coordinator/scheduling/queue.h"

#include <algorithm>
#include <iterator>

namespace shardwise::coordinator {
namespace {

constexpr absl::Duration kWorthSharing = absl::Milliseconds(500);

// Takes at most `count` elements from the first closure.
ClosurePtr TakeFront(std::deque<ClosurePtr>& closures, int64_t count) {
  Closure& front = *closures.front();
  if (front.count <= count || front.ended()) {
    ClosurePtr whole = std::move(closures.front());
    closures.pop_front();
    return whole;
  }
  auto part = std::make_shared<Closure>();
  part->call = front.call;
  part->index = front.index;
  part->count = count;
  front.index += count;
  front.count -= count;
  return part;
}

}  // namespace

bool Queue::HasRoom(int64_t bytes) const {
  // Counting only while some are queued lets every worker have a call, however large.
  const bool bytes_fit =
      counters_.queued == 0 || bytes <= options_.max_queued_bytes - counters_.bytes;
  return bytes_fit && static_cast<int64_t>(closures_.size()) < options_.max_queued;
}

void Queue::Submit(ClosurePtr closure) {
  const Closure& added = *closures_.emplace_back(std::move(closure));
  if (unended_ == 0) {
    counters_.scheduled_before = counters_.scheduled;
    counters_.succeeded_before = counters_.succeeded;
  }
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

const Closure* Queue::Front(int worker) {
  const auto found = runs_.find(worker);
  if (found == runs_.end()) return Front();
  Run& run = found->second;
  for (; !run.closures.empty(); run.closures.pop_front()) {
    if (!run.closures.front()->ended()) return run.closures.front().get();
    run.left -= run.closures.front()->count;
  }
  runs_.erase(found);
  return Front();
}

ClosurePtr Queue::Pop(int worker, absl::Duration now) {
  Front(worker);
  --counters_.queued;
  const auto own = runs_.find(worker);
  ClosurePtr closure = TakeFront(own != runs_.end() ? own->second.closures : closures_, 1);
  closure->phase = Closure::Phase::kSent;
  if (own != runs_.end()) {
    ++own->second.taken;
    if (--own->second.left == 0) runs_.erase(own);
  } else if (closure->call->runs.has_runs() && !closure->isolated) {
    Run run{{}, 0, 1, now};
    const int64_t rest = closure->call->runs.RestOfRun(closure->index) - 1;
    for (const Closure* next = Front(); next != nullptr && run.left < rest; next = Front()) {
      const bool follows = next->call == closure->call && next->index > closure->index;
      if (!follows || next->isolated || next->index - closure->index > rest) break;
      run.left += run.closures
                      .emplace_back(TakeFront(closures_, rest - (next->index - closure->index) + 1))
                      ->count;
    }
    if (run.left > 0) runs_.emplace(worker, std::move(run));
  }
  return closure;
}

void Queue::GiveUpRun(int worker) {
  auto run = runs_.extract(worker);
  if (run.empty()) return;
  std::deque<ClosurePtr>& reserved = run.mapped().closures;
  std::move(reserved.rbegin(), reserved.rend(), std::front_inserter(closures_));
}

void Queue::GiveUpRuns() {
  while (!runs_.empty()) GiveUpRun(runs_.begin()->first);
}

bool Queue::ShareRun(int worker, absl::Duration now) {
  Run* longest = nullptr;
  absl::Duration most = kWorthSharing;
  for (auto& [owner, run] : runs_) {
    const absl::Duration rest = (now - run.since) / std::max<int64_t>(run.taken, 1) * run.left;
    if (rest <= most) continue;
    longest = &run;
    most = rest;
  }
  if (longest == nullptr) return false;
  // The owner keeps the first half, whose window it has.
  Run shared{std::exchange(longest->closures, {}), std::exchange(longest->left, 0), 0, now};
  for (const int64_t half = shared.left / 2; longest->left < half;) {
    const ClosurePtr& kept =
        longest->closures.emplace_back(TakeFront(shared.closures, half - longest->left));
    longest->left += kept->count;
    shared.left -= kept->count;
  }
  runs_[worker] = std::move(shared);
  for (auto run = runs_.begin(); run != runs_.end();) {
    run = run->second.left == 0 ? runs_.erase(run) : std::next(run);
  }
  return true;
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
  GiveUpRuns();
  for (const ClosurePtr& closure : std::exchange(closures_, {})) End(*closure, error);
}

void Queue::CancelQueued(const absl::Status& reason) {
  GiveUpRuns();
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
