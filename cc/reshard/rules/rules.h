// Rules that lay out tensors by their names. docs/rules.md has their syntax.
//
//   SW_ASSIGN_OR_RETURN(Rules rules, Rules::Create(mesh, {"*.weight=tp,-"}));
//   SW_RETURN_IF_ERROR(rules.AddFile("auto"));
//
// This reads them, and layouts.h applies them.

#ifndef SHARDWISE_CC_RESHARD_RULES_RULES_H_
#define SHARDWISE_CC_RESHARD_RULES_RULES_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "cc/layout/text/notation.h"
#include "cc/reshard/rules/attention.h"
#include "cc/reshard/rules/model_config.h"

namespace shardwise {

// GLOB=SPEC.
struct Rule {
  // What the model's configuration says of an axis: /head, /kv_head, /qkv or /size.
  struct Unit {
    std::optional<HeadKind> heads;
    std::string size;  // From its parentheses: that of a head, or else of each segment.
  };

  std::string glob;
  bool optional = false;
  bool any_rank = false;  // The SPEC is "replicated".
  std::vector<AxisLayout> axes;
  std::map<size_t, Unit> units;  // By axis.
  std::string origin;            // For messages.
};

// "stage ROLE GLOB".
struct StageRule {
  enum class Role : uint8_t { kLayer, kFirst, kTied, kLast, kEvery };

  Role role;
  std::string glob;
  std::string origin;  // For messages.
};

// Bad syntax is INVALID_ARGUMENT, and names the rule or its line. Const methods are thread-safe.
class Rules {
 public:
  // `split` is for the axes that state no split rule.
  static absl::StatusOr<Rules> Create(const Mesh& mesh, absl::Span<const std::string> lines = {},
                                      SplitRule split = SplitRule::kEven);

  // Adds each line that is neither blank nor a # comment.
  absl::Status AddText(absl::string_view text, absl::string_view origin);
  // The same from a file, or from the shipped rules of that name, or "auto".
  absl::Status AddFile(const std::string& path);

  // With the model's rules in the place of "auto", and last the shipped ones for stages. Without
  // `cuts`, "auto" stands for no rules.
  absl::StatusOr<Rules> Resolve(const ModelConfig& config, bool cuts = true) const;

  const Mesh& mesh() const { return mesh_; }
  bool needs_config() const;
  // Whether they list model types, and not this one's.
  bool AreForOtherModels(const ModelConfig& config) const;
  const std::vector<Rule>& rules() const { return rules_; }
  const std::vector<StageRule>& stage_rules() const { return stage_rules_; }
  const DefaultSizes& default_sizes() const { return default_sizes_; }

 private:
  Rules(Mesh mesh, SplitRule split) : mesh_(std::move(mesh)), split_(split) {}
  absl::Status Add(absl::string_view line, absl::string_view origin);
  absl::Status AddRule(absl::string_view line, std::string origin);
  absl::Status AddDirective(absl::string_view line, const std::string& origin);
  absl::Status Include(const std::string& name);

  Mesh mesh_;
  SplitRule split_;
  std::vector<Rule> rules_;
  std::vector<StageRule> stage_rules_;
  DefaultSizes default_sizes_;
  std::vector<std::string> model_types_;
  std::vector<std::string> included_;
  std::optional<size_t> auto_at_;  // In `rules_`.
};

}  // namespace shardwise

#endif  // SHARDWISE_CC_RESHARD_RULES_RULES_H_
