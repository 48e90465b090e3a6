// Rules that lay out tensors by their names.
//
//   SW_ASSIGN_OR_RETURN(Rules rules, Rules::Create(mesh, {"*.weight=tp,-"}));
//   SW_RETURN_IF_ERROR(rules.AddFile("llama"));
//
// A rule is GLOB=SPEC. The first whose glob matches a name wins, and a tensor that none matches is
// replicated. A glob that matches no name is an error, unless "optional " comes before it. Besides
// the notation of cc/layout/text/notation.h, a SPEC may have the units `/head` and `/kv_head`,
// whose sizes come from the model's config.json.

#ifndef SHARDWISE_CC_RESHARD_RULES_RULES_H_
#define SHARDWISE_CC_RESHARD_RULES_RULES_H_

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "cc/formats/array.h"
#include "cc/fs/messages.h"
#include "cc/layout/text/notation.h"
#include "cc/reshard/rules/attention.h"

namespace shardwise {

// Bad syntax is INVALID_ARGUMENT, and names the rule or its line. Const methods are thread-safe.
class Rules {
 public:
  // `split` is for the axes that state no split rule.
  static absl::StatusOr<Rules> Create(const Mesh& mesh, absl::Span<const std::string> lines = {},
                                      SplitRule split = SplitRule::kEven);

  // Adds a rule from each line that is neither blank nor a # comment.
  absl::Status AddText(absl::string_view text, absl::string_view origin);
  // The same from a file, or from the shipped rules of that name.
  absl::Status AddFile(const std::string& path);

  const Mesh& mesh() const { return mesh_; }
  bool needs_config() const;

  // A layout for each array. It has the array's rank, but may not fit its extents.
  absl::StatusOr<std::vector<Layout>> Apply(absl::Span<const NamedArray> arrays,
                                            const std::string& config_path,
                                            Warnings& warnings) const;

  // Layout::GlobalShape, for a layout that Apply gave. Shards alone cannot tell how many distinct
  // key heads they are copies of, but the configuration can.
  absl::StatusOr<Shape> GlobalShape(const Layout& layout, absl::Span<const Shape> local_shapes,
                                    const std::string& config_path) const;

 private:
  struct Rule {
    std::string glob;
    bool optional = false;
    LayoutSpec spec;
    std::map<size_t, HeadUnit> heads;  // By axis.
    std::string origin;                // For messages.
  };

  Rules(Mesh mesh, SplitRule split) : mesh_(std::move(mesh)), split_(split) {}
  absl::Status Add(absl::string_view line, std::string origin);
  absl::Status Parse(absl::string_view line, Rule& rule) const;
  absl::StatusOr<Layout> LayoutOf(const Rule& rule, const Attention& attention,
                                  Warnings& warnings) const;

  Mesh mesh_;
  SplitRule split_;
  std::vector<Rule> rules_;
};

}  // namespace shardwise

#endif  // SHARDWISE_CC_RESHARD_RULES_RULES_H_
