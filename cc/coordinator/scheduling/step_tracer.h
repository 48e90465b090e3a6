// Writes each attempt to the trace, split into waiting, pull, compute, push and commit.

#ifndef SHARDWISE_CC_COORDINATOR_SCHEDULING_STEP_TRACER_H_
#define SHARDWISE_CC_COORDINATOR_SCHEDULING_STEP_TRACER_H_

#include <cstdint>
#include <map>

#include "absl/strings/string_view.h"
#include "absl/time/time.h"
#include "cc/coordinator/common/trace.h"
#include "cc/coordinator/membership/peer.h"
#include "proto/coordinator/wire.pb.h"

namespace shardwise::coordinator {

// Not thread-safe.
class StepTracer {
 public:
  explicit StepTracer(Trace& trace) : trace_(trace) {}

  bool is_on() const { return trace_.is_open(); }

  // When the attempt's function returned, on the coordinator's clock.
  static absl::Duration EndOf(const Peer& worker, const wire::Done& done);

  // For an attempt that has run.
  void OnDone(const Peer& worker, const wire::Done& done, absl::string_view label,
              absl::string_view outcome);
  // Its value is ready `now`.
  void OnCommitted(const Peer& worker, uint64_t attempt, absl::Duration end, absl::Duration now);

 private:
  Trace& trace_;
  std::map<int, absl::Duration> last_ends_;  // Of each worker's last attempt, by its track.
};

}  // namespace shardwise::coordinator

#endif  // SHARDWISE_CC_COORDINATOR_SCHEDULING_STEP_TRACER_H_
