#include "cc/rpc/simulation.h"

#include <cstdio>
#include <cstdlib>
#include <utility>
#include <vector>

namespace shardwise::rpc {
namespace {

// Heartbeats keep timers coming for ever, so this is how a hang shows.
constexpr absl::Duration kEndOfTime = absl::Hours(2);

}  // namespace

Simulation::~Simulation() { JoinAll(); }

void Simulation::After(absl::Duration delay, std::function<void()> callback) {
  timers_.emplace(now_ + delay, std::move(callback));
}

bool Simulation::Await(std::unique_lock<std::mutex>& lock, std::condition_variable& /*changed*/,
                       absl::Duration timeout, absl::FunctionRef<bool()> ready) {
  if (ready() || timeout <= absl::ZeroDuration()) return ready();
  const absl::Duration deadline = now_ + timeout;
  if (deadline < kEndOfTime) After(timeout, [] {});
  lock.unlock();
  Park([&, mutex = lock.mutex()] {
    const std::lock_guard held(*mutex);
    return now_ >= deadline || ready();
  });
  lock.lock();
  return ready();
}

void Simulation::Spawn(std::function<void()> body) {
  auto waiter = std::make_unique<Waiter>();
  waiter->ready = [] { return true; };
  std::list<Waiter*> added = {waiter.get()};  // If memory runs out, nothing has changed.
  threads_.emplace_back([this, waiter = std::move(waiter), body = std::move(body)]() mutable {
    AwaitTurn(*waiter);
    std::exchange(body, nullptr)();
    --running_threads_;
    PassTurn();
  });
  waiters_.splice(waiters_.end(), added);
  ++running_threads_;
}

void Simulation::JoinAll() {
  if (running_threads_ > 0) Park([&] { return running_threads_ == 0; });
  for (std::thread& thread : std::exchange(threads_, {})) thread.join();
}

void Simulation::Park(std::function<bool()> ready) {
  Waiter self;
  self.ready = std::move(ready);
  waiters_.push_back(&self);
  PassTurn();
  AwaitTurn(self);
}

void Simulation::PassTurn() {
  std::vector<Waiter*> ready;
  while (true) {
    for (Waiter* waiter : waiters_) {
      if (waiter->ready()) ready.push_back(waiter);
    }
    if (!ready.empty()) break;
    if (timers_.empty() || now_ > kEndOfTime) {
      (void)std::fputs("The simulation hangs: every thread waits for ever.\n", stderr);
      std::abort();
    }
    auto timer = timers_.extract(timers_.begin());
    now_ = timer.key();
    timer.mapped()();
  }
  Waiter* next = ready[random_() % ready.size()];
  waiters_.remove(next);
  const std::lock_guard lock(turn_mutex_);
  next->has_turn = true;
  next->woken.notify_one();
}

void Simulation::AwaitTurn(Waiter& waiter) {
  std::unique_lock lock(turn_mutex_);
  waiter.woken.wait(lock, [&] { return waiter.has_turn; });
}

void Sleep(Clock& clock, absl::Duration duration) {
  std::mutex mutex;
  std::condition_variable never;
  std::unique_lock lock(mutex);
  clock.Await(lock, never, duration, [] { return false; });
}

}  // namespace shardwise::rpc
