#include "cc/server/ps/executor.h"

#include <pthread.h>

#include "cc/base/thread_pool.h"

namespace shardwise::server {
namespace {

// The most that a thread does in one turn, since the caller has messages to read.
constexpr int64_t kBytesPerTurn = 16 * Executor::kQuickBytes;

}  // namespace

Executor::Executor(int max_threads, std::function<void()> after_job)
    : max_threads_(max_threads), after_job_(std::move(after_job)) {}

void Executor::Submit(std::shared_ptr<Strand> strand, std::unique_ptr<Job> job) noexcept {
  const MutexLock lock(mutex_);
  if (job->cost() <= kQuickBytes) quick_bytes_ += job->cost();
  strand->jobs_.Push(std::move(job));
  if (!std::exchange(strand->active_, true)) submitted_.Push(std::move(strand));
}

void Executor::RunQuickJobs() noexcept {
  MutexLock lock(mutex_);
  const int64_t threads = max_threads_ > 0 ? std::exchange(quick_bytes_, 0) / kQuickBytes : 0;
  if (threads < 2) return TakeTurn(lock);
  lock.Unlock();
  ParallelFor(threads, 1, [this](int64_t /*begin*/, int64_t /*end*/) {
    MutexLock own(mutex_);
    TakeTurn(own);
  });
}

void Executor::TakeTurn(MutexLock& lock) noexcept {
  for (int64_t spent = 0; !submitted_.empty();) {
    std::shared_ptr<Strand> strand = submitted_.Pop();
    const int64_t cost = strand->jobs_.front()->cost();
    const bool quick = cost <= kQuickBytes && spent <= kBytesPerTurn;
    if (!quick && HandOff(strand)) continue;
    if (quick) spent += cost;
    if (RunFirstJob(*strand, lock)) submitted_.Push(std::move(strand));
  }
}

// False if there is no thread to take the strand.
bool Executor::HandOff(std::shared_ptr<Strand>& strand) noexcept {
  if (stopped_) return false;
  if (unfinished_ >= threads_.size() && threads_.size() < max_threads_) {
    try {
      threads_.emplace_back([this] { Serve(); });
    } catch (...) {  // NOLINT(bugprone-empty-catch): the job runs on the threads that there are.
    }
  }
  if (threads_.empty()) return false;
  ++unfinished_;
  handed_off_.Push(std::move(strand));
  work_.notify_one();
  return true;
}

// Returns whether the strand has more jobs. The job runs, and is destroyed, without the lock.
bool Executor::RunFirstJob(Strand& strand, MutexLock& lock) noexcept {
  std::unique_ptr<Job> job = strand.jobs_.Pop();
  const bool dropped = stopped_;
  lock.native().unlock();
  if (!dropped) job->Run();
  job = nullptr;
  lock.native().lock();
  strand.active_ = !strand.jobs_.empty();
  return strand.active_;
}

void Executor::Serve() {
  pthread_setname_np(pthread_self(), "shardwise-shard");
  MutexLock lock(mutex_);
  while (!stopped_ || !handed_off_.empty()) {
    if (handed_off_.empty()) {
      work_.wait(lock.native());
      continue;
    }
    std::shared_ptr<Strand> strand = handed_off_.Pop();
    if (RunFirstJob(*strand, lock)) {
      handed_off_.Push(std::move(strand));
    } else {
      --unfinished_;
    }
    lock.Unlock();
    strand = nullptr;
    after_job_();
    lock.Lock();
  }
}

void Executor::Stop() {
  MutexLock lock(mutex_);
  stopped_ = true;
  std::vector<std::thread> threads = std::move(threads_);
  lock.Unlock();
  work_.notify_all();
  for (std::thread& thread : threads) thread.join();
  RunQuickJobs();
}

}  // namespace shardwise::server
