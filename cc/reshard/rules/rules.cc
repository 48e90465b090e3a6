#include "cc/reshard/rules/rules.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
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

constexpr absl::string_view kAuto = "auto";
constexpr char kExpectedRule[] = "expected GLOB=SPEC, such as '*.weight=tp,-'";

// A comment starts with a # at the start of the line or after a space.
absl::string_view WithoutComment(absl::string_view line) {
  for (size_t at = 0; at < line.size(); ++at) {
    if (line[at] == '#' && (at == 0 || absl::ascii_isspace(line[at - 1]))) {
      return line.substr(0, at);
    }
  }
  return line;
}

// Takes a unit such as "/head" or "/size(a+b)" out of one axis's entry.
std::optional<Rule::Unit> TakeUnit(std::string& entry) {
  const size_t slash = entry.find('/');
  if (slash == std::string::npos) return std::nullopt;
  const size_t length = std::min(entry.find_first_of("@~[;", slash), entry.size()) - slash;
  absl::string_view text =
      absl::StripAsciiWhitespace(absl::string_view(entry).substr(slash + 1, length - 1));
  Rule::Unit unit;
  if (const size_t open = text.find('('); open != text.npos && absl::ConsumeSuffix(&text, ")")) {
    unit.size = std::string(text.substr(open + 1));
    text = absl::StripAsciiWhitespace(text.substr(0, open));
  }
  if (text == "head") unit.heads = HeadKind::kQuery;
  if (text == "kv_head") unit.heads = HeadKind::kKeyValue;
  if (text == "qkv") unit.heads = HeadKind::kFused;
  if (!unit.heads && (text != "size" || unit.size.empty())) return std::nullopt;
  entry.erase(slash, length);
  return unit;
}

bool HasDimension(const Mesh& mesh, absl::string_view name) {
  return std::any_of(mesh.dims().begin(), mesh.dims().end(),
                     [&](const MeshDim& dim) { return dim.name == name; });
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

absl::Status Rules::Add(absl::string_view line, absl::string_view origin) {
  const std::string named = absl::StrCat(origin, " ", QuoteName(absl::StripAsciiWhitespace(line)));
  return Annotate(absl::StrContains(line, '=') ? AddRule(line, named) : AddDirective(line, named),
                  named);
}

absl::Status Rules::AddRule(absl::string_view line, std::string origin) {
  const size_t equals = line.rfind('=');
  absl::string_view glob = absl::StripAsciiWhitespace(line.substr(0, equals));
  if (glob.empty() || absl::StrContains(glob, '\0')) return InvalidArgument(kExpectedRule);
  Rule rule;
  rule.origin = std::move(origin);
  rule.optional =
      absl::ConsumePrefix(&glob, "optional ") || absl::ConsumePrefix(&glob, "optional\t");
  rule.glob = std::string(absl::StripAsciiWhitespace(glob));
  const absl::string_view text = absl::StripAsciiWhitespace(line.substr(equals + 1));
  rule.any_rank = text == "replicated" && !HasDimension(mesh_, text);
  std::vector<std::string> entries = absl::StrSplit(rule.any_rank ? "" : text, ',');
  for (size_t axis = 0; axis < entries.size(); ++axis) {
    if (std::optional<Rule::Unit> unit = TakeUnit(entries[axis]))
      rule.units[axis] = *std::move(unit);
  }
  SW_ASSIGN_OR_RETURN(LayoutSpec spec, ParseSpec(absl::StrJoin(entries, ","), split_));
  SW_ASSIGN_OR_RETURN(const Layout layout, Layout::Create(spec.axes, mesh_, spec.partial));
  if (layout.is_partial() || layout.is_placeholder()) {
    return InvalidArgument("a checkpoint holds neither partial values nor placeholders");
  }
  rule.axes = layout.axes();
  if (!rule.units.empty() && rule.units.rbegin()->first >= rule.axes.size()) {
    return InvalidArgument("a unit needs a mesh dimension before it");
  }
  for (size_t axis = 0; axis < rule.axes.size(); ++axis) {
    if (rule.axes[axis].dims.empty()) rule.units.erase(axis);
  }
  rules_.push_back(std::move(rule));
  return absl::OkStatus();
}

absl::Status Rules::AddDirective(absl::string_view line, const std::string& origin) {
  const std::vector<std::string> words =
      absl::StrSplit(line, absl::ByAnyChar(" \t"), absl::SkipEmpty());
  const std::string keyword = words.empty() ? "" : words[0];
  if (keyword == "models") {
    model_types_.insert(model_types_.end(), words.begin() + 1, words.end());
    return absl::OkStatus();
  }
  if (keyword == "include" && words.size() == 2) return Include(words[1]);
  if (keyword == "stage") {
    constexpr absl::string_view kRoles[] = {"layer", "first", "tied", "last", "every"};
    const auto* role =
        std::find(std::begin(kRoles), std::end(kRoles), words.size() > 2 ? words[1] : "");
    if (role == std::end(kRoles)) {
      return InvalidArgument("expected 'stage', one of ", absl::StrJoin(kRoles, ", "),
                             ", and globs");
    }
    for (size_t i = 2; i < words.size(); ++i) {
      stage_rules_.push_back({static_cast<StageRule::Role>(role - kRoles), words[i], origin});
    }
    return absl::OkStatus();
  }
  if (keyword != "default") return InvalidArgument(kExpectedRule);
  int64_t size = 0;
  if (words.size() != 4 || !absl::SimpleAtoi(words[3], &size)) {
    return InvalidArgument("expected 'default MODEL_TYPE KEY NUMBER'");
  }
  default_sizes_.emplace(std::pair(words[1], words[2]), size);
  return absl::OkStatus();
}

absl::Status Rules::Include(const std::string& name) {
  // A second copy could match nothing that the first has not.
  if (std::count(included_.begin(), included_.end(), name) > 0) return absl::OkStatus();
  included_.push_back(name);
  if (name == kAuto) {
    auto_at_ = rules_.size();
    return absl::OkStatus();
  }
  SW_ASSIGN_OR_RETURN(const ShippedRules shipped, FindShippedRules(name));
  return AddText(shipped.text, absl::StrCat("the ", name, " rules"));
}

absl::Status Rules::AddText(absl::string_view text, absl::string_view origin) {
  if (absl::StrContains(text, '\0')) {
    return InvalidArgument(origin, ": not UTF-8 text (UTF-16, perhaps); save it as UTF-8");
  }
  // Line endings, a byte order mark, and the spaces that come with text pasted from a page.
  const std::string plain = absl::StrReplaceAll(
      text, {{"\r\n", "\n"}, {"\r", "\n"}, {"\uFEFF", ""}, {"\u200B", ""}, {"\u00A0", " "}});
  bool is_empty = true;
  int number = 0;
  for (absl::string_view line : absl::StrSplit(plain, '\n')) {
    ++number;
    line = absl::StripAsciiWhitespace(WithoutComment(line));
    if (!line.empty()) SW_RETURN_IF_ERROR(Add(line, absl::StrCat(origin, ", line ", number, ":")));
    is_empty &= line.empty();
  }
  return is_empty ? InvalidArgument(origin, ": it has no rules") : absl::OkStatus();
}

absl::Status Rules::AddFile(const std::string& path) {
  // These two names have always come before a file's. Newer ones must not hide a user's file.
  SW_ASSIGN_OR_RETURN(const PathKind kind,
                      path == "gpt2" || path == "llama" ? PathKind::kMissing : FindKind(path));
  if (kind == PathKind::kFile || kind == PathKind::kOther) {
    SW_ASSIGN_OR_RETURN(const std::string text, ReadWholeFile(path, kMaxRulesBytes));
    return AddText(text, path);
  }
  if (path == kAuto || FindShippedRules(path).ok()) return Include(path);
  const bool is_folder = kind == PathKind::kFolder;
  return Error(is_folder ? absl::StatusCode::kInvalidArgument : absl::StatusCode::kNotFound, path,
               is_folder ? ": it is a folder" : ": no such file",
               "; --rules takes a file of rules, 'auto', or one of the shipped ",
               ListShippedRules());
}

absl::StatusOr<Rules> Rules::Resolve(const ModelConfig& config, bool cuts) const {
  Rules resolved = *this;
  if (auto_at_ && (cuts || HasDimension(mesh_, "tp"))) {
    SW_ASSIGN_OR_RETURN(const ShippedRules shipped, ShippedRulesFor(config));
    const auto later = static_cast<ptrdiff_t>(*auto_at_);
    resolved.rules_.resize(later);
    resolved.included_.clear();
    SW_RETURN_IF_ERROR(resolved.Include(std::string(shipped.name)));
    resolved.rules_.insert(resolved.rules_.end(), rules_.begin() + later, rules_.end());
  }
  SW_RETURN_IF_ERROR(resolved.Include("stages"));
  return resolved;
}

bool Rules::AreForOtherModels(const ModelConfig& config) const {
  const auto is_listed = [&](const Value& section) {
    return std::count(model_types_.begin(), model_types_.end(), ModelTypeOf(section)) > 0;
  };
  return !model_types_.empty() && !ModelTypeOf(config.root()).empty() &&
         !is_listed(config.root()) && !is_listed(config.text());
}

bool Rules::needs_config() const {
  return auto_at_ ||
         std::any_of(rules_.begin(), rules_.end(), [](const Rule& r) { return !r.units.empty(); });
}

}  // namespace shardwise
