#include "cc/coordinator/scheduling/dispatcher.h"

#include <algorithm>
#include <utility>

namespace shardwise::coordinator {
namespace {

constexpr absl::Duration kWorkAhead = absl::Milliseconds(4);
// Beside a function this slow, a round trip is not worth saving.
constexpr absl::Duration kSlowFunction = absl::Milliseconds(10);
// Those two are for round trips up to this long, and grow with longer ones.
constexpr absl::Duration kShortTrip = absl::Milliseconds(1);
constexpr absl::Duration kLongestTrip = absl::Milliseconds(10);
constexpr int64_t kMaxInFlight = 512;
constexpr int64_t kMaxBytesAhead = int64_t{4} << 20;

// How many attempts a worker should have, given how long its functions take.
int64_t Window(absl::Duration run_time, std::optional<absl::Duration> round_trip) {
  run_time /= std::max(absl::FDivDuration(round_trip.value_or(kShortTrip), kShortTrip), 1.0);
  if (run_time > kSlowFunction) return 1;
  return std::clamp<int64_t>(kWorkAhead / (run_time + absl::Nanoseconds(1)), 2, kMaxInFlight);
}

bool ReadsInOrder(const wire::Done& done, const Closure& closure) {
  return (closure.call != nullptr && (closure.call->sequential || closure.call->runs.has_runs())) ||
         std::any_of(done.draws().begin(), done.draws().end(),
                     [](const wire::Element& draw) { return draw.witness_digest() != 0; });
}

// For a worker of 1.0, which needs each variable described in full.
remote::Packed Expanded(const PackedNest& nest) {
  if (nest.objects.empty()) return nest.packed;
  std::unordered_map<uint64_t, const remote::Packed*> by_id;
  for (const auto& object : nest.objects) by_id[object->lease->id()] = &object->payload.packed;
  return remote::ExpandSentObjects(
      nest.packed, [&](uint64_t id) -> const remote::Packed& { return *by_id[id]; });
}

void DescribeTask(const Closure& closure, wire::Task& task) {
  const Call& call = *closure.call;
  task.set_attempt(closure.attempt);
  task.set_builtin(call.builtin);
  task.set_immediate(call.immediate);
  task.set_discard_result(call.discard_result);
  task.set_keep_as(call.keep_as);
  task.set_dataset(call.dataset);
  task.set_index(closure.index);
  if (call.builtin == wire::Task::MAKE_DATASET || call.builtin == wire::Task::SHARD) {
    task.set_index(call.pipeline >= 0 ? call.pipeline : closure.worker->index());
    task.set_num_pipelines(std::max(call.num_pipelines, task.index() + 1));
  }
  if (call.function != nullptr) {
    task.set_function_id(call.function->lease->id());
  } else {
    task.set_function_name(call.function_name);
  }
}

}  // namespace

void Dispatcher::Refresh(Worker& worker) {
  const Peer& peer = *worker.peer;
  const bool usable = peer.up() && !peer.leaving() && !worker.draining && !worker.busy;
  if (std::exchange(worker.usable, usable) != usable) usable_ += usable ? 1 : -1;

  const bool idle = usable && worker.in_flight.empty();
  if (std::exchange(worker.idle, idle) != idle) {
    idle ? (void)idle_.insert(peer.index()) : (void)idle_.erase(peer.index());
  }
  if (!usable) queue_.GiveUpRun(peer.index());
  if (idle && queue_.HasRun(peer.index())) MarkDueMore(worker);
  if (idle && !worker.pinned.empty()) {
    idle_with_pinned_.insert(peer.index());
  } else {
    idle_with_pinned_.erase(peer.index());
  }

  // Whoever takes over an element of a sequential dataset has mostly passed it, and must replay the
  // dataset from its start; for one of a run, it must decode a window. So those are taken back only
  // when they are stuck behind a slow one.
  const bool spare = worker.in_flight.size() > 1 && !worker.taking_back && !worker.reads_in_order;
  if (std::exchange(worker.has_spare_tasks, spare) != spare) with_spare_tasks_ += spare ? 1 : -1;
}

void Dispatcher::MarkDueMore(Worker& worker) {
  if (!std::exchange(worker.due_more, true)) due_more_.push_back(worker.peer->index());
}

void Dispatcher::Requeue(ClosurePtr closure) {
  if (!closure->pinned) return queue_.PushFront(std::move(closure));
  closure->phase = Closure::Phase::kQueued;
  Worker& worker = workers_[closure->worker->index()];
  if (worker.peer->absent()) return queue_.End(*closure, worker.peer->Unavailable());
  if (closure->obsolete) return;
  const uint64_t order = closure->order;
  worker.pinned[order] = std::move(closure);
  Refresh(worker);
}

void Dispatcher::Unpin(const Closure& closure) {
  Worker& worker = workers_[closure.worker->index()];
  worker.pinned.erase(closure.order);
  Refresh(worker);
}

void Dispatcher::FailPinned(const Peer& worker, const absl::Status& error) {
  Worker& state = workers_[worker.index()];
  for (const auto& [order, closure] : std::exchange(state.pinned, {})) queue_.End(*closure, error);
  Refresh(state);
}

void Dispatcher::Dispatch() {
  while (!idle_with_pinned_.empty()) {
    Worker& worker = workers_[*idle_with_pinned_.begin()];
    Send(worker, std::move(worker.pinned.extract(worker.pinned.begin()).mapped()));
  }
  while (!idle_.empty() && queue_.Front() != nullptr) {
    const auto next = idle_.lower_bound(next_worker_);
    Worker& worker = workers_[next != idle_.end() ? *next : *idle_.begin()];
    next_worker_ = worker.peer->index() + 1;
    Send(worker, queue_.Pop(worker.peer->index(), clock_.Now()));
    MarkDueMore(worker);
  }
  for (const int index : idle_) {
    if (queue_.HasRun(index)) continue;
    if (!queue_.ShareRun(index, clock_.Now())) break;
    MarkDueMore(workers_[index]);
  }
  const int64_t share = (queue_.counters().queued + usable_ - 1) / std::max<int64_t>(usable_, 1);
  for (size_t i = 0; i < due_more_.size(); ++i) {  // NOLINT(modernize-loop-convert): it may grow.
    Worker& worker = workers_[due_more_[i]];
    worker.due_more = false;
    SendAhead(worker, share);
  }
  due_more_.clear();
}

// Fills the worker's window, with at most its `share` of the queue.
void Dispatcher::SendAhead(Worker& worker, int64_t share) {
  if (!worker.usable || worker.exclusive || !worker.pinned.empty()) return;
  const int64_t window = Window(worker.run_time, worker.round_trip);
  const int64_t free = window - static_cast<int64_t>(worker.in_flight.size());
  if (free * 2 < window) return;  // Topping up at each report would wear batches down to one.
  for (int64_t room = std::min(share, free); room > 0; --room) {
    const Closure* next = queue_.Front(worker.peer->index());
    if (next == nullptr || next->isolated) return;
    const auto ahead = static_cast<int64_t>(worker.in_flight.size());
    if (next->call->args.packed.size() * ahead > kMaxBytesAhead) return;
    Send(worker, queue_.Pop(worker.peer->index(), clock_.Now()));
  }
}

void Dispatcher::Send(Worker& worker, ClosurePtr closure) {
  Peer& peer = *worker.peer;
  const Call& call = *closure->call;
  // Once shards have moved, a worker needs routes for any function that may use them.
  const bool needs_routes = log_.placement() != 0 && call.builtin == wire::Task::CALL;
  if ((call.args.needs_1_1 || needs_routes) && !peer.knows_1_1()) {
    queue_.End(*closure, peer.TooOld());
    return Refresh(worker);
  }
  const uint64_t attempt = closure->attempt = log_.Begin();
  closure->phase = Closure::Phase::kSent;
  closure->worker = &peer;
  // A later function may need the per-worker value that a pinned closure builds. And if the worker
  // dies while it has an isolated closure, that one must be the only possible cause.
  worker.exclusive = closure->pinned || closure->isolated;

  remote::ToServer& outbox = peer.outbox();
  wire::Task& task = *outbox->add_tasks();
  DescribeTask(*closure, task);
  task.set_keep_result(results_.full());
  outbox.Put(peer.knows_1_1() ? call.args.packed : Expanded(call.args), task.mutable_args());
  worker.in_flight.emplace_hint(worker.in_flight.end(), attempt,
                                InFlight{std::move(closure), clock_.Now()});
  Refresh(worker);

  const auto define = [&](const Definition& definition, auto& list) {
    if (!holders_[definition.lease->id()].insert(peer.index()).second) return;
    wire::FunctionDefinition& sent = *list.Add();
    sent.set_id(definition.lease->id());
    outbox.Put(definition.payload.packed, sent.mutable_function());
  };
  if (call.function != nullptr) define(*call.function, *outbox->mutable_functions());
  for (const auto& object : call.args.objects) {
    if (peer.knows_1_1()) define(*object, *outbox->mutable_objects());
  }
  if (call.builtin == wire::Task::CALL && call.keep_as == 0) {
    for (const uint64_t iterator : call.args.iterators) {
      lender_.LendAhead(peer, iterator, worker.in_flight.size());
    }
  }
  peer.FlushIfLarge();
}

void Dispatcher::TakeBack(absl::Duration patience, bool all) {
  if (usable_ < 2) return;
  const absl::Duration now = clock_.Now();
  for (Worker& worker : workers_) {
    const bool has_more = worker.in_flight.size() > 1 && !worker.taking_back;
    if (!(all ? has_more : worker.has_spare_tasks)) continue;
    if (now - worker.in_flight.begin()->second.sent_at < patience) continue;
    worker.taking_back = true;
    worker.peer->outbox()->set_take_back(worker.in_flight.size() / (all ? 1 : 2));
    Refresh(worker);
  }
}

void Dispatcher::Tick() {
  const absl::Duration now = clock_.Now();
  const double seconds = absl::ToDoubleSeconds(now - std::exchange(last_tick_, now));
  for (Worker& worker : workers_) {
    const int64_t before = std::exchange(worker.completed_at_tick, worker.completed);
    worker.rate = static_cast<double>(worker.completed - before) / seconds;
  }
}

void Dispatcher::ReleaseDefinition(uint64_t id) {
  const auto holders = holders_.extract(id);
  if (holders.empty()) return;
  for (const int index : holders.mapped()) {
    workers_[index].peer->outbox()->add_releases(id);
  }
}

void Dispatcher::OnJoined(Peer& worker) { workers_.emplace_back().peer = &worker; }

void Dispatcher::OnUp(const Peer& worker, bool busy) {
  workers_[worker.index()].busy = busy;
  Refresh(workers_[worker.index()]);
  if (worker.leaving()) OnLeaving(worker);
}

void Dispatcher::OnIdle(const Peer& worker) {
  workers_[worker.index()].busy = false;
  Refresh(workers_[worker.index()]);
}

void Dispatcher::OnLeaving(const Peer& worker) {
  Worker& state = workers_[worker.index()];
  Refresh(state);
  if (!worker.up()) return;
  state.peer->outbox()->set_drain(true);
  state.peer->outbox()->set_take_back(state.in_flight.size());  // 1.0 knows only this.
}

void Dispatcher::OnDraining(const Peer& worker) {
  workers_[worker.index()].draining = true;
  Refresh(workers_[worker.index()]);
}

ClosurePtr Dispatcher::OnDone(const Peer& worker, const wire::Done& done) {
  Worker& state = workers_[worker.index()];
  auto reported = state.in_flight.extract(done.attempt());
  if (reported.empty()) return nullptr;
  ClosurePtr closure = std::move(reported.mapped().closure);
  state.exclusive = state.taking_back = false;
  const bool ran = done.start_nanos() != 0;
  if (ran) {
    MarkDueMore(state);
    const absl::Duration trip =
        clock_.Now() - reported.mapped().sent_at - absl::Nanoseconds(done.run_nanos());
    state.round_trip = std::min(trip, state.round_trip.value_or(kLongestTrip));
  }
  if (ran && !closure->pinned) {
    // Quick to rise and slow to fall. One slow function is soon forgotten.
    state.run_time = std::max(absl::Nanoseconds(done.run_nanos()),
                              std::min(state.run_time, absl::Milliseconds(20)) * 3 / 4);
    state.reads_in_order = ReadsInOrder(done, *closure);
    ++state.completed;
  }
  Refresh(state);
  return closure;
}

std::vector<ClosurePtr> Dispatcher::OnDown(const Peer& worker) {
  Worker& state = workers_[worker.index()];
  std::vector<ClosurePtr> closures;
  for (auto& [attempt, sent] : std::exchange(state.in_flight, {})) {
    closures.push_back(std::move(sent.closure));
  }
  for (auto& [id, holders] : holders_) holders.erase(worker.index());
  state.busy = state.draining = state.exclusive = state.taking_back = false;
  Refresh(state);
  return closures;
}

const Closure* Dispatcher::FindInFlight(const Peer& worker, uint64_t attempt) const {
  const auto& in_flight = workers_[worker.index()].in_flight;
  const auto found = in_flight.find(attempt);
  return found == in_flight.end() ? nullptr : found->second.closure.get();
}

std::vector<ClosurePtr> Dispatcher::AllInFlight() const {
  std::vector<ClosurePtr> closures;
  for (const Worker& worker : workers_) {
    for (const auto& [attempt, sent] : worker.in_flight) closures.push_back(sent.closure);
  }
  return closures;
}

Dispatcher::Activity Dispatcher::activity(const Peer& worker) const {
  const Worker& state = workers_[worker.index()];
  return {static_cast<int64_t>(state.in_flight.size()), state.completed, state.rate,
          state.draining};
}

}  // namespace shardwise::coordinator
