#include "cc/base/half.h"

#include <cmath>

#include "gtest/gtest.h"

namespace shardwise {
namespace {

TEST(Half, EveryFloat16HasItsDefinedValueAndTiesGoToEven) {
  for (uint16_t bits = 0; bits < 0x7C00; ++bits) {
    const auto value_of = [](int b) {
      return std::ldexp(static_cast<float>(b < 1024 ? b : 1024 + b % 1024),
                        std::max(b / 1024, 1) - 25);
    };
    ASSERT_EQ(Float16ToFloat(bits), value_of(bits));
    ASSERT_EQ(FloatToFloat16(-value_of(bits)), bits | 0x8000);
    const float tie = (value_of(bits) + value_of(bits + 1)) / 2;
    ASSERT_EQ(FloatToFloat16(tie), bits + bits % 2);
    ASSERT_EQ(FloatToFloat16(std::nextafter(tie, 0.0F)), bits);
    ASSERT_EQ(FloatToFloat16(std::nextafter(tie, INFINITY)), bits + 1);
  }
}

TEST(Half, Bfloat16RoundsToEvenAndKeepsNan) {
  EXPECT_EQ(FloatToBfloat16(1.0F + 0x1p-8F), 0x3F80);
  EXPECT_EQ(FloatToBfloat16(1.0F + 0x3p-8F), 0x3F82);
  const auto low_nan = absl::bit_cast<float>(0x7F800001);
  EXPECT_TRUE(std::isnan(Bfloat16ToFloat(FloatToBfloat16(low_nan))));
  EXPECT_TRUE(std::isnan(Float16ToFloat(FloatToFloat16(low_nan))));
}

}  // namespace
}  // namespace shardwise
