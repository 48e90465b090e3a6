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

// The outcome of a closure that has ended.
absl::Status Outcome(const Closure& closure) {
  if (closure.phase != Closure::Phase::kAborted) return closure.error;
  return Error(absl::StatusCode::kCancelled, "the value is aborted until its worker is back: ",
               closure.worker->Unavailable().message());
}

// False if time ran out. Otherwise the closure's error, if it has one.
absl::StatusOr<bool> Await(Core::Section& section, const Closure& closure, absl::Duration timeout) {
  if (!section.Await(timeout, [&] { return closure.ended(); })) {
    SW_RETURN_IF_ERROR(section.ended());
    return false;
  }
  SW_RETURN_IF_ERROR(Outcome(closure));
  return true;
}

// Brings a finished closure's result here, if it is not already.
absl::StatusOr<bool> Bring(Core::Section& section, Closure& closure, absl::Duration timeout) {
  if (closure.kept_result != nullptr) {
    coordinator::Results::Fetch(closure);
    section.Await(timeout,
                  [&] { return closure.kept_result == nullptr || closure.worker->gone(); });
  }
  const bool there = closure.kept_result != nullptr;
  if (there) SW_RETURN_IF_ERROR(section.ended());
  if (!closure.result_lost && !(there && closure.worker->gone())) return !there;
  return Error(absl::StatusCode::kDataLoss, "the function committed, but its result was on ",
               closure.worker->name(),
               there ? ", which cannot be reached" : ", which has restarted",
               "; fetch results sooner, or raise max_unfetched_bytes");
}

}  // namespace

RemoteValue::RemoteValue(std::shared_ptr<ClusterCoordinator> owner,
                         std::shared_ptr<Closure> closure,
                         std::shared_ptr<const PerWorkerValues> parent)
    : owner_(std::move(owner)), closure_(std::move(closure)), parent_(std::move(parent)) {}

RemoteValue::~RemoteValue() { closure_->unwanted = true; }

RemoteValue::State RemoteValue::state() const {
  const Core::ReadSection section(owner_->core());
  if (closure_->phase == Closure::Phase::kAborted) return State::kAborted;
  return closure_->ended() ? State::kReady : State::kNotReady;
}

absl::StatusOr<bool> RemoteValue::Wait(absl::Duration timeout) const {
  Core::Section section(owner_->core());
  return Await(section, *closure_, timeout);
}

absl::StatusOr<std::optional<Value>> RemoteValue::Get(absl::Duration timeout) {
  Core& core = owner_->core();
  const absl::Duration deadline = core.clock().Now() + timeout;
  const auto left = [&] { return deadline - core.clock().Now(); };
  Core::Section section(core);
  if (cached_) return cached_;
  SW_ASSIGN_OR_RETURN(bool ready, Await(section, *closure_, timeout));
  if (!ready) return std::nullopt;

  std::shared_ptr<Closure> source = closure_;
  if (parent_ != nullptr) {
    SW_RETURN_IF_ERROR(core.ended());
    if (read_ == nullptr)
      read_ = core.scheduler().builds().Pin(*closure_->worker, parent_->read_call_);
    source = read_;
  }
  absl::StatusOr<bool> here = Await(section, *source, left());
  if (here.value_or(false)) here = Bring(section, *source, left());
  if (!here.value_or(true)) return std::nullopt;
  if (source == read_) read_ = nullptr;
  SW_RETURN_IF_ERROR(here.status());
  if (cached_) return cached_;  // By another thread, meanwhile.
  SW_ASSIGN_OR_RETURN(Value value, remote::Unpack(source->result));
  source->unfetched = {};
  if (parent_ == nullptr || parent_->kind() != PerWorkerValues::Kind::kVariable) cached_ = value;
  return value;
}

bool RemoteValue::Cancel() {
  const Core::Section section(owner_->core());
  return owner_->core().scheduler().Cancel(*closure_,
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
