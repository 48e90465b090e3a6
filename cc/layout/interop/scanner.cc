#include "cc/layout/interop/scanner.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "cc/base/status.h"
#include "cc/layout/text/names.h"

namespace shardwise {

bool Scanner::Sees(absl::string_view marks) {
  rest_ = absl::StripLeadingAsciiWhitespace(rest_);
  return !rest_.empty() && absl::StrContains(marks, rest_[0]);
}

bool Scanner::Accept(absl::string_view token) {
  rest_ = absl::StripLeadingAsciiWhitespace(rest_);
  return absl::ConsumePrefix(&rest_, token);
}

absl::Status Scanner::Expect(absl::string_view token) {
  return Accept(token) ? absl::OkStatus() : Expected(Quote(token));
}

absl::Status Scanner::ExpectEnd() {
  return absl::StripAsciiWhitespace(rest_).empty() ? absl::OkStatus() : Expected("the end");
}

absl::string_view Scanner::Word() {
  rest_ = absl::StripLeadingAsciiWhitespace(rest_);
  const auto* end = std::find_if_not(rest_.begin(), rest_.end(), [](char c) {
    return absl::ascii_isalnum(c) || c == '_' || c == '.';
  });
  const absl::string_view word = rest_.substr(0, end - rest_.begin());
  rest_.remove_prefix(word.size());
  return word.substr(word.rfind('.') + 1);
}

absl::string_view Scanner::Until(absl::string_view marks) {
  const absl::string_view text = rest_.substr(0, rest_.find_first_of(marks));
  rest_.remove_prefix(text.size());
  return absl::StripAsciiWhitespace(text);
}

absl::StatusOr<int64_t> Scanner::Integer() {
  const bool negative = Accept("-");
  const absl::string_view digits = rest_.substr(0, rest_.find_first_not_of("0123456789"));
  const absl::StatusOr<int64_t> number = ParseCount(digits);
  if (!number.ok()) return Expected("an integer");
  rest_.remove_prefix(digits.size());
  return negative ? -*number : *number;
}

absl::StatusOr<std::string> Scanner::String() {
  if (!Sees("'\"")) return Expected("a name in quotes");
  std::string value;
  for (size_t i = 1; i < rest_.size(); ++i) {
    if (rest_[i] == rest_[0]) {
      rest_.remove_prefix(i + 1);
      return value;
    }
    if (rest_[i] == '\\' && (++i == rest_.size() || !absl::StrContains("\\'\"", rest_[i]))) break;
    value.push_back(rest_[i]);
  }
  return Expected("a printable name with a closing quote");
}

absl::Status Scanner::Items(absl::FunctionRef<absl::Status()> read_item) {
  absl::string_view close = ")";
  if (Accept("[")) {
    close = "]";
  } else if (Accept("{")) {
    close = "}";
  } else {
    SW_RETURN_IF_ERROR(Expect("("));
  }
  while (!Accept(close)) {
    SW_RETURN_IF_ERROR(read_item());
    if (!Sees(close)) SW_RETURN_IF_ERROR(Expect(","));
  }
  return absl::OkStatus();
}

absl::Status Scanner::SkipItems() {
  for (int64_t depth = 0; depth > 0 || !Sees(")]}"); rest_.remove_prefix(1)) {
    depth += static_cast<int>(Sees("([{")) - static_cast<int>(Sees(")]}"));
    if (rest_.empty()) return Expected("a closing bracket");
  }
  return absl::OkStatus();
}

absl::Status Scanner::Expected(absl::string_view what) const {
  return InvalidArgument("expected ", what, " at character ", text_.size() - rest_.size() + 1,
                         " of ", Quote(text_));
}

std::string PythonString(absl::string_view text) {
  return absl::StrCat("'", absl::StrReplaceAll(text, {{"\\", "\\\\"}, {"'", "\\'"}}), "'");
}

std::string PythonTuple(absl::Span<const std::string> items) {
  return absl::StrCat("(", absl::StrJoin(items, ", "), items.size() == 1 ? ",)" : ")");
}

}  // namespace shardwise
