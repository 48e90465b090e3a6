// What an optimizer keeps for one array: its slots, its learning rate and its count of steps.
//
// Each of these is an array too, with a number from 1 on; the data itself is number 0. So they are
// read, written, sharded and saved by the code that does so for any array.

#ifndef SHARDWISE_CC_OPTIM_STATE_H_
#define SHARDWISE_CC_OPTIM_STATE_H_

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "cc/base/tensor.h"
#include "cc/optim/optimizer.h"

namespace shardwise {

inline constexpr char kLearningRateName[] = "learning_rate";
inline constexpr char kStepsName[] = "steps";

struct StateArray {
  const char* name;
  TensorSpec spec;  // Its shape is the data's, the data's first axis, or none.
  double initial;
};

// Numbers 1 and up, for data of `spec`: the slots, then the learning rate, then the steps.
std::vector<StateArray> DescribeState(const Optimizer& optimizer, const TensorSpec& spec);
inline int LearningRateNumber(const Optimizer& optimizer) {
  return static_cast<int>(optimizer.slots().size()) + 1;
}
inline int StepsNumber(const Optimizer& optimizer) { return LearningRateNumber(optimizer) + 1; }

// A read-only view of the array's first value, which takes no memory to speak of.
absl::StatusOr<Tensor> InitialValue(const StateArray& array);

// INVALID_ARGUMENT unless an array of `dtype` can have an optimizer.
absl::Status CheckTrainable(DType dtype);

// Not thread-safe.
class OptimizerState {
 public:
  static absl::StatusOr<OptimizerState> Create(const Optimizer& optimizer, const TensorSpec& spec);

  const Tensor& array(int number) const { return arrays_[number - 1]; }

  // These take one step, with the thread pool, and allocate nothing. The tensors are contiguous
  // and of the data's type. `rows` are distinct and in range, and `gradient` has one for each.
  void Apply(const Tensor& data, const Tensor& gradient) noexcept;
  void Apply(const Tensor& data, absl::Span<const int64_t> rows, const Tensor& gradient) noexcept;

 private:
  OptimizerState() = default;

  Optimizer optimizer_;
  std::vector<Tensor> arrays_;
};

}  // namespace shardwise

#endif  // SHARDWISE_CC_OPTIM_STATE_H_
