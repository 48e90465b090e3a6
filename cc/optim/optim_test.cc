#include <cmath>
#include <random>
#include <string>
#include <vector>

#include "cc/base/half.h"
#include "cc/base/testing.h"
#include "cc/base/thread_pool.h"
#include "cc/kernels/copy/testing.h"
#include "cc/optim/state.h"
#include "cc/optim/step.h"

namespace shardwise {
namespace {

std::vector<Optimizer> AllOptimizers() {
  return {*Optimizer::Sgd(0.1, 0, 0.01),
          *Optimizer::Sgd(0.1, 0.9, 0.01),
          *Optimizer::Adagrad(0.1),
          *Optimizer::Adagrad(0.1, 1e-8, 0.5, true),
          *Optimizer::Adam(0.1, 0.8, 0.9, 0.01, 0.1),
          *Optimizer::Ftrl(0.1, 0.3, 0.2)};
}

template <typename T>
Tensor Noise(const Shape& shape, std::mt19937& random) {
  std::vector<T> values(NumElements(shape));
  for (T& value : values) value = std::normal_distribution<T>()(random);
  return MakeTensor(shape, values);
}

// The bytes of the data and of its state, after some steps of both extents.
template <typename T>
std::string Train(const Optimizer& optimizer, const Shape& shape) {
  std::mt19937 random(1);
  const Tensor data = Noise<T>(shape, random);
  OptimizerState state = OptimizerState::Create(optimizer, data.spec()).value();
  for (int step = 0; step < 2; ++step) {
    state.Apply(data, Noise<T>(shape, random));
    state.Apply(data, {2, 0}, Noise<T>({2, shape[1]}, random));
  }
  std::string bytes(data.bytes());
  for (int i = 1; i <= StepsNumber(optimizer); ++i) absl::StrAppend(&bytes, state.array(i).bytes());
  return bytes;
}

TEST(Step, HasTheSameBitsOnEveryInstructionSet) {
  for (const Optimizer& optimizer : AllOptimizers()) {
    for (const int64_t width : {1, 7, 16, 45}) {
      const auto both = [&] {
        return Train<float>(optimizer, {3, width}) + Train<double>(optimizer, {3, width});
      };
      const std::string best = both();
      ForEachSimdTarget(
          [&] { EXPECT_EQ(both(), best) << Optimizer::ToValue(optimizer).ToString(); });
    }
  }
}

TEST(Step, HasTheSameBitsOnAnyNumberOfThreads) {
  for (const Optimizer& optimizer : {AllOptimizers()[3], AllOptimizers()[4]}) {
    SetThreadCount(1);
    const std::string alone = Train<float>(optimizer, {1000, 101});
    SetThreadCount(3);
    EXPECT_TRUE(Train<float>(optimizer, {1000, 101}) == alone);
  }
  SetThreadCount(0);
}

// A row of `start`, after one step of SGD that subtracts `change`.
std::vector<float> Rounded(DType dtype, float start, float change, int64_t key, int64_t step = 1) {
  constexpr int64_t kWidth = 20003;
  const bool brain = dtype == DType::kBfloat16;
  std::vector<uint16_t> row(kWidth, brain ? FloatToBfloat16(start) : FloatToFloat16(start));
  const std::vector<float> gradient(kWidth, change);
  Step(*Optimizer::Sgd(1), 1, step, Step::Extent::kByRows, dtype, kWidth)
      .Apply({{reinterpret_cast<char*>(row.data()),
               {},
               reinterpret_cast<const char*>(gradient.data()),
               key}});
  std::vector<float> wide;
  for (const uint16_t bits : row)
    wide.push_back(brain ? Bfloat16ToFloat(bits) : Float16ToFloat(bits));
  return wide;
}

TEST(Step, RoundsToANeighbourWithoutBias) {
  struct Case {
    DType dtype;
    float start, spacing;
  };
  for (const auto& [dtype, start, spacing] :
       {Case{DType::kBfloat16, 1.5F, 0x1p-7F}, Case{DType::kFloat16, -1.5F, 0x1p-10F},
        Case{DType::kFloat16, 0x1p-20F, 0x1p-24F}}) {
    const std::vector<float> best = Rounded(dtype, start, spacing / 4, 7);
    const auto count = [&](float value) { return std::count(best.begin(), best.end(), value); };
    EXPECT_EQ(count(start) + count(start - spacing), static_cast<int64_t>(best.size()));
    EXPECT_NEAR(static_cast<double>(count(start - spacing)) / best.size(), 0.25, 0.015);
    EXPECT_NE(Rounded(dtype, start, spacing / 4, 8), best);
    EXPECT_NE(Rounded(dtype, start, spacing / 4, 7, 2), best);
    EXPECT_EQ(Rounded(dtype, start, 0, 7), std::vector<float>(best.size(), start));
    const auto again = [&, c = Case{dtype, start, spacing}] {
      EXPECT_TRUE(Rounded(c.dtype, c.start, c.spacing / 4, 7) == best);
    };
    ForEachSimdTarget(again);
  }
}

TEST(Step, NeverRoundsToInfinity) {
  EXPECT_EQ(Rounded(DType::kFloat16, -65504, 1e9, 0).back(), -65504);
  EXPECT_EQ(Rounded(DType::kFloat16, 65504, -20, 0).front(), 65504);
}

TEST(Step, FtrlWithNothingAccumulatedGivesZero) {
  const Tensor data = MakeTensor<float>({2}, {1, 1});
  OptimizerState::Create(*Optimizer::Ftrl(0.1, 0, 0, 0), data.spec())
      ->Apply(data, MakeTensor<float>({2}, {0, 1e-30F}));
  EXPECT_EQ(ValuesOf<float>(data), std::vector<float>({0, 0}));
}

TEST(Optimizer, RoundTripsAsAValueAndRefusesOthers) {
  for (const Optimizer& optimizer : AllOptimizers()) {
    EXPECT_EQ(Optimizer::FromValue(Optimizer::ToValue(optimizer)).value(), optimizer);
  }
  SW_EXPECT_ERROR(Optimizer::FromValue(Value::Dict({{"kind", Value::String("sgd")}})),
                  kInvalidArgument, "an optimizer is");
  SW_EXPECT_ERROR(Optimizer::Adam(0.1, 1), kInvalidArgument, "betas");
  SW_EXPECT_ERROR(Optimizer::Adagrad(0.1, 0), kInvalidArgument, "eps");
  SW_EXPECT_ERROR(Optimizer::Sgd(NAN), kInvalidArgument, "lr");
}

}  // namespace
}  // namespace shardwise
