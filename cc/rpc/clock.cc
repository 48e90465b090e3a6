#include "cc/rpc/clock.h"

#include <algorithm>
#include <chrono>
#include <map>
#include <thread>
#include <utility>

namespace shardwise::rpc {
namespace {

using Steady = std::chrono::steady_clock;

// Longer waits would overflow a time point, and are as good as endless.
constexpr absl::Duration kLongestWait = absl::Hours(24 * 365 * 50);

Steady::time_point Deadline(absl::Duration delay) {
  return Steady::now() + absl::ToChronoNanoseconds(std::min(delay, kLongestWait));
}

// Shared with the thread, since a callback may drop the last reference to the clock.
struct Timers {
  std::mutex mutex;
  std::condition_variable changed;
  std::multimap<Steady::time_point, std::function<void()>> due;
  bool stopped = false;

  void Run() {
    std::unique_lock lock(mutex);
    while (!stopped) {
      if (due.empty()) {
        changed.wait(lock);
      } else if (const Steady::time_point next = due.begin()->first; next > Steady::now()) {
        changed.wait_until(lock, next);
      } else {
        auto timer = due.extract(due.begin());
        lock.unlock();
        std::exchange(timer.mapped(), nullptr)();
        lock.lock();
      }
    }
  }
};

class SystemClock final : public Clock {
 public:
  ~SystemClock() override {
    {
      const std::lock_guard lock(timers_->mutex);
      timers_->stopped = true;
    }
    timers_->changed.notify_one();
    if (thread_.get_id() == std::this_thread::get_id()) thread_.detach();
    if (thread_.joinable()) thread_.join();
  }

  absl::Duration Now() override { return absl::FromChrono(Steady::now().time_since_epoch()); }
  absl::Time WallTime() override { return absl::FromChrono(std::chrono::system_clock::now()); }

  void After(absl::Duration delay, std::function<void()> callback) override {
    const std::lock_guard lock(timers_->mutex);
    if (!thread_.joinable()) thread_ = std::thread([timers = timers_] { timers->Run(); });
    const auto timer = timers_->due.emplace(Deadline(delay), std::move(callback));
    if (timer == timers_->due.begin()) timers_->changed.notify_one();
  }

  bool Await(std::unique_lock<std::mutex>& lock, std::condition_variable& changed,
             absl::Duration timeout, absl::FunctionRef<bool()> ready) override {
    if (timeout <= absl::ZeroDuration()) return ready();
    return changed.wait_until(lock, Deadline(timeout), ready);
  }

  void Spawn(std::function<void()> body) override { std::thread(std::move(body)).detach(); }

 private:
  std::shared_ptr<Timers> timers_ = std::make_shared<Timers>();
  std::thread thread_;
};

}  // namespace

std::shared_ptr<Clock> NewSystemClock() { return std::make_shared<SystemClock>(); }

}  // namespace shardwise::rpc
