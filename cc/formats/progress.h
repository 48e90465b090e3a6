// Progress, cancellation and a few threads for long file work.

#ifndef SHARDWISE_CC_FORMATS_PROGRESS_H_
#define SHARDWISE_CC_FORMATS_PROGRESS_H_

#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <thread>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"

namespace shardwise {

// Hears how many bytes are done, some twenty times a second, on the thread that asked for the work.
// An error stops the work, and becomes its result.
using ProgressCallback = std::function<absl::Status(int64_t done, int64_t total)>;

// Counts the bytes of one piece of work. Make and run it on one thread; any thread may Advance.
class Progress {
 public:
  explicit Progress(ProgressCallback callback = nullptr, int64_t total = 0);

  // An error means that the work should stop.
  absl::Status Advance(int64_t bytes);

  int64_t done() const { return done_; }

  // Calls `task` for 0 to `count` - 1 on up to `threads` threads, while this one reports. Stops at
  // the first error, and returns it.
  absl::Status Run(int64_t count, int threads, absl::FunctionRef<absl::Status(int64_t)> task);

  // Calls back now, on the thread that made it.
  absl::Status Report();

 private:
  const ProgressCallback callback_;
  const int64_t total_;
  const std::thread::id owner_ = std::this_thread::get_id();
  std::chrono::steady_clock::time_point next_report_;
  std::atomic<int64_t> done_{0};
  std::atomic<bool> stopped_{false};
};

inline constexpr int64_t kDefaultStreamMemory = int64_t{64} << 20;

// How a budget of memory is spent.
struct StreamBudget {
  // `num_shards` is the most that a chunk is gathered from or scattered to.
  explicit StreamBudget(int64_t memory, int64_t num_shards = 1);

  int threads;
  int64_t chunk_bytes;
};

}  // namespace shardwise

#endif  // SHARDWISE_CC_FORMATS_PROGRESS_H_
