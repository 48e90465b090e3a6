// An attempt commits at one instant, under the lock, if it is still among its worker's flights when
// its report arrives. Its draws are then struck off, and each server that staged its updates is
// told to apply them. Whatever takes an attempt out of the flights in another way drops both.
//
// Reports come in batches, so a worker's death does not show which of its closures was running. All
// become suspects, which travel alone; only a death with a single closure on board counts against
// it. If the worker turns out to have lived, that is forgiven, but not for ever: a task that its
// worker has no memory to receive breaks every stream.

#include <algorithm>
#include <string>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "cc/base/status.h"
#include "cc/coordinator/scheduler.h"

namespace shardwise::coordinator {
namespace {

using Phase = Closure::Phase;

constexpr int kForgivenStreams = 32;

const char* OutcomeName(const wire::Done& done, const Closure& closure) {
  if (closure.ended()) return "cancelled";
  if (done.outcome() != wire::Done::FINISHED) return "retried";
  return done.has_error() ? "failed" : "succeeded";
}

bool ReadSequentially(const wire::Done& done, const Closure& closure) {
  return (closure.call != nullptr && closure.call->sequential) ||
         std::any_of(done.draws().begin(), done.draws().end(),
                     [](const wire::Element& draw) { return draw.witness_digest() != 0; });
}

}  // namespace

void Scheduler::OnJoined(WorkerPeer& worker) {
  for (const auto& [id, call] : per_worker_values_) Build(worker, call);
}

void Scheduler::OnUp(WorkerPeer& worker, const wire::Welcome& welcome, bool restarted) {
  worker.busy = welcome.busy();
  if (const ClosurePtr blamed = std::exchange(worker.blamed, {}).lock(); blamed && !restarted) {
    if (++blamed->streams_lost <= kForgivenStreams) --blamed->workers_lost;
  }
  absl::flat_hash_set<uint64_t> kept(welcome.kept().begin(), welcome.kept().end());
  for (const auto& [id, build] : worker.builds) {
    const bool there = kept.erase(id) > 0;
    if (!build->ended()) continue;
    build->phase = Phase::kDone;
    if (there || build->workers_lost >= context_.options.max_tries) continue;
    build->error = absl::OkStatus();
    build->servers_lost = 0;
    Requeue(build);
  }
  for (const auto& [attempt, weak] : worker.results) {
    const bool there = kept.erase(attempt) > 0;
    const ClosurePtr closure = weak.lock();
    if (closure == nullptr || closure->kept_result == nullptr) continue;
    if (!there) {
      closure->kept_result = nullptr;
      closure->result_lost = true;
    } else if (std::exchange(closure->fetching, false)) {
      Fetch(*closure);
    }
  }
  for (const uint64_t id : welcome.kept()) {
    if (kept.contains(id)) worker.link.outbox()->add_releases(id);
  }
}

void Scheduler::OnDown(WorkerPeer& worker, bool blame) {
  const auto flights = std::exchange(worker.flights, {});
  for (auto flight = flights.rbegin(); flight != flights.rend(); ++flight) {
    for (const auto& server : context_.servers) server->Drop(flight->first);
    const ClosurePtr& closure = flight->second.closure;
    if (closure->ended()) {
      --cancelled_flights_;
    } else if (blame) {
      Blame(worker, closure, flights.size() == 1);
    } else {
      Retry(closure);
    }
  }
  for (const auto& [id, build] : worker.builds) {
    if (build->phase == Phase::kDone && build->error.ok()) build->phase = Phase::kAborted;
  }
  context_.lender.ReturnAll(worker);
  worker.functions.clear();
  worker.borrow.reset();
  worker.held.clear();
  worker.busy = worker.alone = worker.reported = worker.taking_back = worker.recalled = false;
  worker.draining = worker.dismissed = false;
}

void Scheduler::Blame(WorkerPeer& worker, ClosurePtr closure, bool alone) {
  closure->suspect = true;
  if (alone) {
    worker.blamed = closure;
    if (++closure->workers_lost >= context_.options.max_tries) {
      worker.blamed.reset();
      const std::string why =
          closure->streams_lost >= kForgivenStreams
              ? "the stream to its worker keeps breaking, as it does if either side lacks the "
                "memory for its arguments or its result"
              : absl::StrCat("its worker died while running it ", closure->workers_lost, " times");
      return End(*closure, Error(absl::StatusCode::kAborted, "function '", closure->call->label,
                                 "' was given up: ", why, ", last ", worker.name, " (",
                                 worker.why.message(), ")"));
    }
  }
  Retry(std::move(closure));
}

void Scheduler::OnAbsent(WorkerPeer& worker) {
  for (const auto& [order, closure] : std::exchange(worker.pinned, {})) {
    End(*closure, worker.Unavailable());
  }
}

void Scheduler::OnReport(WorkerPeer& worker, remote::FromServer& message) {
  for (const wire::Element& element : message->ends()) context_.lender.End(element);
  for (const wire::Element& element : message->returns()) context_.lender.Return(worker, element);
  for (wire::Done& done : *message->mutable_dones()) {
    OnDone(worker, done, message.Take(done.mutable_result()));
  }
  for (const wire::Borrow& borrow : message->borrows()) {
    if (worker.flights.count(borrow.attempt()) > 0) worker.borrow = borrow;
  }
  if (message->idle()) worker.busy = false;
  if (message->draining()) worker.draining = true;
}

void Scheduler::OnDone(WorkerPeer& worker, wire::Done& done, remote::Packed result) {
  auto flight = worker.flights.extract(done.attempt());
  if (flight.empty()) return;
  ClosurePtr closure = std::move(flight.mapped().closure);
  worker.alone = worker.taking_back = false;
  if (worker.borrow && worker.borrow->attempt() == done.attempt()) worker.borrow.reset();
  const bool ran = done.start_nanos() != 0;
  if (ran) {
    const absl::Duration run_time = absl::Nanoseconds(done.run_nanos());
    if (!closure->pinned) {
      // Quick to rise and slow to fall. One slow function is soon forgotten.
      worker.run_time =
          std::max(run_time, std::min(worker.run_time, absl::Milliseconds(20)) * 3 / 4);
      worker.replays = ReadSequentially(done, *closure);
      ++worker.completed;
    }
    worker.reported = true;
    if (context_.trace.is_open()) {
      context_.trace.Span(TrackOf(worker), closure->call ? closure->call->label : "(cancelled)",
                          absl::Nanoseconds(done.start_nanos()) + worker.clock_offset, run_time,
                          OutcomeName(done, *closure));
    }
  }
  LeasePtr kept_result;  // If the attempt does not commit, this frees its result.
  if (done.result_kept()) {
    kept_result = std::make_shared<Lease>(done.attempt(), context_.ended_leases);
    worker.results[done.attempt()];
  }

  if (closure->ended()) {
    --cancelled_flights_;
  } else if (done.outcome() == wire::Done::SERVER_LOST) {
    OnServerLost(std::move(closure), done);
  } else if (done.outcome() == wire::Done::NOT_RUN) {
    ++(ran ? counters_.retries : counters_.taken_back);
    Requeue(std::move(closure));
  } else if (absl::Status error = Commit(worker, closure, done); !error.ok()) {
    End(*closure, std::move(error));
  } else {
    closure->result = std::move(result);
    closure->kept_result = std::move(kept_result);
    if (done.result_kept()) worker.results[done.attempt()] = closure;
    if (closure->unapplied == 0) End(*closure, absl::OkStatus());
    return;
  }
  Abandon(worker, done);
}

void Scheduler::OnServerLost(ClosurePtr closure, const wire::Done& done) {
  const ServerPeer* server = FindPeer(context_.servers, done.lost_server());
  if (server != nullptr && !server->Health().ok()) return End(*closure, server->Health());
  if (++closure->servers_lost >= context_.options.max_tries) {
    return End(*closure, remote::FromWire(done.error()));
  }
  Retry(std::move(closure));
}

absl::Status Scheduler::Commit(WorkerPeer& worker, const ClosurePtr& closure,
                               const wire::Done& done) {
  SW_RETURN_IF_ERROR(remote::FromWire(done.error()));
  if (done.outcome() != wire::Done::FINISHED) {
    return absl::UnimplementedError("a worker's report is of an unknown kind");
  }
  std::vector<ServerPeer*> servers;
  for (const std::string& name : done.staged_on()) {
    servers.push_back(FindPeer(context_.servers, name));
    if (servers.back() == nullptr) return FailedPrecondition("the cluster has no server ", name);
    SW_RETURN_IF_ERROR(servers.back()->Health());
  }
  SW_RETURN_IF_ERROR(context_.lender.Commit(worker, done));
  closure->phase = Phase::kCommitted;
  closure->workers_lost = closure->streams_lost = 0;
  closure->unapplied = static_cast<int>(servers.size());
  for (ServerPeer* server : servers) {
    server->Commit(done.attempt(), [this, closure](const absl::StatusOr<remote::Packed>& applied) {
      if (--closure->unapplied > 0 && applied.ok()) return;
      End(*closure, Annotate(applied.status(), "the function committed, but may not be applied"));
    });
  }
  return absl::OkStatus();
}

void Scheduler::Abandon(WorkerPeer& worker, const wire::Done& done) {
  for (const wire::Element& draw : done.draws()) context_.lender.Return(worker, draw);
  for (const std::string& name : done.staged_on()) {
    if (ServerPeer* server = FindPeer(context_.servers, name)) server->Drop(done.attempt());
  }
}

void Scheduler::OnFetched(WorkerPeer& worker, remote::FromServer& message) {
  for (wire::Reply& reply : *message->mutable_replies()) {
    const auto found = worker.results.find(reply.id());
    const ClosurePtr closure = found == worker.results.end() ? nullptr : found->second.lock();
    if (closure == nullptr || closure->kept_result == nullptr) continue;
    absl::StatusOr<remote::Packed> result = remote::TakeReply(message, reply);
    closure->kept_result = nullptr;
    closure->result_lost = !result.ok();
    if (result.ok()) closure->result = *std::move(result);
  }
}

}  // namespace shardwise::coordinator
