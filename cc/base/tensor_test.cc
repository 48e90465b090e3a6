#include "cc/base/tensor.h"

#include "cc/base/testing.h"

namespace shardwise {
namespace {

using Ints = std::vector<int32_t>;

TEST(Tensor, ViewsShareMemory) {
  const Tensor whole = MakeTensor<int32_t>({2, 3}, {0, 1, 2, 3, 4, 5});
  const Tensor corner = whole.Slice({0, 1}, {2, 2});
  EXPECT_EQ(ValuesOf<int32_t>(corner), (Ints{1, 2, 4, 5}));
  EXPECT_FALSE(corner.IsContiguous());
  EXPECT_TRUE(corner.Row(1).IsContiguous());
  EXPECT_TRUE(corner.Rows(2, 0).IsContiguous());
  whole.as<int32_t>()[4] = 9;
  EXPECT_EQ(ValuesOf<int32_t>(corner.Row(1)), (Ints{9, 5}));
}

TEST(Tensor, BroadcastsAsNumPyDoes) {
  const Tensor column = MakeTensor<int32_t>({2, 1}, {1, 2});
  EXPECT_EQ(ValuesOf<int32_t>(column.BroadcastTo({2, 2, 2}).value()),
            (Ints{1, 1, 2, 2, 1, 1, 2, 2}));
  SW_EXPECT_ERROR(column.BroadcastTo({3, 2}), kInvalidArgument, "broadcast");
  SW_EXPECT_ERROR(column.BroadcastTo({2}), kInvalidArgument, "broadcast");
}

TEST(Tensor, RefusesImpossibleShapesAndStrides) {
  const char byte = 0;
  SW_EXPECT_ERROR(Tensor::Allocate(DType::kInt8, {-1}), kInvalidArgument, "negative");
  SW_EXPECT_ERROR(Tensor::Allocate(DType::kInt8, Shape(33, 1)), kInvalidArgument, "limit of 32");
  SW_EXPECT_ERROR(Tensor::Allocate(DType::kInt64, {int64_t{1} << 60}), kInvalidArgument,
                  "overflow");
  SW_EXPECT_ERROR(Tensor::Wrap(DType::kInt8, {3}, {INT64_MAX}, &byte, nullptr), kInvalidArgument,
                  "strides");
}

}  // namespace
}  // namespace shardwise
