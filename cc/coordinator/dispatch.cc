// An idle worker gets a closure at once. A busy one gets more only when it reports, and then a few
// milliseconds' worth, so quick functions travel in batches while slow ones stay in the queue for
// whoever is free first. If the guess was wrong, an idle worker causes some to be taken back.

#include <algorithm>
#include <string>
#include <utility>

#include "absl/strings/str_join.h"
#include "cc/base/status.h"
#include "cc/coordinator/scheduler.h"

namespace shardwise::coordinator {
namespace {

constexpr absl::Duration kWorkAhead = absl::Milliseconds(4);
// Beside a function this slow, a round trip is not worth saving.
constexpr absl::Duration kSlowFunction = absl::Milliseconds(10);
constexpr int64_t kMaxFlights = 512;
constexpr int64_t kMaxBytesAhead = int64_t{4} << 20;

int64_t Window(const WorkerPeer& worker) {
  if (worker.run_time > kSlowFunction) return 1;
  return std::clamp<int64_t>(kWorkAhead / (worker.run_time + absl::Nanoseconds(1)), 2, kMaxFlights);
}

bool Idle(const WorkerPeer& worker) { return worker.usable() && worker.flights.empty(); }

// Whoever takes over an element of a sequential dataset has mostly passed it, and must replay the
// dataset from its start. That is worth it only for tasks that are `stuck` behind a slow one.
bool HasSpare(const WorkerPeer& worker, bool stuck = false) {
  return worker.flights.size() > 1 && !worker.taking_back && (stuck || !worker.replays);
}

}  // namespace

void Scheduler::Dispatch() {
  const Workers& workers = context_.workers;
  int64_t usable = 0;
  for (size_t i = 0, first = next_worker_; i < workers.size(); ++i) {
    WorkerPeer& worker = *workers[(first + i) % workers.size()];
    if (worker.draining && worker.flights.empty()) Dismiss(worker);
    if (worker.usable()) ++usable;
    if (!Idle(worker)) continue;
    if (!worker.pinned.empty()) {
      Send(worker, std::move(worker.pinned.extract(worker.pinned.begin()).mapped()));
    } else if (Front() != nullptr) {
      Send(worker, PopFront());
      worker.reported = true;
      next_worker_ = worker.index + 1;
    }
  }
  if (usable == 0) return CheckStarvation();
  starved_since_.reset();
  const int64_t share = (counters_.queued + usable - 1) / usable;
  for (const auto& worker : workers) {
    if (std::exchange(worker->reported, false)) SendAhead(*worker, share);
  }
}

void Scheduler::SendAhead(WorkerPeer& worker, int64_t share) {
  if (!worker.usable() || worker.alone || !worker.pinned.empty()) return;
  const int64_t window = Window(worker);
  const int64_t free = window - static_cast<int64_t>(worker.flights.size());
  if (free * 2 < window) return;  // Topping up at each report would wear batches down to one.
  int64_t room = std::min(share, free);
  for (; room > 0 && Front() != nullptr && !Front()->suspect; --room) {
    const auto ahead = static_cast<int64_t>(worker.flights.size());
    if (Front()->call->args.packed.size() * ahead > kMaxBytesAhead) return;
    Send(worker, PopFront());
  }
}

Closure* Scheduler::Front() {
  while (!queue_.empty() && queue_.front()->ended()) queue_.pop_front();
  return queue_.empty() ? nullptr : queue_.front().get();
}

ClosurePtr Scheduler::PopFront() {
  --counters_.queued;
  Closure& front = *queue_.front();
  if (front.count == 1) {
    ClosurePtr closure = std::move(queue_.front());
    queue_.pop_front();
    return closure;
  }
  auto closure = std::make_shared<Closure>();
  closure->call = front.call;
  closure->index = front.index++;
  --front.count;
  return closure;
}

void Scheduler::Send(WorkerPeer& worker, ClosurePtr closure) {
  const std::shared_ptr<const Call> call = closure->call;
  closure->phase = Closure::Phase::kSent;
  closure->worker = &worker;
  closure->attempt = context_.NewId();
  // What follows a build may need its value, and what follows a suspect would share its blame.
  worker.alone = closure->pinned || closure->suspect;

  remote::ToServer& outbox = worker.link.outbox();
  wire::Task& task = *outbox->add_tasks();
  task.set_attempt(closure->attempt);
  task.set_builtin(call->builtin);
  task.set_immediate(call->immediate);
  task.set_discard_result(call->discard_result);
  task.set_keep_as(call->keep_as);
  task.set_dataset(call->dataset);
  task.set_index(closure->index);
  if (call->builtin == wire::Task::MAKE_DATASET || call->builtin == wire::Task::SHARD) {
    task.set_index(call->pipeline >= 0 ? call->pipeline : worker.index);
    task.set_num_pipelines(std::max(call->num_pipelines, task.index() + 1));
  }
  outbox.Put(call->args.packed, task.mutable_args());
  const uint64_t attempt = closure->attempt;
  worker.flights.emplace_hint(worker.flights.end(), attempt,
                              WorkerPeer::Flight{std::move(closure), context_.clock->Now()});

  if (const SentFunction* function = call->function.get()) {
    task.set_function_id(function->lease->id());
    if (worker.functions.insert(task.function_id()).second) {
      wire::FunctionDefinition& definition = *outbox->add_functions();
      definition.set_id(task.function_id());
      outbox.Put(function->parcel.packed, definition.mutable_function());
    }
  } else {
    task.set_function_name(call->function_name);
  }
  if (call->builtin == wire::Task::CALL && call->keep_as == 0) {
    for (const uint64_t iterator : call->args.iterators)
      context_.lender.LendAhead(worker, iterator);
  }
  worker.link.FlushIfLarge();
}

void Scheduler::CheckStarvation() {
  const Workers& workers = context_.workers;
  const auto coming = [](const auto& worker) { return worker->up() && !worker->draining; };
  if (Front() == nullptr || std::any_of(workers.begin(), workers.end(), coming)) {
    starved_since_.reset();
    return;
  }
  const absl::Duration now = context_.clock->Now();
  if (!starved_since_) starved_since_ = now;
  const auto refuses = [](const auto& worker) { return worker->refuses; };
  const bool hopeless = !workers.empty() && std::all_of(workers.begin(), workers.end(), refuses);
  if (!hopeless && now - *starved_since_ < context_.options.absence_timeout) return;

  std::vector<std::string> reasons;
  for (const auto& worker : workers) {
    if (worker->member()) reasons.emplace_back(worker->Unavailable().message());
  }
  if (reasons.empty()) reasons.emplace_back("the cluster has none");
  const absl::Status error =
      hopeless
          ? Error(workers[0]->why.code(), "every worker refuses this coordinator: ", reasons[0])
          : Error(absl::StatusCode::kUnavailable, "no worker came within ",
                  absl::FormatDuration(context_.options.absence_timeout), ": ",
                  absl::StrJoin(reasons, "; "));
  for (const ClosurePtr& closure : std::exchange(queue_, {})) End(*closure, error);
  counters_.queued = 0;
  starved_since_.reset();
}

// A draining worker may leave once its large results are here.
void Scheduler::Dismiss(WorkerPeer& worker) {
  bool waiting = false;
  for (const auto& [attempt, weak] : worker.results) {
    const ClosurePtr closure = weak.lock();
    if (closure == nullptr || closure->kept_result == nullptr) continue;
    Fetch(*closure);
    waiting = true;
  }
  if (!waiting && !std::exchange(worker.dismissed, true)) worker.link.outbox()->set_goodbye(true);
}

bool Scheduler::Lopsided() const {
  const Workers& workers = context_.workers;
  return std::any_of(workers.begin(), workers.end(), [](const auto& w) { return HasSpare(*w); }) &&
         std::any_of(workers.begin(), workers.end(), [](const auto& w) { return Idle(*w); });
}

void Scheduler::TakeBack(absl::Duration patience, bool all) {
  const Workers& workers = context_.workers;
  const auto usable = [](const auto& worker) { return worker->usable(); };
  if (std::count_if(workers.begin(), workers.end(), usable) < 2) return;
  const absl::Duration now = context_.clock->Now();
  for (const auto& worker : workers) {
    if (!HasSpare(*worker, all)) continue;
    if (now - worker->flights.begin()->second.sent_at < patience) continue;
    worker->taking_back = true;
    worker->link.outbox()->set_take_back(worker->flights.size() / (all ? 1 : 2));
  }
}

}  // namespace shardwise::coordinator
