#include "cc/dtensor/dtensor.h"

#include <cmath>
#include <cstdint>
#include <limits>
#include <memory>
#include <numeric>
#include <string>
#include <vector>

#include "cc/base/testing.h"
#include "cc/dtensor/pack.h"
#include "cc/dtensor/relayout.h"
#include "cc/layout/text/notation.h"

namespace shardwise {
namespace {

using Ints = std::vector<int32_t>;

Layout LayoutOf(const char* mesh, const char* spec) {
  return ParseLayout(spec, ParseMesh(mesh).value()).value();
}

Tensor Iota(const Shape& shape) {
  Ints values(NumElements(shape));
  std::iota(values.begin(), values.end(), 0);
  return MakeTensor(shape, values);
}

TEST(DTensorTest, PacksAndGathers) {
  SW_ASSERT_OK_AND_ASSIGN(const auto t, PackArray(Iota({2, 4}), LayoutOf("x=2,y=2", "y,x")));
  EXPECT_EQ(ValuesOf<int32_t>(t->Component({}, 1).value()), (Ints{4, 5}));
  EXPECT_EQ(t->storages()[3]->device(), "/job:localhost/replica:0/task:0/device:CPU:3");
  EXPECT_EQ(ToArray({}, *t)->bytes(), Iota({2, 4}).bytes());
  SW_EXPECT_ERROR(t->Component({}, 4), kOutOfRange, "holds 4");
}

TEST(DTensorTest, ARememberedPlanIsNotUsedForOtherStrides) {
  const Layout layout = LayoutOf("x=2", "x,-");
  const Tensor array = Iota({2, 2});
  for (int i = 0; i < 2; ++i) {
    EXPECT_EQ(ValuesOf<int32_t>(Unpack(array, layout)->at(0)), (Ints{0, 1}));
    EXPECT_EQ(ValuesOf<int32_t>(Unpack(array.View(array.dtype(), {2, 2}, {4, 8}), layout)->at(0)),
              (Ints{0, 2}));
  }
}

TEST(DTensorTest, CopiesMoreTransfersThanOneBatch) {
  const Tensor array = Iota({80, 80});
  const Layout columns = LayoutOf("x=80", "-,x");
  SW_ASSERT_OK_AND_ASSIGN(const auto rows, PackArray(array, LayoutOf("x=80", "x,-")));
  for (int i = 0; i < 2; ++i) {
    EXPECT_TRUE(ToArray({}, *Relayout({}, *rows, columns).value())->bytes() == array.bytes());
  }
}

TEST(DTensorTest, FromStoragesChecksEachComponent) {
  const Layout layout = LayoutOf("x=2", "x");
  SW_ASSERT_OK_AND_ASSIGN(const auto t, PackArray(Iota({4}), layout));
  SW_EXPECT_OK(DTensor::FromStorages(layout, t->spec(), t->storages()));
  SW_EXPECT_ERROR(DTensor::FromStorages(layout, {DType::kInt32, {6}}, t->storages()),
                  kInvalidArgument, "component 0 is int32[2]");
  SW_EXPECT_ERROR(DTensor::FromStorages(layout, t->spec(), {}), kInvalidArgument, "got 0 parts");
}

TEST(SparseTest, DropsNegativeZeroAndKeepsNan) {
  const float nan = std::numeric_limits<float>::quiet_NaN();
  SW_ASSERT_OK_AND_ASSIGN(SparseTensor sparse,
                          ToSparse(MakeTensor<float>({2, 2}, {-0.0F, 3, nan, 0})));
  EXPECT_EQ(ValuesOf<int64_t>(sparse.indices), (std::vector<int64_t>{0, 1, 1, 0}));
  const std::vector<float> dense = ValuesOf<float>(ToDense(sparse).value());
  EXPECT_FALSE(std::signbit(dense[0]));
  EXPECT_EQ(dense[1], 3);
  EXPECT_TRUE(std::isnan(dense[2]));
  sparse.dense_shape = {1, 2};
  SW_EXPECT_ERROR(ToDense(sparse), kInvalidArgument, "outside shape");
}

}  // namespace
}  // namespace shardwise
