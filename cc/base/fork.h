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

}  // namespace shardwise

#endif  // SHARDWISE_CC_BASE_FORK_H_
