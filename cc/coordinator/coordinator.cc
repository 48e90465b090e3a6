#include "cc/coordinator/coordinator.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "cc/base/status.h"
#include "cc/coordinator/calls.h"
#include "cc/coordinator/copies.h"
#include "cc/coordinator/core.h"
#include "cc/coordinator/job.h"

namespace shardwise {
namespace {

using coordinator::Call;
using coordinator::Closure;
using coordinator::ClosurePtr;
using coordinator::Core;
using coordinator::Scheduler;

// Each result of a map that is kept costs a few hundred bytes before anything has run.
constexpr int64_t kMaxKeptResults = int64_t{1} << 24;
constexpr absl::Duration kRedrawInterval = absl::Milliseconds(100);

coordinator::ProgressMeter::Sample SampleProgress(Core& core) {
  const Core::ReadSection section(core);
  const coordinator::Queue::Counters& all = core.scheduler().queue().counters();
  return {core.clock().Now(), all.succeeded - all.succeeded_before,
          all.scheduled - all.scheduled_before};
}

// Waits for `ready`, and then calls `act` before it lets go of the lock. But if a function has
// failed, it cancels the rest and returns that error instead.
absl::StatusOr<bool> AwaitUnlessFailed(Core& core, absl::Duration timeout,
                                       absl::FunctionRef<bool(const Scheduler&)> ready,
                                       absl::FunctionRef<absl::Status(Scheduler&)> act) {
  Core::Section section(core);
  Scheduler& scheduler = core.scheduler();
  const absl::Status& error = scheduler.queue().first_error();
  const absl::Duration deadline = core.clock().Now() + timeout;
  while (true) {
    const bool woken = section.Await(timeout, [&] { return ready(scheduler) || !error.ok(); });
    SW_RETURN_IF_ERROR(core.ended());
    if (error.ok()) {
      if (woken) SW_RETURN_IF_ERROR(act(scheduler));
      return woken;
    }
    scheduler.CancelAll(Error(absl::StatusCode::kCancelled,
                              "the function was cancelled because another failed with ",
                              absl::StatusCodeToString(error.code())));
    const bool drained = section.Await(deadline - core.clock().Now(),
                                       [&] { return scheduler.idle() || error.ok(); });
    SW_RETURN_IF_ERROR(core.ended());
    if (!drained) return false;
    if (!error.ok()) return scheduler.queue().TakeFirstError();
    timeout = deadline - core.clock().Now();  // Another thread was told.
  }
}

// Queues the closures, which share one call, once there is room. False if time ran out. A `name` is
// claimed only then, so that the call can be repeated.
absl::StatusOr<bool> Submit(Core& core, absl::Span<ClosurePtr> closures, absl::Duration timeout,
                            const std::string& name = "") {
  int64_t bytes = 0;
  if (!closures.empty()) bytes = closures.back()->queued_bytes = closures.back()->call->bytes;
  return AwaitUnlessFailed(
      core, timeout, [&](const Scheduler& scheduler) { return scheduler.queue().HasRoom(bytes); },
      [&](Scheduler& scheduler) {
        core.AssumeLocked();
        if (!name.empty()) SW_RETURN_IF_ERROR(core.job().Claim(name));
        if (!closures.empty()) core.refills().always_holds |= closures[0]->call->immediate;
        for (ClosurePtr& closure : closures) scheduler.queue().Submit(std::move(closure));
        return absl::OkStatus();
      });
}

absl::Status CheckEnoughServers(const rpc::Cluster& cluster, const CoordinatorOptions& options) {
  const std::vector<rpc::Member> members = cluster.members();
  const int64_t servers = std::count_if(
      members.begin(), members.end(),
      [](const rpc::Member& member) { return member.role == rpc::Role::kParameterServer; });
  if (!options.has_copies_or_job() || servers >= options.replicas) return absl::OkStatus();
  return FailedPrecondition(
      options.replicas > 1 ? absl::StrCat("replicas=", options.replicas) : "a job",
      " needs at least ", options.replicas, " parameter server", options.replicas > 1 ? "s" : "",
      ", and the cluster has ", servers);
}

}  // namespace

absl::StatusOr<std::shared_ptr<ClusterCoordinator>> ClusterCoordinator::Create(
    std::shared_ptr<rpc::Cluster> cluster, CoordinatorOptions options,
    std::shared_ptr<rpc::Clock> clock) {
  SW_ASSIGN_OR_RETURN(const auto core,
                      Core::Create(cluster->transport(), std::move(clock), std::move(options)));
  SW_RETURN_IF_ERROR(CheckEnoughServers(*cluster, core->options()));
  std::shared_ptr<coordinator::JobRecords> records;
  if (!core->options().job.empty()) {
    SW_ASSIGN_OR_RETURN(records, ClaimJob(*core));
  }
  std::shared_ptr<ClusterCoordinator> coordinator(new ClusterCoordinator());
  coordinator->core_ = core;
  coordinator->watch_ =
      cluster->Watch([core, watched = cluster.get()](
                         const auto& members) { core->SetMembers(members, watched->ended()); },
                     [core](const std::string& name) { core->AwaitLeave(name); });
  {
    const MutexLock lock(coordinator->cluster_mutex_);
    coordinator->cluster_ = std::move(cluster);
  }
  if (records != nullptr) SW_RETURN_IF_ERROR(StartJob(core, std::move(records)));
  return coordinator;
}

// A save keeps its coordinator alive, so none is running. A failed one reports itself as it ends.
ClusterCoordinator::~ClusterCoordinator() {
  Leave(/*say_goodbye=*/core_->options().job.empty()).IgnoreError();
}

absl::Status ClusterCoordinator::Close() {
  if (core_->forked()) return Leave(/*say_goodbye=*/false);
  absl::Status status = saves_.Drain();
  bool all_is_saved = core_->options().job.empty();
  if (!all_is_saved && !closing_.exchange(true)) {
    Cancel();
    const absl::Status saved = TakeCheckpoint(core_).status();
    all_is_saved = saved.ok();
    status.Update(Annotate(saved, "the job's last checkpoint was not taken"));
  }
  status.Update(Leave(/*say_goodbye=*/all_is_saved));
  return status;
}

absl::Status ClusterCoordinator::Leave(bool say_goodbye) {
  if (core_->forked()) {
    // The threads behind these did not come along, so destroying them would wait for ever.
    static auto* const inherited = new std::vector<std::shared_ptr<void>>();
    cluster_mutex_.AssumeHeld();  // No other thread came along either.
    inherited->insert(inherited->end(), {core_, cluster_});
    return absl::OkStatus();
  }
  MutexLock lock(cluster_mutex_);
  const std::shared_ptr<rpc::Cluster> cluster = std::move(cluster_);
  lock.Unlock();
  if (cluster == nullptr) return absl::OkStatus();
  cluster->Unwatch(watch_);
  return core_->Close(say_goodbye);
}

absl::StatusOr<bool> ClusterCoordinator::WaitFor(rpc::Role role, absl::Duration timeout) {
  Core::Section section(*core_);
  const coordinator::Membership& membership = core_->membership();
  const coordinator::Peers& peers =
      role == rpc::Role::kWorker ? membership.workers() : membership.servers();
  absl::Status absent;
  const bool ready = section.Await(timeout, [&] {
    bool all_up = true;
    for (const auto& peer : peers) {
      if (!peer->member()) continue;
      if (peer->absent()) absent.Update(peer->Unavailable());
      all_up &= peer->up();
    }
    return all_up || !absent.ok();
  });
  SW_RETURN_IF_ERROR(core_->ended());
  SW_RETURN_IF_ERROR(absent);
  return ready;
}

absl::StatusOr<std::shared_ptr<RemoteValue>> ClusterCoordinator::Schedule(
    const std::shared_ptr<Function>& function, const Value& args, const ScheduleOptions& options,
    absl::Duration timeout) {
  if (!options.name.empty()) return InvalidArgument("only a map can have a name");
  SW_RETURN_IF_ERROR(coordinator::CheckNotInOnce("schedule a function"));
  SW_ASSIGN_OR_RETURN(Call call, FunctionCall(*core_, function, args, options));
  auto closure = std::make_shared<Closure>();
  closure->call = std::make_shared<Call>(std::move(call));
  auto value = std::make_shared<RemoteValue>(shared_from_this(), closure);
  SW_ASSIGN_OR_RETURN(const bool queued, Submit(*core_, {&closure, 1}, timeout));
  return queued ? std::move(value) : nullptr;
}

absl::StatusOr<std::optional<Value>> ClusterCoordinator::Map(
    const std::shared_ptr<Function>& function, PerWorkerValues& dataset, const Value& args,
    const ScheduleOptions& options, absl::Duration timeout) {
  SW_RETURN_IF_ERROR(coordinator::CheckNotInOnce("run a map"));
  SW_RETURN_IF_ERROR(CheckOwner(*core_, Value(dataset.shared_from_this())));
  if (!dataset.shard_ || dataset.leases().size() != 1) {
    return InvalidArgument("map needs a per-worker dataset that was made with shard and one slot");
  }
  if (!options.name.empty()) {
    if (!options.discard_results) {
      return InvalidArgument(
          "a map with a name skips the elements that have committed before, so it has "
          "no results to give; discard them, with keep_results=False");
    }
    const Core::ReadSection section(*core_);
    SW_RETURN_IF_ERROR(core_->job().CheckUnclaimed(options.name));
  }
  SW_ASSIGN_OR_RETURN(Call call, FunctionCall(*core_, function, args, options));
  call.dataset = dataset.leases()[0]->id();
  call.sequential = !dataset.KnownCount();
  call.runs = dataset.PlanRuns();
  call.args.leases.push_back(dataset.leases()[0]);
  const auto shared = std::make_shared<Call>(std::move(call));

  const absl::Duration deadline = core_->clock().Now() + timeout;
  SW_ASSIGN_OR_RETURN(const std::optional<int64_t> count, dataset.Count(timeout));
  if (!count) return std::nullopt;
  if (*count < 0) return InvalidArgument("map cannot end on an infinite dataset; take part of it");
  if (!options.discard_results && *count > kMaxKeptResults) {
    return Error(absl::StatusCode::kResourceExhausted, "map cannot keep ", *count,
                 " results, past the limit of ", kMaxKeptResults,
                 "; batch the dataset, or discard the results");
  }
  coordinator::Positions::Ranges remaining = {{0, *count}};
  if (!options.name.empty() && !core_->options().job.empty()) {
    SW_ASSIGN_OR_RETURN(const stored::Position position,
                        dataset.Attach(options.name, stored::Position::MAP, *count));
    shared->position = position.id();
    const Core::ReadSection section(*core_);
    remaining = core_->positions().Remaining(position.id(), *count);
  }
  std::vector<std::shared_ptr<Closure>> closures;
  std::vector<Value> values;
  for (const auto& [begin, end] : remaining) {
    for (int64_t index = begin; index < end; index += closures.back()->count) {
      Closure& closure = *closures.emplace_back(std::make_shared<Closure>());
      closure.call = shared;
      closure.index = index;
      if (options.discard_results) {
        closure.count = end - begin;
      } else {
        values.emplace_back(std::make_shared<RemoteValue>(shared_from_this(), closures.back()));
      }
    }
  }
  SW_ASSIGN_OR_RETURN(const bool queued, Submit(*core_, absl::MakeSpan(closures),
                                                deadline - core_->clock().Now(), options.name));
  if (!queued) return std::nullopt;
  return Value::List(std::move(values));
}

absl::StatusOr<bool> ClusterCoordinator::Join(absl::Duration timeout) {
  const absl::Duration deadline = core_->clock().Now() + timeout;
  while (true) {
    const absl::Duration wait = DrawProgress() ? std::min(timeout, kRedrawInterval) : timeout;
    absl::StatusOr<bool> done = AwaitUnlessFailed(
        *core_, wait, [](const Scheduler& scheduler) { return scheduler.idle(); },
        [](Scheduler& /*scheduler*/) { return absl::OkStatus(); });
    if (!done.ok() || *done || wait == timeout) return done;
    timeout = deadline - core_->clock().Now();
  }
}

void ClusterCoordinator::ShowProgress(bool show) {
  if (core_->forked()) return;
  const MutexLock lock(progress_mutex_);
  if (show && !progress_) {
    progress_.emplace(SampleProgress(*core_));
  } else if (!show && progress_) {
    auto& [meter, bar] = *progress_;
    meter.Add(SampleProgress(*core_));
    bar.Leave(meter.fraction(), meter.LastLabel());
    progress_.reset();
  }
}

bool ClusterCoordinator::DrawProgress() {
  if (core_->forked()) return false;
  const MutexLock lock(progress_mutex_);
  if (!progress_) return false;
  auto& [meter, bar] = *progress_;
  meter.Add(SampleProgress(*core_));
  bar.Show(meter.fraction(), meter.Label());
  return true;
}

absl::StatusOr<bool> ClusterCoordinator::Done() {
  SW_ASSIGN_OR_RETURN(const bool done, Join(absl::ZeroDuration()));
  return !done && failing() ? Join() : done;
}

bool ClusterCoordinator::failing() const {
  const Core::ReadSection section(*core_);
  return !core_->scheduler().queue().first_error().ok();
}

void ClusterCoordinator::Cancel() {
  const Core::Section section(*core_);
  core_->scheduler().CancelAll(absl::CancelledError("the function was cancelled"));
}

absl::StatusOr<std::string> ClusterCoordinator::Checkpoint() {
  if (!core_->options().job.empty()) return TakeCheckpoint(core_);
  return FailedPrecondition(
      "only a coordinator with a job takes checkpoints; give it one, or use save");
}

Resumed ClusterCoordinator::resumed() const {
  const Core::ReadSection section(*core_);
  return core_->job().resumed();
}

absl::StatusOr<Value> ClusterCoordinator::CheckCopies() { return CompareCopies(*core_); }

Warnings ClusterCoordinator::TakeWarnings() {
  const Core::Section section(*core_);
  return core_->TakeWarnings();
}

Value ClusterCoordinator::Status() const {
  const Core::ReadSection section(*core_);
  return core_->Status();
}

}  // namespace shardwise
