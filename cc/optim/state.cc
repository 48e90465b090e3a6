#include "cc/optim/state.h"

#include <algorithm>
#include <limits>

#include "cc/base/status.h"
#include "cc/base/thread_pool.h"
#include "cc/optim/step.h"

namespace shardwise {
namespace {

// A whole update is cut into runs of this many elements, unless its rule needs the rows.
constexpr int64_t kRunLength = 4096;

void Fill(const Tensor& array, double value) {
  const int64_t count = array.num_elements();
  if (array.dtype() == DType::kFloat32) std::fill_n(array.as<float>(), count, value);
  if (array.dtype() == DType::kFloat64) std::fill_n(array.as<double>(), count, value);
  if (array.dtype() == DType::kInt64) std::fill_n(array.as<int64_t>(), count, value);
}

int64_t RowWidth(const Tensor& data) {
  return data.rank() == 0 ? 1 : NumElements(ShapeView(data.shape()).subspan(1));
}

// One step on an array and its state.
class Update {
 public:
  Update(const Optimizer& optimizer, absl::Span<const Tensor> state, const Tensor& data,
         const Tensor& gradient, Step::Extent extent)
      : slots_(state.first(optimizer.slots().size())),
        data_(data),
        gradient_(gradient),
        step_(optimizer, *state[slots_.size()].as<double>(), CountStep(state.back()), extent,
              data.dtype(), 0) {}

  // Updates `count` runs of `width` elements. The gradient's i-th is for the data's `rows[i]`, or
  // with no `rows` for its i-th. Both are counted from the element `start`.
  void Run(int64_t count, int64_t width, const int64_t* rows, int64_t start = 0) {
    step_.width = width;
    const int64_t size = data_.element_size();
    const auto describe = [&](int64_t i, RowUpdate& update) {
      const int64_t row = rows != nullptr ? rows[i] : i;
      const int64_t offset = (start + row * width) * size;
      update.row = data_.data() + offset;
      update.gradient = gradient_.data() + (start + i * width) * size;
      for (size_t slot = 0; slot < slots_.size(); ++slot) {
        update.slots[slot] = slots_[slot].data() + (step_.settings.row_wise ? row * size : offset);
      }
      return true;
    };
    ParallelFor(count, GrainOfRows(2 * width * size),
                [&](int64_t begin, int64_t end) { step_.ApplyEach(begin, end, describe); });
  }

 private:
  // A count that was restored may be anything.
  static int64_t CountStep(const Tensor& steps) {
    int64_t& count = *steps.as<int64_t>();
    return count = std::clamp<int64_t>(count, 0, std::numeric_limits<int64_t>::max() - 1) + 1;
  }

  const absl::Span<const Tensor> slots_;
  const Tensor& data_;
  const Tensor& gradient_;
  Step step_;
};

}  // namespace

std::vector<StateArray> DescribeState(const Optimizer& optimizer, const TensorSpec& spec) {
  std::vector<StateArray> arrays;
  for (const Slot& slot : optimizer.slots()) {
    TensorSpec own = spec;
    if (slot.per_row && !own.shape.empty()) own.shape.resize(1);
    arrays.push_back({slot.name, own, optimizer.InitialValue(slot)});
  }
  arrays.push_back({kLearningRateName, {DType::kFloat64, {}}, optimizer.lr});
  arrays.push_back({kStepsName, {DType::kInt64, {}}, 0});
  return arrays;
}

absl::StatusOr<Tensor> InitialValue(const StateArray& array) {
  SW_ASSIGN_OR_RETURN(const Tensor scalar, Tensor::Allocate(array.spec.dtype, {}));
  Fill(scalar, array.initial);
  return scalar.BroadcastTo(array.spec.shape);
}

absl::Status CheckTrainable(DType dtype) {
  if (dtype == DType::kFloat32 || dtype == DType::kFloat64) return absl::OkStatus();
  return InvalidArgument("a variable with an optimizer is float32 or float64, not ",
                         DTypeName(dtype));
}

absl::StatusOr<OptimizerState> OptimizerState::Create(const Optimizer& optimizer,
                                                      const TensorSpec& spec) {
  SW_RETURN_IF_ERROR(CheckTrainable(spec.dtype));
  OptimizerState state;
  state.optimizer_ = optimizer;
  for (const StateArray& array : DescribeState(optimizer, spec)) {
    SW_ASSIGN_OR_RETURN(state.arrays_.emplace_back(),
                        Tensor::Allocate(array.spec.dtype, array.spec.shape));
    Fill(state.arrays_.back(), array.initial);
  }
  return state;
}

void OptimizerState::Apply(const Tensor& data, const Tensor& gradient) noexcept {
  Update update(optimizer_, arrays_, data, gradient, Step::Extent::kWhole);
  if (optimizer_.row_wise) return update.Run(arrays_[0].num_elements(), RowWidth(data), nullptr);
  const int64_t runs = data.num_elements() / kRunLength;
  update.Run(runs, kRunLength, nullptr);
  update.Run(1, data.num_elements() % kRunLength, nullptr, runs * kRunLength);
}

void OptimizerState::Apply(const Tensor& data, absl::Span<const int64_t> rows,
                           const Tensor& gradient) noexcept {
  Update(optimizer_, arrays_, data, gradient, Step::Extent::kByRows)
      .Run(static_cast<int64_t>(rows.size()), RowWidth(data), rows.data());
}

}  // namespace shardwise
