#include "cc/layout/axis.h"

#include <iterator>

#include "cc/base/status.h"
#include "cc/layout/text/names.h"

namespace shardwise {
namespace {

constexpr absl::string_view kRuleNames[] = {"even", "ceil", "balanced", "replicate", "grouped"};

}  // namespace

absl::string_view SplitRuleName(SplitRule rule) {
  const auto index = static_cast<size_t>(rule);
  return index < std::size(kRuleNames) ? kRuleNames[index] : "";
}

absl::StatusOr<SplitRule> ParseSplitRule(absl::string_view name) {
  for (size_t i = 0; i < std::size(kRuleNames); ++i) {
    if (name == kRuleNames[i]) return static_cast<SplitRule>(i);
  }
  return InvalidArgument("there is no split rule ", Quote(name),
                         "; use 'even', 'ceil', 'balanced', 'replicate' or 'grouped'");
}

}  // namespace shardwise
