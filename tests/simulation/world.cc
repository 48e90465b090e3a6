#include "tests/simulation/world.h"

#include <utility>

#include "absl/strings/match.h"
#include "cc/base/thread_pool.h"

namespace shardwise {

World::World(WorldOptions options)
    : options_(options),
      simulation_(options.real_time ? nullptr : std::make_shared<rpc::Simulation>(options.seed)),
      clock_(options.real_time ? rpc::NewSystemClock() : simulation_),
      network_(clock_, options.seed,
               options.max_delay.value_or(absl::Microseconds(options.real_time ? 20 : 500))),
      cluster_(std::make_shared<rpc::Cluster>(network_.TransportOf("coordinator"))) {
  SetThreadCount(options.real_time ? 0 : 1);  // A simulation knows only its own threads.
  for (int i = 0; i < options.workers; ++i) Start(absl::StrCat("worker:", i));
  for (int i = 0; i < options.servers; ++i) Start(absl::StrCat("ps:", i));
  if (!options.has_coordinator) return;
  coordinator_ =
      ClusterCoordinator::Create(cluster_, std::move(options.coordinator), clock_).value();
}

World::~World() {
  network_.SetJudge(nullptr);
  if (coordinator_ != nullptr) {
    SW_EXPECT_OK(coordinator_->Close());
  }
  for (const auto& server : started_) server->Stop();
  if (simulation_ != nullptr) simulation_->JoinAll();
  for (std::thread& thread : threads_) thread.join();
}

void World::Start(const std::string& name) {
  const rpc::Role role =
      absl::StartsWith(name, "ps") ? rpc::Role::kParameterServer : rpc::Role::kWorker;
  const std::string host = absl::StrCat(name, "#", started_.size());
  std::shared_ptr<rpc::Transport> transport = network_.TransportOf(host);
  if (options_.wrap_transport) transport = options_.wrap_transport(name, transport);
  ServerOptions server_options{options_.server_memory};
  if (simulation_ != nullptr) server_options.max_threads = 0;
  const auto server = Server::Start(role, host, transport, server_options, clock_).value();
  members_[name] = started_.emplace_back(server);
  const auto run = [server = server.get()] { server->Run(absl::InfiniteDuration()); };
  if (role == rpc::Role::kWorker && simulation_ != nullptr) simulation_->Spawn(run);
  if (role == rpc::Role::kWorker && simulation_ == nullptr) threads_.emplace_back(run);
  cluster_->Set({role, name, host});
}

void World::Kill(const std::string& name) {
  network_.Kill(server(name).address());
  server(name).Stop();
}

void World::Restart(const std::string& name) {
  Kill(name);
  Start(name);
}

void World::Freeze(const std::string& name, bool frozen) {
  network_.Freeze(server(name).address(), frozen);
}

void World::BreakNextMessage(const std::string& from, const std::string& to) {
  const auto broken = std::make_shared<bool>(false);
  network_.SetJudge([=](int64_t, const std::string& sender, const std::string& receiver) {
    const bool breaks = absl::StartsWith(sender, from) && absl::StartsWith(receiver, to) &&
                        !std::exchange(*broken, true);
    return breaks ? rpc::Network::Fate::kBreak : rpc::Network::Fate::kDeliver;
  });
}

std::shared_ptr<ClusterCoordinator> World::NewCoordinator(const std::string& host,
                                                          std::shared_ptr<rpc::Clock> clock) {
  const auto cluster = std::make_shared<rpc::Cluster>(network_.TransportOf(host));
  for (const rpc::Member& member : cluster_->members()) cluster->Set(member);
  return ClusterCoordinator::Create(cluster, {}, clock != nullptr ? clock : clock_).value();
}

std::shared_ptr<Function> World::Define(Function::Body body) {
  static int defined = 0;
  const std::string name = absl::StrCat("function ", ++defined);
  std::shared_ptr<Function> function = Function::Create(std::move(body), name);
  SW_EXPECT_OK(RegisterFunction(name, function));
  return function;
}

std::shared_ptr<RemoteValue> World::Schedule(const std::shared_ptr<Function>& function,
                                             std::vector<Value> args,
                                             const ScheduleOptions& options) {
  return coordinator_->Schedule(function, Value::Tuple(std::move(args)), options).value();
}

std::shared_ptr<AbstractVariable> World::Zeros(const Shape& shape,
                                               const PlacementOptions& options) {
  return coordinator_->CreateVariable(Scope(), DType::kInt64, shape, {}, options).value();
}

std::shared_ptr<Iterator> World::Iterate(const Dataset& dataset,
                                         const PerWorkerDatasetOptions& options) {
  return PerWorkerValues::FromDataset(coordinator_, dataset, options)
      .value()
      ->Iterate(Scope())
      .value();
}

int64_t World::Counter(const std::string& key) const {
  return coordinator_->Status().Find(key)->int_value();
}

int64_t World::Counter(const std::string& member, const std::string& key) {
  const Value status = QueryStatus(*network_.TransportOf("observer"), server(member).address(),
                                   absl::Seconds(60), clock_)
                           .value();
  return status.Find(key)->int_value();
}

}  // namespace shardwise
