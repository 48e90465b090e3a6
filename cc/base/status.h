// Shorthands for making and passing on errors.

#ifndef SHARDWISE_CC_BASE_STATUS_H_
#define SHARDWISE_CC_BASE_STATUS_H_

#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"

namespace shardwise {

// Joins its arguments into a message: `return Error(absl::StatusCode::kNotFound, "no ", name);`
template <typename... Parts>
absl::Status Error(absl::StatusCode code, const Parts&... parts) {
  return absl::Status(code, absl::StrCat(parts...));
}

template <typename... Parts>
absl::Status InvalidArgument(const Parts&... parts) {
  return Error(absl::StatusCode::kInvalidArgument, parts...);
}

template <typename... Parts>
absl::Status FailedPrecondition(const Parts&... parts) {
  return Error(absl::StatusCode::kFailedPrecondition, parts...);
}

// Returns `status` with "context: " before its message. OK stays OK.
absl::Status Annotate(const absl::Status& status, absl::string_view context);

// Returns "context: <strerror>" with the canonical code that fits `error_number`.
absl::Status ErrnoError(int error_number, absl::string_view context);

// For a catch block: std::bad_alloc becomes RESOURCE_EXHAUSTED, anything else INTERNAL.
absl::Status CurrentExceptionToStatus() noexcept;

// Calls `body`, which returns a Status or a StatusOr, and turns an exception into its error.
template <typename Body>
auto CatchAll(Body body) noexcept -> decltype(body()) {
  try {
    return body();
  } catch (...) {
    return CurrentExceptionToStatus();
  }
}

}  // namespace shardwise

#define SW_RETURN_IF_ERROR(expression)                            \
  do {                                                            \
    if (absl::Status sw_status = (expression); !sw_status.ok()) { \
      return sw_status;                                           \
    }                                                             \
  } while (false)

// SW_ASSIGN_OR_RETURN(Tensor t, Tensor::Allocate(dtype, shape));
#define SW_ASSIGN_OR_RETURN(target, ...) \
  SW_ASSIGN_OR_RETURN_AS(SW_CONCAT(sw_result_, __LINE__), target, __VA_ARGS__)

// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define SW_ASSIGN_OR_RETURN_AS(result, target, ...) \
  auto result = (__VA_ARGS__);                      \
  if (!result.ok()) return result.status();         \
  target = *std::move(result)
// NOLINTEND(bugprone-macro-parentheses)

#define SW_CONCAT(a, b) SW_CONCAT_EXPANDED(a, b)
#define SW_CONCAT_EXPANDED(a, b) a##b

#endif  // SHARDWISE_CC_BASE_STATUS_H_
