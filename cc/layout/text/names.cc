#include "cc/layout/text/names.h"

#include <algorithm>
#include <string_view>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "cc/base/status.h"

namespace shardwise {
namespace {

// Whether `text` is UTF-8 in shortest form, without control characters, surrogates or the two
// code points that XML forbids.
bool IsPrintableUtf8(absl::string_view text) {
  static constexpr uint32_t kSmallest[] = {0x20, 0xA0, 0x800, 0x10000};
  for (size_t i = 0; i < text.size();) {
    uint32_t code = static_cast<unsigned char>(text[i++]);
    int tail = 0;
    if (code >= 0x80) {
      if (code < 0xC0 || code >= 0xF8) return false;
      tail = 1 + static_cast<int>(code >= 0xE0) + static_cast<int>(code >= 0xF0);
      code &= 0x3FU >> tail;
    }
    for (int k = 0; k < tail; ++k, ++i) {
      if (i == text.size() || (text[i] & 0xC0) != 0x80) return false;
      code = code << 6 | (text[i] & 0x3F);
    }
    const bool reserved = code == 0x7F || (code >= 0xD800 && code < 0xE000) || code == 0xFFFE ||
                          code == 0xFFFF || code > 0x10FFFF;
    if (code < kSmallest[tail] || reserved) return false;
  }
  return true;
}

}  // namespace

std::string Quote(absl::string_view text) {
  constexpr size_t kLongest = 120;
  const absl::string_view shown = text.substr(0, kLongest);
  return absl::StrCat("'", IsPrintableUtf8(shown) ? std::string(shown) : absl::CHexEscape(shown),
                      text.size() > kLongest ? "...'" : "'");
}

absl::StatusOr<int64_t> ParseCount(absl::string_view text) {
  int64_t count = 0;
  if (!std::all_of(text.begin(), text.end(), [](char c) { return absl::ascii_isdigit(c); }) ||
      !absl::SimpleAtoi(text, &count)) {
    return InvalidArgument(Quote(text), " is not a whole number from 0 to 2^63-1");
  }
  return count;
}

absl::StatusOr<std::vector<int64_t>> ParseCounts(absl::string_view text, char separator) {
  std::vector<int64_t> counts;
  if (text.empty()) return counts;
  for (const absl::string_view word : absl::StrSplit(text, separator)) {
    SW_ASSIGN_OR_RETURN(counts.emplace_back(), ParseCount(absl::StripAsciiWhitespace(word)));
  }
  return counts;
}

absl::Status CheckMeshName(absl::string_view name) {
  if (!IsPrintableUtf8(name) || absl::StrContains(name, '|')) {
    return InvalidArgument("the mesh name ", Quote(name), " must be printable UTF-8 without '|'");
  }
  return absl::OkStatus();
}

absl::Status CheckDimName(absl::string_view name) {
  if (name.empty()) return InvalidArgument("a mesh dimension needs a name");
  if (name == "unsharded" || IsPlaceholderSpec(name)) {
    return InvalidArgument(Quote(name), " has a meaning in layouts; rename that mesh dimension");
  }
  if (!IsPrintableUtf8(name) || name.find_first_of(",|=") != absl::string_view::npos ||
      absl::StrContains(name, " mesh:")) {
    return InvalidArgument("the mesh dimension name ", Quote(name),
                           " must be printable UTF-8 without ',', '|', '=' or ' mesh:'");
  }
  return absl::OkStatus();
}

uint64_t MixHash(uint64_t hash, absl::string_view word) {
  constexpr uint64_t kOdd = 0x9E3779B97F4A7C15;
  return hash * kOdd + std::hash<std::string_view>()({word.data(), word.size()});
}

bool IsPlaceholderSpec(absl::string_view spec) { return spec == "match" || spec == "any"; }

}  // namespace shardwise
