// Folders and arrays for the tests of checkpoints.

#ifndef SHARDWISE_CC_FORMATS_TESTING_H_
#define SHARDWISE_CC_FORMATS_TESTING_H_

#include <cstdint>
#include <fstream>
#include <numeric>
#include <string>
#include <vector>

#include "cc/base/testing.h"
#include "cc/fs/file.h"
#include "cc/fs/path.h"
#include "cc/layout/text/notation.h"

namespace shardwise {

// A path of the running test's own, at which there is nothing yet.
inline std::string FreshPath(absl::string_view name) {
  const std::string folder =
      JoinPath(testing::TempDir(), testing::UnitTest::GetInstance()->current_test_info()->name());
  SW_EXPECT_OK(MakeFolders(folder));
  SW_EXPECT_OK(RemoveTree(JoinPath(folder, name)));
  return JoinPath(folder, name);
}

// An int32 array of `first`, `first` + 1 and so on.
inline Tensor Counting(ShapeView shape, int32_t first = 0) {
  std::vector<int32_t> values(NumElements(shape));
  std::iota(values.begin(), values.end(), first);
  return MakeTensor<int32_t>(shape, values);
}

inline Layout LayoutFromText(absl::string_view spec, absl::string_view mesh) {
  return ParseLayout(spec, ParseMesh(mesh).value()).value();
}

inline void FlipByte(const std::string& path, int64_t from_end) {
  std::fstream file(path, std::ios::in | std::ios::out | std::ios::binary);
  file.seekg(-from_end, std::ios::end);
  const int byte = file.peek();
  file.seekp(-from_end, std::ios::end);
  EXPECT_TRUE(file.put(static_cast<char>(~byte)).flush()) << path;
}

}  // namespace shardwise

#endif  // SHARDWISE_CC_FORMATS_TESTING_H_
