#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <stdexcept>
#include <vector>

#include "cc/base/buffer_pool.h"
#include "cc/base/testing.h"
#include "cc/base/thread_pool.h"

namespace shardwise {
namespace {

constexpr int64_t kLarge = int64_t{16} << 20;

// It comes first, since setting a limit ends lingering for good.
TEST(BufferPool, ALoopPastTheDefaultLimitKeepsItsPagesForAWhile) {
  const auto is_mapped = [](char* data) { return madvise(data, 1, MADV_NORMAL) == 0; };
  const auto turn = [] { return AllocateBuffer(2 * kDefaultPoolLimit).value().get(); };
  EXPECT_FALSE(is_mapped(turn()));
  char* data = turn();
  for (int i = 0; i < 100 && !is_mapped(data); ++i) data = turn();  // The machine may stall.
  EXPECT_TRUE(is_mapped(data));
  EXPECT_EQ(PoolRetainedBytes(), 0);
  for (int i = 0; i < 3000 && is_mapped(data); ++i) usleep(10'000);
  EXPECT_FALSE(is_mapped(data));
}

TEST(BufferPool, ReusesLargeBuffersUpToItsLimit) {
  TrimPool();
  SetPoolLimit(kLarge);
  std::shared_ptr<char> first = AllocateBuffer(kLarge).value();
  std::shared_ptr<char> second = AllocateBuffer(kLarge).value();
  const char* newest = second.get();
  first.reset();
  second.reset();
  EXPECT_EQ(PoolRetainedBytes(), kLarge);
  EXPECT_EQ(AllocateBuffer(kLarge - 1).value().get(), newest);
  TrimPool();
  EXPECT_EQ(PoolRetainedBytes(), 0);
  SetPoolLimit(kDefaultPoolLimit);
}

TEST(BufferPool, AlignsEverySize) {
  for (const int64_t bytes : {0, 1, 63, 4097, 1 << 20, 5 << 20}) {
    EXPECT_EQ(reinterpret_cast<int64_t>(AllocateBuffer(bytes).value().get()) % kBufferAlignment, 0);
  }
}

TEST(ParallelFor, CoversEachIndexOnceEvenWhenNested) {
  SetThreadCount(5);
  for (const int64_t grain : {1, 7, 1000}) {
    std::vector<std::atomic<int>> visits(100);
    ParallelFor(100, grain, [&](int64_t begin, int64_t end) {
      EXPECT_EQ(begin % grain, 0);
      ParallelFor(end - begin, 1, [&](int64_t from, int64_t to) {
        for (int64_t i = from; i < to; ++i) ++visits[begin + i];
      });
    });
    for (const auto& count : visits) EXPECT_EQ(count, 1);
  }
  SetThreadCount(0);
}

TEST(ParallelFor, RethrowsInTheCaller) {
  SetThreadCount(3);
  EXPECT_THROW(ParallelFor(64, 1, [](int64_t, int64_t) { throw std::bad_alloc(); }),
               std::bad_alloc);
  SetThreadCount(0);
}

}  // namespace
}  // namespace shardwise
