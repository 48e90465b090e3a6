#include <algorithm>
#include <atomic>
#include <numeric>
#include <random>
#include <set>

#include "cc/data/testing.h"

namespace shardwise {
namespace {

// Parts whose rows are their own numbers. It counts the parts that are opened and alive.
class Source {
 public:
  Dataset Make(const Numbers& sizes, int64_t calls = 1) {
    std::vector<Part> parts;
    Numbers starts = {0};
    for (const int64_t size : sizes) {
      parts.push_back({size});
      starts.push_back(starts.back() + size);
    }
    const auto open = OfNumber([this, starts](int64_t part) -> absl::StatusOr<Value> {
      ++opened;
      most_alive = std::max<int>(most_alive, ++alive);
      const std::shared_ptr<Numbers> rows(new Numbers(starts[part + 1] - starts[part]),
                                          [this](Numbers* freed) {
                                            --alive;
                                            delete freed;
                                          });
      std::iota(rows->begin(), rows->end(), starts[part]);
      const auto size = static_cast<int64_t>(rows->size());
      return Value(Tensor::Wrap(DType::kInt64, {size}, {}, rows->data(), rows).value());
    });
    return Dataset::FromParts(open, parts, Value(TensorSpec{DType::kInt64, {}}), calls).value();
  }

  std::atomic<int> opened = 0;
  std::atomic<int> alive = 0;
  std::atomic<int> most_alive = 0;
};

Numbers AllOf(const Dataset& dataset) {
  Numbers all;
  for (const Numbers& element : ReadAll(dataset)) {
    all.insert(all.end(), element.begin(), element.end());
  }
  return all;
}

Numbers Sorted(Numbers numbers) {
  std::sort(numbers.begin(), numbers.end());
  return numbers;
}

std::shared_ptr<Function> Same() {
  return Function::Create([](const Scope&, const Value& args) { return args.items()[0]; });
}

TEST(Parts, AShuffleMixesFourPartsAtATimeAndOpensEachOnce) {
  Source source;
  const Dataset shuffled = source.Make(Numbers(24, 100)).Shuffle(1).value();
  const Numbers order = AllOf(shuffled);
  EXPECT_EQ(Sorted(order), AllOf(Count(2400)));
  EXPECT_EQ(source.opened, 24);
  EXPECT_EQ(source.most_alive, 4);
  for (int window = 0; window < 6; ++window) {
    std::set<int64_t> parts;
    for (int row = 0; row < 400; ++row) {
      parts.insert(order[window * 400 + row] / 100);
      EXPECT_TRUE(row < 40 || parts.size() == 4);
    }
  }
  EXPECT_EQ(AllOf(shuffled.Batch(64).value()), order);
  EXPECT_NE(AllOf(shuffled.Epoch(1).value()), order);
}

TEST(Parts, OneWindowShufflesAsAnyDatasetDoes) {
  Source source;
  const Numbers expected = AllOf(Count(120).Shuffle(5).value());
  EXPECT_EQ(AllOf(source.Make({50, 0, 70}).Shuffle(5).value()), expected);
  EXPECT_EQ(AllOf(source.Make(Numbers(12, 10)).Shuffle(5, /*buffer_size=*/120).value()), expected);
}

TEST(Parts, ResumingOpensOneWindow) {
  Source source;
  const Dataset batches = source.Make(Numbers(400, 50)).Shuffle(0)->Repeat()->Batch(10).value();
  Cursor cursor{1'000'000'007};
  DatasetReader reader(batches);
  SW_ASSERT_OK(reader.Read(cursor));
  cursor.position += 2;  // Nor does a jump lose it, or the end of a reader.
  SW_ASSERT_OK(reader.Read(cursor));
  reader = DatasetReader(batches);
  SW_ASSERT_OK(batches.At(cursor.position));
  EXPECT_EQ(source.opened, 4);
}

// Whatever lies between the source and the shuffle, it is a permutation that keeps its locality.
TEST(Parts, AShuffleFindsThePartsThroughAnyIndexedStages) {
  using Stage = std::function<absl::StatusOr<Dataset>(const Dataset&)>;
  const std::vector<std::pair<Stage, int>> stages = {
      // And how many more reads it needs.
      {[](const Dataset& d) { return d.Skip(33); }, 1},
      {[](const Dataset& d) { return d.Shard(3, 1); }, 1},
      {[](const Dataset& d) { return d.Map(Same(), {}, 2); }, 1},
      {[](const Dataset& d) { return d.Prefetch(2); }, 1},
      {[](const Dataset& d) { return d.Shuffle(3); }, 1},
      {[](const Dataset& d) { return d.Epoch(2); }, 1},
      {[](const Dataset& d) { return d.Batch(7, true)->Unbatch(); }, 2},
      {[](const Dataset& d) { return d.Repeat()->Take(*d.Cardinality() * 3 / 2); }, 2},
      {[](const Dataset& d) { return d.Concatenate(Count(9))->Concatenate(d); }, 2},
      {[](const Dataset& d) { return Dataset::Zip({d, *d.Skip(200)})->Map(Same()); }, 4},
  };
  for (unsigned seed = 0; seed < 60; ++seed) {
    std::mt19937 random(seed);
    Numbers sizes(24);
    for (int64_t& size : sizes) size = static_cast<int64_t>(random() % 8 * 20);
    Source source;
    Dataset dataset = source.Make(sizes, 1 + seed % 3);
    int allowed = 24 + 8;  // Learning a spec may open a window or two.
    for (int depth = 0; depth < 2; ++depth) {
      const auto& [stage, factor] = stages[random() % stages.size()];
      dataset = stage(dataset).value();
      allowed *= factor;
    }
    const Dataset shuffled = dataset.Shuffle(seed).value();
    const Numbers order = AllOf(seed % 2 == 0 ? shuffled : shuffled.Batch(16).value());
    EXPECT_LE(source.opened, allowed) << shuffled.ToString();
    EXPECT_EQ(Sorted(order), Sorted(AllOf(dataset))) << shuffled.ToString();
  }
}

TEST(Parts, RowsInMemoryAreMixedWithThemInBlocksOfTheirSize) {
  Source source;
  const Dataset both = source.Make(Numbers(32, 10)).Concatenate(*Dataset::Range(320, 640)).value();
  const std::vector<Numbers> windows = ReadAll(both.Shuffle(0)->Batch(40).value());
  const auto mixed = [](const Numbers& rows) {
    return Sorted(rows).front() < 320 && Sorted(rows).back() >= 320;
  };
  EXPECT_GE(std::count_if(windows.begin(), windows.end(), mixed), 10);
}

TEST(Parts, APartMustBeAsItWasDescribed) {
  const auto rows = OfNumber([](int64_t part) {
    if (part == 2) return Value(MakeTensor<float>({2}, {0, 1}));
    return Value(MakeTensor<int64_t>({2}, {0, 1}));
  });
  const Dataset dataset = Dataset::FromParts(rows, {{2, "a"}, {3, "b"}, {2, "c"}}).value();
  SW_EXPECT_OK(dataset.At(1));
  SW_EXPECT_ERROR(dataset.At(2), kFailedPrecondition, "b has changed");
  SW_EXPECT_ERROR(dataset.At(5), kInvalidArgument, "c: a row of column");
  SW_EXPECT_ERROR(Dataset::FromParts(rows, {{-1}}), kInvalidArgument, "-1 rows");
}

TEST(Parts, ADamagedOneIsOpenedOnceWhileItsRowsAreSkipped) {
  int opened = 0;
  const auto damaged = OfNumber([&](int64_t) {
    ++opened;
    return absl::DataLossError("torn");
  });
  const Dataset rows = Dataset::FromParts(damaged, {{1000}}, Value(TensorSpec())).value();
  EXPECT_TRUE(ReadAll(rows.IgnoreErrors().value()).empty());
  EXPECT_EQ(opened, 1);
}

TEST(ParallelMap, AReaderMayStopWithCallsInProgress) {
  for (const Dataset& input : {Count(1000), Sequential(Count(1000))}) {
    const Dataset mapped = input.Map(Same(), {}, 4)->Prefetch(3).value();
    for (int64_t reads = 0; reads < 20; ++reads) {
      DatasetReader reader(mapped);
      for (Cursor cursor{reads}; cursor.position < 2 * reads;) {
        const int64_t expected = cursor.position;
        ASSERT_EQ(NumbersOf(reader.Read(cursor).value())[0], expected);
      }
    }
  }
}

}  // namespace
}  // namespace shardwise
