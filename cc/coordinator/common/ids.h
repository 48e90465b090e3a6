// Numbers attempts and leases from one counter, since a worker keeps things under either.

#ifndef SHARDWISE_CC_COORDINATOR_COMMON_IDS_H_
#define SHARDWISE_CC_COORDINATOR_COMMON_IDS_H_

#include <algorithm>
#include <cstdint>
#include <functional>
#include <memory>
#include <utility>
#include <vector>

#include "cc/coordinator/common/lease.h"

namespace shardwise::coordinator {

// Not thread-safe.
class Ids {
 public:
  // Below every attempt. The coordinator reads as this one, since a server of 1.0 makes a read wait
  // for the earlier attempts of its stream, and one without a number for all of them.
  static constexpr uint64_t kReader = 1;

  // `request_sweep` is as for EndedLeases.
  explicit Ids(std::function<void()> request_sweep)
      : ended_(std::make_shared<EndedLeases>(std::move(request_sweep))) {}

  uint64_t New() { return next_++; }
  // Every id so far is below this.
  uint64_t next() const { return next_; }

  // For a job, whose earlier coordinators have used those below `id`.
  void SkipTo(uint64_t id) { next_ = std::max(next_, id); }

  LeasePtr NewLease() { return LeaseOn(New()); }
  LeasePtr LeaseOn(uint64_t id) { return std::make_shared<Lease>(id, ended_); }
  std::vector<uint64_t> TakeEndedLeases() { return ended_->Take(); }

 private:
  const std::shared_ptr<EndedLeases> ended_;
  uint64_t next_ = kReader + 1;
};

}  // namespace shardwise::coordinator

#endif  // SHARDWISE_CC_COORDINATOR_COMMON_IDS_H_
