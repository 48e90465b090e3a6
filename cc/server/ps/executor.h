// Runs jobs in order within a strand, and different strands side by side. Each shard has a strand.
//
// Waking a thread costs more than a small job does, so those are left to whoever submitted them:
//
//   executor.Submit(strand, std::move(job));  // Under the lock that decides the order.
//   executor.RunQuickJobs();                  // After releasing it.

#ifndef SHARDWISE_CC_SERVER_PS_EXECUTOR_H_
#define SHARDWISE_CC_SERVER_PS_EXECUTOR_H_

#include <condition_variable>
#include <cstdint>
#include <functional>
#include <memory>
#include <thread>
#include <utility>
#include <vector>

#include "cc/base/mutex.h"

namespace shardwise::server {

// A queue that is linked through its items' `next_`, so that adding one allocates nothing.
template <typename Pointer>
class LinkedQueue {
 public:
  LinkedQueue() = default;
  LinkedQueue(const LinkedQueue&) = delete;
  LinkedQueue& operator=(const LinkedQueue&) = delete;
  ~LinkedQueue() {
    while (!empty()) Pop();
  }

  bool empty() const { return front_ == nullptr; }
  const Pointer& front() const { return front_; }

  void Push(Pointer item) noexcept {
    *end_ = std::move(item);
    end_ = &(*end_)->next_;
  }

  Pointer Pop() noexcept {
    Pointer item = std::move(front_);
    front_ = std::move(item->next_);
    if (empty()) end_ = &front_;
    return item;
  }

 private:
  Pointer front_;
  Pointer* end_ = &front_;
};

// Thread-safe.
class Executor {
 public:
  // A job that touches no more than this is quick: about as long as a round trip.
  static constexpr int64_t kQuickBytes = int64_t{1} << 20;

  class Job {
   public:
    virtual ~Job() = default;
    // About how many bytes it touches.
    virtual int64_t cost() const = 0;
    virtual void Run() noexcept = 0;

   private:
    friend class LinkedQueue<std::unique_ptr<Job>>;
    std::unique_ptr<Job> next_;
  };

  class Strand {
    friend class Executor;
    friend class LinkedQueue<std::shared_ptr<Strand>>;
    LinkedQueue<std::unique_ptr<Job>> jobs_;
    bool active_ = false;  // One of its jobs is running, or it waits for a thread.
    std::shared_ptr<Strand> next_;
  };

  // Threads start when they are needed. With none, RunQuickJobs runs every job. `after_job` follows
  // each job on the executor's own threads.
  Executor(int max_threads, std::function<void()> after_job);
  ~Executor() { Stop(); }

  // Cannot fail. Call RunQuickJobs afterwards.
  void Submit(std::shared_ptr<Strand> strand, std::unique_ptr<Job> job) noexcept
      ABSL_LOCKS_EXCLUDED(mutex_);
  // Runs the quick jobs that are due on this thread. The thread pool helps if there are many.
  void RunQuickJobs() noexcept ABSL_LOCKS_EXCLUDED(mutex_);

  // Waits for the threads' current jobs, and drops the rest.
  void Stop() ABSL_LOCKS_EXCLUDED(mutex_);

 private:
  void TakeTurn(MutexLock& lock) noexcept ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  bool HandOff(std::shared_ptr<Strand>& strand) noexcept ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  bool RunFirstJob(Strand& strand, MutexLock& lock) noexcept ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Serve() ABSL_LOCKS_EXCLUDED(mutex_);

  const size_t max_threads_;
  const std::function<void()> after_job_;
  Mutex mutex_;
  std::condition_variable work_;
  // Active strands whose first job has not begun: for RunQuickJobs, and for the threads.
  LinkedQueue<std::shared_ptr<Strand>> submitted_ ABSL_GUARDED_BY(mutex_);
  LinkedQueue<std::shared_ptr<Strand>> handed_off_ ABSL_GUARDED_BY(mutex_);
  int64_t quick_bytes_ ABSL_GUARDED_BY(mutex_) = 0;  // Submitted since the last RunQuickJobs.
  size_t unfinished_ ABSL_GUARDED_BY(mutex_) = 0;    // Strands that the threads have yet to finish.
  std::vector<std::thread> threads_ ABSL_GUARDED_BY(mutex_);
  bool stopped_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace shardwise::server

#endif  // SHARDWISE_CC_SERVER_PS_EXECUTOR_H_
