#include "cc/coordinator/core.h"

#include <algorithm>
#include <utility>

#include "cc/base/interrupt.h"
#include "cc/base/status.h"
#include "cc/remote/nonce.h"

namespace shardwise::coordinator {
namespace {

constexpr absl::Duration kLongestTick = absl::Seconds(1);
constexpr absl::Duration kSweepDelay = absl::Milliseconds(1);
// How long Close waits for servers to take their leave.
constexpr absl::Duration kGoodbyeTimeout = absl::Seconds(1);

absl::Status CheckOptions(const CoordinatorOptions& options) {
  if (options.max_queued < 1) return InvalidArgument("max_queued must be positive");
  if (options.max_tries < 1) return InvalidArgument("max_tries must be positive");
  if (options.inline_result_bytes < 0) return InvalidArgument("inline_result_bytes is negative");
  if (std::min(options.heartbeat_timeout, options.absence_timeout) < absl::Milliseconds(10)) {
    return InvalidArgument("heartbeat_timeout and absence_timeout must be at least 0.01 seconds");
  }
  return absl::OkStatus();
}

Value DescribePeer(const Peer& peer, std::vector<std::pair<std::string, Value>> entries,
                   const char* state_if_up) {
  constexpr const char* kStates[] = {"up", "connecting", "unreachable", "absent", "removed"};
  entries.emplace_back("name", Value::String(peer.name));
  entries.emplace_back("address", Value::String(peer.address));
  entries.emplace_back(
      "state", Value::String(peer.up() ? state_if_up : kStates[static_cast<int>(peer.state)]));
  entries.emplace_back("error", Value::String(peer.up() ? "" : std::string(peer.why.message())));
  entries.emplace_back("restarts", Value::Int(peer.restarts));
  return Value::Dict(std::move(entries));
}

}  // namespace

Core::Section::~Section() {
  if (core_.forked()) return;
  core_.Pump();
  const auto trash = std::exchange(core_.context.trash, {});
  core_.waiters_.UnlockAndWake(lock_);
}

bool Core::Section::Await(absl::Duration timeout, absl::FunctionRef<bool()> ready) {
  if (ready()) return true;
  if (core_.forked()) return false;
  core_.Pump();
  core_.waiters_.Wake();
  core_.waiters_.Await(*core_.context.clock, lock_, timeout,
                       [&] { return ready() || !core_.ended_.ok(); });
  return ready();
}

absl::Status Core::Section::Await(absl::FunctionRef<bool()> ready) {
  while (!Await(WasInterrupted() ? absl::ZeroDuration() : absl::FromChrono(kInterruptInterval),
                ready)) {
    SW_RETURN_IF_ERROR(core_.ended());
    lock_.unlock();
    const bool interrupted = Interrupted();
    lock_.lock();
    if (interrupted) return absl::CancelledError("interrupted while waiting for the cluster");
  }
  return absl::OkStatus();
}

absl::StatusOr<std::shared_ptr<Core>> Core::Create(std::shared_ptr<rpc::Transport> transport,
                                                   std::shared_ptr<rpc::Clock> clock,
                                                   CoordinatorOptions options) {
  SW_RETURN_IF_ERROR(CheckOptions(options));
  std::shared_ptr<Core> core(new Core());
  Context& context = core->context;
  context.options = std::move(options);
  context.clock = std::move(clock);
  context.ended_leases = std::make_shared<EndedLeases>([weak = core->weak_from_this()] {
    const std::shared_ptr<Core> self = weak.lock();
    if (self != nullptr && !self->forked()) self->After(kSweepDelay, &Core::Sweep);
  });
  core->transport_ = std::move(transport);
  core->session_ = remote::NewNonce();
  core->generation_ = remote::NewNonce();
  core->tick_interval_ = std::min(
      {kLongestTick, context.options.heartbeat_timeout / 5, context.options.absence_timeout / 5});
  core->last_tick_ = context.clock->Now();
  if (!context.options.trace_path.empty()) {
    SW_RETURN_IF_ERROR(context.trace.Open(context.options.trace_path, core->last_tick_));
  }
  core->After(core->tick_interval_, &Core::Tick);
  return core;
}

// A fork may have inherited the lock from a thread that it lacks.
std::mutex& Core::mutex() {
  static std::mutex of_forks;
  return forked() ? of_forks : mutex_;
}

absl::Status Core::ended() const {
  if (!forked()) return ended_;
  return FailedPrecondition("the coordinator belongs to the process that forked this one");
}

void Core::After(absl::Duration delay, std::function<void(Core&)> action) {
  context.clock->After(delay, [weak = weak_from_this(), action = std::move(action)] {
    if (const std::shared_ptr<Core> self = weak.lock()) {
      const Section section(*self);
      if (self->ended_.ok()) action(*self);
    }
  });
}

void Core::Pump() {
  if (!ended().ok()) return;
  // While a server's stream is being mended, functions would only fail to reach it.
  const bool mending =
      std::any_of(context.servers.begin(), context.servers.end(), [](const auto& s) {
        return s->state == Peer::State::kConnecting && s->incarnation != 0 && !s->shards.empty();
      });
  context.lender.ServeBorrowers();
  if (!rewound && !mending) scheduler.Dispatch();
  if (!rewound && !mending && scheduler.Lopsided() && !std::exchange(take_back_timer_set_, true)) {
    After(Scheduler::kTakeBackDelay, [](Core& core) {
      core.take_back_timer_set_ = false;
      if (core.scheduler.Lopsided()) core.scheduler.TakeBack(Scheduler::kTakeBackDelay, false);
    });
  }
  const uint64_t watermark = scheduler.Watermark();
  for (const auto& server : context.servers) server->Flush(watermark);
  for (const auto& worker : context.workers) worker->link.Flush();
}

void Core::Tick() {
  const absl::Duration now = context.clock->Now();
  const double seconds = absl::ToDoubleSeconds(now - std::exchange(last_tick_, now));
  for (const auto& worker : context.workers) {
    const int64_t before = std::exchange(worker->completed_at_tick, worker->completed);
    worker->rate = static_cast<double>(worker->completed - before) / seconds;
  }
  const absl::StatusOr<remote::Packed> status = remote::Pack(Describe());
  for (Peer* peer : AllPeers()) {
    if (const absl::Status pulse = peer->link.CheckPulse(tick_interval_); !pulse.ok()) {
      peer->doubted = true;
      OnBroken(*peer, pulse);
    }
    Review(*peer);
    if (peer->up() && status.ok()) {
      peer->link.outbox().Put(*status, peer->link.outbox()->mutable_status());
    }
  }
  for (const auto& server : context.servers) server->SendWatermark();
  scheduler.TakeBack(tick_interval_, /*all=*/true);
  for (auto known = functions.begin(); known != functions.end();) {
    if (known->second.function.expired()) context.trash.push_back(std::move(known->second.sent));
    known = known->second.sent == nullptr ? functions.erase(known) : std::next(known);
  }
  context.trace.Counter("queued", now, scheduler.counters().queued);
  context.trace.Flush();
  After(tick_interval_, &Core::Tick);
}

void Core::Sweep() {
  for (const uint64_t id : context.ended_leases->Take()) {
    scheduler.Release(id);
    for (const auto& server : context.servers) server->Release(id);
  }
}

void Core::HoldReports(bool hold) {
  holding_ = hold;
  if (hold) return;
  for (const auto& worker : context.workers) {
    for (remote::FromServer& report : std::exchange(worker->held, {})) {
      scheduler.OnReport(*worker, report);
    }
  }
}

void Core::Rewind() {
  if (!ended_.ok() || rewound) return;
  rewound = restoring;
  generation_ = remote::NewNonce();
  const absl::Status reason = absl::CancelledError("the function was cancelled by a restore");
  scheduler.CancelAll(reason);
  scheduler.first_error() = absl::OkStatus();
  // A new stream leaves a worker without tasks or loans, and tells it the generation.
  for (const auto& worker : context.workers) {
    if (!worker->link.is_open()) continue;
    Disconnect(*worker, reason, /*blame=*/false);
    Connect(*worker);
  }
  for (const auto& server : context.servers) server->Rewind(generation_);
}

void Core::Shut(const absl::Status& reason, bool say_goodbye) {
  ended_ = reason;
  scheduler.Shut(absl::CancelledError(reason.message()));
  for (const auto& server : context.servers) server->GiveUp(reason);
  scheduler.first_error() = absl::OkStatus();
  for (auto& [function, known] : std::exchange(functions, {})) context.trash.push_back(known.sent);
  for (Peer* peer : AllPeers()) {
    if (!say_goodbye || !peer->up()) peer->link.Close();
    peer->link.outbox()->set_goodbye(true);
    peer->link.Flush();
  }
  context.trace.Close().IgnoreError();  // Close returns it.
}

absl::Status Core::Close() {
  std::shared_ptr<rpc::Transport> transport;  // Released last, without the lock.
  std::unique_lock lock(mutex_);
  const std::vector<Peer*> peers = AllPeers();
  if (ended_.ok()) Shut(FailedPrecondition("the coordinator is closed"), /*say_goodbye=*/true);
  waiters_.Wake();
  waiters_.Await(*context.clock, lock, kGoodbyeTimeout, [&] {
    return std::none_of(peers.begin(), peers.end(), [](Peer* p) { return p->link.is_open(); });
  });
  for (Peer* peer : peers) peer->link.Close();
  transport = std::move(transport_);
  const auto trash = std::exchange(context.trash, {});
  absl::Status traced = context.trace.Close();
  lock.unlock();
  return traced;
}

std::vector<Peer*> Core::AllPeers() const {
  std::vector<Peer*> peers;
  peers.reserve(context.servers.size() + context.workers.size());
  for (const auto& server : context.servers) peers.push_back(server.get());
  for (const auto& worker : context.workers) peers.push_back(worker.get());
  return peers;
}

Value Core::Describe() const {
  std::vector<Value> workers;
  std::vector<Value> servers;
  int64_t in_flight = 0;
  double rate = 0;
  for (const auto& worker : context.workers) {
    if (!worker->member()) continue;
    const auto flights = static_cast<int64_t>(worker->flights.size());
    in_flight += flights;
    rate += worker->rate;
    workers.push_back(DescribePeer(*worker,
                                   {{"in_flight", Value::Int(flights)},
                                    {"completed", Value::Int(worker->completed)},
                                    {"rate", Value::Float(worker->rate)}},
                                   worker->draining ? "draining" : "up"));
  }
  for (const auto& server : context.servers) {
    if (!server->member()) continue;
    servers.push_back(
        DescribePeer(*server,
                     {{"variables", Value::Int(static_cast<int64_t>(server->shards.size()))},
                      {"bytes", Value::Int(server->bytes())}},
                     server->Health().ok() ? "up" : "needs_restore"));
  }
  const Scheduler::Counters& counters = scheduler.counters();
  return Value::Dict({{"scheduled", Value::Int(counters.scheduled)},
                      {"queued", Value::Int(counters.queued)},
                      {"in_flight", Value::Int(in_flight)},
                      {"succeeded", Value::Int(counters.succeeded)},
                      {"failed", Value::Int(counters.failed)},
                      {"cancelled", Value::Int(counters.cancelled)},
                      {"retries", Value::Int(counters.retries)},
                      {"taken_back", Value::Int(counters.taken_back)},
                      {"rate", Value::Float(rate)},
                      {"workers", Value::List(std::move(workers))},
                      {"servers", Value::List(std::move(servers))}});
}

}  // namespace shardwise::coordinator
