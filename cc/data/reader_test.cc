#include "cc/data/reader.h"

#include <atomic>
#include <future>
#include <random>
#include <set>
#include <thread>

#include "cc/data/iterator.h"
#include "cc/data/testing.h"

namespace shardwise {
namespace {

// Adds one random stage, the same for the same state of `random`.
Dataset Extend(const Dataset& dataset, std::mt19937 random) {
  const auto below = [&](int n) { return static_cast<int64_t>(random() % n); };
  switch (below(9)) {
    case 0:
      return dataset.Shard(3, below(3)).value();
    case 1:
      return dataset.Take(below(40)).value();
    case 2:
      return dataset.Skip(below(5)).value();
    case 3:
      return dataset.Repeat(below(4)).value();
    case 4:
      return dataset.Repeat().value().Take(below(50)).value();
    case 5:
      return dataset.Concatenate(dataset.Skip(2).value()).value();
    case 6:
      return dataset.Batch(1 + below(4), true).value().Unbatch().value();
    case 7:
      return dataset.Enumerate(below(5)).value();
    default:
      return dataset.Prefetch(below(4)).value();
  }
}

TEST(Reader, IndexesAndStreamsAgreeFromEveryCursor) {
  for (unsigned seed = 0; seed < 150; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    Dataset indexed = Count(seed % 23).Shuffle(seed).value();
    Dataset sequential = Sequential(indexed);
    for (int i = 0; i < 4; ++i) {
      const std::mt19937 choice(random());
      indexed = Extend(indexed, choice);
      sequential = Extend(sequential, choice);
    }
    indexed = indexed.Batch(3).value();
    sequential = sequential.Batch(3).value();
    const std::vector<Numbers> expected = ReadAll(sequential);
    ASSERT_EQ(ReadAll(indexed), expected);
    ASSERT_EQ(indexed.Cardinality().value(), static_cast<int64_t>(expected.size()));
    if (expected.empty()) continue;
    for (const Dataset& dataset : {indexed, sequential}) {
      DatasetReader reader(dataset);
      for (int jump = 0; jump < 3; ++jump) {
        Cursor cursor{static_cast<int64_t>(random() % expected.size())};
        ASSERT_EQ(NumbersOf(dataset.At(cursor.position).value()), expected[cursor.position]);
        for (size_t at = cursor.position; at < expected.size(); ++at) {
          ASSERT_EQ(NumbersOf(reader.Read(cursor).value()), expected[at]);
        }
      }
    }
  }
}

TEST(Reader, SeeksWithoutCallingFunctions) {
  int calls = 0;
  const auto counted = OfNumber([&](int64_t n) { return ++calls, Value::Int(n); });
  for (const Dataset& source : {Count(1000), Sequential(Count(1000))}) {
    calls = 0;
    EXPECT_EQ(NumbersOf(source.Map(counted).value().Batch(2).value().At(400).value()),
              (Numbers{800, 801}));
    EXPECT_EQ(calls, 2);
  }
}

TEST(Reader, RefusesAReplayThatDiffers) {
  int64_t divisor = 2;
  const Dataset dataset =
      Count(20).Filter(OfNumber([&](int64_t n) { return Value::Bool(n % divisor == 0); })).value();
  Cursor cursor;
  DatasetReader reader(dataset);
  for (int i = 0; i < 3; ++i) SW_ASSERT_OK(reader.Read(cursor));
  EXPECT_EQ(ReadAll(dataset, cursor)[0], Numbers{6});
  divisor = 3;
  SW_EXPECT_ERROR(DatasetReader(dataset).Read(cursor), kFailedPrecondition, "replay");
  divisor = 15;
  SW_EXPECT_ERROR(DatasetReader(dataset).Read(cursor), kFailedPrecondition, "replay");
}

TEST(Reader, AFailureIsNeitherTheEndNorASkip) {
  std::atomic<bool> broken;
  const auto flaky = OfNumber([&](int64_t n) -> absl::StatusOr<Value> {
    if (n == 1 && broken) return absl::OutOfRangeError("bad row");
    return Value::Int(n);
  });
  for (const Dataset& source : {Count(3), Sequential(Count(3))}) {
    broken = true;
    DatasetReader reader(source.Map(flaky).value().Prefetch(2).value());
    Cursor cursor;
    SW_ASSERT_OK(reader.Read(cursor));
    SW_EXPECT_ERROR(reader.Read(cursor), kFailedPrecondition, "bad row");
    broken = false;
    EXPECT_EQ(NumbersOf(reader.Read(cursor).value()), Numbers{1});
  }
}

TEST(Prefetch, RunsAheadOnAnotherThreadAndCanBePolled) {
  std::promise<void> go;
  const std::shared_future<void> gone = go.get_future();
  const auto held = OfNumber([&](int64_t n) { return gone.wait(), Value::Int(n); });
  const auto iterator =
      MakeIterator(Count(5).Map(held).value().Prefetch(1).value().Take(3).value());
  EXPECT_FALSE(iterator->Wait(std::chrono::milliseconds(1)));
  go.set_value();
  EXPECT_TRUE(iterator->Wait(std::chrono::minutes(1)));
  EXPECT_EQ(NumbersOf(iterator->Next(Scope()).value()), Numbers{0});
}

TEST(Prefetch, StopsAThreadThatWouldNeverFindAnElement) {
  const auto none = OfNumber([](int64_t) { return Value::Bool(false); });
  const Dataset barren = Count(5).Repeat().value().Filter(none).value().Prefetch(1).value();
  auto iterator = MakeIterator(barren.Batch(2).value().Prefetch(1).value());
  EXPECT_FALSE(iterator->Wait(std::chrono::milliseconds(5)));
  iterator = nullptr;
}

TEST(Iterator, ThreadsShareItsElements) {
  const auto iterator = MakeIterator(Count(2000).Shuffle(1).value().Prefetch(4).value());
  const auto drain = [&] {
    Numbers seen;
    for (auto next = iterator->Next(Scope()); next.ok(); next = iterator->Next(Scope())) {
      seen.push_back(NumbersOf(*next)[0]);
    }
    return seen;
  };
  std::future<Numbers> other = std::async(std::launch::async, drain);
  Numbers all = drain();
  for (const int64_t number : other.get()) all.push_back(number);
  EXPECT_EQ(all.size(), 2000);
  EXPECT_EQ(std::set<int64_t>(all.begin(), all.end()).size(), 2000);
}

}  // namespace
}  // namespace shardwise
