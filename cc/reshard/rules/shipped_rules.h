// The rules that can be used by name.

#ifndef SHARDWISE_CC_RESHARD_RULES_SHIPPED_RULES_H_
#define SHARDWISE_CC_RESHARD_RULES_SHIPPED_RULES_H_

#include "absl/strings/string_view.h"
#include "absl/types/span.h"

namespace shardwise {

struct ShippedRules {
  absl::string_view name;
  absl::string_view text;
};

absl::Span<const ShippedRules> AllShippedRules();

}  // namespace shardwise

#endif  // SHARDWISE_CC_RESHARD_RULES_SHIPPED_RULES_H_
