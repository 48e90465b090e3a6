// What the bar of a join says: how many functions have succeeded, how fast, and the time left.

#ifndef SHARDWISE_CC_COORDINATOR_COMMON_PROGRESS_METER_H_
#define SHARDWISE_CC_COORDINATOR_COMMON_PROGRESS_METER_H_

#include <cstdint>
#include <deque>
#include <string>

#include "absl/time/time.h"

namespace shardwise::coordinator {

// Not thread-safe.
class ProgressMeter {
 public:
  struct Sample {
    absl::Duration time;
    int64_t done = 0;
    int64_t total = 0;
  };

  explicit ProgressMeter(const Sample& first) : first_(first), recent_{first} {}

  void Add(const Sample& sample);
  double fraction() const;
  // "120/300, 45.0/s, 0:04 left", by the rate of the last ten seconds.
  std::string Label() const;
  // "300/300, 47.1/s, in 0:06", since the first sample.
  std::string LastLabel() const;

 private:
  // Functions a second from `since` to the last sample.
  double RateSince(const Sample& since) const;
  std::string CountAndRate(double rate) const;

  Sample first_;
  std::deque<Sample> recent_;
};

}  // namespace shardwise::coordinator

#endif  // SHARDWISE_CC_COORDINATOR_COMMON_PROGRESS_METER_H_
