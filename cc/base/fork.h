// A forked child has a copy of every object, but none of the threads that served it.

#ifndef SHARDWISE_CC_BASE_FORK_H_
#define SHARDWISE_CC_BASE_FORK_H_

namespace shardwise {

// Tells whether this process is a fork of the one that made the watch. Thread-safe. It makes no
// system call, and needs nothing of the C++ run-time library.
class ForkWatch {
 public:
  ForkWatch() noexcept;
  bool forked() const noexcept;

 private:
  int forks_;
};

// A fork waits until none of these exists. A thread of the library's own makes one before it takes
// a lock that the program, and so its child, may need.
class ForkDelay {
 public:
  ForkDelay() noexcept;
  ForkDelay(const ForkDelay&) = delete;
  ForkDelay& operator=(const ForkDelay&) = delete;
  ~ForkDelay();
};

}  // namespace shardwise

#endif  // SHARDWISE_CC_BASE_FORK_H_
