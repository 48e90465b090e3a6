// A mutex that Clang's thread-safety analysis understands. tools/lint checks the annotations.
//
//   Mutex mutex_;
//   int count_ ABSL_GUARDED_BY(mutex_);
//   void Add() { const MutexLock lock(mutex_); ++count_; }

#ifndef SHARDWISE_CC_BASE_MUTEX_H_
#define SHARDWISE_CC_BASE_MUTEX_H_

#include <mutex>

#include "absl/base/thread_annotations.h"

namespace shardwise {

class ABSL_LOCKABLE Mutex {
 public:
  // Tells the analysis that the lock is held, as it cannot see inside a lambda. Checks nothing.
  void AssumeHeld() const ABSL_ASSERT_EXCLUSIVE_LOCK() {}

  std::mutex& native() { return mutex_; }

 private:
  std::mutex mutex_;
};

class ABSL_SCOPED_LOCKABLE MutexLock {
 public:
  explicit MutexLock(Mutex& mutex) ABSL_EXCLUSIVE_LOCK_FUNCTION(mutex) : lock_(mutex.native()) {}
  ~MutexLock() ABSL_UNLOCK_FUNCTION() {}

  void Unlock() ABSL_UNLOCK_FUNCTION() { lock_.unlock(); }
  void Lock() ABSL_EXCLUSIVE_LOCK_FUNCTION() { lock_.lock(); }

  // For waiting on a condition variable.
  std::unique_lock<std::mutex>& native() { return lock_; }

 private:
  std::unique_lock<std::mutex> lock_;
};

}  // namespace shardwise

#endif  // SHARDWISE_CC_BASE_MUTEX_H_
