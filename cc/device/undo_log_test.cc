#include "cc/device/undo_log.h"

#include <algorithm>
#include <array>
#include <random>
#include <string>

#include "cc/base/testing.h"

namespace shardwise {
namespace {

MemorySource From(ByteBudget& budget) {
  return [&budget](int64_t bytes) -> absl::StatusOr<ByteBudget::Reservation> {
    if (auto room = budget.Reserve(bytes)) return *std::move(room);
    return absl::ResourceExhaustedError("full");
  };
}

TEST(UndoLog, GivesWhatACopyWouldWhateverChangesMeanwhile) {
  for (uint64_t seed = 0; seed < 30; ++seed) {
    std::mt19937_64 random(seed);
    const auto below = [&](int64_t end) { return static_cast<int64_t>(random() % end); };
    const int64_t unit = std::array<int64_t, 5>{1, 3, 8, 100, 5000}[seed % 5];
    const int64_t size = below(seed < 10 ? 200 : 700'000) + 1;
    std::string array(size, '\0');
    for (char& byte : array) byte = static_cast<char>(random());
    const std::string copy = array;
    UndoLog log(size, unit, nullptr);
    for (int64_t read = 0, count = 0; read < size; read += count) {
      for (int i = 0; i < 20; ++i) {
        const int64_t begin = below(size);
        const int64_t end = std::min(size, begin + below(below(50) == 0 ? size : 40));
        log.Keep(array.data(), begin, end);
        std::fill(array.begin() + begin, array.begin() + end, static_cast<char>(random()));
      }
      count = std::min(size - read, 1 + below(size / 4 + 1));
      std::string bytes = array.substr(read, count);
      SW_ASSERT_OK(log.Undo(read, count, bytes.data()));
      ASSERT_TRUE(bytes == copy.substr(read, count)) << "seed " << seed << " at " << read;
      log.Release(read + count);
    }
  }
}

TEST(UndoLog, TakesAboutWhatHasChangedAndIsStillToBeRead) {
  constexpr int64_t kRow = 128;
  constexpr int64_t kRows = int64_t{1} << 23;  // A GiB, which is never touched here.
  ByteBudget budget(INT64_MAX);
  UndoLog log(kRows * kRow, kRow, From(budget));
  for (int64_t row = 0; row < kRows; row += 64) {
    ASSERT_NE(log.Claim(row), nullptr);
    ASSERT_EQ(log.Claim(row), nullptr);
  }
  const int64_t changed = kRows / 64 * kRow;
  EXPECT_LT(budget.used(), changed + changed / 6);
  log.Release(kRows * kRow / 4 * 3);
  EXPECT_LT(budget.used(), changed / 3);
  EXPECT_EQ(log.Claim(1), nullptr);
  char byte = 0;
  SW_EXPECT_ERROR(log.Undo(0, 1, &byte), kFailedPrecondition, "released");
}

TEST(UndoLog, WithoutMemoryFreesAllAndSaysSo) {
  const std::string array(1 << 20, 'x');
  ByteBudget budget(100'000);
  UndoLog log(1 << 20, 64, From(budget));
  for (int64_t at = 0; at < 1 << 20; at += 128) log.Keep(array.data(), at, at + 1);
  EXPECT_EQ(budget.used(), 0);
  char byte = 0;
  SW_EXPECT_ERROR(log.Undo(0, 1, &byte), kResourceExhausted, "full");
}

}  // namespace

}  // namespace shardwise
