#include "cc/table/table.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <random>
#include <set>
#include <thread>

#include "cc/base/testing.h"

namespace shardwise {
namespace {

using Numbers = std::vector<int64_t>;

Tensor Vector(const Numbers& numbers) {
  return MakeTensor<int64_t>({static_cast<int64_t>(numbers.size())}, numbers);
}

Tensor Ones(int64_t count, int64_t dim) {
  return MakeTensor<float>({count, dim}, std::vector<float>(count * dim, 1));
}

TEST(Arena, KeepsItsRecordsAsItGrowsAndCountsItsMemory) {
  ByteBudget budget(int64_t{20} << 20);
  const MemorySource memory = [&](int64_t bytes) -> absl::StatusOr<ByteBudget::Reservation> {
    if (auto room = budget.Reserve(bytes)) return *std::move(room);
    return absl::ResourceExhaustedError("full");
  };
  Arena arena(1000);
  for (uint32_t i = 0; i < 10000; ++i) {
    SW_ASSERT_OK(arena.Reserve(i + 1, memory));
    *reinterpret_cast<uint32_t*>(arena[i]) = i;
  }
  const char* const first = arena[0];
  SW_EXPECT_ERROR(arena.Reserve(30000, memory), kResourceExhausted, "full");
  SW_ASSERT_OK(arena.Reserve(15000, memory));
  EXPECT_EQ(arena[0], first);
  for (uint32_t i = 0; i < 10000; ++i) ASSERT_EQ(*reinterpret_cast<uint32_t*>(arena[i]), i);
  EXPECT_EQ(budget.used(), arena.bytes());
  EXPECT_EQ(arena.bytes(), 16 << 20);
}

TEST(Records, MatchAnOrderedMap) {
  std::mt19937_64 random(1);
  Records records(sizeof(int64_t), /*keeps_times=*/true);
  SW_ASSERT_OK(records.Reserve(3000, nullptr));
  std::map<int64_t, int64_t> times;
  std::set<std::pair<int64_t, int64_t>> by_age;
  for (int step = 0; step < 40000; ++step) {
    const int64_t key = static_cast<int64_t>((random() % 3000) << 52);
    const auto time = static_cast<int64_t>(random() % 20);
    uint32_t number = records.index().Find(key);
    ASSERT_EQ(number != KeyIndex::kAbsent, times.count(key) > 0);
    if (number == KeyIndex::kAbsent) {
      number = records.Add(key, time);
      std::memcpy(records[number], &key, sizeof key);
    } else {
      ASSERT_EQ(std::memcmp(records[number], &key, sizeof key), 0);
      ASSERT_EQ(records.time(number), times[key]);
      by_age.erase({times[key], key});
      records.SetTime(number, time);
    }
    if (random() % 100 < (step / 10000 % 2 == 0 ? 10U : 90U)) {  // It grows and shrinks, twice.
      records.Remove(number);
      times.erase(key);
    } else {
      by_age.insert({times[key] = time, key});
    }
    if (!times.empty()) {
      ASSERT_EQ(records.index().key(records.oldest()), by_age.begin()->second);
    }
  }
  Numbers keys;
  for (uint64_t i = 0; i < 3000; ++i) keys.push_back(static_cast<int64_t>(i << 52));
  std::vector<uint32_t> numbers(keys.size());
  records.index().Find(keys, numbers.data());
  for (size_t i = 0; i < keys.size(); ++i) ASSERT_EQ(numbers[i], records.index().Find(keys[i]));
  EXPECT_EQ(records.size(), static_cast<int64_t>(times.size()));
}

// Sets of keys that defeat simple hashes, and one that all goes to one shard, by inverting its
// hash.
TEST(SecretHash, SpreadsKeysThatWereChosenToCollide) {
  const auto unmix = [](uint64_t bits) {
    bits = (bits ^ (bits >> 31) ^ (bits >> 62)) * 0x319642B2D24D8EC3;
    bits = (bits ^ (bits >> 27) ^ (bits >> 54)) * 0x96DE1B173F119089;
    return bits ^ (bits >> 30) ^ (bits >> 60);
  };
  ASSERT_EQ(Mix(unmix(12345)), 12345U);
  const std::function<uint64_t(uint64_t)> families[] = {
      [](uint64_t i) { return i; }, [](uint64_t i) { return i << 32; },
      [](uint64_t i) { return i << 49; }, [](uint64_t i) { return i * 0xF1DE83E19937733D; },
      [&](uint64_t i) { return unmix(i << 20); }};
  const SecretHash hash;
  for (const auto& family : families) {
    std::vector<int> loads(4096);
    for (uint64_t i = 0; i < 32768; ++i) ++loads[hash(static_cast<int64_t>(family(i))) % 4096];
    EXPECT_LT(*std::max_element(loads.begin(), loads.end()), 50);
  }
}

TEST(DistinctKeys, AreGroupedByShardInOrderOfFirstOccurrence) {
  std::mt19937_64 random(2);
  Numbers first(500), second(300);
  for (Numbers* list : {&first, &second}) {
    for (int64_t& key : *list) key = static_cast<int64_t>(random() % 400) - 200;
  }
  Numbers all = first;
  all.insert(all.end(), second.begin(), second.end());
  for (const int64_t shards : {1, 5}) {
    SW_ASSERT_OK_AND_ASSIGN(const DistinctKeys distinct, DistinctKeys::Of({first, second}, shards));
    for (int64_t shard = 0; shard < shards; ++shard) {
      Numbers expected;
      for (const int64_t key : all) {
        const bool is_new = std::count(expected.begin(), expected.end(), key) == 0;
        if (is_new && ShardOfKey(key, shards) == shard) expected.push_back(key);
      }
      EXPECT_EQ(ValuesOf<int64_t>(distinct.Share(distinct.keys, shard)), expected);
    }
    const std::vector<uint32_t> places = ValuesOf<uint32_t>(distinct.places);
    for (size_t i = 0; i < all.size(); ++i) ASSERT_EQ(KeysOf(distinct.keys)[places[i]], all[i]);
  }
}

TEST(TableShard, KeepsItsPromisesOfRoomAndUsesFreedMemoryAgain) {
  TableOptions options{"t", DType::kFloat32, 4, *Optimizer::Adagrad(0.1), RowRecipe()};
  options.max_rows = 1000;
  int64_t allowed = 1 << 20;
  const auto memory = [&](int64_t bytes) -> absl::StatusOr<ByteBudget::Reservation> {
    if (bytes > allowed) return absl::ResourceExhaustedError("full");
    return ByteBudget::Reservation();
  };
  SW_ASSERT_OK_AND_ASSIGN(const auto shard, TableShard::Create(options, memory));
  int64_t next_key = 0;
  const auto new_push = [&](int64_t count) {
    Numbers keys(count);
    std::iota(keys.begin(), keys.end(), std::exchange(next_key, next_key + count));
    return TableWrite::Create(options, {OpCode::kTablePush, Vector(keys), Ones(count, 4)}).value();
  };
  std::vector<TableWrite> staged;
  for (int i = 0; i < 5; ++i) SW_ASSERT_OK(staged.emplace_back(new_push(500)).Reserve(*shard));
  allowed = 0;
  SW_EXPECT_ERROR(new_push(5000).Reserve(*shard), kResourceExhausted, "table 't'");
  for (TableWrite& write : staged) write.ApplyTo(*shard);
  for (int i = 0; i < 20; ++i) {
    TableWrite write = new_push(500);
    SW_ASSERT_OK(write.Reserve(*shard));
    write.ApplyTo(*shard);
  }
  const TableState state = shard->state();
  EXPECT_EQ(Numbers({state.rows, state.admissions, state.evictions}),
            Numbers({1000, 12500, 11500}));
}

TEST(TableShard, TrainsItsRowsWhenFullAndKeepsRoomForThoseItLoses) {
  const TableOptions options{"t", DType::kFloat32, 4, *Optimizer::Sgd(1), RowRecipe()};
  bool is_full = false;
  const auto memory = [&](int64_t /*bytes*/) -> absl::StatusOr<ByteBudget::Reservation> {
    if (is_full) return absl::ResourceExhaustedError("full");
    return ByteBudget::Reservation();
  };
  SW_ASSERT_OK_AND_ASSIGN(const auto shard, TableShard::Create(options, memory));
  const auto write = [&](OpCode code, int64_t first) {
    Numbers keys(100);
    std::iota(keys.begin(), keys.end(), first);
    return TableWrite::Create(options, {code, Vector(keys), Ones(100, 4)}).value();
  };
  const auto run = [&](TableWrite planned) {
    SW_ASSERT_OK(planned.Reserve(*shard));
    planned.ApplyTo(*shard);
  };
  run(write(OpCode::kTablePush, 0));
  is_full = true;
  TableWrite staged = write(OpCode::kTablePush, 0);
  SW_ASSERT_OK(staged.Reserve(*shard));
  run(write(OpCode::kTableRemove, 0));
  SW_EXPECT_ERROR(write(OpCode::kTablePush, 100).Reserve(*shard), kResourceExhausted, "full");
  staged.ApplyTo(*shard);
  run(write(OpCode::kTableRemove, 0));
  run(write(OpCode::kTablePush, 100));
  EXPECT_EQ(shard->state().rows, 100);
}

TEST(TableShard, RefusesColumnsThatMovedAndOperationsThatDoNotFit) {
  SW_ASSERT_OK_AND_ASSIGN(const auto table, Table::Create({"t", DType::kFloat32, 2}));
  SW_ASSERT_OK(table->Assign(Scope(), Vector({5, 6, 7}), Ones(3, 2)));
  Operation column{OpCode::kTableColumn, Vector({1, 2, 0})};
  column.slot = Column::kKeys;
  EXPECT_EQ(ValuesOf<int64_t>(table->Run(Scope(), {{0, column}})->at(0)), Numbers({6, 7}));
  SW_ASSERT_OK(table->Remove(Scope(), Vector({5})));
  SW_ASSERT_OK(table->Assign(Scope(), Vector({8}), Ones(1, 2)));
  SW_EXPECT_ERROR(table->Run(Scope(), {{0, column}}), kAborted, "lost rows");

  Operation into_slot{OpCode::kTableAssign, Vector({1}), Ones(1, 2)};
  into_slot.slot = 1;
  for (const Operation& wrong :
       {into_slot, Operation{OpCode::kTableAssign, Vector({1}), Ones(2, 2)},
        Operation{OpCode::kTableLookup}, Operation{OpCode::kTableReset}, Operation{},
        Operation{OpCode::kAssign, std::nullopt, Ones(1, 2)}}) {
    SW_EXPECT_ERROR(table->Run(Scope(), {{0, wrong}}), kInvalidArgument, "");
  }
}

TEST(Table, TakesPushesFromManyThreads) {
  SW_ASSERT_OK_AND_ASSIGN(
      const auto table, Table::Create({"t", DType::kFloat32, 1, *Optimizer::Sgd(1), RowRecipe()}));
  std::vector<std::thread> threads;
  for (int64_t thread = 1; thread <= 4; ++thread) {
    threads.emplace_back([&table, thread] {
      for (int64_t i = 0; i < 100; ++i) {
        const Tensor keys = Vector({0, thread * 1000 + i});
        SW_EXPECT_OK(table->Run(Scope(), {{0, {OpCode::kTablePush, keys, Ones(2, 1)}}}));
        SW_EXPECT_OK(table->Run(Scope(), {{0, {OpCode::kTableLookupOrFail, keys}}}));
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
  const std::vector<float> rows = ValuesOf<float>(table->Export(Scope())->second);
  EXPECT_EQ(rows.size(), 401U);
  EXPECT_EQ(rows[0], -400);
}

}  // namespace
}  // namespace shardwise
