#include "cc/coordinator/core.h"

#include <algorithm>
#include <cstdio>
#include <utility>

#include "cc/base/interrupt.h"
#include "cc/base/status.h"
#include "cc/coordinator/copies.h"
#include "cc/coordinator/status_report.h"
#include "cc/fs/path.h"
#include "cc/remote/narrowing.h"

namespace shardwise::coordinator {
namespace {

constexpr absl::Duration kSweepDelay = absl::Milliseconds(1);
// How long Close waits for servers to take their leave, and AwaitLeave for a worker's answer.
constexpr absl::Duration kGoodbyeTimeout = absl::Seconds(1);
constexpr absl::Duration kLeaveTimeout = absl::Seconds(2);
constexpr int kMaxStaleness = 1024;

absl::Status CheckOptions(const CoordinatorOptions& options) {
  const std::pair<const char*, int64_t> positive[] = {
      {"max_queued", options.max_queued},
      {"max_queued_bytes", options.max_queued_bytes},
      {"max_staged_bytes", options.max_staged_bytes},
      {"max_unfetched_bytes", options.max_unfetched_bytes},
      {"max_tries", options.max_tries},
      {"keep_checkpoints", options.keep_checkpoints}};
  for (const auto& [name, value] : positive) {
    if (value < 1) return InvalidArgument(name, " must be positive");
  }
  if (options.inline_result_bytes < 0) return InvalidArgument("inline_result_bytes is negative");
  if (std::min(options.heartbeat_timeout, options.absence_timeout) < absl::Milliseconds(10)) {
    return InvalidArgument("heartbeat_timeout and absence_timeout must be at least 0.01 seconds");
  }
  if (options.replicas < 1 || options.replicas > kMaxReplicas) {
    return InvalidArgument("replicas must be from 1 to ", kMaxReplicas, ", not ", options.replicas);
  }
  if (options.checkpoint_every < absl::Milliseconds(10)) {
    return InvalidArgument("checkpoint_every must be at least 0.01 seconds");
  }
  if (options.staleness < 0 || options.staleness > kMaxStaleness) {
    return InvalidArgument("staleness must be from 0 to ", kMaxStaleness, ", not ",
                           options.staleness);
  }
  if (options.wire_dtype != DType::kFloat32 &&
      !remote::NarrowType(static_cast<int32_t>(options.wire_dtype))) {
    return InvalidArgument("wire_dtype is bfloat16, float16 or float32, not ",
                           DTypeName(options.wire_dtype));
  }
  SW_RETURN_IF_ERROR(CheckUpdates(options, options.updates));
  return absl::OkStatus();
}

}  // namespace

Core::Section::~Section() {
  if (core_.forked()) return;
  core_.mutex_.AssumeHeld();
  core_.Pump();
  const Trash trash = std::exchange(core_.trash_, {});
  core_.waiters_.UnlockAndWake(lock_);
}

bool Core::Section::Await(absl::Duration timeout, absl::FunctionRef<bool()> ready) {
  if (ready()) return true;
  if (core_.forked()) return false;
  core_.mutex_.AssumeHeld();
  core_.Pump();
  core_.waiters_.Wake();
  core_.waiters_.Await(*core_.clock_, lock_, timeout, [&] {
    core_.mutex_.AssumeHeld();
    return ready() || !core_.ended_.ok();
  });
  return ready();
}

absl::Status Core::Section::Await(absl::FunctionRef<bool()> ready) {
  while (!Await(WasInterrupted() ? absl::ZeroDuration() : absl::FromChrono(kInterruptInterval),
                ready)) {
    SW_RETURN_IF_ERROR(CheckGoesOn());
  }
  return absl::OkStatus();
}

absl::Status Core::Section::Sleep(absl::Duration duration) {
  Await(duration, [] { return false; });
  return CheckGoesOn();
}

absl::Status Core::Section::CheckGoesOn() {
  SW_RETURN_IF_ERROR(ended());
  lock_.unlock();
  const bool interrupted = Interrupted();
  lock_.lock();
  return interrupted ? absl::CancelledError("interrupted while waiting for the cluster")
                     : absl::OkStatus();
}

Core::Core(std::shared_ptr<rpc::Transport> transport, std::shared_ptr<rpc::Clock> clock,
           CoordinatorOptions options)
    : options_(std::move(options)),
      clock_(std::move(clock)),
      ids_([self = self_] {
        const std::shared_ptr<Core> core = self->lock();
        if (core != nullptr && !core->forked()) core->After(kSweepDelay, &Core::Sweep);
      }),
      membership_(options_, std::move(transport), *clock_, trace_, *this,
                  [self = self_](absl::FunctionRef<void()> action) {
                    if (const std::shared_ptr<Core> core = self->lock()) {
                      const Section section(*core);
                      action();
                    }
                  }),
      log_(ids_, lender_, positions_),
      catalog_(membership_, log_),
      placer_(options_.replicas, membership_, log_, catalog_),
      own_operations_(log_, catalog_),
      definitions_(trash_),
      scheduler_(options_, membership_, log_, lender_, ids_, *clock_, trace_, trash_),
      checkpointer_(catalog_, trace_, *clock_,
                    [this] {
                      mutex_.AssumeHeld();
                      Rewind();
                    }),
      job_(catalog_, log_, positions_, ids_),
      session_(membership_.session()) {
  if (options_.has_copies_or_job()) log_.RaisePlacement();  // So that workers are sent routes.
}

absl::StatusOr<std::shared_ptr<Core>> Core::Create(std::shared_ptr<rpc::Transport> transport,
                                                   std::shared_ptr<rpc::Clock> clock,
                                                   CoordinatorOptions options) {
  SW_RETURN_IF_ERROR(CheckOptions(options));
  std::shared_ptr<Core> core(new Core(std::move(transport), std::move(clock), std::move(options)));
  *core->self_ = core;
  const MutexLock lock(core->mutex_);
  if (const std::string& path = core->options_.trace_path; !path.empty()) {
    if (IsUrl(path)) return InvalidArgument("a trace is written to a local file, not to ", path);
    SW_RETURN_IF_ERROR(core->trace_.Open(path, core->clock_->Now()));
  }
  core->After(core->membership_.tick_interval(), &Core::Tick);
  return core;
}

// A fork may have inherited the lock from a thread that it lacks.
std::mutex& Core::NativeMutex() {
  static std::mutex of_forks;
  return forked() ? of_forks : mutex_.native();
}

absl::Status Core::ended() const {
  if (!forked()) return ended_;
  return FailedPrecondition("the coordinator belongs to the process that forked this one");
}

Value Core::Status() const {
  return ReportStatus({options_, membership_, scheduler_, catalog_, log_, placer_, refills_, job_},
                      clock_->WallTime());
}

void Core::Fail(const absl::Status& reason) {
  if (ended_.ok()) Shut(reason, /*say_goodbye=*/false);
}

void Core::Spawn(std::function<void(const CorePtr&)> body) {
  clock_->Spawn([self = self_->lock(), body = std::move(body)] {
    const absl::Status thrown = CatchAll([&] {
      body(self);
      return absl::OkStatus();
    });
    Core& core = *self;
    const Section section(core);
    --core.threads_;
    if (!thrown.ok()) core.Fail(thrown);
  });
  ++threads_;
}

void Core::BeginJob(JobState::Identity identity) {
  membership_.SetJob(identity.id, identity.epoch, identity.folder);
  job_.Begin(std::move(identity));
}

void Core::Warn(std::string warning) {
  constexpr size_t kMostKept = 1024;
  if (options_.keep_warnings && warnings_.size() < kMostKept) {
    return warnings_.push_back(std::move(warning));
  }
  (void)std::fprintf(stderr, "shardwise: %s\n", warning.c_str());
}

Warnings Core::TakeWarnings() { return std::exchange(warnings_, {}); }

void Core::After(absl::Duration delay, void (Core::*action)()) {
  clock_->After(delay, [self = self_, action] {
    if (const std::shared_ptr<Core> core = self->lock()) {
      const Section section(*core);
      if (core->ended_.ok()) (*core.*action)();
    }
  });
}

void Core::Pump() {
  if (!ended_.ok()) return;
  catalog_.TakeOutDoubted();
  if (std::exchange(repaired_placement_, log_.placement()) != log_.placement()) RequestRepair();
  if (refills_.due && !refills_.running && !checkpointer_.in_restore()) Repair();
  scheduler_.HoldReports(checkpointer_.holds_commits());
  lender_.ServeBorrowers();
  if (CanDispatch()) {
    scheduler_.Dispatch();
    if (scheduler_.dispatcher().unbalanced() && !std::exchange(rebalance_due_, true)) {
      After(Dispatcher::kTakeBackDelay, &Core::Rebalance);
    }
  }
  log_.Flush();
  membership_.Flush();
}

void Core::Repair() {
  refills_.due = false;
  std::vector<Placer::Fill> fills = placer_.PlanFills(clock_->Now());
  if (fills.empty()) return placer_.FinishDrains();
  // If there is no thread to be had, the next tick tries again.
  refills_.running =
      CatchAll([&] {
        mutex_.AssumeHeld();
        Spawn([fills = std::move(fills)](const CorePtr& core) { FillCopies(*core, fills); });
        return absl::OkStatus();
      }).ok();
}

bool Core::CanDispatch() const {
  if (scheduler_.probing()) return false;
  if (refills_.running && (refills_.holds_steps || refills_.always_holds)) return false;
  if (checkpointer_.phase() == Checkpointer::Phase::kRestoring) return false;
  // While a server's stream is being mended, functions would only fail to reach it.
  for (const auto& server : membership_.servers()) {
    const bool mending = server->state() == Peer::State::kConnecting && server->was_ever_up();
    if (mending && catalog_.usage(*server).shards > 0) return false;
  }
  return true;
}

void Core::Tick() {
  scheduler_.dispatcher().Tick();
  membership_.Tick();
  RequestRepair();
  log_.SendWatermarks();
  scheduler_.dispatcher().TakeBack(membership_.tick_interval(), /*all=*/true);
  definitions_.Sweep();
  trace_.Counter("queued", clock_->Now(), scheduler_.queue().counters().queued);
  trace_.Flush();
  After(membership_.tick_interval(), &Core::Tick);
}

void Core::Rebalance() {
  rebalance_due_ = false;
  Dispatcher& dispatcher = scheduler_.dispatcher();
  if (dispatcher.unbalanced()) dispatcher.TakeBack(Dispatcher::kTakeBackDelay, /*all=*/false);
}

void Core::Sweep() {
  for (const uint64_t id : ids_.TakeEndedLeases()) {
    scheduler_.Release(id);
    lender_.Remove(id);
    catalog_.Remove(id);
  }
}

// Cancels all work and starts a new generation, in which nothing from before can count.
void Core::Rewind() {
  if (!ended_.ok()) return;
  const absl::Status reason = absl::CancelledError("the function was cancelled by a restore");
  scheduler_.CancelAll(reason);
  scheduler_.queue().TakeFirstError().IgnoreError();
  own_operations_.CancelAll(absl::CancelledError("the operation was cancelled by a restore"));
  log_.Rewind(membership_.StartGeneration(reason));
}

void Core::SetMembers(const std::vector<rpc::Member>& members, bool cluster_ended) {
  const Section section(*this);
  if (!ended_.ok()) return;
  if (cluster_ended) {
    return Shut(FailedPrecondition("the cluster is closed"), /*say_goodbye=*/!job_.exists());
  }
  RequestRepair();
  membership_.Update(members);
}

void Core::AwaitLeave(const std::string& name) {
  Section section(*this);
  const Peer* worker = membership_.Find(rpc::Role::kWorker, name);
  if (worker == nullptr) return;
  const Dispatcher& dispatcher = scheduler_.dispatcher();
  section.Await(kLeaveTimeout,
                [&] { return !worker->up() || dispatcher.activity(*worker).draining; });
}

void Core::Shut(const absl::Status& reason, bool say_goodbye) {
  ended_ = reason;
  scheduler_.Shut(absl::CancelledError(reason.message()));
  own_operations_.CancelAll(reason);
  log_.Shut(reason);
  scheduler_.queue().TakeFirstError().IgnoreError();
  definitions_.Sweep(/*all=*/true);
  membership_.Leave(say_goodbye);
  trace_.Close().IgnoreError();  // Close returns it.
}

absl::Status Core::Close(bool say_goodbye) {
  std::shared_ptr<rpc::Transport> transport;  // These two are released last, without the lock.
  Trash trash;
  MutexLock lock(mutex_);
  if (ended_.ok()) Shut(FailedPrecondition("the coordinator is closed"), say_goodbye);
  waiters_.Wake();
  waiters_.Await(*clock_, lock.native(), kGoodbyeTimeout, [this] {
    mutex_.AssumeHeld();
    return !membership_.any_stream_open() && threads_ == 0;
  });
  transport = membership_.Close();
  trash = std::exchange(trash_, {});
  return trace_.Close();
}

void Core::OnJoined(Peer& peer) {
  if (!peer.is_worker()) return log_.OnJoined(peer);
  lender_.OnJoined(peer);
  scheduler_.OnJoined(peer);
}

void Core::OnUp(Peer& peer, const wire::Welcome& welcome, bool restarted) {
  if (peer.is_worker()) {
    catalog_.OnWorkerUp(peer);
    return scheduler_.OnUp(peer, welcome, restarted);
  }
  if (restarted) {
    catalog_.OnRestarted(peer);
    placer_.OnRestarted(peer);
  }
  log_.OnUp(peer, restarted);
  RequestRepair();
}

void Core::OnDown(Peer& peer, bool unexpected) {
  if (peer.is_worker()) scheduler_.OnDown(peer, unexpected);
}

void Core::OnGone(Peer& peer) {
  if (!peer.is_worker()) {
    catalog_.TakeOutDoubted();
    return log_.GiveUp(peer, peer.Unavailable());
  }
  if (peer.absent()) scheduler_.dispatcher().FailPinned(peer, peer.Unavailable());
}

void Core::OnLeaving(Peer& peer) {
  if (peer.is_worker()) scheduler_.dispatcher().OnLeaving(peer);
}

void Core::OnMessage(Peer& peer, remote::FromServer& message) {
  if (peer.is_worker()) return scheduler_.OnMessage(peer, message);
  if (message->draining()) {
    placer_.OnDraining(peer);
    RequestRepair();
  }
  log_.OnReplies(peer, message);
  for (const wire::TableSize& size : message->tables()) catalog_.OnTableSize(size);
}

void Core::OnDisplaced(const absl::Status& reason) { Fail(reason); }

}  // namespace shardwise::coordinator
