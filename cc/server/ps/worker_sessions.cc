#include "cc/server/ps/worker_sessions.h"

#include <algorithm>
#include <utility>

namespace shardwise::server {

void WorkerSessions::Claim(const void* worker, uint64_t attempt) {
  const void*& owner = owners_[attempt];
  if (owner == worker) return;
  sessions_[worker].open.insert(attempt);
  Unblock(std::exchange(owner, worker), attempt);
}

void WorkerSessions::OnDecided(uint64_t attempt) noexcept {
  if (const auto owner = owners_.extract(attempt); !owner.empty()) Unblock(owner.mapped(), attempt);
}

void WorkerSessions::Unblock(const void* worker, uint64_t attempt) noexcept {
  const auto found = sessions_.find(worker);
  if (found == sessions_.end()) return;
  Session& session = found->second;
  session.open.erase(attempt);
  while (!session.waiting.empty() && !session.Blocks(session.waiting.front().before)) {
    Submit(executor_, std::move(session.waiting.front().job));
    session.waiting.pop_front();
  }
}

void WorkerSessions::SubmitInOrder(const void* worker, uint64_t attempt, uint64_t may_miss_from,
                                   JobPtr job) {
  const auto found = sessions_.find(worker);
  if (found != sessions_.end() && !found->second.open.empty()) {
    Session& session = found->second;
    uint64_t before = attempt != 0 ? attempt : *session.open.rbegin() + 1;
    if (may_miss_from != 0) before = std::min(before, may_miss_from);
    if (session.Blocks(before) || !session.waiting.empty()) {
      return session.waiting.push_back({before, std::move(job)});
    }
  }
  Submit(executor_, std::move(job));
}

void WorkerSessions::Remove(const void* worker) noexcept {
  const auto session = sessions_.extract(worker);
  if (session.empty()) return;
  for (const uint64_t attempt : session.mapped().open) owners_.erase(attempt);
}

void WorkerSessions::Clear() noexcept {
  for (const auto& [worker, session] : sessions_) {
    if (!session.waiting.empty()) session.waiting.front().job->requester().client->Close();
  }
  sessions_.clear();
  owners_.clear();
}

}  // namespace shardwise::server
