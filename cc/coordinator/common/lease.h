// Keeps something alive in the cluster: a function, a variable, a per-worker value, an iterator or
// a large result. A lease may end on any thread and under any lock, so it only leaves its id to be
// swept up later.

#ifndef SHARDWISE_CC_COORDINATOR_COMMON_LEASE_H_
#define SHARDWISE_CC_COORDINATOR_COMMON_LEASE_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <utility>
#include <vector>

#include "cc/base/mutex.h"

namespace shardwise::coordinator {

// Thread-safe.
class EndedLeases {
 public:
  // `request_sweep` is called when the first id arrives after a Take. It must not block.
  explicit EndedLeases(std::function<void()> request_sweep)
      : request_sweep_(std::move(request_sweep)) {}

  void Add(uint64_t id) {
    MutexLock lock(mutex_);
    ids_.push_back(id);
    if (ids_.size() > 1) return;
    lock.Unlock();
    request_sweep_();
  }

  std::vector<uint64_t> Take() {
    const MutexLock lock(mutex_);
    return std::exchange(ids_, {});
  }

 private:
  const std::function<void()> request_sweep_;
  Mutex mutex_;
  std::vector<uint64_t> ids_ ABSL_GUARDED_BY(mutex_);
};

class Lease {
 public:
  Lease(uint64_t id, std::shared_ptr<EndedLeases> ended) : id_(id), ended_(std::move(ended)) {}
  Lease(const Lease&) = delete;
  Lease& operator=(const Lease&) = delete;
  ~Lease() { ended_->Add(id_); }

  uint64_t id() const { return id_; }

 private:
  const uint64_t id_;
  const std::shared_ptr<EndedLeases> ended_;
};

using LeasePtr = std::shared_ptr<const Lease>;

}  // namespace shardwise::coordinator

#endif  // SHARDWISE_CC_COORDINATOR_COMMON_LEASE_H_
