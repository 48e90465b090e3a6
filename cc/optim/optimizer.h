// An optimizer, as plain data: which rule, with which settings. docs/optimizers.md has the
// formulas.
//
//   SW_ASSIGN_OR_RETURN(options.optimizer, Optimizer::Adagrad(0.05));

#ifndef SHARDWISE_CC_OPTIM_OPTIMIZER_H_
#define SHARDWISE_CC_OPTIM_OPTIMIZER_H_

#include <cstdint>
#include <optional>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "cc/base/dtype.h"
#include "cc/base/value.h"

namespace shardwise {

// What an optimizer keeps beside each element of the data, or beside each row.
struct Slot {
  const char* name;
  bool per_row = false;
  bool is_accumulator = false;  // It starts at `initial_accumulator`, and any other at zero.
};

inline constexpr int kMaxSlots = 2;  // Of one optimizer.
inline constexpr const char* kAllSlotNames[] = {"momentum", "accumulator", "first_moment",
                                                "second_moment", "linear"};

// Make one with a factory, which checks the settings. Those that its kind lacks are zero.
struct Optimizer {
  enum class Kind : uint8_t { kSgd, kAdagrad, kAdam, kFtrl };

  static absl::StatusOr<Optimizer> Sgd(double lr, double momentum = 0, double weight_decay = 0);
  static absl::StatusOr<Optimizer> Adagrad(double lr, double eps = 1e-10,
                                           double initial_accumulator = 0, bool row_wise = false);
  static absl::StatusOr<Optimizer> Adam(double lr, double beta1 = 0.9, double beta2 = 0.999,
                                        double eps = 1e-8, double weight_decay = 0);
  static absl::StatusOr<Optimizer> Ftrl(double lr, double l1 = 0, double l2 = 0,
                                        double initial_accumulator = 0.1);

  // The form in which it crosses the C ABI and the wire: a dict of "kind" and its settings. None
  // stands for no optimizer.
  static Value ToValue(const std::optional<Optimizer>& optimizer);
  static absl::StatusOr<std::optional<Optimizer>> FromValue(const Value& value);

  absl::Span<const Slot> slots() const;
  double InitialValue(const Slot& slot) const {
    return slot.is_accumulator ? initial_accumulator : 0;
  }

  absl::Status CheckLearningRate(double rate) const;
  // The largest gradient of `dtype` that it can take: a finite one, whose square is finite too if
  // the rule needs that.
  double LargestGradient(DType dtype) const;

  friend bool operator==(const Optimizer& a, const Optimizer& b);
  friend bool operator!=(const Optimizer& a, const Optimizer& b) { return !(a == b); }

  Kind kind = Kind::kSgd;
  double lr = 0;  // At the start. The current one is kept with the slots.
  double momentum = 0;
  double weight_decay = 0;
  double eps = 0;
  double initial_accumulator = 0;
  double beta1 = 0;
  double beta2 = 0;
  double l1 = 0;
  double l2 = 0;
  bool row_wise = false;
};

}  // namespace shardwise

#endif  // SHARDWISE_CC_OPTIM_OPTIMIZER_H_
