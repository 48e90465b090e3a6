#include "cc/table/snapshot.h"

#include <map>
#include <random>
#include <set>

#include "cc/base/testing.h"
#include "cc/table/table.h"

namespace shardwise {
namespace {

// Every kind of write, on keys that come, go and come back.
void ChangeAtRandom(Table& table, std::mt19937_64& random) {
  std::set<int64_t> distinct;
  for (int i = 0; i < 8; ++i) distinct.insert(static_cast<int64_t>(random() % 120));
  const auto count = static_cast<int64_t>(distinct.size());
  Operation write{
      OpCode::kTablePush, MakeTensor<int64_t>({count}, {distinct.begin(), distinct.end()}),
      MakeTensor({count, 3}, std::vector<float>(count * 3, static_cast<float>(random() % 9)))};
  const uint64_t roll = random() % 100;
  if (roll < 25) {
    write.code = OpCode::kTableAssign;
    write.slot = static_cast<int32_t>(roll % 3);
  } else if (roll < 40) {
    write = {OpCode::kTableRemove, write.indices};
  } else if (roll < 45 && table.options().min_count > 1) {
    write = {OpCode::kTableSetCounts, write.indices,
             MakeTensor({count}, std::vector<int32_t>(count, 1))};
  } else if (roll == 45) {
    write = {OpCode::kTableReset, std::nullopt, TableState().ToTensor().value()};
  }
  SW_ASSERT_OK(table.Run(Scope(), {{0, write}}));
}

std::map<int32_t, std::string> ColumnsOf(Table& table) {
  const TableState state = table.States(Scope())->at(0);
  std::map<int32_t, std::string> columns;
  for (const Column& column : table.options().columns()) {
    Operation read{OpCode::kTableColumn,
                   MakeTensor<int64_t>(
                       {3}, {0, column.is_of_counts() ? state.counted : state.rows, state.moves})};
    read.slot = column.number;
    columns[column.number] = std::string(table.Run(Scope(), {{0, read}})->at(0).bytes());
  }
  return columns;
}

TEST(TableSnapshot, HasEveryColumnAsItWasWhateverIsWrittenSince) {
  for (uint64_t seed = 0; seed < 60; ++seed) {
    std::mt19937_64 random(seed);
    TableOptions options{"t", DType::kFloat32, 3, *Optimizer::Adam(0.1)};
    options.min_count = 1 + static_cast<int64_t>(seed % 3);
    options.ttl = seed % 2 == 0 ? 12 : 0;
    options.max_rows = seed % 5 == 0 ? 30 : 0;
    const auto table = Table::Create(options).value();
    std::vector<std::pair<std::shared_ptr<TableSnapshot>, std::map<int32_t, std::string>>> moments;
    for (int i = 0; i < 3; ++i) {
      for (int step = 0; step < 30; ++step) ChangeAtRandom(*table, random);
      moments.emplace_back(table->Snapshot(), ColumnsOf(*table));
    }
    for (const auto& [snapshot, columns] : moments) {
      for (const auto& [number, expected] : columns) {
        std::string found(expected.size(), '?');
        const auto size = static_cast<int64_t>(found.size());
        for (int64_t at = 0, count = 0; at < size; at += count) {
          count =
              std::min(size - at, seed % 4 == 0 ? 1 + static_cast<int64_t>(random() % 200) : 120);
          SW_ASSERT_OK(table->ReadSnapshot(*snapshot, number, at, count, found.data() + at,
                                           /*release=*/true));
          ChangeAtRandom(*table, random);
        }
        ASSERT_TRUE(found == expected) << "seed " << seed << ", column " << number;
      }
    }
  }
}

}  // namespace

}  // namespace shardwise
