// Time, timers and waiting, behind an interface so that a simulation can replace all three.

#ifndef SHARDWISE_CC_RPC_CLOCK_H_
#define SHARDWISE_CC_RPC_CLOCK_H_

#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>

#include "absl/functional/function_ref.h"
#include "absl/time/time.h"

namespace shardwise::rpc {

// Thread-safe.
class Clock {
 public:
  virtual ~Clock() = default;

  // Monotonic time since an arbitrary start.
  virtual absl::Duration Now() = 0;
  // The time of day, which may jump, and may differ between machines.
  virtual absl::Time WallTime() = 0;

  // Runs `callback` after `delay` on the clock's thread, with no lock held. A timer cannot be
  // cancelled, so capture a weak pointer. The callback must not block.
  virtual void After(absl::Duration delay, std::function<void()> callback) = 0;

  // Waits until `ready()` or for `timeout`, which may be infinite, and returns `ready()`. `lock` is
  // held on entry, on return and while `ready` runs. Whoever makes it true notifies `changed`.
  virtual bool Await(std::unique_lock<std::mutex>& lock, std::condition_variable& changed,
                     absl::Duration timeout, absl::FunctionRef<bool()> ready) = 0;

  // Runs `body` on a new thread, which may wait on this clock. Nobody joins it.
  virtual void Spawn(std::function<void()> body) = 0;
};

// The machine's steady clock. Its one thread starts with the first timer, sleeps between timers and
// ends with the clock, dropping those not yet due.
std::shared_ptr<Clock> NewSystemClock();

}  // namespace shardwise::rpc

#endif  // SHARDWISE_CC_RPC_CLOCK_H_
