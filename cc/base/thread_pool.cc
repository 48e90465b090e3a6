// One job runs at a time. It is cut into a stretch for each thread, so that a series of like jobs
// finds its data in the same core's cache. A thread claims ranges from its own stretch and then
// from the others, each a share of what is left, so a helper that wakes late or runs slowly does
// less.

#include "cc/base/thread_pool.h"

#include <pthread.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <condition_variable>
#include <cstdlib>
#include <exception>
#include <mutex>
#include <new>
#include <thread>

#include "absl/strings/numbers.h"
#include "cc/base/limits.h"

namespace shardwise {
namespace {

int DefaultThreadCount() {
  int count = 0;
  const char* text = std::getenv("SHARDWISE_NUM_THREADS");
  if (text == nullptr || !absl::SimpleAtoi(text, &count) || count < 1) {
    cpu_set_t cpus;
    count = sched_getaffinity(getpid(), sizeof cpus, &cpus) == 0
                ? CPU_COUNT(&cpus)
                : static_cast<int>(std::thread::hardware_concurrency());
  }
  return std::clamp(count, 1, kMaxThreads);
}

class Job {
 public:
  Job(int64_t count, int64_t grain, int threads, absl::FunctionRef<void(int64_t, int64_t)> body)
      : grain_(grain), num_stretches_(std::min(threads, kMaxStretches)), body_(body) {
    const int64_t grains = (count - 1) / grain + 1;
    const auto start = [&](int64_t i) {
      return (grains / num_stretches_ * i + std::min(i, grains % num_stretches_)) * grain;
    };
    for (int i = 0; i < num_stretches_; ++i) {
      stretches_[i].next.store(start(i), std::memory_order_relaxed);
      stretches_[i].end = i + 1 < num_stretches_ ? start(i + 1) : count;
    }
  }

  // The caller is thread 0.
  void Work(int thread) noexcept {
    for (int i = 0; i < num_stretches_; ++i) WorkOn(stretches_[(thread + i) % num_stretches_]);
  }

  void RethrowFailure() const {
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  static constexpr int kMaxStretches = 32;

  struct alignas(64) Stretch {
    std::atomic<int64_t> next;
    int64_t end;
  };

  void WorkOn(Stretch& stretch) noexcept {
    int64_t begin = stretch.next.load(std::memory_order_relaxed);
    while (begin < stretch.end && !failed_.load(std::memory_order_relaxed)) {
      const int64_t left = stretch.end - begin;
      const int64_t end = begin + std::min(left, std::max<int64_t>(left / grain_ / 3, 1) * grain_);
      if (!stretch.next.compare_exchange_weak(begin, end, std::memory_order_relaxed)) continue;
      try {
        body_(begin, end);
      } catch (...) {
        if (!failed_.exchange(true)) failure_ = std::current_exception();
      }
      begin = stretch.next.load(std::memory_order_relaxed);
    }
  }

  std::array<Stretch, kMaxStretches> stretches_{};
  const int64_t grain_;
  const int num_stretches_;
  const absl::FunctionRef<void(int64_t, int64_t)> body_;
  std::atomic<bool> failed_ = false;
  std::exception_ptr failure_;
};

class Pool {
 public:
  // Returns false, having done nothing, if another job is running.
  bool Run(Job& job, int helpers) {
    std::unique_lock lock(mutex_);
    if (job_ != nullptr) return false;
    Grow(helpers);
    job_ = &job;
    seats_ = helpers;
    lock.unlock();
    for (int i = 0; i < helpers; ++i) wake_.notify_one();
    job.Work(0);
    lock.lock();
    seats_ = 0;
    lock.unlock();
    // The last ranges are small, and often end sooner than a sleeping thread could be woken.
    for (int i = 0; i < 100 && working_ > 0; ++i) std::this_thread::yield();
    lock.lock();
    finished_.wait(lock, [this] { return working_ == 0; });
    job_ = nullptr;
    return true;
  }

 private:
  void Grow(int helpers) {
    try {
      for (; threads_ < helpers; ++threads_) std::thread(&Pool::Serve, this, threads_ + 1).detach();
    } catch (const std::exception&) {
      return;  // The job runs on the threads that there are.
    }
  }

  void Serve(int thread) {
    pthread_setname_np(pthread_self(), "shardwise-pool");
    std::unique_lock lock(mutex_);
    while (true) {
      wake_.wait(lock, [this] { return seats_ > 0; });
      --seats_;
      ++working_;
      Job* job = job_;
      lock.unlock();
      job->Work(thread);
      lock.lock();
      if (--working_ == 0) finished_.notify_one();
    }
  }

  std::mutex mutex_;
  std::condition_variable wake_;
  std::condition_variable finished_;
  Job* job_ = nullptr;
  int threads_ = 0;
  int seats_ = 0;  // How many more helpers may join the job.
  std::atomic<int> working_ = 0;
};

std::atomic<int> thread_count = 0;
std::atomic<Pool*> shared_pool = nullptr;  // Never freed: its threads outlive main.

// A child has none of the pool's threads, so it starts a pool of its own.
[[maybe_unused]] const int fork_handler =
    pthread_atfork(nullptr, nullptr, [] { shared_pool = nullptr; });

// Null if there is no memory for it.
Pool* SharedPool() {
  Pool* pool = shared_pool;
  if (pool != nullptr) return pool;
  auto* made = new (std::nothrow) Pool;
  if (shared_pool.compare_exchange_strong(pool, made)) return made;
  delete made;
  return pool;
}

}  // namespace

int ThreadCount() {
  if (thread_count.load(std::memory_order_relaxed) == 0) SetThreadCount(0);
  return thread_count.load(std::memory_order_relaxed);
}

void SetThreadCount(int count) {
  thread_count = count <= 0 ? DefaultThreadCount() : std::min(count, kMaxThreads);
}

void ParallelFor(int64_t count, int64_t grain, absl::FunctionRef<void(int64_t, int64_t)> body) {
  if (count <= 0) return;
  grain = std::max<int64_t>(grain, 1);
  const auto threads = static_cast<int>(std::min<int64_t>(ThreadCount(), (count - 1) / grain + 1));
  if (threads > 1) {
    Job job(count, grain, threads, body);
    Pool* pool = SharedPool();
    if (pool != nullptr && pool->Run(job, threads - 1)) return job.RethrowFailure();
  }
  body(0, count);
}

}  // namespace shardwise
