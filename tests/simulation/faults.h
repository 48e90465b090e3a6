// Faults for a simulated cluster: at each message in turn, or at random.

#ifndef SHARDWISE_TESTS_SIMULATION_FAULTS_H_
#define SHARDWISE_TESTS_SIMULATION_FAULTS_H_

#include <random>
#include <string>

#include "tests/simulation/world.h"

namespace shardwise {

using Fate = rpc::Network::Fate;
using Fault = std::function<Fate(World&, const std::string& from)>;

// Calls `run` in a new world for each message that it sends, with `fail` deciding that one's fate.
inline void FailEachMessage(const Fault& fail, const std::function<void(World&)>& run) {
  int64_t retries = 0;
  bool reached = true;
  for (int64_t target = 0; reached; ++target) {
    SCOPED_TRACE(absl::StrCat("message ", target));
    reached = false;
    World world;
    world.network().SetJudge([&](int64_t number, const std::string& from, const std::string&) {
      reached |= number == target;
      return number == target ? fail(world, from) : Fate::kDeliver;
    });
    run(world);
    retries += world.Counter("retries");
    if (testing::Test::HasFailure()) return;
  }
  EXPECT_GT(retries, 0);
}

inline Fate RestartAWorker(World& world, const std::string& from) {
  world.Restart(absl::StartsWith(from, "worker:1") ? "worker:1" : "worker:0");
  return Fate::kDeliver;
}

// Loses messages, and kills, freezes, thaws, adds and removes workers, until the work is done.
inline void Torment(World& world, uint64_t seed, absl::Duration pace, absl::Duration freeze) {
  world.network().SetJudge([random = std::make_shared<std::mt19937_64>(seed)](
                               int64_t, const std::string& from, const std::string& to) {
    const uint64_t roll = (*random)() % 300;
    const Fate fate = roll < 3 ? static_cast<Fate>(roll + 1) : Fate::kDeliver;
    // A server that is silent twice running is rightly reported, so it is spared that.
    const bool a_workers = from[0] == 'w' || to[0] == 'w';
    return fate == Fate::kSwallow && !a_workers ? Fate::kBreak : fate;
  });
  std::mt19937_64 random(seed);
  for (int round = 0; round < 12; ++round) {
    SW_ASSERT_OK_AND_ASSIGN(const bool done, world->Join(pace * (random() % 20)));
    if (done) break;
    const std::string name = absl::StrCat("worker:", random() % 3);
    switch (random() % 4) {
      case 0:
        world.Freeze(name, true);
        world.Sleep(random() % 2 == 0 ? freeze : pace);
        world.Freeze(name, false);
        break;
      case 1:
        world.cluster()->Remove(name);
        world.Sleep(pace * 3);
        [[fallthrough]];
      default:
        world.Restart(name);
    }
  }
  world.network().SetJudge(nullptr);
}

inline WorldOptions Patient(uint64_t seed) {
  WorldOptions options{3, 2, seed};
  options.coordinator.max_tries = 100;
  return options;
}

}  // namespace shardwise

#endif  // SHARDWISE_TESTS_SIMULATION_FAULTS_H_
