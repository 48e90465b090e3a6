#include "cc/coordinator/iterators/positions.h"

#include <random>
#include <vector>

#include "gtest/gtest.h"

namespace shardwise::coordinator {
namespace {

TEST(Positions, TakeCommitsInAnyOrderAndSurviveARecord) {
  constexpr int64_t kLength = 5000;
  for (uint64_t seed = 0; seed < 20; ++seed) {
    std::mt19937_64 random(seed);
    stored::Position position;
    position.set_name("map");
    position.set_id(7);
    Positions positions;
    positions.Set(position);
    std::vector<bool> left(kLength, true);
    // Few commits leave long gaps, which are stored in another form than short ones.
    for (uint64_t commit = 0; commit < seed * seed * seed; ++commit) {
      wire::Note::Count count;
      count.set_id(7);
      count.set_index(static_cast<int64_t>(random() % kLength));
      positions.Count(count);
      left[count.index()] = false;
    }

    Positions restored;
    restored.Set(positions.Get(7));
    std::vector<bool> found(kLength, false);
    for (const auto& [begin, end] : restored.Remaining(restored.Find("map"), kLength)) {
      for (int64_t index = begin; index < end; ++index) found[index] = true;
    }
    EXPECT_EQ(found, left) << seed;
  }
}

}  // namespace
}  // namespace shardwise::coordinator
