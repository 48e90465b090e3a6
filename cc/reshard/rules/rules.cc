#include "cc/reshard/rules/rules.h"

#include <fnmatch.h>

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "cc/base/status.h"
#include "cc/formats/limits.h"
#include "cc/fs/file.h"
#include "cc/fs/path.h"
#include "cc/reshard/rules/shipped_rules.h"

namespace shardwise {
namespace {

// A name matches itself, even if it has characters that mean something in a glob.
bool Matches(const std::string& glob, const std::string& name) {
  return glob == name || fnmatch(glob.c_str(), name.c_str(), 0) == 0;
}

// A comment starts with a # at the start of the line or after a space.
absl::string_view WithoutComment(absl::string_view line) {
  for (size_t at = 0; at < line.size(); ++at) {
    if (line[at] == '#' && (at == 0 || absl::ascii_isspace(line[at - 1]))) {
      return line.substr(0, at);
    }
  }
  return line;
}

// Takes "/head" or "/kv_head" out of one axis's entry.
std::optional<HeadUnit> TakeHeadUnit(std::string& entry) {
  const size_t slash = entry.find('/');
  if (slash == std::string::npos) return std::nullopt;
  const size_t length = std::min(entry.find_first_of("@~[;", slash), entry.size()) - slash;
  const absl::string_view unit =
      absl::StripAsciiWhitespace(absl::string_view(entry).substr(slash + 1, length - 1));
  if (unit != "head" && unit != "kv_head") return std::nullopt;
  const HeadUnit kind = unit == "head" ? HeadUnit::kQuery : HeadUnit::kKeyValue;
  entry.erase(slash, length);
  return kind;
}

}  // namespace

absl::StatusOr<Rules> Rules::Create(const Mesh& mesh, absl::Span<const std::string> lines,
                                    SplitRule split) {
  if (mesh.is_single_device() || mesh.num_positions() > kMaxShardFiles) {
    return InvalidArgument("a checkpoint's mesh has dimensions, and at most ", kMaxShardFiles,
                           " positions");
  }
  SW_ASSIGN_OR_RETURN(Mesh grid, Mesh::Create(mesh.dims()));  // Files have no devices.
  Rules rules(std::move(grid), split);
  for (const std::string& line : lines) SW_RETURN_IF_ERROR(rules.Add(line, "the rule"));
  return rules;
}

absl::Status Rules::Parse(absl::string_view line, Rule& rule) const {
  const size_t equals = line.rfind('=');
  absl::string_view glob = absl::StripAsciiWhitespace(line.substr(0, equals));
  if (equals == absl::string_view::npos || glob.empty() || absl::StrContains(glob, '\0')) {
    return InvalidArgument("expected GLOB=SPEC, such as '*.weight=tp,-'");
  }
  rule.optional =
      absl::ConsumePrefix(&glob, "optional ") || absl::ConsumePrefix(&glob, "optional\t");
  rule.glob = std::string(absl::StripAsciiWhitespace(glob));
  std::vector<std::string> entries = absl::StrSplit(line.substr(equals + 1), ',');
  for (size_t axis = 0; axis < entries.size(); ++axis) {
    if (const std::optional<HeadUnit> unit = TakeHeadUnit(entries[axis])) rule.heads[axis] = *unit;
  }
  SW_ASSIGN_OR_RETURN(rule.spec, ParseSpec(absl::StrJoin(entries, ","), split_));
  SW_ASSIGN_OR_RETURN(const Layout layout,
                      Layout::Create(rule.spec.axes, mesh_, rule.spec.partial));
  if (layout.is_partial() || layout.is_placeholder()) {
    return InvalidArgument("a checkpoint holds neither partial values nor placeholders");
  }
  if (!rule.heads.empty() && rule.heads.rbegin()->first >= rule.spec.axes.size()) {
    return InvalidArgument("a unit needs a mesh dimension before it");
  }
  return absl::OkStatus();
}

absl::Status Rules::Add(absl::string_view line, std::string origin) {
  Rule rule;
  rule.origin = absl::StrCat(origin, " ", QuoteName(absl::StripAsciiWhitespace(line)));
  SW_RETURN_IF_ERROR(Annotate(Parse(line, rule), rule.origin));
  rules_.push_back(std::move(rule));
  return absl::OkStatus();
}

absl::Status Rules::AddText(absl::string_view text, absl::string_view origin) {
  if (absl::StrContains(text, '\0')) {
    return InvalidArgument(origin, ": not UTF-8 text (UTF-16, perhaps); save it as UTF-8");
  }
  // Line endings, a byte order mark, and the spaces that come with text pasted from a page.
  const std::string plain = absl::StrReplaceAll(
      text, {{"\r\n", "\n"}, {"\r", "\n"}, {"\uFEFF", ""}, {"\u200B", ""}, {"\u00A0", " "}});
  const size_t before = rules_.size();
  int number = 0;
  for (absl::string_view line : absl::StrSplit(plain, '\n')) {
    ++number;
    line = absl::StripAsciiWhitespace(WithoutComment(line));
    if (!line.empty()) SW_RETURN_IF_ERROR(Add(line, absl::StrCat(origin, ", line ", number, ":")));
  }
  return rules_.size() > before ? absl::OkStatus() : InvalidArgument(origin, ": it has no rules");
}

absl::Status Rules::AddFile(const std::string& path) {
  std::vector<absl::string_view> names;
  for (const ShippedRules& shipped : AllShippedRules()) {
    if (shipped.name == path) return AddText(shipped.text, absl::StrCat("the ", path, " rules"));
    names.push_back(shipped.name);
  }
  if (KindOfPath(path) == PathKind::kMissing) {
    return Error(absl::StatusCode::kNotFound, path, ": no such file, and the shipped rules are ",
                 absl::StrJoin(names, " and "));
  }
  SW_ASSIGN_OR_RETURN(const std::string text, ReadWholeFile(path, kMaxRulesBytes));
  return AddText(text, path);
}

bool Rules::needs_config() const {
  return std::any_of(rules_.begin(), rules_.end(), [](const Rule& r) { return !r.heads.empty(); });
}

absl::StatusOr<Layout> Rules::LayoutOf(const Rule& rule, const Attention& attention,
                                       Warnings& warnings) const {
  SW_ASSIGN_OR_RETURN(const Layout plain, Layout::Create(rule.spec.axes, mesh_));
  std::vector<AxisLayout> axes = rule.spec.axes;
  for (const auto& [axis, unit] : rule.heads) {
    attention.KeepHeadsWhole(unit, plain.num_shards(static_cast<int>(axis)), axes[axis], warnings);
  }
  return Layout::Create(std::move(axes), mesh_);
}

absl::StatusOr<std::vector<Layout>> Rules::Apply(absl::Span<const NamedArray> arrays,
                                                 const std::string& config_path,
                                                 Warnings& warnings) const {
  for (const Rule& rule : rules_) {
    const auto matches = [&](const NamedArray& array) { return Matches(rule.glob, array.name); };
    if (rule.optional || std::any_of(arrays.begin(), arrays.end(), matches)) continue;
    std::vector<std::string> names;
    for (const NamedArray& array : arrays) names.push_back(QuoteName(array.name));
    return InvalidArgument(rule.origin, " matches no tensor; there are ", ListSome(names));
  }
  Attention attention;
  if (needs_config()) {
    SW_ASSIGN_OR_RETURN(attention, Attention::Read(config_path));
  }
  std::map<std::pair<ptrdiff_t, size_t>, std::optional<Layout>> made;  // By rule and rank.
  std::vector<Layout> layouts;
  for (const NamedArray& array : arrays) {
    const auto rule = std::find_if(rules_.begin(), rules_.end(),
                                   [&](const Rule& r) { return Matches(r.glob, array.name); });
    const size_t rank = array.spec.shape.size();
    if (rule != rules_.end() && rule->spec.axes.size() != rank) {
      return InvalidArgument(rule->origin, " is for ", rule->spec.axes.size(), " axes, but ",
                             QuoteName(array.name), " is ", array.spec.ToString(),
                             "; narrow the glob, or put a rule for that tensor first");
    }
    std::optional<Layout>& layout = made[{rule - rules_.begin(), rank}];
    if (!layout) {
      SW_ASSIGN_OR_RETURN(layout, rule != rules_.end()
                                      ? LayoutOf(*rule, attention, warnings)
                                      : Layout::Replicated(mesh_, static_cast<int>(rank)));
    }
    layouts.push_back(*layout);
  }
  return layouts;
}

absl::StatusOr<Shape> Rules::GlobalShape(const Layout& layout, absl::Span<const Shape> local_shapes,
                                         const std::string& config_path) const {
  std::vector<AxisLayout> axes = layout.axes();
  const auto copied = std::find_if(axes.begin(), axes.end(), [](const AxisLayout& axis) {
    return axis.split == SplitRule::kReplicate;
  });
  if (copied == axes.end() || !needs_config()) return layout.GlobalShape(local_shapes);
  SW_ASSIGN_OR_RETURN(const Attention attention, Attention::Read(config_path));
  *copied = AxisLayout();
  SW_ASSIGN_OR_RETURN(const Layout other_axes, Layout::Create(axes, mesh_));
  SW_ASSIGN_OR_RETURN(Shape shape, other_axes.GlobalShape(local_shapes));
  shape[copied - axes.begin()] = attention.kv_heads * attention.head_size;
  SW_ASSIGN_OR_RETURN(const Shape first, layout.LocalShape(shape, 0));
  if (first == local_shapes.front()) return shape;
  return InvalidArgument("by ", config_path, " the first would be ", ShapeToString(first));
}

}  // namespace shardwise
