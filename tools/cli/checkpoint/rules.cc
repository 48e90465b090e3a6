#include <iostream>
#include <string>

#include "tools/cli/checkpoint/common.h"

namespace shardwise::cli {
namespace {

class ShowRules : public Command {
  void Declare(Flags& flags) override {
    flags.Optional("NAME", &name_, "The rules to print. Without it, all are listed");
    flags.Footer(
        "--rules auto picks by the model_type in a model's config.json. For another model, change\n"
        "a copy of the nearest:\n\n"
        "  shardwise rules llama > my.rules\n"
        "  shardwise reshard model model-tp4 --mesh tp=4 --rules my.rules");
  }

  void Run() override {
    OwnedValue shipped;
    Check(sw_rules_shipped(shipped.out()));
    std::string names;
    for (size_t i = 0; i < sw_value_count(shipped); ++i) {
      const std::string name = sw_value_key(shipped, i, nullptr);
      const sw_value* rules = sw_value_item(shipped, i);
      if (name == name_) {
        std::cout << TextOf(Entry(rules, "text"));
        return;
      }
      if (name_.empty()) PrintSummary(name, rules);
      names += (names.empty() ? "" : ", ") + name;
    }
    if (!name_.empty())
      throw UsageError("there are no shipped rules '" + Printable(name_) + "'; there are " + names);
  }

  // The comment that the file starts with, and its model types.
  static void PrintSummary(const std::string& name, const sw_value* rules) {
    const std::string_view text = TextOf(Entry(rules, "text"));
    std::cout << name << ':' << text.substr(1, text.find('\n'));
    const sw_value* models = Entry(rules, "models");
    if (sw_value_count(models) == 0) return;
    std::cout << "  for";
    for (size_t i = 0; i < sw_value_count(models); ++i)
      std::cout << ' ' << TextOf(sw_value_item(models, i));
    std::cout << '\n';
  }

  std::string name_;
};

const Registration<ShowRules> kRules("rules",
                                     "List the shipped rules for reshard, or print one file");

}  // namespace
}  // namespace shardwise::cli
