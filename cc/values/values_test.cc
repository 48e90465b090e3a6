// What Python cannot see: which storages an operation touches, batches, ranks and data races.

#include <thread>
#include <vector>

#include "cc/base/testing.h"
#include "cc/collective/mesh_group.h"
#include "cc/collective/thread_group.h"
#include "cc/device/backend.h"
#include "cc/device/host.h"
#include "cc/device/slice.h"
#include "cc/values/lazy_tracker.h"
#include "cc/values/sharded_variable.h"

namespace shardwise {
namespace {

using Ints = std::vector<int64_t>;

Tensor List(const Ints& values) {
  return MakeTensor<int64_t>({static_cast<int64_t>(values.size())}, values);
}

class CountingStorage final : public Storage {
 public:
  explicit CountingStorage(Tensor array)
      : Storage(array.dtype(), array.shape(), "counting"), array_(std::move(array)) {}

  OpResult Run(const Scope& /*scope*/, const Operation& operation) override {
    ++runs_;
    return ApplyOperation(array_, operation);
  }
  int TakeRuns() { return std::exchange(runs_, 0); }

 private:
  Tensor array_;
  int runs_ = 0;
};

TEST(ShardedVariable, TouchesOnlyTheShardsConcerned) {
  const Layout layout = *Layout::FromSpecs({"x"}, *Mesh::Create({{"x", 3}, {"copy", 2}}));
  std::vector<std::shared_ptr<CountingStorage>> storages;
  std::vector<std::shared_ptr<Variable>> components;
  for (int i = 0; i < 6; ++i) {
    storages.push_back(std::make_shared<CountingStorage>(List({0, 0})));
    components.push_back(Variable::FromStorage(storages.back()));
  }
  const auto table = *ShardedVariable::FromComponents(layout, DType::kInt64, {6}, components);
  const auto runs = [&](const Operation& operation) {
    table->Run(Scope(), operation).IgnoreError();
    Ints counts;
    for (const auto& storage : storages) counts.push_back(storage->TakeRuns());
    return counts;
  };
  EXPECT_EQ(runs({OpCode::kScatterAdd, List({5, 4}), List({1, 1})}), (Ints{0, 0, 0, 0, 1, 1}));
  EXPECT_EQ(runs({OpCode::kSparseRead, List({0, 5, 1})}), (Ints{1, 0, 0, 0, 1, 0}));
  EXPECT_EQ(runs({OpCode::kSliceRead, BoxIndices({2}, {2})}), (Ints{0, 0, 1, 0, 0, 0}));
  EXPECT_EQ(runs({OpCode::kScatterAdd, List({0, 6}), List({1, 1})}), Ints(6, 0));
}

// Runs `test` on four ranks, with a table of 4 zeros that has two copies on `ranks`.
void OnRanks(const std::vector<int>& ranks,
             const std::function<void(int, ShardedVariable&)>& test) {
  RunOnThreadGroup(4, [&](const std::shared_ptr<Group>& group) {
    const Mesh mesh = *MeshOnGroup(*Mesh::Create({{"copy", 2}, {"x", 2}}), group, ranks);
    SW_ASSERT_OK_AND_ASSIGN(const auto table,
                            ShardedVariable::Create(Scope(), *Layout::FromSpecs({"x"}, mesh),
                                                    DType::kInt64, {4}, Initializer()));
    test(group->rank(), *table);
  });
}

TEST(ShardedVariable, RanksWriteInOrderToEveryCopy) {
  for (const std::vector<int>& ranks : {std::vector<int>{}, {3, 1}}) {
    OnRanks(ranks, [](int rank, ShardedVariable& table) {
      const Operation write{OpCode::kScatterUpdate, List({0, rank}), List({-rank, 10 + rank}),
                            true};
      EXPECT_EQ(ValuesOf<int64_t>(*table.Read(Scope(), write)), (Ints{-3, 11, 12, 13}));
      const Operation read{OpCode::kSparseRead, List(Ints(rank, rank))};
      EXPECT_EQ(ValuesOf<int64_t>(*table.Read(Scope(), read)), Ints(rank, 10 + rank));
      for (size_t i = 0; i < table.components().size(); ++i) {
        const bool upper = table.layout().mesh().local_positions()[i] % 2 == 1;
        EXPECT_EQ(ValuesOf<int64_t>(*table.components()[i]->Read(Scope())),
                  (upper ? Ints{12, 13} : Ints{-3, 11}));
      }
    });
  }
}

TEST(ShardedVariable, AllRanksFailOrNone) {
  OnRanks({}, [](int rank, ShardedVariable& table) {
    SW_EXPECT_ERROR(table.Write(Scope(), {OpCode::kScatterAdd, List({rank + 1}), List({1})}),
                    kInvalidArgument, "index 4");
    const OpCode code = rank == 2 ? OpCode::kScatterSub : OpCode::kScatterAdd;
    SW_EXPECT_ERROR(table.Write(Scope(), {code, List({0}), List({1})}), kInvalidArgument,
                    "scatter_sub");
    EXPECT_EQ(ValuesOf<int64_t>(*table.Read(Scope())), Ints(4, 0));
  });
}

class CountingBackend final : public Backend {
 public:
  absl::StatusOr<std::vector<std::shared_ptr<Storage>>> Place(
      absl::Span<const Placement> placements) override {
    batches_.push_back(static_cast<int64_t>(placements.size()));
    return NewHostBackend()->Place(placements);
  }
  const Ints& batches() const { return batches_; }

 private:
  Ints batches_;
};

TEST(LazyVariableTracker, RacingThreadsSendOneBatch) {
  const auto backend = std::make_shared<CountingBackend>();
  SW_ASSERT_OK(RegisterBackend("COUNTING", backend));
  const VariableRequest request{DType::kInt64,       {1}, Initializer::Constant(Value::Int(5)),
                                "device:COUNTING:0", {},  std::make_shared<LazyVariableTracker>()};
  const std::vector<std::shared_ptr<Variable>> variables = {*Variable::Create(Scope(), request),
                                                            *Variable::Create(Scope(), request)};
  EXPECT_EQ(backend->batches(), Ints());
  std::vector<std::thread> threads(4);
  for (size_t i = 0; i < threads.size(); ++i) {
    threads[i] = std::thread([&, i] {
      SW_EXPECT_OK(variables[i % 2]->Write(Scope(), {OpCode::kAssignAdd, std::nullopt, List({1})}));
    });
  }
  for (std::thread& thread : threads) thread.join();
  EXPECT_EQ(backend->batches(), Ints{2});
  EXPECT_EQ(ValuesOf<int64_t>(*variables[1]->Read(Scope())), Ints{7});
}

TEST(HostStorage, NeverWritesToReadOnlyOrStridedMemory) {
  const Tensor memory = List({1, 2, 3, 4});
  const auto storage = *Place("CPU:0", ViewSlice(memory, {{3, -2, 2}}));
  EXPECT_EQ(ValuesOf<int64_t>(**storage->Run(Scope(), {OpCode::kSparseRead, List({1})})), Ints{2});
  const Operation add{OpCode::kAssignAdd, std::nullopt, List({1, 1}), true};
  EXPECT_EQ(ValuesOf<int64_t>(**storage->Run(Scope(), add)), (Ints{5, 3}));
  SW_EXPECT_OK((*Place("CPU:0", memory.Rows(0, 2).AsReadOnly()))->Run(Scope(), add));
  EXPECT_EQ(ValuesOf<int64_t>(memory), (Ints{1, 2, 3, 4}));
}

}  // namespace
}  // namespace shardwise
