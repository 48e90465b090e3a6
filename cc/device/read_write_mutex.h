// A lock for many readers or one writer, in which a stream of readers cannot starve a writer.

#ifndef SHARDWISE_CC_DEVICE_READ_WRITE_MUTEX_H_
#define SHARDWISE_CC_DEVICE_READ_WRITE_MUTEX_H_

#include <pthread.h>

namespace shardwise {

// For std::unique_lock and std::shared_lock. A thread must not take it twice, even to read.
class ReadWriteMutex {
 public:
  ReadWriteMutex() = default;
  ReadWriteMutex(const ReadWriteMutex&) = delete;
  ReadWriteMutex& operator=(const ReadWriteMutex&) = delete;
  ~ReadWriteMutex() { pthread_rwlock_destroy(&lock_); }

  // NOLINTBEGIN(readability-identifier-naming): the standard library fixes these names.
  void lock() { pthread_rwlock_wrlock(&lock_); }
  void unlock() { pthread_rwlock_unlock(&lock_); }
  void lock_shared() { pthread_rwlock_rdlock(&lock_); }
  void unlock_shared() { pthread_rwlock_unlock(&lock_); }
  // NOLINTEND(readability-identifier-naming)

 private:
#ifdef PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP  // By default glibc prefers readers.
  pthread_rwlock_t lock_ = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
#else
  pthread_rwlock_t lock_ = PTHREAD_RWLOCK_INITIALIZER;
#endif
};

}  // namespace shardwise

#endif  // SHARDWISE_CC_DEVICE_READ_WRITE_MUTEX_H_
