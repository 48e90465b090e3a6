// Fails each allocation that a server or a worker makes for each message, in turn. Whatever is
// acknowledged was done on every server, and whatever is refused was done on none.

#include <functional>
#include <utility>

#include "cc/exchange/exchange.h"
#include "tests/c/memory/failing_new.h"
#include "tests/simulation/world.h"

// Protobuf loses a part's few bytes if an allocation fails while it copies that part.
// NOLINTNEXTLINE(bugprone-reserved-identifier, readability-identifier-naming): LeakSanitizer's.
extern "C" const char* __lsan_default_suppressions() { return "leak:Arena::CopyConstruct"; }

namespace shardwise {
namespace {

using Numbers = std::vector<int64_t>;

// While a member handles its message number `message`, `successes` allocations succeed and the next
// `failures` fail.
struct Shortage {
  int64_t message = 0;
  int64_t successes = 0;
  int64_t failures = 1;

  int64_t messages_seen = 0;
  bool struck = false;
};

// The network is not under test, so its allocations succeed. Sending may fail as a whole.
class SparedStream final : public rpc::Stream {
 public:
  explicit SparedStream(std::shared_ptr<rpc::Stream> stream) : stream_(std::move(stream)) {}

  void Send(rpc::Message message) override {
    operator delete(operator new(1));
    pause_failing_allocations(1);
    stream_->Send(std::move(message));
    pause_failing_allocations(0);
  }

  void Close(absl::Status reason) override {
    pause_failing_allocations(1);
    stream_->Close(std::move(reason));
    pause_failing_allocations(0);
  }

 private:
  const std::shared_ptr<rpc::Stream> stream_;
};

class StarvingTransport final : public rpc::Transport {
 public:
  StarvingTransport(std::shared_ptr<rpc::Transport> transport, Shortage& shortage)
      : transport_(std::move(transport)), shortage_(shortage) {}

  absl::StatusOr<std::unique_ptr<rpc::Listener>> Listen(const std::string& address,
                                                        Acceptor acceptor) override {
    return transport_->Listen(address, [this, acceptor](std::shared_ptr<rpc::Stream> stream) {
      return Starve(acceptor(std::make_shared<SparedStream>(stream)), [stream] { return stream; });
    });
  }

  std::shared_ptr<rpc::Stream> Connect(const std::string& address,
                                       rpc::Receiver receiver) override {
    const auto stream = std::make_shared<std::weak_ptr<rpc::Stream>>();
    const std::shared_ptr<rpc::Stream> connected = transport_->Connect(
        address, Starve(std::move(receiver), [stream] { return stream->lock(); }));
    *stream = connected;
    return std::make_shared<SparedStream>(connected);
  }

 private:
  // As over gRPC, a receiver that throws loses its stream.
  rpc::Receiver Starve(rpc::Receiver receiver,
                       const std::function<std::shared_ptr<rpc::Stream>()>& stream) {
    receiver.on_message = [this, stream, handle = receiver.on_message](rpc::Message message) {
      if (shortage_.messages_seen++ != shortage_.message) return handle(std::move(message));
      fail_allocations(shortage_.successes, shortage_.failures);
      const absl::Status handled =
          CatchAll([&] { return handle(std::move(message)), absl::OkStatus(); });
      shortage_.struck = stop_failing_allocations() != 0;
      if (const auto open = stream(); open != nullptr && !handled.ok()) open->Close(handled);
    };
    return receiver;
  }

  const std::shared_ptr<rpc::Transport> transport_;
  Shortage& shortage_;
};

// A program that sends every kind of request. Its table has two rows on each of two servers.
class Program {
 public:
  Program(const std::string& starving, Shortage& shortage) : world_(Options(starving, shortage)) {}

  void Run() {
    Change({0, 0, 0, 0}, [&] { return Create(); });
    Change({1, 1, 1, 1}, [&] { return Add(Scope(), Value(table_), Scalar(1)); });
    Change({11, 1, 1, 11}, [&] { return Call(StageReadAndStage(), Updates::kAtomic); });
    Change({11, 1, 1, 11}, [&] {
      const absl::Status failed = Call(StageAndFail(), Updates::kAtomic);
      return absl::IsInternal(failed) ? absl::OkStatus() : failed;
    });
    Change({11, 1, 1, 11}, [&] { return Restore(); });
    Change({7, 1, 1, 11}, [&] { return Call(AssignFirstRow(), Updates::kImmediate); });
    Change({7, 1, 1, 11}, [&] { return table_->Read(Scope()).status(); });
    PushOnce();
    table_ = nullptr;
    world_.Sleep(absl::Seconds(3));
  }

  void ExpectNothingLeft() {
    for (const char* counter : {"variables", "open_attempts", "memory_used"}) {
      EXPECT_EQ(world_.Counter("ps:0", counter), 0) << counter;
    }
  }

 private:
  static WorldOptions Options(const std::string& starving, Shortage& shortage) {
    WorldOptions options{1, 2};
    options.wrap_transport = [starving, &shortage](const std::string& name, auto transport) {
      if (name == starving) transport = std::make_shared<StarvingTransport>(transport, shortage);
      return transport;
    };
    return options;
  }

  // The step takes the table to `after`, or is refused and changes nothing. Memory is short only
  // once, so a second try must succeed.
  void Change(const Numbers& after, const std::function<absl::Status()>& step) {
    if (testing::Test::HasFailure()) return;
    if (const absl::Status refusal = step(); !refusal.ok()) {
      EXPECT_TRUE(absl::IsResourceExhausted(refusal)) << refusal;
      if (table_ != nullptr && !restoring_) {
        EXPECT_EQ(Contents(), contents_) << refusal;
      }
      SW_ASSERT_OK(step());
    }
    restoring_ = false;
    EXPECT_EQ(Contents(), contents_ = after);
  }

  // Tries again if it is refused, and so must have taken one step, on both shards.
  void PushOnce() {
    static const auto push = World::Define([](const Scope& scope,
                                              const Value& args) -> absl::StatusOr<Value> {
      const Lookup rows{args.items()[0].object<Table>(), nullptr, MakeTensor<int64_t>({2}, {0, 1})};
      SW_RETURN_IF_ERROR(Push(scope, {rows}, {MakeTensor<float>({2, 1}, {1, 1})}));
      return Value();
    });
    const auto twice = [](const auto& call) {
      auto result = call();
      return absl::IsResourceExhausted(result.status()) ? call() : result;
    };
    const TableOptions options{"t", DType::kFloat32, 1, *Optimizer::Sgd(1), RowRecipe()};
    SW_ASSERT_OK_AND_ASSIGN(const auto table, twice([&] { return world_->CreateTable(options); }));
    SW_ASSERT_OK(twice([&] { return world_.Schedule(push, {Value(table)}), world_->Join(); }));
    SW_ASSERT_OK_AND_ASSIGN(const auto exported, twice([&] { return table->Export(Scope()); }));
    EXPECT_EQ(ValuesOf<float>(exported.second), std::vector<float>({-1, -1}));
  }

  Numbers Contents() {
    absl::StatusOr<Tensor> contents = table_->Read(Scope());
    if (absl::IsResourceExhausted(contents.status())) contents = table_->Read(Scope());
    SW_EXPECT_OK(contents);
    return contents.ok() ? ValuesOf<int64_t>(*contents) : Numbers();
  }

  absl::Status Create() {
    SW_ASSIGN_OR_RETURN(table_, world_->CreateVariable(Scope(), DType::kInt64, {4}, {}, {2}));
    return absl::OkStatus();
  }

  absl::Status Call(const std::shared_ptr<Function>& function, Updates updates) {
    world_.Schedule(function, {Value(table_)}, {"", updates});
    return world_->Join().status();
  }

  // One that fails leaves the table unreadable until the next.
  absl::Status Restore() {
    static const std::string path = [&] {
      const std::string saved = testing::TempDir() + "/table";
      SW_EXPECT_OK(Save(Scope(), saved, Value(MakeTensor<int64_t>({4}, {11, 1, 1, 11}))));
      return saved;
    }();
    restoring_ = true;
    return world_->Restore(Scope(), path, Value(table_)).status();
  }

  static std::shared_ptr<Function> StageReadAndStage() {
    static const auto function =
        World::Define([](const Scope& scope, const Value& args) -> absl::StatusOr<Value> {
          AbstractVariable& table = *args.items()[0].object<AbstractVariable>();
          const Tensor ends = MakeTensor<int64_t>({2}, {0, 3});
          SW_RETURN_IF_ERROR(table.Write(scope, {OpCode::kScatterAdd, ends, Scalar(4)}));
          SW_ASSIGN_OR_RETURN(const Tensor fives, table.Read(scope, {OpCode::kSparseRead, ends}));
          SW_RETURN_IF_ERROR(table.Write(scope, {OpCode::kScatterAdd, ends, fives}));
          SW_RETURN_IF_ERROR(table.Write(scope, {OpCode::kScatterAdd, ends, Scalar(1)}));
          return Value();
        });
    return function;
  }

  static std::shared_ptr<Function> StageAndFail() {
    static const auto function =
        World::Define([](const Scope& scope, const Value& args) -> absl::StatusOr<Value> {
          SW_RETURN_IF_ERROR(Add(scope, args.items()[0], Scalar(100)));
          return absl::InternalError("on purpose");
        });
    return function;
  }

  static std::shared_ptr<Function> AssignFirstRow() {
    static const auto function =
        World::Define([](const Scope& scope, const Value& args) -> absl::StatusOr<Value> {
          SW_RETURN_IF_ERROR(args.items()[0].object<AbstractVariable>()->Write(
              scope, {OpCode::kScatterUpdate, MakeTensor<int64_t>({1}, {0}), Scalar(7)}));
          return Value();
        });
    return function;
  }

  World world_;
  std::shared_ptr<AbstractVariable> table_;
  Numbers contents_;
  bool restoring_ = false;
};

// Returns how many allocations it failed.
int64_t FailEachAllocation(const std::string& starving, int64_t failures) {
  int64_t runs = 0;
  for (Shortage next{0, 0, failures}; !testing::Test::HasFailure(); ++runs) {
    SCOPED_TRACE(absl::StrCat("message ", next.message, ", allocation ", next.successes));
    Shortage shortage = next;
    Program program(starving, shortage);
    program.Run();
    if (shortage.messages_seen <= shortage.message) break;
    shortage.message = -1;
    program.ExpectNothingLeft();
    next = shortage.struck ? Shortage{next.message, next.successes + 1, failures}
                           : Shortage{next.message + 1, 0, failures};
  }
  return runs;
}

constexpr int64_t kRestOfTheMessage = int64_t{1} << 40;

TEST(EachAllocation, OfAServerFailsOnce) { EXPECT_GT(FailEachAllocation("ps:0", 1), 300); }

TEST(EachAllocation, OfAServerFailsWithAllThatFollow) {
  EXPECT_GT(FailEachAllocation("ps:0", kRestOfTheMessage), 300);
}

TEST(EachAllocation, OfAWorkerFailsOnce) { EXPECT_GT(FailEachAllocation("worker:0", 1), 30); }

TEST(EachAllocation, OfAWorkerFailsWithAllThatFollow) {
  EXPECT_GT(FailEachAllocation("worker:0", kRestOfTheMessage), 30);
}

}  // namespace
}  // namespace shardwise
