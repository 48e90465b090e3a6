// What has become of the coordinator's requests, so that one that comes again, because its reply
// was lost, gets the same answer and has no second effect.
//
// Requests are numbered, and arrive in order. Only those that are running or have failed take any
// memory: one that was seen and is neither has succeeded.

#ifndef SHARDWISE_CC_SERVER_PS_REQUEST_LOG_H_
#define SHARDWISE_CC_SERVER_PS_REQUEST_LOG_H_

#include <cstdint>
#include <map>
#include <optional>

#include "absl/status/status.h"

namespace shardwise::server {

// Not thread-safe.
class RequestLog {
 public:
  explicit RequestLog(size_t max_failures = 65536) : max_failures_(max_failures) {}

  bool seen(uint64_t request) const { return request <= last_; }
  bool any_running() const { return !running_.empty(); }

  // Notes a new request, as one piece of work, before it has any effect. If this throws, the
  // request has not been seen.
  void Begin(uint64_t request);
  void AddWork(uint64_t request) noexcept;
  // Ends a piece of work. After the last, gives the request's outcome: its first error, or OK.
  std::optional<absl::Status> EndWork(uint64_t request, const absl::Status& status) noexcept;

  // Of a request that was seen. Nothing while it is running. Past `max_failures` the oldest are
  // forgotten, and no request that old counts as a success any more.
  std::optional<absl::Status> Outcome(uint64_t request) const;

  void Clear() noexcept;

 private:
  struct Record {
    int64_t unfinished = 1;
    absl::Status status;
  };

  const size_t max_failures_;
  std::map<uint64_t, Record> running_;
  std::map<uint64_t, Record> failed_;
  uint64_t last_ = 0;
  uint64_t last_forgotten_ = 0;
};

}  // namespace shardwise::server

#endif  // SHARDWISE_CC_SERVER_PS_REQUEST_LOG_H_
