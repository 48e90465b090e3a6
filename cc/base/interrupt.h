// Lets the caller end a wait that has no timeout, as a language's runtime must on Ctrl-C.

#ifndef SHARDWISE_CC_BASE_INTERRUPT_H_
#define SHARDWISE_CC_BASE_INTERRUPT_H_

#include <chrono>
#include <cstdint>

namespace shardwise {

inline constexpr std::chrono::milliseconds kInterruptInterval(50);

// Each thread has its own. See sw_set_interrupt_check.
struct InterruptCheck {
  uint8_t (*is_interrupted)(void* user_data) = nullptr;
  void* user_data = nullptr;
};

// Returns the one that it replaces.
InterruptCheck SetInterruptCheck(InterruptCheck check);

// Asks this thread's check, if it has one. That is the caller's code, so hold no lock that another
// thread needs in order to go on.
bool Interrupted();

// Whether its last answer was yes, so that a call with many waits need not sit out each of them.
bool WasInterrupted();

// Replaces this thread's check for a while. Without an argument, nothing interrupts.
class ScopedInterruptCheck {
 public:
  explicit ScopedInterruptCheck(InterruptCheck check = {}) : outer_(SetInterruptCheck(check)) {}
  ScopedInterruptCheck(const ScopedInterruptCheck&) = delete;
  ScopedInterruptCheck& operator=(const ScopedInterruptCheck&) = delete;
  ~ScopedInterruptCheck() { SetInterruptCheck(outer_); }

 private:
  const InterruptCheck outer_;
};

}  // namespace shardwise

#endif  // SHARDWISE_CC_BASE_INTERRUPT_H_
