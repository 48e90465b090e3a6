#include "cc/coordinator/common/progress_meter.h"

#include "cc/base/testing.h"

namespace shardwise::coordinator {
namespace {

// Samples 20 times a second, from `from` to `to` seconds.
template <typename Done>
void Feed(ProgressMeter& meter, int from, int to, int64_t total, Done done) {
  for (int tick = 20 * from + 1; tick <= 20 * to; ++tick) {
    meter.Add({absl::Milliseconds(50 * tick), done(tick), total});
  }
}

TEST(ProgressMeter, GoesByTheRecentRate) {
  ProgressMeter meter({absl::ZeroDuration(), 0, 100'000});
  EXPECT_EQ(meter.Label(), "0/100000");
  Feed(meter, 0, 60, 100'000, [](int tick) { return 10 * tick; });
  EXPECT_EQ(meter.Label(), "12000/100000, 200/s, 7:20 left");
  Feed(meter, 60, 80, 100'000, [](int tick) { return 12'000 + tick - 1200; });
  EXPECT_EQ(meter.Label(), "12400/100000, 20/s, 1:13:00 left");
  EXPECT_EQ(meter.LastLabel(), "12400/100000, 155/s, in 1:20");
  EXPECT_DOUBLE_EQ(meter.fraction(), 0.124);
}

TEST(ProgressMeter, KeepsARateForFunctionsLongerThanItsWindow) {
  ProgressMeter meter({absl::ZeroDuration(), 0, 10});
  Feed(meter, 0, 150, 10, [](int tick) { return tick / 1000; });
  EXPECT_EQ(meter.Label(), "3/10, 0.02/s, 5:50 left");
}

TEST(ProgressMeter, StartsOverWithNewWork) {
  ProgressMeter meter({absl::ZeroDuration(), 50, 50});
  meter.Add({absl::Seconds(1), 0, 8});
  meter.Add({absl::Seconds(2), 2, 8});
  EXPECT_EQ(meter.Label(), "2/8, 2/s, 0:03 left");
}

}  // namespace
}  // namespace shardwise::coordinator
