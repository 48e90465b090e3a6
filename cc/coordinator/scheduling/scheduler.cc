// An attempt commits if it is still in flight when its report is acted on. Whatever takes an
// attempt out of flight in another way drops its writes and returns its draws.
//
// Reports come in batches, so a worker's death does not show which of its closures was running. All
// of them are then isolated, that is, sent one at a time; only a death with a single closure counts
// against that closure. If the worker turns out to have lived, that is forgiven, but not for ever:
// a task that its worker has no memory to receive breaks every stream.

#include "cc/coordinator/scheduling/scheduler.h"

#include <algorithm>
#include <string>
#include <unordered_set>
#include <utility>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/strings/str_join.h"
#include "cc/base/status.h"

namespace shardwise::coordinator {
namespace {

using Phase = Closure::Phase;

constexpr int kForgivenStreams = 32;

const char* OutcomeName(const wire::Done& done, const Closure& closure) {
  if (closure.ended()) return "cancelled";
  if (done.outcome() != wire::Done::FINISHED) return "retried";
  return done.has_error() ? "failed" : "succeeded";
}

bool IsReport(remote::FromServer& message) {
  return !message->dones().empty() || !message->ends().empty() || !message->returns().empty() ||
         !message->borrows().empty();
}

}  // namespace

Scheduler::Scheduler(const CoordinatorOptions& options, const Membership& membership,
                     CommitLog& log, Lender& lender, Ids& ids, rpc::Clock& clock, Trace& trace,
                     Trash& trash)
    : options_(options),
      membership_(membership),
      log_(log),
      lender_(lender),
      clock_(clock),
      tracer_(trace),
      queue_(options, trash),
      results_(options.max_unfetched_bytes, ids),
      dispatcher_(queue_, log, lender, results_, clock),
      builds_(dispatcher_, ids, trash, options.max_tries) {}

bool Scheduler::Cancel(Closure& closure, const absl::Status& reason) {
  if (closure.pinned || closure.phase > Phase::kSent) return false;
  if (closure.phase == Phase::kSent) {
    ++cancelled_in_flight_;
    closure.worker->outbox()->add_cancels(closure.attempt);
  }
  queue_.Cancel(closure, reason);
  return true;
}

void Scheduler::CancelAll(const absl::Status& reason) {
  queue_.CancelQueued(reason);
  for (const ClosurePtr& closure : dispatcher_.AllInFlight()) Cancel(*closure, reason);
}

void Scheduler::Shut(const absl::Status& reason) {
  CancelAll(reason);
  for (const auto& worker : membership_.workers()) {
    OnDown(*worker, /*unexpected=*/false);
    dispatcher_.FailPinned(*worker, reason);
  }
  builds_.Clear();
}

void Scheduler::Release(uint64_t id) {
  builds_.Release(id);
  dispatcher_.ReleaseDefinition(id);
  results_.Release(id);
}

void Scheduler::Dispatch() {
  DismissDrainedWorkers();
  dispatcher_.Dispatch();
  CheckStarvation();
}

// A draining worker may leave once it has reported everything, and its results are here.
void Scheduler::DismissDrainedWorkers() {
  for (auto next = to_dismiss_.begin(); next != to_dismiss_.end();) {
    const auto at = next++;
    Peer& worker = *membership_.workers()[*at];
    if (dispatcher_.activity(worker).in_flight > 0 || results_.FetchAll(worker)) continue;
    worker.outbox()->set_goodbye(true);
    to_dismiss_.erase(at);
  }
}

void Scheduler::CheckStarvation() {
  const Peers& workers = membership_.workers();
  const auto coming = [&](const auto& worker) {
    return worker->up() && !dispatcher_.activity(*worker).draining;
  };
  if (dispatcher_.has_usable_worker() || queue_.Front() == nullptr ||
      std::any_of(workers.begin(), workers.end(), coming)) {
    starved_since_.reset();
    return;
  }
  const absl::Duration now = clock_.Now();
  if (!starved_since_) starved_since_ = now;
  const auto refuses = [](const auto& worker) { return worker->refuses(); };
  const bool hopeless = !workers.empty() && std::all_of(workers.begin(), workers.end(), refuses);
  if (!hopeless && now - *starved_since_ < options_.absence_timeout) return;

  std::vector<std::string> reasons;
  for (const auto& worker : workers) {
    if (worker->member()) reasons.emplace_back(worker->Unavailable().message());
  }
  if (reasons.empty()) reasons.emplace_back("the cluster has none");
  queue_.FailQueued(hopeless ? Error(workers[0]->why_down().code(),
                                     "every worker refuses this coordinator: ", reasons[0])
                             : Error(absl::StatusCode::kUnavailable, "no worker came within ",
                                     absl::FormatDuration(options_.absence_timeout), ": ",
                                     absl::StrJoin(reasons, "; ")));
  starved_since_.reset();
}

void Scheduler::HoldReports(bool hold) {
  if (std::exchange(holding_reports_, hold) == hold || hold) return;
  for (const auto& worker : membership_.workers()) ActOnReports(*worker);
}

void Scheduler::OnJoined(Peer& worker) {
  workers_.emplace_back();
  results_.OnJoined();
  dispatcher_.OnJoined(worker);
  builds_.OnJoined(worker);
}

void Scheduler::OnUp(Peer& worker, const wire::Welcome& welcome, bool restarted) {
  const ClosurePtr blamed = std::exchange(workers_[worker.index()].blamed, {}).lock();
  if (blamed != nullptr && !restarted && ++blamed->streams_lost <= kForgivenStreams) {
    --blamed->workers_lost;
  }
  dispatcher_.OnUp(worker, welcome.busy());
  std::unordered_set<uint64_t> unclaimed(welcome.kept().begin(), welcome.kept().end());
  builds_.OnUp(worker, unclaimed);
  results_.OnUp(worker, unclaimed);
  for (const uint64_t id : welcome.kept()) {
    if (unclaimed.count(id) > 0) worker.outbox()->add_releases(id);
  }
}

void Scheduler::OnDown(Peer& worker, bool unexpected) {
  const std::vector<ClosurePtr> closures = dispatcher_.OnDown(worker);
  // Backwards, since each goes to the front of the queue.
  for (auto closure = closures.rbegin(); closure != closures.rend(); ++closure) {
    log_.DropEverywhere((*closure)->attempt);
    lender_.RemoveBorrower((*closure)->attempt);
    if ((*closure)->ended()) {
      --cancelled_in_flight_;
    } else if (unexpected) {
      Blame(worker, *closure, closures.size() == 1);
    } else {
      Retry(*closure);
    }
  }
  builds_.OnDown(worker);
  results_.OnDown(worker);
  lender_.ReturnAll(worker);
  workers_[worker.index()].reports.clear();
  to_dismiss_.erase(worker.index());
}

void Scheduler::Blame(Peer& worker, ClosurePtr closure, bool alone) {
  closure->isolated = true;
  if (alone && ++closure->workers_lost >= options_.max_tries) {
    const std::string why =
        closure->streams_lost >= kForgivenStreams
            ? "the stream to its worker keeps breaking, as it does if either side lacks the "
              "memory for its arguments or its result"
            : absl::StrCat("its worker died while running it ", closure->workers_lost, " times");
    return queue_.End(*closure, Error(absl::StatusCode::kAborted, "function '",
                                      closure->call->label, "' was given up: ", why, ", last ",
                                      worker.name(), " (", worker.why_down().message(), ")"));
  }
  if (alone) workers_[worker.index()].blamed = closure;
  Retry(std::move(closure));
}

void Scheduler::Retry(ClosurePtr closure) {
  if (!closure->pinned) ++retries_;
  dispatcher_.Requeue(std::move(closure));
}

void Scheduler::OnMessage(Peer& worker, remote::FromServer& message) {
  if (message->idle()) dispatcher_.OnIdle(worker);
  if (message->draining()) {
    dispatcher_.OnDraining(worker);
    to_dismiss_.insert(worker.index());
  }
  results_.OnReplies(worker, message);
  for (const wire::Done& done : message->dones()) {
    if (!done.result_kept()) continue;
    const Closure* closure = dispatcher_.FindInFlight(worker, done.attempt());
    if (closure != nullptr && !closure->ended() && !closure->unwanted)
      results_.Prefetch(worker, done);
  }
  if (IsReport(message)) workers_[worker.index()].reports.push_back(std::move(message));
  ActOnReports(worker);
}

bool Scheduler::CanActOn(const Peer& worker, remote::FromServer& report) const {
  const auto awaited = [&](const wire::Done& done) {
    return done.result_kept() && results_.is_awaited(worker, done.attempt());
  };
  return !holding_reports_ && std::none_of(report->dones().begin(), report->dones().end(), awaited);
}

void Scheduler::ActOnReports(Peer& worker) {
  std::list<remote::FromServer>& reports = workers_[worker.index()].reports;
  for (; !reports.empty() && CanActOn(worker, reports.front()); reports.pop_front()) {
    ActOn(worker, reports.front());
  }
}

void Scheduler::ActOn(Peer& worker, remote::FromServer& report) {
  for (const wire::Element& element : report->ends()) lender_.End(element);
  for (const wire::Element& element : report->returns()) lender_.Return(worker, element);
  for (wire::Done& done : *report->mutable_dones()) {
    OnDone(worker, done, report.Take(done.mutable_result()));
  }
  for (const wire::Borrow& borrow : report->borrows()) {
    if (dispatcher_.FindInFlight(worker, borrow.attempt()) != nullptr)
      lender_.AddBorrower(worker, borrow);
  }
}

void Scheduler::OnDone(Peer& worker, const wire::Done& done, remote::Packed result) {
  ClosurePtr closure = dispatcher_.OnDone(worker, done);
  if (closure == nullptr) return;
  lender_.RemoveBorrower(done.attempt());
  const bool ran = done.start_nanos() != 0;
  if (ran) {
    const absl::string_view label =
        closure->call ? absl::string_view(closure->call->label) : "(cancelled)";
    tracer_.OnDone(worker, done, label, OutcomeName(done, *closure));
  }
  absl::InlinedVector<Peer*, 4> servers;
  for (const std::string& name : done.staged_on()) {
    if (Peer* server = membership_.Find(rpc::Role::kParameterServer, name))
      servers.push_back(server);
  }
  const CommitLog::Attempt attempt{done.attempt(),
                                   servers,
                                   &worker,
                                   Lender::Draws(done.draws().data(), done.draws_size()),
                                   closure->call ? closure->call->position : 0,
                                   closure->index};

  if (closure->ended()) {
    --cancelled_in_flight_;
  } else if (done.outcome() == wire::Done::SERVER_LOST) {
    OnServerLost(std::move(closure), done);
  } else if (done.outcome() == wire::Done::NOT_RUN) {
    ++(ran ? retries_ : taken_back_);
    dispatcher_.Requeue(std::move(closure));
  } else if (!done.staged_on().empty() && done.placement() != log_.placement()) {
    Retry(std::move(closure));
  } else if (absl::Status error = Commit(closure, done, attempt); !error.ok()) {
    queue_.End(*closure, std::move(error));
  } else {
    results_.Accept(closure, done, std::move(result));
    if (!log_.ReachesServers(attempt)) queue_.End(*closure, absl::OkStatus());
    return;
  }
  log_.Drop(done.attempt(), servers);
  for (const wire::Element& draw : done.draws()) lender_.Return(worker, draw);
  results_.Discard(worker, done);
}

absl::Status Scheduler::Commit(const ClosurePtr& closure, const wire::Done& done,
                               const CommitLog::Attempt& attempt) {
  SW_RETURN_IF_ERROR(remote::FromWire(done.error()));
  if (done.outcome() != wire::Done::FINISHED) {
    return absl::UnimplementedError("a worker's report is of an unknown kind");
  }
  if (attempt.servers.size() != static_cast<size_t>(done.staged_on_size())) {
    return FailedPrecondition("the cluster lacks one of the servers ",
                              absl::StrJoin(done.staged_on(), ", "));
  }
  CommitLog::OnApplied on_applied;
  if (log_.ReachesServers(attempt)) {
    const absl::Duration end = StepTracer::EndOf(*closure->worker, done);
    on_applied = [this, closure, end](const absl::Status& applied) {
      if (tracer_.is_on())
        tracer_.OnCommitted(*closure->worker, closure->attempt, end, clock_.Now());
      queue_.End(*closure, Annotate(applied, "the function committed, but may not be applied"));
    };
  }
  SW_RETURN_IF_ERROR(log_.Commit(attempt, std::move(on_applied)));
  closure->phase = Phase::kCommitted;
  closure->workers_lost = closure->streams_lost = 0;
  return absl::OkStatus();
}

void Scheduler::OnServerLost(ClosurePtr closure, const wire::Done& done) {
  if (log_.placement_changed_since(done.attempt())) return Retry(std::move(closure));
  Peer* server = membership_.Find(rpc::Role::kParameterServer, done.lost_server());
  if (server != nullptr && server->gone()) return queue_.End(*closure, server->Unavailable());
  if (server != nullptr && options_.replicas > 1) {
    // The worker may have seen a death first, and must not use up its tries on that.
    ++unanswered_probes_;
    log_.Ping(*server, [this](const auto& /*reply*/) { --unanswered_probes_; });
  }
  if (++closure->servers_lost >= options_.max_tries) {
    return queue_.End(*closure, remote::FromWire(done.error()));
  }
  Retry(std::move(closure));
}

}  // namespace shardwise::coordinator
