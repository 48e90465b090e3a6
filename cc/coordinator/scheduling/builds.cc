#include "cc/coordinator/scheduling/builds.h"

#include <unordered_set>
#include <utility>

namespace shardwise::coordinator {

using Phase = Closure::Phase;

void Builds::Add(const std::shared_ptr<const Call>& call) {
  calls_[call->keep_as] = call;
  for (Worker& worker : workers_) worker.builds[call->keep_as] = {Pin(*worker.peer, call)};
}

void Builds::Release(uint64_t id) {
  auto call = calls_.extract(id);
  if (call.empty()) return;
  trash_.push_back(std::move(call.mapped()));
  for (Worker& worker : workers_) {
    const ClosurePtr closure = worker.builds.extract(id).mapped().closure;
    closure->obsolete = true;
    dispatcher_.Unpin(*closure);
    if (worker.peer->up()) worker.peer->outbox()->add_releases(id);
  }
}

void Builds::Clear() {
  for (auto& [id, call] : std::exchange(calls_, {})) trash_.push_back(std::move(call));
  for (Worker& worker : workers_) worker.builds.clear();
}

ClosurePtr Builds::Pin(Peer& worker, std::shared_ptr<const Call> call) {
  auto closure = std::make_shared<Closure>();
  closure->call = std::move(call);
  closure->pinned = true;
  closure->worker = &worker;
  closure->order = ids_.New();
  dispatcher_.Requeue(closure);
  return closure;
}

const ClosurePtr& Builds::closure(const Peer& worker, uint64_t id) const {
  return workers_[worker.index()].builds.at(id).closure;
}

std::vector<std::string> Builds::LostOn(uint64_t id) const {
  std::vector<std::string> names;
  for (const Worker& worker : workers_) {
    const Build& build = worker.builds.at(id);
    const bool left = !worker.peer->member() && build.closure->phase == Phase::kAborted;
    if (build.started_over || left) names.push_back(worker.peer->name());
  }
  return names;
}

void Builds::OnJoined(Peer& worker) {
  Worker& joined = workers_.emplace_back(Worker{&worker, {}});
  for (const auto& [id, call] : calls_) joined.builds[id] = {Pin(worker, call)};
}

void Builds::OnDown(const Peer& worker) {
  for (const auto& [id, build] : workers_[worker.index()].builds) {
    Closure& closure = *build.closure;
    if (closure.phase == Phase::kDone && closure.error.ok()) closure.phase = Phase::kAborted;
  }
}

void Builds::OnUp(const Peer& worker, std::unordered_set<uint64_t>& kept) {
  for (auto& [id, build] : workers_[worker.index()].builds) {
    Closure& closure = *build.closure;
    const bool there = kept.erase(id) > 0;
    if (!closure.ended()) continue;
    const bool had_value = std::exchange(closure.phase, Phase::kDone) == Phase::kAborted;
    if (there || closure.workers_lost >= max_tries_) continue;
    build.started_over |= had_value;
    closure.error = absl::OkStatus();
    closure.servers_lost = 0;
    dispatcher_.Requeue(build.closure);
  }
}

}  // namespace shardwise::coordinator
