#include "cc/kernels/random/random.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <random>
#include <vector>

#include "cc/base/testing.h"
#include "cc/kernels/copy/copy.h"
#include "cc/kernels/copy/testing.h"

namespace shardwise {
namespace {

std::vector<RandomSpec> EverySpec() {
  std::vector<RandomSpec> specs;
  for (const DType dtype : {DType::kFloat16, DType::kBfloat16, DType::kFloat32, DType::kFloat64}) {
    for (const Distribution distribution :
         {Distribution::kUniform, Distribution::kNormal, Distribution::kTruncatedNormal}) {
      specs.push_back({distribution, dtype, {7, -8}, Value::Float(-0.3), Value::Float(2.7)});
    }
  }
  for (const DType dtype : {DType::kInt32, DType::kInt64}) {
    specs.push_back({Distribution::kUniform, dtype, {7, -8}});
    specs.push_back({Distribution::kUniform, dtype, {7, -8}, Value::Int(-5), Value::Int(1000)});
  }
  return specs;
}

// The known answers of the Random123 distribution.
TEST(PhiloxTest, MatchesThePublishedVectors) {
  EXPECT_EQ(Philox({0, 0, 0, 0}, {0, 0}),
            (PhiloxBlock{0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8}));
  EXPECT_EQ(Philox({0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344}, {0xA4093822, 0x299F31D0}),
            (PhiloxBlock{0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1}));
}

TEST(RandomTest, EveryTargetGivesTheSameBits) {
  for (const RandomSpec& spec : EverySpec()) {
    SW_ASSERT_OK_AND_ASSIGN(const RandomGenerator generator, RandomGenerator::Create(spec));
    SCOPED_TRACE(generator.ToString());
    const Tensor expected = generator.Generate({20011}).value();
    ForEachSimdTarget(
        [&] { EXPECT_TRUE(generator.Generate({20011})->bytes() == expected.bytes()); });
  }
}

TEST(RandomTest, AnyBoxIsASliceOfTheWhole) {
  std::mt19937_64 random(1);
  const auto below = [&](int64_t bound) { return static_cast<int64_t>(random() % bound); };
  for (const RandomSpec& spec : EverySpec()) {
    SW_ASSERT_OK_AND_ASSIGN(const RandomGenerator generator, RandomGenerator::Create(spec));
    SCOPED_TRACE(generator.ToString());
    for (int trial = 0; trial < 20; ++trial) {
      const Shape shape = trial == 0 ? Shape{3, 301, 307}
                                     : Shape{1 + below(9), 1 + below(40), 1 + below(trial * 20)};
      Shape offset;
      Shape extents;
      for (const int64_t extent : shape) {
        offset.push_back(below(2) * below(trial == 0 ? 1 : extent));
        extents.push_back(extent - offset.back() -
                          below(2) * below(1 + (extent - offset.back()) / 4));
      }
      const Tensor whole = generator.Generate(shape).value();
      // The output is a view too, which every other trial transposes.
      Tensor out = Tensor::Allocate(spec.dtype, shape)->Slice({0, 0, 0}, extents);
      const int64_t size = out.element_size();
      if (trial % 2 == 1) {
        out = out.View(spec.dtype, extents, {size, size * shape[0], size * shape[0] * shape[1]});
      }
      SW_ASSERT_OK(generator.Fill(shape, offset, out, {CopyOptions::Stores::kStreaming}));
      EXPECT_TRUE(Clone(out)->bytes() == Clone(whole.Slice(offset, extents))->bytes()) << trial;
    }
  }
}

TEST(RandomTest, IndexesPastThirtyTwoBits) {
  SW_ASSERT_OK_AND_ASSIGN(
      const RandomGenerator generator,
      RandomGenerator::Create({Distribution::kUniform, DType::kUint32, {1, 2}}));
  const PhiloxStream stream = PhiloxStream::FromSeed(1, 2);
  const int64_t first = (int64_t{1} << 34) - 6;
  ForEachSimdTarget([&] {
    const Tensor out = Tensor::Allocate(DType::kUint32, {12}).value();
    SW_ASSERT_OK(generator.Fill({int64_t{1} << 40}, {first}, out));
    for (int64_t i = 0; i < 12; ++i) {
      EXPECT_EQ(out.as<uint32_t>()[i], stream.Block((first + i) / 4)[(first + i) % 4]);
    }
  });
}

template <typename T>
void CheckAgainstLibraryFunctions() {
  constexpr int64_t kCount = 100000;
  const auto draw = [](Distribution distribution) {
    return ValuesOf<T>(
        RandomGenerator::Create({distribution, DTypeOf<T>(), {3, 4}})->Generate({kCount}).value());
  };
  const std::vector<T> uniform = draw(Distribution::kUniform);
  const std::vector<T> normal = draw(Distribution::kNormal);
  for (int64_t i = 0; i < kCount; i += 2) {
    const long double radius = std::sqrt(-2 * std::log(std::max<long double>(uniform[i], T(1e-7))));
    const long double angle = 2 * std::acos(-1.0L) * uniform[i + 1];
    const long double tolerance = 4 * std::numeric_limits<T>::epsilon() * radius;
    ASSERT_LE(std::abs(normal[i] - radius * std::sin(angle)), tolerance) << i;
    ASSERT_LE(std::abs(normal[i + 1] - radius * std::cos(angle)), tolerance) << i;
  }
}

TEST(RandomTest, NormalValuesAreTheBoxMullerTransformOfUniformOnes) {
  CheckAgainstLibraryFunctions<float>();
  CheckAgainstLibraryFunctions<double>();
}

TEST(RandomTest, RefusesBadParameters) {
  const auto create = [](Distribution distribution, DType dtype, Value first = {},
                         Value second = {}) {
    return RandomGenerator::Create({distribution, dtype, {}, std::move(first), std::move(second)});
  };
  const Distribution uniform = Distribution::kUniform;
  SW_EXPECT_ERROR(create(uniform, DType::kInt8), kInvalidArgument, "int8");
  SW_EXPECT_ERROR(create(Distribution::kNormal, DType::kInt32), kInvalidArgument, "normal");
  SW_EXPECT_ERROR(create(Distribution{9}, DType::kFloat32), kInvalidArgument, "distribution 9");
  SW_EXPECT_ERROR(create(uniform, DType::kInt32, Value::Int(1)), kInvalidArgument, "both");
  SW_EXPECT_ERROR(create(uniform, DType::kInt32, Value::Int(0), Value::Int(int64_t{1} << 31)),
                  kInvalidArgument, "fits int32");
  SW_EXPECT_ERROR(create(uniform, DType::kUint32, Value::Int(0), Value::Int(1)), kInvalidArgument,
                  "no bounds");
  SW_EXPECT_ERROR(create(uniform, DType::kFloat16, {}, Value::Int(70000)), kInvalidArgument,
                  "finite in float16");
  SW_EXPECT_ERROR(create(uniform, DType::kFloat32, Value::String("0")), kInvalidArgument, "number");

  SW_ASSERT_OK_AND_ASSIGN(const RandomGenerator empty,
                          create(uniform, DType::kInt32, Value::Int(3), Value::Int(3)));
  SW_EXPECT_OK(empty.Generate({0}));
  SW_EXPECT_ERROR(empty.Generate({1}), kInvalidArgument, "less than");
  SW_EXPECT_ERROR(create(uniform, DType::kFloat32)->Fill({2}, {1}, MakeTensor<float>({2}, {0, 0})),
                  kInvalidArgument, "does not lie in");
  const Tensor broadcast = MakeTensor<float>({1}, {0}).View(DType::kFloat32, {2}, {0});
  SW_EXPECT_ERROR(create(uniform, DType::kFloat32)->Fill({2}, {0}, broadcast), kInvalidArgument,
                  "stride 0");
}

}  // namespace
}  // namespace shardwise
