#include "cc/layout/plan/tiling.h"

#include <utility>
#include <vector>

#include "cc/base/testing.h"
#include "cc/layout/text/notation.h"

namespace shardwise {
namespace {

Box At(Shape offset, Shape extents) { return {std::move(offset), std::move(extents), {}}; }

TEST(TilingTest, BoxesThatAreNoGridAreRefinedToOne) {
  const std::vector<Box> boxes = {At({3, 2}, {1, 4}), At({0, 0}, {3, 6}), At({4, 0}, {0, 6}),
                                  At({3, 0}, {1, 2}), At({0, 0}, {3, 6})};
  SW_ASSERT_OK_AND_ASSIGN(const Tiling tiling, TileBoxes({4, 6}, boxes));
  EXPECT_EQ(FormatSpec(tiling.layout), "axis0[3:1],axis1[2:4]");
  EXPECT_EQ(tiling.owners, (std::vector<int64_t>{1, 1, 3, 0}));
}

TEST(TilingTest, ScalarsAndEmptyArrays) {
  EXPECT_EQ(TileBoxes({}, {Box()})->owners, std::vector<int64_t>{0});
  EXPECT_TRUE(TileBoxes({0, 3}, {})->owners.empty());
  SW_EXPECT_ERROR(TileBoxes({}, {}), kInvalidArgument, "no box holds");
}

TEST(TilingTest, GapsOverlapsAndStraysAreNamed) {
  SW_EXPECT_ERROR(TileBoxes({6}, {At({0}, {2}), At({4}, {2})}), kInvalidArgument, "element [2]");
  SW_EXPECT_ERROR(TileBoxes({6}, {At({0}, {4}), At({3}, {3})}), kInvalidArgument, "element [3]");
  SW_EXPECT_ERROR(TileBoxes({6}, {At({1}, {INT64_MAX})}), kInvalidArgument, "not within");
  SW_EXPECT_ERROR(TileBoxes({6}, {At({0, 0}, {6, 1})}), kInvalidArgument, "not within");
}

}  // namespace
}  // namespace shardwise
