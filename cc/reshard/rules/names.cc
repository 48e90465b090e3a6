#include "cc/reshard/rules/names.h"

#include <fnmatch.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "cc/optim/optimizer.h"

namespace shardwise {
namespace {

std::optional<int64_t> AsNumber(absl::string_view part) {
  int32_t number = 0;
  if (!std::all_of(part.begin(), part.end(), absl::ascii_isdigit)) return std::nullopt;
  return absl::SimpleAtoi(part, &number) ? std::optional<int64_t>(number) : std::nullopt;
}

}  // namespace

bool MatchesGlob(const std::string& glob, const std::string& name) {
  if (glob == name) return true;
  // Most globs end in plain text, which rules out most names far sooner than fnmatch does.
  const size_t plain = glob.size() - (glob.find_last_of("*?[]\\") + 1);
  return name.size() >= plain &&
         name.compare(name.size() - plain, plain, glob, glob.size() - plain, plain) == 0 &&
         fnmatch(glob.c_str(), name.c_str(), 0) == 0;
}

absl::string_view ParentPrefix(absl::string_view name) {
  return name.substr(0, name.rfind('.') + 1);
}

absl::string_view BlockPrefix(absl::string_view name) {
  const absl::string_view module = ParentPrefix(name);
  return module.empty() ? module : ParentPrefix(module.substr(0, module.size() - 1));
}

absl::string_view LastPart(absl::string_view name) { return name.substr(name.rfind('.') + 1); }

std::optional<NumberedPart> FirstNumber(absl::string_view name) {
  for (const absl::string_view part : absl::StrSplit(name, '.')) {
    if (const std::optional<int64_t> number = AsNumber(part)) {
      return NumberedPart{name.substr(0, part.data() - name.data()), *number};
    }
  }
  return std::nullopt;
}

size_t ExpertsPrefixLength(absl::string_view name) {
  for (const absl::string_view part : absl::StrSplit(ParentPrefix(name), '.')) {
    if (part == "experts" || part == "local_experts") return part.end() - name.begin() + 1;
  }
  return 0;
}

bool IsStackedExperts(absl::string_view name) {
  const size_t length = ExpertsPrefixLength(name);
  return length > 0 && length == ParentPrefix(name).size() && !AsNumber(LastPart(name));
}

bool EndsInSlotName(absl::string_view name) {
  return std::count(std::begin(kAllSlotNames), std::end(kAllSlotNames), LastPart(name)) > 0;
}

std::string WithoutNumbers(absl::string_view name) {
  std::string pattern;
  for (const absl::string_view part : absl::StrSplit(name, '.')) {
    absl::StrAppend(&pattern, AsNumber(part) ? "*" : part, ".");
  }
  pattern.pop_back();
  return pattern;
}

}  // namespace shardwise
