// A job on a simulated cluster, whose program is started again until it has run to its end.
//
//   JobRun run({/*seed=*/1});
//   run.At(/*message=*/100, JobFault::kKillCoordinator);
//   run.Finish();  // Fails the test if an invariant is broken, and aborts if the job never ends.
//
// The program has a `once`, a named map, a named iterator and checkpoints. Its steps write to
// variables and tables on all servers, or to nothing. Each time that it starts it checks that every
// step has counted everywhere or nowhere, that none has counted twice, and that the copies are
// equal.

#ifndef SHARDWISE_TESTS_SIMULATION_JOB_RUN_H_
#define SHARDWISE_TESTS_SIMULATION_JOB_RUN_H_

#include <array>
#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <random>
#include <set>
#include <string>

#include "cc/fs/testing.h"
#include "tests/simulation/world.h"

namespace shardwise {

enum class JobFault : uint8_t {
  kKillCoordinator,
  kFreezeCoordinator,  // It is replaced, and wakes later.
  kCutOffCoordinator,  // It is replaced, but goes on using the job's folder, and comes back later.
  kStartAnother,       // While the first is running.
  kKillServer,
  kFreezeServer,
  kDrainServer,
  kKillWorker,
  kFreezeWorker,
  kBreakStream,
  kLoseReply,
  kSwallowStream,
  kKillEverything,
};
inline constexpr int kJobFaults = static_cast<int>(JobFault::kKillEverything) + 1;

struct JobRunOptions {
  uint64_t seed = 1;
  int replicas = 2;
  int servers = 3;
  int64_t elements = 6;  // Of the map, and of the iterator.
  // The faults never cost a shard its last current copy, so no step whose value was ready may be
  // lost.
  bool keeps_a_copy = true;
  int store_failures =
      0;  // One in this many of the store's operations fails, until the faults end.
};

class JobRun {
 public:
  explicit JobRun(JobRunOptions options);
  ~JobRun();

  // Causes the fault as that message arrives. It hits an end of the message, if one is of its kind.
  void At(int64_t message, JobFault fault) { planned_[message] = fault; }
  // Up to `count` of any kind, at random messages. With `keeps_a_copy`, it leaves out those that
  // might break that promise.
  void AtRandom(int count);
  void Finish();

  // Whether every planned fault has happened.
  bool reached_all() const { return planned_.empty(); }
  // How often the program has found the job on the servers, and in a checkpoint.
  int64_t takeovers() const { return resumed_[1]; }
  int64_t restores() const { return resumed_[2]; }
  int64_t refills() const { return refills_; }

 private:
  class Program;

  rpc::Network::Fate Judge(int64_t message, const std::string& from, const std::string& to);
  rpc::Network::Fate Cause(JobFault fault, const std::string& from, const std::string& to);
  std::string Victim(const char* role, int count, const std::string& from, const std::string& to);
  bool IsSafe(JobFault fault);
  void FreezeAWhile(const std::string& member);
  void RestartOnceStopped(const std::string& member, Server& server);
  void Recover(const std::string& cause);
  absl::Duration AWhile();
  absl::Status OnStoreOperation(absl::string_view operation);

  absl::Status RunProgram(Program& program);
  void ExpectFinalCheckpoint() const;

  const JobRunOptions options_;
  std::mt19937_64 random_;
  TestBucket bucket_;
  std::list<Program> programs_;
  std::unique_ptr<World> world_;
  std::map<int64_t, JobFault> planned_;
  bool at_random_ = false;
  std::multiset<std::string> ailing_;  // Members that are, or just were, frozen, draining or dead.
  int running_ = 0;                    // Programs.
  bool needs_program_ = true;
  bool finished_ = false;
  std::set<int64_t> acknowledged_;  // The iterator's elements whose steps' values were ready.
  std::array<int64_t, 3> resumed_{};
  int64_t refills_ = 0;
};

}  // namespace shardwise

#endif  // SHARDWISE_TESTS_SIMULATION_JOB_RUN_H_
