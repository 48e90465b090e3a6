// A whole cluster in this process, whose members can be killed, frozen and restarted.

#ifndef SHARDWISE_TESTS_SIMULATION_WORLD_H_
#define SHARDWISE_TESTS_SIMULATION_WORLD_H_

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "cc/base/testing.h"
#include "cc/coordinator/coordinator.h"
#include "cc/rpc/network.h"
#include "cc/rpc/simulation.h"
#include "cc/server/server.h"

namespace shardwise {

struct WorldOptions {
  int workers = 2;
  int servers = 2;
  uint64_t seed = 1;
  CoordinatorOptions coordinator = {};
  bool real_time = false;  // Free-running threads and the system clock, in place of a Simulation.
  int64_t server_memory = 0;                     // Of each worker and server.
  std::optional<absl::Duration> max_delay = {};  // Of a message.
  // May stand between a member and the network.
  std::function<std::shared_ptr<rpc::Transport>(const std::string& name,
                                                std::shared_ptr<rpc::Transport>)>
      wrap_transport = nullptr;
  bool has_coordinator = true;  // If not, the test starts its own.
};

// In real time, only the thread that made it may change its members.
class World {
 public:
  explicit World(WorldOptions options = {});
  ~World();

  ClusterCoordinator* operator->() const { return coordinator_.get(); }
  const std::shared_ptr<ClusterCoordinator>& coordinator() const { return coordinator_; }
  const std::shared_ptr<rpc::Cluster>& cluster() const { return cluster_; }
  const std::shared_ptr<rpc::Clock>& clock() const { return clock_; }
  rpc::Network& network() { return network_; }

  // Members are named "worker:0", "ps:1" and so on. Each start is at a new address.
  void Start(const std::string& name);
  void Kill(const std::string& name);
  void Restart(const std::string& name);
  void Freeze(const std::string& name, bool frozen);
  // Loses the next message from one to the other, and its stream. Replaces the network's judge.
  void BreakNextMessage(const std::string& from, const std::string& to);
  Server& server(const std::string& name) { return *members_.at(name); }

  // Another coordinator of today's members, on a host of its own. By default it has this clock.
  std::shared_ptr<ClusterCoordinator> NewCoordinator(const std::string& host,
                                                     std::shared_ptr<rpc::Clock> clock = nullptr);

  void Sleep(absl::Duration duration) { rpc::Sleep(*clock_, duration); }

  // Registers `body` under a new name, and returns it.
  static std::shared_ptr<Function> Define(Function::Body body);

  // These end the test if they fail.
  std::shared_ptr<RemoteValue> Schedule(const std::shared_ptr<Function>& function,
                                        std::vector<Value> args = {},
                                        const ScheduleOptions& options = {});
  std::shared_ptr<AbstractVariable> Zeros(const Shape& shape, const PlacementOptions& options = {});
  std::shared_ptr<Iterator> Iterate(const Dataset& dataset, const PerWorkerDatasetOptions& options);

  // An entry of the coordinator's status, or of a member's.
  int64_t Counter(const std::string& key) const;
  int64_t Counter(const std::string& member, const std::string& key);

 private:
  const WorldOptions options_;
  std::shared_ptr<rpc::Simulation> simulation_;
  std::shared_ptr<rpc::Clock> clock_;
  rpc::Network network_;
  std::shared_ptr<rpc::Cluster> cluster_;
  std::map<std::string, std::shared_ptr<Server>> members_;
  std::vector<std::shared_ptr<Server>> started_;
  std::vector<std::thread> threads_;
  std::shared_ptr<ClusterCoordinator> coordinator_;
};

inline Tensor Scalar(int64_t value) { return MakeTensor<int64_t>({}, {value}); }

// `delta` has the variable's shape, or is one int64 for every element.
inline absl::Status Add(const Scope& scope, const Value& variable, const Tensor& delta) {
  AbstractVariable& target = *variable.object<AbstractVariable>();
  if (delta.shape() == target.shape()) return target.Write(scope, {OpCode::kAssignAdd, {}, delta});
  const std::vector<int64_t> deltas(NumElements(target.shape()), *delta.as<int64_t>());
  return target.Write(scope, {OpCode::kAssignAdd, {}, MakeTensor(target.shape(), deltas)});
}

// Returns its argument.
inline std::shared_ptr<Function> Echo() {
  return World::Define([](const Scope&, const Value& args) { return args.items()[0]; });
}

// Adds 1 to its argument, a variable.
inline std::shared_ptr<Function> Increment() {
  return World::Define([](const Scope& scope, const Value& args) -> absl::StatusOr<Value> {
    SW_RETURN_IF_ERROR(Add(scope, args.items()[0], Scalar(1)));
    return Value();
  });
}

inline std::vector<int64_t> Read(const std::shared_ptr<AbstractVariable>& variable) {
  return ValuesOf<int64_t>(variable->Read(Scope()).value());
}

inline std::string WorkerOf(const Scope& scope) {
  return DescribeCurrentTask(scope).Find("worker")->data();
}

// The result, or the error.
inline absl::StatusOr<Value> Result(const std::shared_ptr<RemoteValue>& remote) {
  SW_ASSIGN_OR_RETURN(const std::optional<Value> value, remote->Get());
  return value.value_or(Value());
}

}  // namespace shardwise

#endif  // SHARDWISE_TESTS_SIMULATION_WORLD_H_
