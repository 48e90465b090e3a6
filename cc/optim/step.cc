#include "cc/optim/step.h"

#include <algorithm>
#include <cmath>
#include <cstddef>

#include "cc/base/mix.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cc/optim/step.cc"
#include "hwy/foreach_target.h"  // IWYU pragma: keep
// foreach_target.h must come first.
#include "cc/optim/rounding-inl.h"
#include "cc/optim/rules-inl.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace shardwise {
namespace HWY_NAMESPACE {
namespace {

constexpr size_t kRowsAhead = 24;
constexpr size_t kPiece = 256;  // How many 16-bit elements are widened at a time.

// Runs `rule` on `count` elements of a row from `first` on. `weights` has just those.
template <class Rule, typename T>
HWY_INLINE void Sweep(const Rule& rule, const RowUpdate& update, T* weights, size_t first,
                      size_t count) {
  const T* const gradient = reinterpret_cast<const T*>(update.gradient) + first;
  const auto slot = [&](int i) {
    return i < Rule::kSlots ? reinterpret_cast<T*>(update.slots[i]) + first : weights;
  };
  T* const a = slot(0);
  T* const b = slot(1);
  ForEachVector<T>(0, count, [&](auto d, size_t i) HWY_ATTR {
    const auto next = rule(d, hn::LoadU(d, weights + i), hn::LoadU(d, gradient + i), a + i, b + i);
    hn::StoreU(next, d, weights + i);
  });
}

template <class Rule>
HWY_NOINLINE void SweepHalves(const Rule& rule, const Step& step, const RowUpdate& update) {
  const auto width = static_cast<size_t>(step.width);
  const auto noise = static_cast<uint32_t>(Mix(step.noise ^ static_cast<uint64_t>(update.key)));
  HWY_ALIGN float wide[kPiece];
  for (size_t first = 0; first < width; first += kPiece) {
    const size_t count = std::min(kPiece, width - first);
    uint16_t* const stored = reinterpret_cast<uint16_t*>(update.row) + first;
    Widen(step.dtype, stored, count, wide);
    Sweep(rule, update, wide, first, count);
    NarrowAtRandom(step.dtype, wide, count, noise + static_cast<uint32_t>(first), stored);
  }
}

// `rule_of(update)` gives the rule for a row.
template <typename T, class RuleOf>
HWY_FLATTEN void SweepRows(const Step& step, absl::Span<const RowUpdate> rows,
                           const RuleOf& rule_of) {
  const auto width = static_cast<size_t>(step.width);
  const int64_t row_bytes = step.width * DTypeSize(step.dtype);
  const int64_t slot_bytes = (step.settings.row_wise ? 1 : step.width) * int64_t{sizeof(T)};
  const size_t slots = step.settings.slots().size();
  const auto prefetch = [&](const RowUpdate& update) HWY_ATTR {
    PrefetchRow(update.row, row_bytes);
    for (size_t i = 0; i < slots; ++i) PrefetchRow(update.slots[i], slot_bytes);
  };
  for (size_t i = 0; i < std::min(kRowsAhead, rows.size()); ++i) prefetch(rows[i]);
  for (size_t i = 0; i < rows.size(); ++i) {
    if (i + kRowsAhead < rows.size()) prefetch(rows[i + kRowsAhead]);
    const auto rule = rule_of(rows[i]);
    if (step.dtype == DTypeOf<T>()) {
      Sweep(rule, rows[i], reinterpret_cast<T*>(rows[i].row), 0, width);
    } else if constexpr (sizeof(T) == sizeof(float)) {
      SweepHalves(rule, step, rows[i]);
    }
  }
}

template <typename T>
void ApplyAs(const Step& step, absl::Span<const RowUpdate> rows) {
  const Optimizer& settings = step.settings;
  const auto with = [&](const auto rule) HWY_ATTR {
    SweepRows<T>(step, rows, [rule](const RowUpdate& /*update*/) { return rule; });
  };
  const auto lr = static_cast<T>(settings.lr);
  const auto eps = static_cast<T>(settings.eps);
  const auto decay = static_cast<T>(settings.weight_decay);
  switch (settings.kind) {
    case Optimizer::Kind::kSgd:
      if (settings.momentum == 0) return with(Sgd<T>{lr, decay});
      return with(Momentum<T>{lr, decay, static_cast<T>(settings.momentum)});
    case Optimizer::Kind::kAdagrad:
      if (!settings.row_wise) return with(Adagrad<T>{lr, eps});
      return SweepRows<T>(step, rows, [&](const RowUpdate& update) HWY_ATTR {
        T& accumulator = *reinterpret_cast<T*>(update.slots[0]);
        // The sum of a row's squares may overflow, though each square is in range.
        const T added = MeanSquare(reinterpret_cast<const T*>(update.gradient), step.width);
        accumulator = std::min(accumulator + added, std::numeric_limits<T>::max());
        return Sgd<T>{lr / (std::sqrt(accumulator) + eps), 0};
      });
    case Optimizer::Kind::kAdam:
      return with(Adam<T>{lr, eps, static_cast<T>(step.shrink), static_cast<T>(1 - settings.beta1),
                          static_cast<T>(settings.beta2), static_cast<T>(1 - settings.beta2)});
    case Optimizer::Kind::kFtrl:
      return with(Ftrl<T>{lr, static_cast<T>(settings.l1), static_cast<T>(2 * settings.l2)});
  }
}

void ApplyStep(const Step& step, absl::Span<const RowUpdate> rows) {
  step.dtype == DType::kFloat64 ? ApplyAs<double>(step, rows) : ApplyAs<float>(step, rows);
}

}  // namespace
}  // namespace HWY_NAMESPACE
}  // namespace shardwise
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace shardwise {
namespace {

// std::pow may round differently from one C library to the next.
double Power(double base, int64_t exponent) {
  double result = 1;
  for (; exponent > 0; exponent /= 2, base *= base) {
    if (exponent % 2 == 1) result *= base;
  }
  return result;
}

}  // namespace

HWY_EXPORT(ApplyStep);

Step::Step(const Optimizer& optimizer, double learning_rate, int64_t number, Extent extent,
           DType dtype, int64_t width, uint64_t seed)
    : settings(optimizer),
      dtype(dtype),
      width(width),
      noise(Mix(Mix(seed) + static_cast<uint64_t>(number))) {
  settings.lr = learning_rate;
  if (optimizer.kind != Optimizer::Kind::kAdam) return;
  const double correction = std::sqrt(1 - Power(optimizer.beta2, number));
  settings.lr *= correction / (1 - Power(optimizer.beta1, number));
  if (extent == Extent::kWhole) settings.eps *= correction;
  shrink = 1 - learning_rate * optimizer.weight_decay;
}

void Step::Apply(absl::Span<const RowUpdate> rows) const noexcept {
  if (width > 0) HWY_DYNAMIC_DISPATCH(ApplyStep)(*this, rows);
}

}  // namespace shardwise
#endif
