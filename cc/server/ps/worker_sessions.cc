#include "cc/server/ps/worker_sessions.h"

#include <utility>

namespace shardwise::server {

void WorkerSessions::OnStaging(const void* worker, uint64_t attempt) {
  sessions_[worker].open.insert(attempt);
}

void WorkerSessions::OnDecided(const void* worker, uint64_t attempt) noexcept {
  const auto found = sessions_.find(worker);
  if (found == sessions_.end()) return;
  Session& session = found->second;
  session.open.erase(attempt);
  while (!session.waiting.empty() && !session.Blocks(session.waiting.front().before)) {
    Submit(executor_, std::move(session.waiting.front().job));
    session.waiting.pop_front();
  }
}

void WorkerSessions::SubmitInOrder(const void* worker, uint64_t attempt, JobPtr job) {
  const auto found = sessions_.find(worker);
  if (found != sessions_.end() && !found->second.open.empty()) {
    Session& session = found->second;
    const uint64_t before = attempt != 0 ? attempt : *session.open.rbegin() + 1;
    if (session.Blocks(before) || !session.waiting.empty()) {
      return session.waiting.push_back({before, std::move(job)});
    }
  }
  Submit(executor_, std::move(job));
}

void WorkerSessions::Clear() noexcept {
  for (const auto& [worker, session] : sessions_) {
    if (!session.waiting.empty()) session.waiting.front().job->requester().client->Close();
  }
  sessions_.clear();
}

}  // namespace shardwise::server
