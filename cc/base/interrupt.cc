#include "cc/base/interrupt.h"

#include <utility>

namespace shardwise {
namespace {

thread_local InterruptCheck current;
thread_local bool last_answer = false;

}  // namespace

InterruptCheck SetInterruptCheck(InterruptCheck check) { return std::exchange(current, check); }

bool Interrupted() {
  last_answer = current.is_interrupted != nullptr && current.is_interrupted(current.user_data) != 0;
  return last_answer;
}

bool WasInterrupted() { return last_answer; }

}  // namespace shardwise
