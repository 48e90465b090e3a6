#include "cc/coordinator/scheduler.h"

#include <algorithm>
#include <utility>

namespace shardwise::coordinator {

using Phase = Closure::Phase;

void Scheduler::Submit(ClosurePtr closure) {
  unended_ += closure->count;
  counters_.scheduled += closure->count;
  counters_.queued += closure->count;
  queue_.push_back(std::move(closure));
}

ClosurePtr Scheduler::SubmitTo(WorkerPeer& worker, std::shared_ptr<const Call> call) {
  auto closure = std::make_shared<Closure>();
  closure->call = std::move(call);
  closure->pinned = true;
  closure->worker = &worker;
  closure->order = context_.NewId();
  Requeue(closure);
  return closure;
}

void Scheduler::AddPerWorkerValue(const std::shared_ptr<const Call>& call) {
  per_worker_values_[call->keep_as] = call;
  for (const auto& worker : context_.workers) Build(*worker, call);
}

void Scheduler::Build(WorkerPeer& worker, const std::shared_ptr<const Call>& call) {
  worker.builds[call->keep_as] = SubmitTo(worker, call);
}

void Scheduler::Fetch(Closure& closure) {
  if (std::exchange(closure.fetching, true) || !closure.worker->up()) return;
  closure.worker->link.outbox()->add_fetches(closure.attempt);
}

void Scheduler::Release(uint64_t id) {
  auto value = per_worker_values_.extract(id);
  if (!value.empty()) context_.trash.push_back(std::move(value.mapped()));
  const bool everywhere = !value.empty() || context_.lender.Find(id) != nullptr;
  context_.lender.Remove(id);
  for (const auto& worker : context_.workers) {
    if (const auto build = worker->builds.extract(id); !build.empty()) {
      worker->pinned.erase(build.mapped()->order);
    }
    const bool there = worker->functions.erase(id) + worker->results.erase(id) > 0 || everywhere;
    if (there && worker->up()) worker->link.outbox()->add_releases(id);
  }
}

void Scheduler::End(Closure& closure, absl::Status error) {
  if (closure.ended()) return;
  closure.phase = Phase::kDone;
  if (!error.ok()) {
    closure.result = {};
    closure.kept_result = nullptr;
  }
  if (!closure.pinned) {
    unended_ -= closure.count;
    (error.ok() ? counters_.succeeded : counters_.failed) += closure.count;
    if (!closure.quiet) first_error_.Update(error);
  }
  closure.error = std::move(error);
  if (closure.call->keep_as == 0) context_.trash.push_back(std::move(closure.call));
}

bool Scheduler::Cancel(Closure& closure, const absl::Status& reason) {
  if (closure.pinned || closure.phase > Phase::kSent) return false;
  if (closure.phase == Phase::kSent) {
    ++cancelled_flights_;
    closure.worker->link.outbox()->add_cancels(closure.attempt);
  } else {
    counters_.queued -= closure.count;  // It is skipped when it reaches the front.
  }
  unended_ -= closure.count;
  counters_.cancelled += closure.count;
  closure.phase = Phase::kDone;
  closure.error = reason;
  context_.trash.push_back(std::move(closure.call));
  return true;
}

void Scheduler::CancelAll(const absl::Status& reason) {
  for (const ClosurePtr& closure : std::exchange(queue_, {})) Cancel(*closure, reason);
  for (const auto& worker : context_.workers) {
    for (const auto& [attempt, flight] : worker->flights) Cancel(*flight.closure, reason);
  }
}

void Scheduler::Shut(const absl::Status& reason) {
  CancelAll(reason);
  for (const auto& worker : context_.workers) {
    OnDown(*worker, /*blame=*/false);
    for (const auto& [order, closure] : std::exchange(worker->pinned, {})) End(*closure, reason);
    worker->builds.clear();
  }
  for (auto& [id, call] : std::exchange(per_worker_values_, {})) context_.trash.push_back(call);
  first_error_ = absl::OkStatus();
}

void Scheduler::Requeue(ClosurePtr closure) {
  closure->phase = Phase::kQueued;
  WorkerPeer* worker = closure->worker;
  if (!closure->pinned) {
    ++counters_.queued;
    queue_.push_front(std::move(closure));
  } else if (worker->absent()) {
    End(*closure, worker->Unavailable());
  } else if (const uint64_t id = closure->call->keep_as;
             id == 0 || per_worker_values_.count(id) > 0) {
    worker->pinned[closure->order] = closure;
  }
}

void Scheduler::Retry(ClosurePtr closure) {
  if (!closure->pinned) ++counters_.retries;
  Requeue(std::move(closure));
}

uint64_t Scheduler::Watermark() const {
  uint64_t lowest = context_.last_id + 1;
  for (const auto& worker : context_.workers) {
    if (!worker->flights.empty()) lowest = std::min(lowest, worker->flights.begin()->first);
  }
  return lowest;
}

}  // namespace shardwise::coordinator
