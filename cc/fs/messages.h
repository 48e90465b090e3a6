// Parts of the messages about files.

#ifndef SHARDWISE_CC_FS_MESSAGES_H_
#define SHARDWISE_CC_FS_MESSAGES_H_

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"
#include "cc/base/status.h"

namespace shardwise {

// Things that the user should know, though they did not stop the work.
using Warnings = std::vector<std::string>;

// Text from a file, made short and safe to print.
inline std::string QuoteName(absl::string_view name) {
  constexpr size_t kLongest = 200;
  return absl::StrCat("'", absl::CHexEscape(name.substr(0, kLongest)),
                      name.size() > kLongest ? "...'" : "'");
}

inline void WarnOnce(Warnings& warnings, std::string warning) {
  if (std::find(warnings.begin(), warnings.end(), warning) != warnings.end()) return;
  warnings.push_back(std::move(warning));
}

// The first few of `count` items, and how many more there are.
inline std::string ListSome(size_t count, absl::FunctionRef<std::string(size_t index)> item) {
  constexpr size_t kMost = 6;
  std::string text = count == 0 ? "none" : item(0);
  for (size_t i = 1; i < count && i < kMost; ++i) absl::StrAppend(&text, ", ", item(i));
  if (count > kMost) absl::StrAppend(&text, " and ", count - kMost, " more");
  return text;
}

inline std::string ListSome(const std::vector<std::string>& items) {
  return ListSome(items.size(), [&](size_t index) { return items[index]; });
}

// DATA_LOSS, naming the file.
template <typename... Parts>
absl::Status Damaged(absl::string_view path, const Parts&... parts) {
  return Error(absl::StatusCode::kDataLoss, path, ": ", parts...);
}

}  // namespace shardwise

#endif  // SHARDWISE_CC_FS_MESSAGES_H_
