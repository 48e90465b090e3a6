#include "cc/formats/progress.h"

#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <utility>
#include <vector>

#include "cc/base/interrupt.h"
#include "cc/base/status.h"
#include "cc/base/thread_pool.h"

namespace shardwise {
namespace {

constexpr std::chrono::milliseconds kReportInterval(50);

}  // namespace

Progress::Progress(ProgressCallback callback, int64_t total)
    : callback_(std::move(callback)), total_(total) {}

absl::Status Progress::Report() {
  if (!callback_) return absl::OkStatus();
  next_report_ = std::chrono::steady_clock::now() + kReportInterval;
  return callback_(total_ > 0 ? std::min<int64_t>(done_, total_) : done_.load(), total_);
}

absl::Status Progress::Advance(int64_t bytes) {
  done_ += bytes;
  if (stopped_) return absl::CancelledError("stopped");
  if (std::this_thread::get_id() != owner_) return absl::OkStatus();
  return std::chrono::steady_clock::now() < next_report_ ? absl::OkStatus() : Report();
}

// The compute pool is not used: these tasks wait for disks and networks, and its caller would be
// deaf to cancellation while it waited for the last one.
absl::Status Progress::Run(int64_t count, int threads,
                           absl::FunctionRef<absl::Status(int64_t)> task) {
  if (threads <= 1 || count <= 1) {
    for (int64_t i = 0; i < count; ++i) SW_RETURN_IF_ERROR(task(i));
    return Report();
  }
  std::mutex mutex;
  std::condition_variable finished;
  size_t num_finished = 0;
  absl::Status result;
  const auto attempt = [&](absl::FunctionRef<absl::Status()> work) {
    const absl::Status status = CatchAll(work);
    if (status.ok()) return;
    const std::lock_guard lock(mutex);
    result.Update(status);
    stopped_ = true;
  };
  std::atomic<int64_t> next{0};
  const auto work = [&] {
    // A task that waits for a server gives up when the others stop.
    SetInterruptCheck(
        {[](void* self) -> uint8_t { return static_cast<Progress*>(self)->stopped_; }, this});
    for (int64_t i = next++; i < count && !stopped_; i = next++) attempt([&] { return task(i); });
    const std::lock_guard lock(mutex);
    ++num_finished;
    finished.notify_one();
  };
  std::vector<std::thread> workers;
  attempt([&] {
    for (int i = 0; i < std::min<int64_t>(threads, count); ++i) workers.emplace_back(work);
    return absl::OkStatus();
  });
  for (bool done = false; !done;) {
    {
      std::unique_lock lock(mutex);
      done =
          finished.wait_for(lock, kReportInterval, [&] { return num_finished == workers.size(); });
    }
    if (!stopped_) attempt([&] { return Report(); });
    if (!done && Interrupted()) attempt([] { return absl::CancelledError("interrupted"); });
  }
  for (std::thread& worker : workers) worker.join();
  return result;
}

StreamBudget::StreamBudget(int64_t memory, int64_t num_shards) {
  constexpr int64_t kBuffersPerThread = 6;      // Comparing two sharded arrays takes that many.
  constexpr int64_t kCachedChunk = 1 << 20;     // Stays in the cache from its read to its write.
  constexpr int64_t kBytesPerShard = 64 << 10;  // Less is not worth a system call.
  constexpr int64_t kSmallestChunk = 16 << 10;
  constexpr int kMostThreads = 8;
  threads = static_cast<int>(std::clamp<int64_t>(memory / (kBuffersPerThread * kCachedChunk), 1,
                                                 std::min(ThreadCount(), kMostThreads)));
  const int64_t wanted = std::max(kCachedChunk, kBytesPerShard * num_shards);
  chunk_bytes = std::clamp(memory / (kBuffersPerThread * threads), kSmallestChunk, wanted);
}

}  // namespace shardwise
