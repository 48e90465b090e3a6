#include "cc/coordinator/remote_value.h"

#include <utility>

#include "cc/base/status.h"
#include "cc/coordinator/coordinator.h"
#include "cc/coordinator/core.h"
#include "cc/coordinator/per_worker_values.h"

namespace shardwise {
namespace {

using coordinator::Closure;
using coordinator::Core;

absl::StatusOr<bool> Await(Core& core, Core::Section& section, const Closure& closure,
                           absl::Duration timeout) {
  if (!section.Await(timeout, [&] { return closure.ended(); })) {
    SW_RETURN_IF_ERROR(core.ended());
    return false;
  }
  if (closure.phase == Closure::Phase::kAborted) {
    return Error(absl::StatusCode::kCancelled, "the value is aborted until its worker is back: ",
                 closure.worker->Unavailable().message());
  }
  SW_RETURN_IF_ERROR(closure.error);
  return true;
}

// Brings a finished closure's result here, if it is not already.
absl::StatusOr<bool> Bring(Core& core, Core::Section& section, Closure& closure,
                           absl::Duration timeout) {
  if (closure.kept_result != nullptr) {
    coordinator::Scheduler::Fetch(closure);
    section.Await(timeout,
                  [&] { return closure.kept_result == nullptr || closure.worker->gone(); });
  }
  const bool there = closure.kept_result != nullptr;
  if (there) SW_RETURN_IF_ERROR(core.ended());
  if (!closure.result_lost && !(there && closure.worker->gone())) return !there;
  return Error(absl::StatusCode::kDataLoss, "the function committed, but its large result was on ",
               closure.worker->name, there ? ", which cannot be reached" : ", which has restarted",
               "; fetch results sooner, or raise inline_result_bytes");
}

}  // namespace

RemoteValue::RemoteValue(std::shared_ptr<ClusterCoordinator> owner,
                         std::shared_ptr<Closure> closure,
                         std::shared_ptr<const PerWorkerValues> parent)
    : owner_(std::move(owner)), closure_(std::move(closure)), parent_(std::move(parent)) {}

RemoteValue::State RemoteValue::state() const {
  const Core::Glance glance(owner_->core());
  if (closure_->phase == Closure::Phase::kAborted) return State::kAborted;
  return closure_->ended() ? State::kReady : State::kNotReady;
}

absl::StatusOr<bool> RemoteValue::Wait(absl::Duration timeout) const {
  Core::Section section(owner_->core());
  return Await(owner_->core(), section, *closure_, timeout);
}

absl::StatusOr<std::optional<Value>> RemoteValue::Get(absl::Duration timeout) {
  Core& core = owner_->core();
  const absl::Duration deadline = core.context.clock->Now() + timeout;
  const auto left = [&] { return deadline - core.context.clock->Now(); };
  Core::Section section(core);
  if (cached_) return cached_;
  SW_ASSIGN_OR_RETURN(bool ready, Await(core, section, *closure_, timeout));
  if (!ready) return std::nullopt;

  std::shared_ptr<Closure> source = closure_;
  if (parent_ != nullptr) {
    SW_RETURN_IF_ERROR(core.ended());
    if (read_ == nullptr) read_ = core.scheduler.SubmitTo(*closure_->worker, parent_->read_call_);
    source = read_;
  }
  absl::StatusOr<bool> here = Await(core, section, *source, left());
  if (here.value_or(false)) here = Bring(core, section, *source, left());
  if (!here.value_or(true)) return std::nullopt;
  if (source == read_) read_ = nullptr;
  SW_RETURN_IF_ERROR(here.status());
  if (cached_) return cached_;  // By another thread, meanwhile.
  SW_ASSIGN_OR_RETURN(Value value, remote::Unpack(source->result));
  if (parent_ == nullptr || parent_->kind() != PerWorkerValues::Kind::kVariable) cached_ = value;
  return value;
}

bool RemoteValue::Cancel() {
  const Core::Section section(owner_->core());
  return owner_->core().scheduler.Cancel(*closure_,
                                         absl::CancelledError("the function was cancelled"));
}

absl::StatusOr<std::optional<Value>> Fetch(const Value& nest, absl::Duration timeout) {
  const absl::Time deadline = absl::Now() + timeout;
  bool late = false;
  const auto resolve = [&](const Value& leaf) -> absl::StatusOr<Value> {
    const auto remote = leaf.object<RemoteValue>();
    if (remote == nullptr || late) return leaf;
    SW_ASSIGN_OR_RETURN(const std::optional<Value> result, remote->Get(deadline - absl::Now()));
    late = !result.has_value();
    return result.value_or(Value());
  };
  SW_ASSIGN_OR_RETURN(Value fetched, MapLeaves(nest, resolve));
  return late ? std::nullopt : std::optional(std::move(fetched));
}

}  // namespace shardwise
