#include "cc/server/ps/request_log.h"

#include <algorithm>
#include <utility>

namespace shardwise::server {

void RequestLog::Begin(uint64_t request) {
  running_[request];
  last_ = request;
}

void RequestLog::AddWork(uint64_t request) noexcept { ++running_.find(request)->second.unfinished; }

std::optional<absl::Status> RequestLog::EndWork(uint64_t request,
                                                const absl::Status& status) noexcept {
  const auto running = running_.find(request);
  running->second.status.Update(status);
  if (--running->second.unfinished > 0) return std::nullopt;
  auto ended = running_.extract(running);
  absl::Status outcome = ended.mapped().status;
  if (!outcome.ok()) failed_.insert(std::move(ended));
  if (failed_.size() > max_failures_) {
    last_forgotten_ = std::max(last_forgotten_, failed_.extract(failed_.begin()).key());
  }
  return outcome;
}

std::optional<absl::Status> RequestLog::Outcome(uint64_t request) const {
  if (running_.count(request) > 0) return std::nullopt;
  if (const auto failure = failed_.find(request); failure != failed_.end()) {
    return failure->second.status;
  }
  if (request > last_forgotten_) return absl::OkStatus();
  return absl::UnavailableError("no longer knows whether this request succeeded");
}

void RequestLog::Clear() noexcept {
  running_.clear();
  failed_.clear();
  last_ = last_forgotten_ = 0;
}

}  // namespace shardwise::server
