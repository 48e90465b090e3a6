// The rules that can be used by name: the files of data/, which the build puts in the library.

#ifndef SHARDWISE_CC_RESHARD_RULES_SHIPPED_RULES_H_
#define SHARDWISE_CC_RESHARD_RULES_SHIPPED_RULES_H_

#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "cc/base/value.h"
#include "cc/reshard/rules/model_config.h"

namespace shardwise {

struct ShippedRules {
  absl::string_view name;
  absl::string_view text;
};

absl::Span<const ShippedRules> AllShippedRules();
std::string ListShippedRules();  // Their names, for a message.

// Each is NOT_FOUND if there are none. The second goes by the "models" lines.
absl::StatusOr<ShippedRules> FindShippedRules(absl::string_view name);
absl::StatusOr<ShippedRules> ShippedRulesFor(const ModelConfig& config);

// See sw_rules_shipped.
Value DescribeShippedRules();

}  // namespace shardwise

#endif  // SHARDWISE_CC_RESHARD_RULES_SHIPPED_RULES_H_
