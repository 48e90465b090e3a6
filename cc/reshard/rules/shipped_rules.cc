#include "cc/reshard/rules/shipped_rules.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "cc/base/status.h"
#include "cc/formats/json.h"
#include "cc/fs/messages.h"

namespace shardwise {
namespace {

std::vector<std::string> ModelTypesOf(const ShippedRules& shipped) {
  std::vector<std::string> types;
  for (absl::string_view line : absl::StrSplit(shipped.text, '\n')) {
    if (!absl::ConsumePrefix(&line, "models ")) continue;
    for (const absl::string_view type : absl::StrSplit(line, ' ')) types.emplace_back(type);
  }
  return types;
}

}  // namespace

std::string ListShippedRules() {
  std::string list;
  for (const ShippedRules& shipped : AllShippedRules()) {
    absl::StrAppend(&list, list.empty() ? "" : ", ", shipped.name);
  }
  return list;
}

absl::StatusOr<ShippedRules> FindShippedRules(absl::string_view name) {
  for (const ShippedRules& shipped : AllShippedRules()) {
    if (shipped.name == name) return shipped;
  }
  return Error(absl::StatusCode::kNotFound, "there are no shipped rules ", QuoteName(name),
               "; there are ", ListShippedRules());
}

absl::StatusOr<ShippedRules> ShippedRulesFor(const ModelConfig& config) {
  constexpr char kWayOut[] =
      "To write rules, print the nearest with `shardwise rules llama > my.rules`, change their "
      "globs to the names that `shardwise show` lists, and pass --rules my.rules";
  SW_RETURN_IF_ERROR(config.Require(absl::StrCat("to choose rules by its model_type. ", kWayOut)));
  for (const Value* section : {&config.root(), &config.text()}) {
    for (const ShippedRules& shipped : AllShippedRules()) {
      const std::vector<std::string> types = ModelTypesOf(shipped);
      if (std::count(types.begin(), types.end(), ModelTypeOf(*section)) > 0) return shipped;
    }
  }
  return Error(absl::StatusCode::kNotFound, config.path(),
               ": no rules are shipped for the model_type ", QuoteName(ModelTypeOf(config.root())),
               ". ", kWayOut);
}

Value DescribeShippedRules() {
  std::vector<std::pair<std::string, Value>> all;
  for (const ShippedRules& shipped : AllShippedRules()) {
    all.emplace_back(shipped.name,
                     Value::Dict({{"models", TextsToValue(ModelTypesOf(shipped))},
                                  {"text", Value::String(std::string(shipped.text))}}));
  }
  return Value::Dict(std::move(all));
}

}  // namespace shardwise
