// Parts of the messages about files.

#ifndef SHARDWISE_CC_FS_MESSAGES_H_
#define SHARDWISE_CC_FS_MESSAGES_H_

#include <string>
#include <vector>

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

// The first few of `items`, and how many more there are.
inline std::string ListSome(const std::vector<std::string>& items) {
  constexpr size_t kMost = 6;
  std::string text = items.empty() ? "none" : items.front();
  for (size_t i = 1; i < items.size() && i < kMost; ++i) absl::StrAppend(&text, ", ", items[i]);
  if (items.size() > kMost) absl::StrAppend(&text, " and ", items.size() - kMost, " more");
  return text;
}

// DATA_LOSS, naming the file.
template <typename... Parts>
absl::Status Damaged(absl::string_view path, const Parts&... parts) {
  return Error(absl::StatusCode::kDataLoss, path, ": ", parts...);
}

}  // namespace shardwise

#endif  // SHARDWISE_CC_FS_MESSAGES_H_
