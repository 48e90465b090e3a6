#include "cc/coordinator/scheduling/results.h"

#include <algorithm>
#include <unordered_set>
#include <utility>

namespace shardwise::coordinator {
namespace {

// Null unless the program can still fetch it, and its result is on its worker.
ClosurePtr IfStillKept(const std::weak_ptr<Closure>& weak) {
  ClosurePtr closure = weak.lock();
  return closure != nullptr && closure->kept_result != nullptr ? closure : nullptr;
}

}  // namespace

void Results::Prefetch(Peer& worker, const wire::Done& done) {
  // A worker of 1.0 does not say how large it is.
  std::optional<ByteBudget::Reservation> room =
      budget_.Reserve(std::max<int64_t>(done.result_bytes(), 1));
  if (!room) return;
  workers_[worker.index()].arriving[done.attempt()] = {*std::move(room), std::nullopt};
  worker.outbox()->add_fetches(done.attempt());
}

bool Results::is_awaited(const Peer& worker, uint64_t attempt) const {
  const auto& arriving = workers_[worker.index()].arriving;
  const auto found = arriving.find(attempt);
  return found != arriving.end() && !found->second.result;
}

void Results::Accept(const ClosurePtr& closure, const wire::Done& done, remote::Packed sent) {
  if (!done.result_kept()) return Store(*closure, std::move(sent));
  Peer& peer = *closure->worker;
  Worker& worker = workers_[peer.index()];
  if (auto arrived = worker.arriving.extract(done.attempt()); !arrived.empty()) {
    Store(*closure, *std::move(arrived.mapped().result));
    return peer.outbox()->add_releases(done.attempt());
  }
  closure->kept_result = ids_.LeaseOn(done.attempt());
  worker.kept[done.attempt()] = closure;
  keepers_[done.attempt()] = &peer;
}

void Results::Discard(Peer& worker, const wire::Done& done) {
  if (!done.result_kept()) return;
  workers_[worker.index()].arriving.erase(done.attempt());
  worker.outbox()->add_releases(done.attempt());
}

void Results::Fetch(Closure& closure) {
  if (std::exchange(closure.fetching, true) || !closure.worker->up()) return;
  closure.worker->outbox()->add_fetches(closure.attempt);
}

bool Results::FetchAll(const Peer& worker) {
  Worker& state = workers_[worker.index()];
  for (auto at = state.kept.upper_bound(state.all_fetched_to); at != state.kept.end(); ++at) {
    state.all_fetched_to = at->first;
    if (const ClosurePtr closure = IfStillKept(at->second)) Fetch(*closure);
  }
  return !state.kept.empty();
}

void Results::Release(uint64_t id) {
  const auto keeper = keepers_.extract(id);
  if (keeper.empty()) return;
  Peer& worker = *keeper.mapped();
  workers_[worker.index()].kept.erase(id);
  if (worker.up()) worker.outbox()->add_releases(id);
}

void Results::OnReplies(const Peer& worker, remote::FromServer& message) {
  Worker& state = workers_[worker.index()];
  for (wire::Reply& reply : *message->mutable_replies()) {
    if (const auto arriving = state.arriving.find(reply.id()); arriving != state.arriving.end()) {
      arriving->second.result = remote::TakeReply(message, reply);
    } else if (const auto kept = state.kept.find(reply.id()); kept != state.kept.end()) {
      if (const ClosurePtr closure = IfStillKept(kept->second)) {
        Store(*closure, remote::TakeReply(message, reply));
      }
      Release(reply.id());  // Now, so that the room is free for the worker's next task.
    }
  }
}

void Results::OnUp(const Peer& worker, std::unordered_set<uint64_t>& kept) {
  for (const auto& [attempt, weak] : workers_[worker.index()].kept) {
    const bool there = kept.erase(attempt) > 0;
    const ClosurePtr closure = IfStillKept(weak);
    if (closure == nullptr) continue;
    if (!there) {
      Store(*closure, absl::DataLossError("its worker has restarted"));
    } else if (std::exchange(closure->fetching, false)) {
      Fetch(*closure);
    }
  }
}

void Results::Store(Closure& closure, absl::StatusOr<remote::Packed> result) {
  closure.kept_result = nullptr;
  closure.result_lost = !result.ok();
  if (!result.ok()) return;
  closure.result = *std::move(result);
  closure.unfetched = budget_.Charge(closure.result.size());
}

}  // namespace shardwise::coordinator
