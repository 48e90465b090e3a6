#include "tests/simulation/job_run.h"

#include <algorithm>
#include <deque>
#include <utility>

#include "absl/strings/match.h"
#include "cc/exchange/exchange.h"

namespace shardwise {
namespace {

using Fate = rpc::Network::Fate;
using Numbers = std::vector<int64_t>;

constexpr char kFolder[] = "mem://bucket/job";
constexpr int kWorkers = 2;
constexpr absl::Duration kHeartbeatTimeout = absl::Milliseconds(500);
constexpr int64_t kPadding =
    64;  // Rows that no step touches, so that checkpoints can be increments.

enum StateItem : uint8_t { kCounts, kMirror, kPushes, kChurn };

// Every third of the iterator's elements writes nothing.
bool Writes(int64_t index, int64_t elements) { return index < elements || index % 3 != 0; }

absl::Status CountRow(const Scope& scope, absl::Span<const Value> state, int64_t index) {
  const Tensor row = MakeTensor<int64_t>({1}, {index});
  for (const StateItem item : {kCounts, kMirror}) {
    SW_RETURN_IF_ERROR(state[item].object<AbstractVariable>()->Write(
        scope, {OpCode::kScatterAdd, row, MakeTensor<int64_t>({1}, {1})}));
  }
  // With gradients of 1, Adagrad's accumulator counts pushes. The other table admits and evicts, so
  // its copies differ if they see two commits in different orders.
  std::vector<Lookup> lookups(2);
  lookups[0].table = state[kPushes].object<Table>();
  lookups[0].keys = row;
  lookups[1].table = state[kChurn].object<Table>();
  lookups[1].keys = MakeTensor<int64_t>({1}, {index % 5});
  SW_ASSIGN_OR_RETURN(const auto pulled, Pulled::Create(scope, lookups));
  return pulled->Push(scope, {MakeTensor<float>({1, 1}, {1}),
                              MakeTensor<float>({1, 1}, {static_cast<float>(index)})});
}

// Takes an element of the map, and the state.
const std::shared_ptr<Function>& MapStep() {
  static const auto step =
      World::Define([](const Scope& scope, const Value& args) -> absl::StatusOr<Value> {
        SW_RETURN_IF_ERROR(
            CountRow(scope, args.items()[1].items(), *args.items()[0].tensor().as<int64_t>()));
        return Value();
      });
  return step;
}

// Takes the iterator, the state and the map's length. Gives its element, or -1 at the end.
const std::shared_ptr<Function>& IteratorStep() {
  static const auto step =
      World::Define([](const Scope& scope, const Value& args) -> absl::StatusOr<Value> {
        const absl::StatusOr<Value> element = args.items()[0].object<Iterator>()->Next(scope);
        if (absl::IsOutOfRange(element.status())) return Value::Int(-1);
        SW_RETURN_IF_ERROR(element.status());
        const int64_t index = *element->tensor().as<int64_t>();
        if (Writes(index, args.items()[2].int_value())) {
          SW_RETURN_IF_ERROR(CountRow(scope, args.items()[1].items(), index));
        }
        return Value::Int(index);
      });
  return step;
}

absl::StatusOr<Numbers> ReadCounts(const Value& variable) {
  SW_ASSIGN_OR_RETURN(const Tensor counts, variable.object<AbstractVariable>()->Read(Scope()));
  return ValuesOf<int64_t>(counts);
}

// The counts, once it has been checked that all of the state agrees with them.
absl::StatusOr<Numbers> AgreedCounts(ClusterCoordinator& coordinator, const Value& state) {
  SW_ASSIGN_OR_RETURN(const Numbers counts, ReadCounts(state.items()[kCounts]));
  SW_ASSIGN_OR_RETURN(const Numbers mirror, ReadCounts(state.items()[kMirror]));
  Table& table = *state.items()[kPushes].object<Table>();
  SW_ASSIGN_OR_RETURN(const auto exported, table.Export(Scope()));
  SW_ASSIGN_OR_RETURN(const Value slots, table.Slots(Scope()));
  const absl::Status equal = coordinator.CheckCopies().status();
  EXPECT_FALSE(absl::IsDataLoss(equal)) << equal;
  SW_RETURN_IF_ERROR(equal);
  // One that has been displaced may have read before and after its successor's commits.
  SW_RETURN_IF_ERROR(coordinator.Checkpoint().status());
  Numbers pushes(counts.size());
  const Numbers keys = ValuesOf<int64_t>(exported.first);
  const std::vector<float> sums = ValuesOf<float>(slots.items()[0].tensor());
  for (size_t i = 0; i < keys.size(); ++i) pushes[keys[i]] = static_cast<int64_t>(sums[i]);
  EXPECT_EQ(mirror, counts);
  EXPECT_EQ(pushes, counts);
  EXPECT_LE(*std::max_element(counts.begin(), counts.end()), 1);
  return counts;
}

Numbers FinalCounts(int64_t elements) {
  Numbers counts(2 * elements + kPadding);
  for (int64_t index = 0; index < 2 * elements; ++index)
    counts[index] = Writes(index, elements) ? 1 : 0;
  return counts;
}

}  // namespace

// One run of the program. It is also its own clock, which stands still while it is frozen, and
// which tells the store whose thread is calling.
class JobRun::Program final : public rpc::Clock {
 public:
  Program(World& world, std::string name)
      : host(std::move(name)),
        cluster(std::make_shared<rpc::Cluster>(world.network().TransportOf(host))),
        clock_(*world.clock()) {
    world.cluster()->Watch([this](const std::vector<rpc::Member>& members) {
      for (const rpc::Member& member : members) cluster->Set(member);
    });
  }

  absl::Duration Now() override { return clock_.Now(); }
  absl::Time WallTime() override { return clock_.WallTime(); }
  void After(absl::Duration delay, std::function<void()> callback) override {
    clock_.After(delay, [this, callback = std::move(callback)] {
      frozen ? After(absl::Milliseconds(20), callback) : callback();
    });
  }
  bool Await(std::unique_lock<std::mutex>& lock, std::condition_variable& changed,
             absl::Duration timeout, absl::FunctionRef<bool()> ready) override {
    return clock_.Await(lock, changed, timeout, ready);
  }
  void Spawn(std::function<void()> body) override {
    clock_.Spawn([this, body = std::move(body)] {
      of_this_thread = this;
      body();
    });
  }

  static thread_local Program* of_this_thread;

  const std::string host;
  const std::shared_ptr<rpc::Cluster> cluster;
  std::weak_ptr<ClusterCoordinator> coordinator;
  bool frozen = false;
  bool dead = false;

 private:
  rpc::Clock& clock_;
};

thread_local JobRun::Program* JobRun::Program::of_this_thread = nullptr;

JobRun::JobRun(JobRunOptions options) : options_(options), random_(options.seed) {
  WorldOptions world{kWorkers, options.servers, options.seed};
  world.has_coordinator = false;
  world_ = std::make_unique<World>(world);
  world_->network().SetJudge([this](int64_t message, const std::string& from,
                                    const std::string& to) { return Judge(message, from, to); });
  bucket_.SetHook([this](absl::string_view operation, const std::string& /*path*/) {
    return OnStoreOperation(operation);
  });
}

JobRun::~JobRun() { world_ = nullptr; }

void JobRun::AtRandom(int count) {
  at_random_ = true;
  // Some come in quick succession, so that they meet the refills and takeovers of those before.
  for (int64_t message = 0; count > 0; --count) {
    message += 1 + static_cast<int64_t>(random_() % (random_() % 2 == 0 ? 30 : 300));
    At(message, static_cast<JobFault>(random_() % kJobFaults));
  }
}

absl::Duration JobRun::AWhile() {
  // On either side of the timeouts.
  return absl::Microseconds(random_() % (random_() % 2 == 0 ? 20'000 : 3'000'000));
}

absl::Status JobRun::OnStoreOperation(absl::string_view operation) {
  const Program* const caller = Program::of_this_thread;
  if (finished_ && caller == nullptr) return absl::OkStatus();
  if (operation == "list" || operation == "finish" || operation == "finished") {
    world_->Sleep(absl::Microseconds(random_() % 3000));
  }
  while (caller != nullptr && caller->frozen) world_->Sleep(absl::Milliseconds(20));
  if (caller != nullptr && caller->dead)
    return absl::UnavailableError("this process has been killed");
  const bool fails =
      options_.store_failures > 0 && !planned_.empty() && random_() % options_.store_failures == 0;
  return fails ? absl::UnavailableError("the store has failed") : absl::OkStatus();
}

Fate JobRun::Judge(int64_t message, const std::string& from, const std::string& to) {
  const auto planned = planned_.extract(message);
  if (planned.empty() || (at_random_ && options_.keeps_a_copy && !IsSafe(planned.mapped()))) {
    return Fate::kDeliver;
  }
  return Cause(planned.mapped(), from, to);
}

// A server may fail only while each shard has all its copies on servers that are well. So may a
// stream, since its server may be taken out for that.
bool JobRun::IsSafe(JobFault fault) {
  if (fault == JobFault::kKillEverything) return false;
  if (fault < JobFault::kKillServer || fault == JobFault::kKillWorker ||
      fault == JobFault::kFreezeWorker) {
    return true;
  }
  const std::shared_ptr<ClusterCoordinator> coordinator = programs_.back().coordinator.lock();
  if (coordinator == nullptr || programs_.back().frozen || programs_.back().dead ||
      !ailing_.empty())
    return false;
  return coordinator->Status().Find("missing_copies")->int_value() == 0;
}

std::string JobRun::Victim(const char* role, int count, const std::string& from,
                           const std::string& to) {
  for (const std::string& end : {to, from}) {
    if (absl::StartsWith(end, role) && !at_random_) return end.substr(0, end.find('#'));
  }
  return absl::StrCat(role, random_() % count);
}

void JobRun::FreezeAWhile(const std::string& member) {
  const std::string host = world_->server(member).address();
  world_->network().Freeze(host, true);
  world_->clock()->After(AWhile(), [this, host, member] {
    world_->network().Freeze(host, false);
    Recover(member);
  });
}

void JobRun::RestartOnceStopped(const std::string& member, Server& server) {
  if (finished_) return;
  if (!server.stopped()) {
    return world_->clock()->After(absl::Milliseconds(5),
                                  [this, member, &server] { RestartOnceStopped(member, server); });
  }
  world_->network().Kill(server.address());
  world_->clock()->After(AWhile(), [this, member, &server] {
    if (!finished_ && &world_->server(member) == &server) world_->Start(member);
    Recover(member);
  });
}

// The coordinator is given time to notice, and to record, whatever has happened.
void JobRun::Recover(const std::string& cause) {
  world_->clock()->After(2 * kHeartbeatTimeout,
                         [this, cause] { ailing_.erase(ailing_.find(cause)); });
}

Fate JobRun::Cause(JobFault fault, const std::string& from, const std::string& to) {
  rpc::Network& network = world_->network();
  Program& program = programs_.back();
  const auto kill = [&](const std::string& member) {
    ailing_.insert(member);
    world_->Kill(member);
    RestartOnceStopped(member, world_->server(member));
  };
  if (fault <= JobFault::kStartAnother || fault == JobFault::kKillEverything) needs_program_ = true;
  switch (fault) {
    case JobFault::kKillEverything:
      for (int i = 0; i < options_.servers; ++i) kill(absl::StrCat("ps:", i));
      for (int i = 0; i < kWorkers; ++i) kill(absl::StrCat("worker:", i));
      [[fallthrough]];
    case JobFault::kKillCoordinator:
      program.dead = true;
      network.Kill(program.host);
      program.cluster->End();
      break;
    case JobFault::kFreezeCoordinator:
      program.frozen = true;
      [[fallthrough]];
    case JobFault::kCutOffCoordinator:
      network.Freeze(program.host, true);
      world_->clock()->After(AWhile(), [&] {
        program.frozen = false;
        network.Freeze(program.host, false);
      });
      break;
    case JobFault::kStartAnother:
      break;
    case JobFault::kKillServer:
      kill(Victim("ps:", options_.servers, from, to));
      break;
    case JobFault::kKillWorker:
      kill(Victim("worker:", kWorkers, from, to));
      break;
    case JobFault::kFreezeServer:
      FreezeAWhile(*ailing_.insert(Victim("ps:", options_.servers, from, to)));
      break;
    case JobFault::kFreezeWorker:
      FreezeAWhile(*ailing_.insert(Victim("worker:", kWorkers, from, to)));
      break;
    case JobFault::kDrainServer: {
      const std::string member = *ailing_.insert(Victim("ps:", options_.servers, from, to));
      world_->server(member).Drain();
      RestartOnceStopped(member, world_->server(member));
      break;
    }
    default:
      Recover(*ailing_.insert("a stream"));
      if (fault == JobFault::kSwallowStream) return Fate::kSwallow;
      return fault == JobFault::kBreakStream ? Fate::kBreak : Fate::kLastWord;
  }
  return Fate::kDeliver;
}

absl::Status JobRun::RunProgram(Program& program) {
  const int64_t elements = options_.elements;
  const std::set<int64_t> acknowledged_before = acknowledged_;
  CoordinatorOptions options;
  options.job = kFolder;
  options.replicas = options_.replicas;
  options.checkpoint_every = absl::Milliseconds(at_random_ ? 40 : 5000);
  options.keep_checkpoints = 2;
  options.heartbeat_timeout = kHeartbeatTimeout;
  options.absence_timeout = absl::Seconds(10);
  options.max_tries = 100;
  options.keep_warnings = true;
  SW_ASSIGN_OR_RETURN(
      const auto coordinator,
      ClusterCoordinator::Create(program.cluster, options, {std::shared_ptr<void>(), &program}));
  program.coordinator = coordinator;
  ++resumed_[static_cast<int>(coordinator->resumed())];

  std::vector<Value> items;
  const Shape shape = {2 * elements + kPadding};
  for (const auto& [name, shards] : {std::pair("counts", 2), std::pair("mirror", 0)}) {
    SW_ASSIGN_OR_RETURN(auto variable, coordinator->CreateVariable(Scope(), DType::kInt64, shape,
                                                                   {}, {shards, "", name}));
    items.emplace_back(std::move(variable));
  }
  TableOptions table{"pushes", DType::kFloat32, 1, *Optimizer::Adagrad(1), RowRecipe()};
  SW_ASSIGN_OR_RETURN(auto pushes, coordinator->CreateTable(table, 2));
  table.name = "churn";
  table.min_count = 2;
  table.ttl = 4;
  SW_ASSIGN_OR_RETURN(auto churn, coordinator->CreateTable(table, 1));
  items.insert(items.end(), {Value(std::move(pushes)), Value(std::move(churn))});
  const Value state = Value::Tuple(std::move(items));
  SW_ASSIGN_OR_RETURN(
      const auto bonus,
      coordinator->CreateVariable(Scope(), DType::kInt64, {2},
                                  Initializer::Constant(Value::Int(10)), {2, "", "bonus"}));

  if (coordinator->resumed() != Resumed::kNo) {
    SW_ASSIGN_OR_RETURN(const Numbers counts, AgreedCounts(*coordinator, state));
    for (const int64_t index : acknowledged_before) {
      if (options_.keeps_a_copy && Writes(index, elements)) {
        EXPECT_EQ(counts[index], 1) << "step " << index << " was lost";
      }
    }
  }

  const auto add_bonus = Function::Create(
      [&](const Scope& scope, const Value&) -> absl::StatusOr<Value> {
        SW_RETURN_IF_ERROR(Add(scope, Value(bonus), Scalar(1)));
        return Value();
      },
      "add the bonus");
  SW_RETURN_IF_ERROR(coordinator->Once(Scope(), "add the bonus", *add_bonus).status());

  SW_ASSIGN_OR_RETURN(const auto first, PerWorkerValues::FromDataset(
                                            coordinator, *Dataset::Range(0, elements), {true}));
  ScheduleOptions named;
  named.discard_results = true;
  named.name = "map";
  SW_RETURN_IF_ERROR(coordinator->Map(MapStep(), *first, Value::Tuple({state}), named).status());
  SW_RETURN_IF_ERROR(coordinator->Checkpoint().status());  // While those steps run.

  SW_ASSIGN_OR_RETURN(
      const auto second,
      PerWorkerValues::FromDataset(coordinator, *Dataset::Range(elements, 2 * elements), {true}));
  SW_ASSIGN_OR_RETURN(const auto iterator, second->Iterate(Scope(), "iterator"));
  std::deque<std::shared_ptr<RemoteValue>> steps;
  for (bool ended = false; !ended || !steps.empty(); steps.pop_front()) {
    while (!ended && steps.size() < 3) {
      SW_ASSIGN_OR_RETURN(
          steps.emplace_back(),
          coordinator->Schedule(IteratorStep(),
                                Value::Tuple({Value(iterator), state, Value::Int(elements)})));
    }
    SW_ASSIGN_OR_RETURN(const Value index, Result(steps.front()));
    ended |= index.int_value() < 0;
    if (index.int_value() >= 0 && !acknowledged_.insert(index.int_value()).second &&
        options_.keeps_a_copy) {
      ADD_FAILURE() << "step " << index.int_value() << " has committed twice";
    }
  }
  SW_RETURN_IF_ERROR(coordinator->Join().status());

  SW_ASSIGN_OR_RETURN(const Numbers counts, AgreedCounts(*coordinator, state));
  SW_ASSIGN_OR_RETURN(const Numbers bonuses, ReadCounts(Value(bonus)));
  EXPECT_EQ(counts, FinalCounts(elements));
  EXPECT_EQ(bonuses, Numbers({11, 11}));
  refills_ += coordinator->Status().Find("refilled_copies")->int_value();
  return coordinator->Close();
}

void JobRun::Finish() {
  const auto is_done = [&] {
    return (finished_ && running_ == 0) || (needs_program_ && !finished_);
  };
  std::mutex mutex;
  std::condition_variable unused;
  for (std::unique_lock lock(mutex); !finished_ || running_ > 0;) {
    if (std::exchange(needs_program_, false) && !finished_) {
      Program& program =
          programs_.emplace_back(*world_, absl::StrCat("coordinator#", programs_.size()));
      ++running_;
      program.Spawn([this, &program] {
        const absl::Status ended = RunProgram(program);
        const bool is_newest = &program == &programs_.back() && !needs_program_;
        EXPECT_TRUE(ended.ok() || absl::IsUnavailable(ended) || absl::IsAborted(ended) ||
                    absl::IsCancelled(ended) || program.dead)
            << ended;
        // Only a fault of the coordinator or the store may stop a program that keeps its copies.
        EXPECT_TRUE(ended.ok() || !is_newest || !options_.keeps_a_copy || programs_.size() > 1 ||
                    options_.store_failures > 0)
            << ended;
        finished_ |= (ended.ok() && is_newest) || testing::Test::HasFailure();
        if (is_newest && !finished_) world_->Sleep(absl::Milliseconds(10));
        needs_program_ |= &program == &programs_.back();
        --running_;
      });
    }
    world_->clock()->Await(lock, unused, absl::InfiniteDuration(), is_done);
    if (finished_) world_->network().SetJudge(nullptr);
  }
  if (!testing::Test::HasFailure()) ExpectFinalCheckpoint();
}

void JobRun::ExpectFinalCheckpoint() const {
  SW_ASSERT_OK_AND_ASSIGN(const Checkpoint checkpoint, OpenCheckpoint(kFolder));
  for (const char* name : {"counts", "mirror"}) {
    SW_ASSERT_OK_AND_ASSIGN(const Tensor counts, checkpoint.Read(name));
    EXPECT_EQ(ValuesOf<int64_t>(counts), FinalCounts(options_.elements));
  }
}

}  // namespace shardwise
