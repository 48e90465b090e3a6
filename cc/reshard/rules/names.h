// What can be told from a tensor's name, whose parts are joined by dots.

#ifndef SHARDWISE_CC_RESHARD_RULES_NAMES_H_
#define SHARDWISE_CC_RESHARD_RULES_NAMES_H_

#include <cstdint>
#include <optional>
#include <string>

#include "absl/strings/string_view.h"

namespace shardwise {

// A name matches itself, even if it has characters that mean something in a glob.
bool MatchesGlob(const std::string& glob, const std::string& name);

// "a.b." and "c" for "a.b.c".
absl::string_view ParentPrefix(absl::string_view name);
absl::string_view LastPart(absl::string_view name);

// "a." for "a.b.c": that of the block that has the tensor's module.
absl::string_view BlockPrefix(absl::string_view name);

// A part that is a number, and all that comes before it.
struct NumberedPart {
  absl::string_view prefix;
  int64_t number;
};
std::optional<NumberedPart> FirstNumber(absl::string_view name);

// The length of `name` up to the end of its part "experts" and the dot after that, or else 0.
size_t ExpertsPrefixLength(absl::string_view name);

// Whether it holds all of a layer's experts along its first axis, as "mlp.experts.down_proj" does.
bool IsStackedExperts(absl::string_view name);

// Whether its last part is what some optimizer calls a slot.
bool EndsInSlotName(absl::string_view name);

// With "*" for each number, so that a tensor's twins in other layers have the same.
std::string WithoutNumbers(absl::string_view name);

}  // namespace shardwise

#endif  // SHARDWISE_CC_RESHARD_RULES_NAMES_H_
