#include "cc/checkpoint/left_behind.h"

#include <algorithm>
#include <set>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "cc/base/status.h"

namespace shardwise {

namespace {

using Names = std::set<std::string, std::less<>>;

// A none or an empty container, such as the state of an optimizer that has not yet stepped.
bool IsHollow(const Value& value) {
  return value.is_leaf() ? value.is_none() : value.items().empty();
}

void AddHollows(const Value& container, const std::string& prefix, Names& hollows) {
  for (size_t i = 0; i < container.items().size(); ++i) {
    const Value& item = container.items()[i];
    if (item.is_leaf() && !item.is_none()) continue;
    const std::string name =
        prefix + (container.keys().empty() ? absl::StrCat(i) : container.keys()[i]);
    if (IsHollow(item)) hollows.insert(name);
    AddHollows(item, name + ".", hollows);
  }
}

// Undoes ComponentName and RankName.
absl::string_view LeafNameOf(absl::string_view saved) {
  const size_t at = saved.rfind('@');
  if (at == absl::string_view::npos) return saved;
  const absl::string_view number = absl::StripPrefix(saved.substr(at + 1), "rank");
  const bool is_number =
      !number.empty() && std::all_of(number.begin(), number.end(), absl::ascii_isdigit);
  return is_number ? saved.substr(0, at) : saved;
}

bool IsUnder(absl::string_view name, const Names& places) {
  for (size_t dot = name.find('.'); dot != absl::string_view::npos; dot = name.find('.', dot + 1)) {
    if (places.count(name.substr(0, dot)) > 0) return true;
  }
  return places.count(name) > 0;
}

}  // namespace

absl::Status CheckLeftBehind(const Checkpoint& checkpoint, const Value& state,
                             const std::vector<NamedLeaf>& leaves, const RestoreOptions& options) {
  Names hollows;
  AddHollows(state, "", hollows);
  const bool is_all = options.strict || IsHollow(state);
  if (!is_all && hollows.empty()) return absl::OkStatus();
  Names taken;
  for (const NamedLeaf& leaf : leaves) {
    if (!leaf.value.is_none()) taken.insert(leaf.name);
  }
  std::vector<std::string> left;
  const auto check = [&](const std::string& saved) {
    const absl::string_view name = LeafNameOf(saved);
    if (taken.count(saved) > 0 || taken.count(name) > 0) return;
    if (is_all || IsUnder(name, hollows)) left.push_back(QuoteName(saved));
  };
  for (const NamedArray& array : checkpoint.arrays) check(array.name);
  for (const auto& [name, reason] : checkpoint.skipped) check(name);
  if (left.empty()) return absl::OkStatus();
  if (options.strict) {
    return InvalidArgument("the restore is strict, and the state has no place for ", ListSome(left),
                           " of ", checkpoint.path,
                           "; add them to it, or use load_state, which needs no template");
  }
  if (options.warnings != nullptr) {
    options.warnings->push_back(
        absl::StrCat("not restored from ", checkpoint.path,
                     ", because the state has None or an empty container there: ", ListSome(left),
                     "; load_state gives all that was saved, with no template"));
  }
  return absl::OkStatus();
}

}  // namespace shardwise
