// Threads that wait for something under one mutex. Unlike with a bare condition variable, a change
// wakes them only if one of them can go on: most messages concern nobody who is waiting.

#ifndef SHARDWISE_CC_RPC_WAITERS_H_
#define SHARDWISE_CC_RPC_WAITERS_H_

#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "cc/rpc/clock.h"

namespace shardwise::rpc {

// Every call needs the mutex.
class Waiters {
 public:
  // As Clock::Await. Other threads call `ready` too, so it must only look.
  bool Await(Clock& clock, std::unique_lock<std::mutex>& lock, absl::Duration timeout,
             absl::FunctionRef<bool()> ready) {
    waiting_.push_back(&ready);
    const absl::Cleanup leave = [&] {
      waiting_.erase(std::find(waiting_.begin(), waiting_.end(), &ready));
    };
    return clock.Await(lock, changed_, timeout, ready);
  }

  // Either of these follows each change.
  void Wake() {
    if (AnyReady()) changed_.notify_all();
  }
  void UnlockAndWake(std::unique_lock<std::mutex>& lock) {
    const bool wake = AnyReady();
    lock.unlock();
    if (wake) changed_.notify_all();
  }

 private:
  bool AnyReady() const {
    return std::any_of(waiting_.begin(), waiting_.end(), [](auto* ready) { return (*ready)(); });
  }

  std::condition_variable changed_;
  std::vector<const absl::FunctionRef<bool()>*> waiting_;
};

}  // namespace shardwise::rpc

#endif  // SHARDWISE_CC_RPC_WAITERS_H_
