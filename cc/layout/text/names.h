// The words and numbers that this package's notations are made of.

#ifndef SHARDWISE_CC_LAYOUT_TEXT_NAMES_H_
#define SHARDWISE_CC_LAYOUT_TEXT_NAMES_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace shardwise {

// Input as an error message shows it: quoted, escaped, and cut short if it is long.
std::string Quote(absl::string_view text);

// Decimal digits alone: no sign and no space.
absl::StatusOr<int64_t> ParseCount(absl::string_view text);
// Counts between separators. Empty text is an empty list.
absl::StatusOr<std::vector<int64_t>> ParseCounts(absl::string_view text, char separator);

// Whether the text forms can carry these names: UTF-8 with no control character and none of the
// forms' own separators.
absl::Status CheckMeshName(absl::string_view name);
absl::Status CheckDimName(absl::string_view name);

uint64_t MixHash(uint64_t hash, absl::string_view word);

// "match" or "any".
bool IsPlaceholderSpec(absl::string_view spec);

}  // namespace shardwise

#endif  // SHARDWISE_CC_LAYOUT_TEXT_NAMES_H_
