// The update rules, for one vector of elements. Each takes weights `w`, their gradient `g` and the
// addresses of their slots; it updates the slots, and returns the new weights.

#if defined(SHARDWISE_CC_OPTIM_RULES_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef SHARDWISE_CC_OPTIM_RULES_INL_H_
#undef SHARDWISE_CC_OPTIM_RULES_INL_H_
#else
#define SHARDWISE_CC_OPTIM_RULES_INL_H_
#endif

#include <cstddef>
#include <cstdint>

#include "cc/base/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace shardwise {
namespace HWY_NAMESPACE {

template <typename T>
struct Sgd {
  static constexpr int kSlots = 0;

  template <class D, class V>
  HWY_INLINE V operator()(D d, V w, V g, T* /*unused*/, T* /*unused*/) const {
    if (decay != 0) g = hn::Add(g, hn::Mul(hn::Set(d, decay), w));
    return hn::Sub(w, hn::Mul(hn::Set(d, lr), g));
  }

  T lr, decay;
};

template <typename T>
struct Momentum {
  static constexpr int kSlots = 1;

  template <class D, class V>
  HWY_INLINE V operator()(D d, V w, V g, T* velocity, T* /*unused*/) const {
    if (decay != 0) g = hn::Add(g, hn::Mul(hn::Set(d, decay), w));
    const V v = hn::Add(hn::Mul(hn::Set(d, momentum), hn::LoadU(d, velocity)), g);
    hn::StoreU(v, d, velocity);
    return hn::Sub(w, hn::Mul(hn::Set(d, lr), v));
  }

  T lr, decay, momentum;
};

template <typename T>
struct Adagrad {
  static constexpr int kSlots = 1;

  template <class D, class V>
  HWY_INLINE V operator()(D d, V w, V g, T* accumulator, T* /*unused*/) const {
    const V sum = hn::Add(hn::LoadU(d, accumulator), hn::Mul(g, g));
    hn::StoreU(sum, d, accumulator);
    const V scaled = hn::Div(g, hn::Add(hn::Sqrt(sum), hn::Set(d, eps)));
    return hn::Sub(w, hn::Mul(hn::Set(d, lr), scaled));
  }

  T lr, eps;
};

template <typename T>
struct Adam {
  static constexpr int kSlots = 2;

  template <class D, class V>
  HWY_INLINE V operator()(D d, V w, V g, T* first_moment, T* second_moment) const {
    V m = hn::LoadU(d, first_moment);
    m = hn::Add(m, hn::Mul(hn::Set(d, one_less_beta1), hn::Sub(g, m)));
    const V v = hn::Add(hn::Mul(hn::Set(d, beta2), hn::LoadU(d, second_moment)),
                        hn::Mul(hn::Set(d, one_less_beta2), hn::Mul(g, g)));
    hn::StoreU(m, d, first_moment);
    hn::StoreU(v, d, second_moment);
    const V scaled = hn::Div(m, hn::Add(hn::Sqrt(v), hn::Set(d, eps)));
    return hn::Sub(hn::Mul(hn::Set(d, shrink), w), hn::Mul(hn::Set(d, lr), scaled));
  }

  T lr, eps, shrink, one_less_beta1, beta2, one_less_beta2;
};

template <typename T>
struct Ftrl {
  static constexpr int kSlots = 2;

  template <class D, class V>
  HWY_INLINE V operator()(D d, V w, V g, T* accumulator, T* linear) const {
    const V rate = hn::Set(d, lr);
    const V before = hn::LoadU(d, accumulator);
    // An infinite sum would make the next `sigma` NaN.
    const V after = hn::Min(hn::Add(before, hn::Mul(g, g)), hn::Set(d, hwy::HighestValue<T>()));
    const V root = hn::Sqrt(after);
    const V sigma = hn::Div(hn::Sub(root, hn::Sqrt(before)), rate);
    const V z = hn::Add(hn::LoadU(d, linear), hn::Sub(g, hn::Mul(sigma, w)));
    hn::StoreU(after, d, accumulator);
    hn::StoreU(z, d, linear);
    const V quadratic = hn::Add(hn::Div(root, rate), hn::Set(d, twice_l2));
    const V bound = hn::Set(d, l1);
    // With nothing accumulated, the quotient would be NaN.
    const auto nonzero = hn::And(hn::Gt(hn::Abs(z), bound), hn::Gt(quadratic, hn::Zero(d)));
    return hn::IfThenElseZero(nonzero, hn::Div(hn::Sub(hn::CopySign(bound, z), z), quadratic));
  }

  T lr, l1, twice_l2;
};

// Element i goes to the partial sum i % 8, however wide the vectors are.
template <typename T>
HWY_INLINE T MeanSquare(const T* values, int64_t count) {
  const hn::CappedTag<T, 8> d;
  const auto whole = static_cast<size_t>(count - count % 8);
  T sums[8];
  for (size_t lane = 0; lane < 8; lane += hn::Lanes(d)) {
    auto sum = hn::Zero(d);
    for (size_t i = lane; i < whole; i += 8) {
      const auto value = hn::LoadU(d, values + i);
      sum = hn::Add(sum, hn::Mul(value, value));
    }
    hn::StoreU(sum, d, sums + lane);
  }
  for (size_t i = whole; i < static_cast<size_t>(count); ++i) sums[i % 8] += values[i] * values[i];
  const T total =
      ((sums[0] + sums[1]) + (sums[2] + sums[3])) + ((sums[4] + sums[5]) + (sums[6] + sums[7]));
  return total / static_cast<T>(count);
}

}  // namespace HWY_NAMESPACE
}  // namespace shardwise
HWY_AFTER_NAMESPACE();

#endif  // SHARDWISE_CC_OPTIM_RULES_INL_H_
