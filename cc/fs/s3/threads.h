// What S3's transfers need in order to run side by side, and to survive a fork.

#ifndef SHARDWISE_CC_FS_S3_THREADS_H_
#define SHARDWISE_CC_FS_S3_THREADS_H_

#include <atomic>
#include <chrono>
#include <future>
#include <memory>
#include <string>
#include <thread>
#include <utility>

#include "absl/status/statusor.h"
#include "cc/base/fork.h"
#include "cc/base/interrupt.h"
#include "cc/base/status.h"

namespace shardwise::s3 {

// The process's one T. A forked child gets a new one, since it must not use its parent's
// connections or wait for its threads.
template <typename T>
T& OfThisProcess() {
  struct Holder {
    ForkWatch watch;
    T value;
    Holder* inherited = nullptr;  // Kept, and never touched.
  };
  static std::atomic<Holder*> current{nullptr};
  Holder* seen = current;
  if (seen != nullptr && !seen->watch.forked()) return seen->value;
  auto fresh = std::make_unique<Holder>();
  fresh->inherited = seen;
  return current.compare_exchange_strong(seen, fresh.get()) ? fresh.release()->value : seen->value;
}

// A request on a thread of its own. Destroying this interrupts it, and waits for that.
class Transfer {
 public:
  using Result = absl::StatusOr<std::string>;

  template <typename Body>
  explicit Transfer(Body body)
      : thread_([this, body = std::move(body)]() mutable {
          SetInterruptCheck(
              {[](void* self) -> uint8_t { return static_cast<Transfer*>(self)->stopped_; }, this});
          promise_.set_value(CatchAll(std::move(body)));
        }) {}
  Transfer(const Transfer&) = delete;
  Transfer& operator=(const Transfer&) = delete;
  ~Transfer() {
    stopped_ = true;
    thread_.join();
  }

  // Thread-safe. The bytes last as long as this does.
  absl::StatusOr<absl::string_view> Wait() const {
    const std::shared_future<Result> own = result_;
    while (own.wait_for(kInterruptInterval) != std::future_status::ready) {
      if (Interrupted()) return absl::CancelledError("interrupted while waiting for S3");
    }
    if (!own.get().ok()) return own.get().status();
    return absl::string_view(*own.get());
  }

 private:
  std::atomic<bool> stopped_{false};
  std::promise<Result> promise_;
  const std::shared_future<Result> result_ = promise_.get_future().share();
  std::thread thread_;
};

}  // namespace shardwise::s3

#endif  // SHARDWISE_CC_FS_S3_THREADS_H_
