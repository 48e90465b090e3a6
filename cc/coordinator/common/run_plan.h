// Where the elements of a dataset of row groups are cut into runs, each for one worker.
//
// A worker decodes a whole window of row groups to read any element of it, so each cut costs one
// window more. Long runs make that rare, and short ones keep the workers near each other.

#ifndef SHARDWISE_CC_COORDINATOR_COMMON_RUN_PLAN_H_
#define SHARDWISE_CC_COORDINATOR_COMMON_RUN_PLAN_H_

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <utility>

namespace shardwise::coordinator {

class RunPlan {
 public:
  // No runs: elements go to workers one by one.
  RunPlan() = default;

  // For passes of `pass` elements in windows of `window`. Each worker gets as many runs of a pass.
  RunPlan(double window, double pass, int64_t workers) {
    constexpr double kMostWindowsInRun = 8;
    constexpr double kLongestPass = 1e15;
    if (!(window > 0 && window < pass && pass < kLongestPass)) return;  // Or all stays decoded.
    const auto count = static_cast<double>(std::max<int64_t>(workers, 1));
    const double runs = count * std::ceil(pass / (count * kMostWindowsInRun * window));
    pass_ = pass;
    run_ = std::max<int64_t>(static_cast<int64_t>(std::ceil(pass / runs)), 1);
  }

  bool has_runs() const { return run_ > 1; }
  bool StartsPass(int64_t index) const { return !has_runs() || PassAround(index).first == index; }
  // How many elements there are from `index` to the end of its run.
  int64_t RestOfRun(int64_t index) const {
    if (!has_runs()) return 1;
    const auto [begin, end] = PassAround(index);
    return std::max<int64_t>(std::min(run_ - (index - begin) % run_, end - index), 1);
  }

 private:
  // A pass need not be a whole number of batches. A batch belongs to the one that it begins in.
  std::pair<int64_t, int64_t> PassAround(int64_t index) const {
    constexpr double kRounding = 1e-6;
    constexpr double kLast = 9e18;
    const auto start = [&](double pass) {
      return static_cast<int64_t>(std::min(std::ceil(pass * pass_ - kRounding), kLast));
    };
    const double pass = std::floor((static_cast<double>(index) + kRounding) / pass_);
    return {std::min(start(pass), index), start(pass + 1)};
  }

  double pass_ = 1;
  int64_t run_ = 1;
};

}  // namespace shardwise::coordinator

#endif  // SHARDWISE_CC_COORDINATOR_COMMON_RUN_PLAN_H_
