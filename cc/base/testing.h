// Assertions on Status and StatusOr, and small tensors, for tests.

#ifndef SHARDWISE_CC_BASE_TESTING_H_
#define SHARDWISE_CC_BASE_TESTING_H_

#include <cstring>
#include <vector>

#include "absl/strings/match.h"
#include "cc/base/status.h"
#include "cc/base/tensor.h"
#include "gtest/gtest.h"

namespace shardwise {

inline const absl::Status& StatusOf(const absl::Status& status) { return status; }

template <typename T>
const absl::Status& StatusOf(const absl::StatusOr<T>& result) {
  return result.status();
}

inline testing::AssertionResult HasCode(const absl::Status& status, absl::StatusCode code,
                                        absl::string_view text = "") {
  if (status.code() == code && absl::StrContains(status.message(), text)) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << "got " << status.ToString();
}

// MakeTensor<float>({2, 2}, {1, 2, 3, 4})
template <typename T>
Tensor MakeTensor(ShapeView shape, const std::vector<T>& values) {
  return Tensor::FromValues<T>(shape, values).value();
}

// A tensor's elements in C order, by a naive walk of its strides.
template <typename T>
std::vector<T> ValuesOf(const Tensor& tensor) {
  std::vector<T> values(tensor.num_elements());
  for (int64_t i = 0; i < tensor.num_elements(); ++i) {
    const char* at = tensor.data();
    int64_t rest = i;
    for (int axis = tensor.rank() - 1; axis >= 0; --axis) {
      at += rest % tensor.shape()[axis] * tensor.byte_strides()[axis];
      rest /= tensor.shape()[axis];
    }
    std::memcpy(&values[i], at, sizeof(T));
  }
  return values;
}

}  // namespace shardwise

#define SW_EXPECT_OK(...) \
  EXPECT_TRUE(::shardwise::HasCode(::shardwise::StatusOf(__VA_ARGS__), absl::StatusCode::kOk))
#define SW_ASSERT_OK(...) \
  ASSERT_TRUE(::shardwise::HasCode(::shardwise::StatusOf(__VA_ARGS__), absl::StatusCode::kOk))

// SW_EXPECT_ERROR(DTypeFromName("int3"), kInvalidArgument, "unsupported dtype");
#define SW_EXPECT_ERROR(expression, code, text) \
  EXPECT_TRUE(::shardwise::HasCode(::shardwise::StatusOf(expression), absl::StatusCode::code, text))

#define SW_ASSERT_OK_AND_ASSIGN(target, ...)            \
  auto SW_CONCAT(sw_result_, __LINE__) = (__VA_ARGS__); \
  SW_ASSERT_OK(SW_CONCAT(sw_result_, __LINE__));        \
  target = *std::move(SW_CONCAT(sw_result_, __LINE__))

#endif  // SHARDWISE_CC_BASE_TESTING_H_
