// One step of an optimizer, applied to rows wherever they are.
//
// Each element is worked out with IEEE 754's exactly rounded operations, in a fixed order. So the
// bits are the same on every instruction set, and however the rows are divided among threads.

#ifndef SHARDWISE_CC_OPTIM_STEP_H_
#define SHARDWISE_CC_OPTIM_STEP_H_

#include <array>
#include <cstdint>

#include "absl/types/span.h"
#include "cc/base/dtype.h"
#include "cc/optim/optimizer.h"

namespace shardwise {

// Slots and gradients are float64 for rows of float64, and otherwise float32.
struct RowUpdate {
  char* row;
  std::array<char*, kMaxSlots> slots;
  const char* gradient;
  int64_t key;  // Chooses how a row of 16-bit floats is rounded.
};

// All that is the same for each row of a push.
struct Step {
  // PyTorch's dense Adam and its sparse one add `eps` at different points.
  enum class Extent : uint8_t { kWhole, kByRows };

  // `number` counts steps from 1. `seed` is for rounding to 16 bits.
  Step(const Optimizer& optimizer, double learning_rate, int64_t number, Extent extent, DType dtype,
       int64_t width, uint64_t seed = 0);

  // Applies it to distinct rows, on this thread. Allocates nothing.
  void Apply(absl::Span<const RowUpdate> rows) const noexcept;

  // The same for the rows that `describe(i, update)` accepts, for i from `begin` up to `end`.
  template <typename Describe>
  void ApplyEach(int64_t begin, int64_t end, const Describe& describe) const noexcept {
    std::array<RowUpdate, 256> block;  // NOLINT(cppcoreguidelines-pro-type-member-init)
    while (begin < end) {
      size_t count = 0;
      for (; begin < end && count < block.size(); ++begin) count += describe(begin, block[count]);
      Apply({block.data(), count});
    }
  }

  Optimizer settings;  // With Adam's bias corrections folded into `lr` and `eps`.
  double shrink = 1;   // What Adam's decay leaves of a weight.
  DType dtype;
  int64_t width;
  uint64_t noise;
};

}  // namespace shardwise

#endif  // SHARDWISE_CC_OPTIM_STEP_H_
