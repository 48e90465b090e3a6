// Which coordinator may use this server. A new one displaces the last, and an older one is refused
// for good, whether or not its successor is connected. Among those of one job, the job's own
// epochs decide.

#ifndef SHARDWISE_CC_SERVER_SESSION_EPOCHS_H_
#define SHARDWISE_CC_SERVER_SESSION_EPOCHS_H_

#include <cstdint>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "proto/coordinator/wire.pb.h"

namespace shardwise::server {

// Times are on the server's clock. Not thread-safe.
class Epochs {
 public:
  // ABORTED for one that is outranked.
  absl::Status Check(const wire::Hello& hello) const;
  // Makes the sender of a hello that has passed the incumbent.
  void Accept(const wire::Hello& hello, absl::Duration now);
  // Tells a refused coordinator who holds the server.
  void Describe(const wire::Hello& refused, absl::Duration now, wire::Incumbent& incumbent) const;

 private:
  bool IsSameJob(const wire::Hello& hello) const { return job_ != 0 && hello.job() == job_; }

  uint64_t epoch_ = 0;  // 0 until there has been a coordinator.
  uint64_t session_ = 0;
  absl::Duration started_by_;  // The incumbent had started by then.
  uint64_t job_ = 0;
  uint64_t job_epoch_ = 0;
};

}  // namespace shardwise::server

#endif  // SHARDWISE_CC_SERVER_SESSION_EPOCHS_H_
