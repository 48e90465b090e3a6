#include "cc/data/permutation.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <numeric>
#include <set>
#include <vector>

#include "gtest/gtest.h"

namespace shardwise::data {
namespace {

std::vector<int64_t> Images(int64_t size, uint64_t key, int64_t count) {
  std::vector<int64_t> images(count);
  std::iota(images.begin(), images.end(), 0);
  Permutation(size, key).Apply(absl::MakeSpan(images));
  return images;
}

// How many standard deviations the counts are from equal, by Pearson's chi-squared.
double Deviation(const std::vector<int64_t>& counts) {
  const auto cells = static_cast<double>(counts.size());
  const double expected = std::accumulate(counts.begin(), counts.end(), 0.0) / cells;
  double sum = 0;
  for (const int64_t count : counts) sum += std::pow(static_cast<double>(count) - expected, 2);
  return std::abs(sum / expected - (cells - 1)) / std::sqrt(2 * (cells - 1));
}

TEST(Permutation, HitsEveryIndexOnce) {
  for (const int64_t size : {1, 2, 3, 63, 64, 65, 255, 256, 257, 4095, 4096, 4097, 60000}) {
    std::vector<int64_t> images = Images(size, size, size);
    std::sort(images.begin(), images.end());
    for (int64_t i = 0; i < size; ++i) ASSERT_EQ(images[i], i) << size;
  }
}

TEST(Permutation, WorksAtTheLargestSize) {
  const std::vector<int64_t> images = Images(std::numeric_limits<int64_t>::max(), 1, 1000);
  EXPECT_EQ(std::set<int64_t>(images.begin(), images.end()).size(), 1000);
  EXPECT_GE(*std::min_element(images.begin(), images.end()), 0);
  EXPECT_GT(*std::max_element(images.begin(), images.end()), int64_t{1} << 62);
}

TEST(Permutation, AllOrdersOfFiveAreEquallyLikely) {
  std::map<std::vector<int64_t>, int64_t> seen;
  for (uint64_t key = 0; key < 12000; ++key) ++seen[Images(5, key, 5)];
  std::vector<int64_t> counts;
  counts.reserve(seen.size());
  for (const auto& [order, count] : seen) counts.push_back(count);
  EXPECT_EQ(counts.size(), 120);
  EXPECT_LT(Deviation(counts), 4);
}

TEST(Permutation, NeighboursLandIndependently) {
  constexpr int64_t kSize = 60000;
  constexpr int64_t kBins = 30;
  std::vector<int64_t> high(kBins * kBins);
  std::vector<int64_t> low(kBins * kBins);
  const std::vector<int64_t> images = Images(kSize, 7, kSize);
  for (int64_t i = 1; i < kSize; ++i) {
    ++high[images[i - 1] * kBins / kSize * kBins + images[i] * kBins / kSize];
    ++low[images[i - 1] % kBins * kBins + images[i] % kBins];
  }
  EXPECT_LT(Deviation(high), 4);
  EXPECT_LT(Deviation(low), 4);
}

}  // namespace
}  // namespace shardwise::data
