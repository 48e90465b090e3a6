// A clock for tests, under which time is free and runs repeat.
//
//   auto simulation = std::make_shared<Simulation>(seed);
//   simulation->Spawn([&] { worker->Run(absl::InfiniteDuration()); });
//   Sleep(*simulation, absl::Seconds(60));  // Returns at once, with all that minute's events done.

#ifndef SHARDWISE_CC_RPC_SIMULATION_H_
#define SHARDWISE_CC_RPC_SIMULATION_H_

#include <condition_variable>
#include <cstdint>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <random>
#include <thread>

#include "cc/rpc/clock.h"

namespace shardwise::rpc {

// Only one of its threads runs at a time: the one that made it, or one from Spawn. A thread that
// waits fires timers, in order, until some thread can go on; the seed picks which. So a run is a
// function of its seed.
class Simulation final : public Clock {
 public:
  explicit Simulation(uint64_t seed) : random_(seed) {}
  // Waits for the spawned threads to end.
  ~Simulation() override;

  absl::Duration Now() override { return now_; }
  absl::Time WallTime() override { return absl::UnixEpoch() + now_; }
  void After(absl::Duration delay, std::function<void()> callback) override;
  bool Await(std::unique_lock<std::mutex>& lock, std::condition_variable& changed,
             absl::Duration timeout, absl::FunctionRef<bool()> ready) override;

  void Spawn(std::function<void()> body) override;
  void JoinAll();

 private:
  struct Waiter {
    std::function<bool()> ready;
    std::condition_variable woken;
    bool has_turn = false;
  };

  void Park(std::function<bool()> ready);
  void PassTurn();
  void AwaitTurn(Waiter& waiter);

  std::mt19937_64 random_;
  absl::Duration now_ = absl::Seconds(1);
  std::multimap<absl::Duration, std::function<void()>> timers_;
  std::list<Waiter*> waiters_;
  std::list<std::thread> threads_;
  int running_threads_ = 0;
  std::mutex turn_mutex_;
};

// Waits on any clock.
void Sleep(Clock& clock, absl::Duration duration);

}  // namespace shardwise::rpc

#endif  // SHARDWISE_CC_RPC_SIMULATION_H_
