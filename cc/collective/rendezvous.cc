// A collective whose members are all in this process runs as soon as the last arrives. Any other
// waits until every local replica is waiting or has finished, and then for a round (see round.h).
//
// Data moves with the lock released, and its slots marked busy so that nothing else settles them.
// Inputs are also dropped only with the lock released, since that may call into their language.
#include "cc/collective/rendezvous.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "cc/base/status.h"
#include "cc/collective/execute.h"
#include "cc/collective/mesh_group.h"
#include "cc/collective/round.h"

namespace shardwise {
namespace {

// Runs `work` without the lock. An exception becomes its error, or busy slots would stay so.
template <typename Work>
auto Unlocked(std::unique_lock<std::mutex>& lock, Work work) {
  decltype(work()) result;
  lock.unlock();
  try {
    result = work();
  } catch (const std::exception&) {
    result = CurrentExceptionToStatus();
  }
  lock.lock();
  return result;
}

// For work that others depend on: memory that runs out must not leave them waiting.
absl::Status Catching(absl::FunctionRef<absl::Status()> work) {
  try {
    return work();
  } catch (const std::exception&) {
    return CurrentExceptionToStatus();
  }
}

}  // namespace

absl::StatusOr<std::unique_ptr<Rendezvous>> Rendezvous::Create(const Mesh& mesh,
                                                               Exchanges exchanges,
                                                               const absl::Status& local) {
  if (const std::shared_ptr<Group> group = GroupOf(mesh)) {
    SW_RETURN_IF_ERROR(group->Agree("replicate over " + DescribeForRanks(mesh), local));
  } else {
    SW_RETURN_IF_ERROR(local);
    if (!mesh.is_fully_local()) {
      return FailedPrecondition("some positions of mesh ", mesh.ToString(),
                                " are in other processes; make the mesh on a group to reach them");
    }
  }
  return std::unique_ptr<Rendezvous>(new Rendezvous(mesh, exchanges));
}

Rendezvous::Rendezvous(const Mesh& mesh, Exchanges exchanges)
    : mesh_(mesh),
      group_(GroupOf(mesh)),
      exchanging_thread_(exchanges == Exchanges::kOnCreatingThread
                             ? std::optional(std::this_thread::get_id())
                             : std::nullopt),
      slots_(mesh.local_positions().size()),
      matcher_(mesh) {
  // A lone replica can take turns with the rounds. Several would use the group in no fixed order.
  if (group_ != nullptr && slots_.size() > 1) reservation_.emplace(*group_);
}

absl::Status Rendezvous::Start(int64_t position, const Collective& collective, Tensor input) {
  SW_ASSIGN_OR_RETURN(Call call, Call::Create(mesh_, position, collective, std::move(input)));
  const bool is_local = IsLocal(position, call);
  Lock lock(mutex_);
  Slot& slot = SlotOf(position);
  if (slot.finished) return FailedPrecondition(DescribeReplica(mesh_, position), " has finished");
  if (slot.state != Slot::State::kIdle) {
    return FailedPrecondition(DescribeReplica(mesh_, position), " has not yet taken the result of ",
                              slot.call.ToString(mesh_));
  }
  SW_RETURN_IF_ERROR(poison_);
  slot.call = call;
  SetState(slot, Slot::State::kWaiting);
  if (is_local) {
    Poison(Catching([&]() -> absl::Status {
      SW_ASSIGN_OR_RETURN(std::optional<Meeting> complete, matcher_.Arrive(position, call));
      if (complete) RunMeeting(lock, *std::move(complete));
      return absl::OkStatus();
    }));
  }
  NoticeStall();
  return absl::OkStatus();
}

absl::StatusOr<std::optional<Tensor>> Rendezvous::Wait(int64_t position, absl::Duration timeout) {
  Tensor input;  // Outlives the lock.
  Lock lock(mutex_);
  Slot& slot = SlotOf(position);
  const auto is_over = [&] {
    return slot.state == Slot::State::kSettled || slot.state == Slot::State::kIdle;
  };
  if (!Await(lock, slot.changed, timeout, is_over)) return std::nullopt;
  if (slot.state == Slot::State::kIdle) {
    return FailedPrecondition(DescribeReplica(mesh_, position), " has started no collective");
  }
  SetState(slot, Slot::State::kIdle);
  input = std::exchange(slot.call.input, Tensor());
  SW_ASSIGN_OR_RETURN(Tensor result, std::exchange(slot.outcome, Tensor()));
  return result;
}

absl::Status Rendezvous::Finish(int64_t position, absl::Status status) {
  const Lock lock(mutex_);
  Slot& slot = SlotOf(position);
  const auto who = [&] { return DescribeReplica(mesh_, position); };
  if (slot.finished) {
    return Catching([&] { return FailedPrecondition(who(), " has already finished"); });
  }
  const absl::Status out_of_memory = Catching([&] {
    if (slot.state != Slot::State::kIdle) {
      status.Update(
          FailedPrecondition("it finished without waiting for ", slot.call.ToString(mesh_)));
    }
    if (status.ok()) {
      if (poison_.ok()) Poison(matcher_.Depart(position));
    } else {
      failure_.Update(Annotate(status, who()));
      Poison(Error(absl::StatusCode::kAborted, who(), " failed: ", status.message()));
    }
    return absl::OkStatus();
  });
  failure_.Update(out_of_memory);
  Poison(out_of_memory);
  slot.finished = true;  // It is not waiting: if it was, it failed, and the poison settled it.
  ++num_finished_;
  NoticeStall();
  if (num_finished_ == slots_.size()) run_changed_.notify_all();
  return absl::OkStatus();
}

void Rendezvous::Cancel(const absl::Status& reason) {
  const Lock lock(mutex_);
  Poison(reason);
}

absl::StatusOr<bool> Rendezvous::Join(absl::Duration timeout) {
  Lock lock(mutex_);
  const auto is_over = [&] {
    return num_finished_ == slots_.size() && (group_ == nullptr || rounds_over_);
  };
  if (!Await(lock, run_changed_, timeout, is_over)) return false;
  SW_RETURN_IF_ERROR(failure_);
  return true;
}

bool Rendezvous::IsLocal(int64_t position, const Call& call) const {
  if (group_ == nullptr) return true;
  // A rank's positions are consecutive, so the lowest and the highest member decide.
  const std::vector<int64_t> members = MembersOf(mesh_, call.dims, position);
  return mesh_.LocalIndex(members.front()) && mesh_.LocalIndex(members.back());
}

void Rendezvous::SetState(Slot& slot, Slot::State state) {
  if (slot.state == Slot::State::kWaiting) --num_waiting_;
  if (state == Slot::State::kWaiting) ++num_waiting_;
  slot.state = state;
}

void Rendezvous::Settle(Slot& slot, absl::StatusOr<Tensor> outcome) {
  slot.outcome = std::move(outcome);
  SetState(slot, Slot::State::kSettled);
  slot.changed.notify_all();
}

void Rendezvous::Poison(const absl::Status& reason) {
  poison_.Update(reason);
  if (poison_.ok() || num_waiting_ == 0) return;
  for (Slot& slot : slots_) {
    if (slot.state == Slot::State::kWaiting) Settle(slot, poison_);
  }
}

void Rendezvous::NoticeStall() {
  if (num_waiting_ + num_finished_ < slots_.size()) return;
  if (group_ == nullptr) {
    if (num_waiting_ > 0) Poison(Catching([this] { return matcher_.Stalemate(); }));
    return;
  }
  // A round is due. Wake those who may run it.
  run_changed_.notify_all();
  if (exchanging_thread_) {
    exchanger_awaits_->notify_all();
  } else {
    for (Slot& slot : slots_) slot.changed.notify_all();
  }
}

bool Rendezvous::RoundIsDue() const {
  return group_ != nullptr && !rounds_over_ && !in_round_ &&
         num_waiting_ + num_finished_ == slots_.size() &&
         (!exchanging_thread_ || exchanging_thread_ == std::this_thread::get_id());
}

void Rendezvous::RunMeeting(Lock& lock, Meeting meeting) {
  const std::vector<int64_t> members = meeting.members;
  for (size_t i = 0; i < members.size(); ++i) {
    Slot& slot = SlotOf(members[i]);
    meeting.calls[i].input = std::exchange(slot.call.input, Tensor());
    SetState(slot, Slot::State::kBusy);
  }
  absl::StatusOr<MeetingResults> results =
      Unlocked(lock, [&] { return Execute(std::exchange(meeting, Meeting())); });
  for (size_t i = 0; i < members.size(); ++i) {
    if (results.ok()) {
      Settle(SlotOf(members[i]), std::move((*results)[i]));
    } else {
      Settle(SlotOf(members[i]), results.status());
    }
  }
}

void Rendezvous::RunRoundOfRanks(Lock& lock) {
  RankReport report = {poison_, failure_, {}};
  std::vector<int64_t> waiters;
  for (const int64_t position : mesh_.local_positions()) {
    Slot& slot = SlotOf(position);
    if (slot.state != Slot::State::kWaiting) continue;
    report.waiting[position] = slot.call;
    waiters.push_back(position);
    SetState(slot, Slot::State::kBusy);
  }
  in_round_ = true;
  absl::StatusOr<RoundOutcome> outcome = Unlocked(lock, [&] {
    const RankReport sent = std::move(report);
    const std::unique_lock<Group::Reservation> use =
        reservation_ ? std::unique_lock(*reservation_) : std::unique_lock<Group::Reservation>();
    return RunRound(*group_, mesh_, sent);
  });
  in_round_ = false;

  if (!outcome.ok()) {
    failure_.Update(outcome.status());
    outcome = RoundOutcome{outcome.status(), absl::OkStatus(), /*all_finished=*/true, {}};
  }
  if (!failure_is_agreed_ && !outcome->failure.ok()) {
    failure_ = outcome->failure;
    failure_is_agreed_ = true;
  }
  for (const int64_t position : waiters) {
    const auto result = outcome->results.find(position);
    if (result != outcome->results.end()) {
      Settle(SlotOf(position), std::move(result->second));
    } else {
      SetState(SlotOf(position), Slot::State::kWaiting);
    }
  }
  Poison(outcome->poison);
  if (outcome->all_finished) {
    rounds_over_ = true;
    reservation_.reset();
  }
  NoticeStall();
}

bool Rendezvous::Await(Lock& lock, std::condition_variable& changed, absl::Duration timeout,
                       absl::FunctionRef<bool()> done) {
  // A century is for ever, and cannot overflow the clock.
  const absl::Duration bounded = std::clamp(timeout, absl::ZeroDuration(), absl::Hours(24 * 36500));
  const auto deadline = std::chrono::steady_clock::now() + absl::ToChronoNanoseconds(bounded);
  if (exchanging_thread_ == std::this_thread::get_id()) exchanger_awaits_ = &changed;
  while (!done()) {
    if (RoundIsDue()) {
      RunRoundOfRanks(lock);
    } else if (bounded > absl::ZeroDuration()) {
      changed.wait_until(lock, deadline);
    }
    if (std::chrono::steady_clock::now() >= deadline) return done();
  }
  return true;
}

}  // namespace shardwise
