#include "cc/reshard/renames.h"

#include <algorithm>
#include <numeric>
#include <optional>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "cc/base/status.h"
#include "cc/fs/messages.h"

namespace shardwise {
namespace {

std::optional<std::string> ReplaceParts(std::string name, const std::string& old,
                                        const std::string& with) {
  for (size_t at = name.find(old); at != std::string::npos; at = name.find(old, at + 1)) {
    const size_t end = at + old.size();
    const bool starts = at == 0 || name[at - 1] == '.' || old.front() == '.';
    const bool ends = end == name.size() || name[end] == '.' || old.back() == '.';
    if (starts && ends) return name.replace(at, old.size(), with);
  }
  return std::nullopt;
}

std::optional<std::string> ReplaceWhole(absl::string_view name, const std::string& old,
                                        const std::string& with) {
  const std::vector<absl::string_view> around = absl::StrSplit(old, '*');
  const std::vector<absl::string_view> replacing = absl::StrSplit(with, '*');
  if (!absl::ConsumePrefix(&name, around.front()) || !absl::ConsumeSuffix(&name, around.back())) {
    return std::nullopt;
  }
  std::string renamed(replacing.front());
  for (size_t star = 1; star < around.size(); ++star) {
    const bool is_last = star + 1 == around.size();
    const size_t length = is_last ? name.size() : name.find(around[star]);
    if (length == absl::string_view::npos) return std::nullopt;
    if (star < replacing.size()) absl::StrAppend(&renamed, name.substr(0, length), replacing[star]);
    if (!is_last) name.remove_prefix(length + around[star].size());
  }
  return renamed;
}

}  // namespace

absl::StatusOr<Renames> Renames::Parse(absl::Span<const std::string> lines) {
  Renames renames;
  for (const std::string& line : lines) {
    const std::vector<absl::string_view> sides = absl::StrSplit(line, '=');
    const std::string old(absl::StripAsciiWhitespace(sides.front()));
    const std::string with(absl::StripAsciiWhitespace(sides.back()));
    if (sides.size() != 2 || old.empty()) {
      return InvalidArgument("--rename takes OLD=NEW, such as 'module.=', not ", QuoteName(line));
    }
    if (std::count(with.begin(), with.end(), '*') > std::count(old.begin(), old.end(), '*')) {
      return InvalidArgument("--rename ", QuoteName(line), " has more * in NEW than in OLD");
    }
    renames.pairs_.emplace_back(old, with);
  }
  return renames;
}

std::string Renames::Apply(std::string name, std::vector<bool>* used) const {
  for (size_t i = 0; i < pairs_.size(); ++i) {
    const auto& [old, with] = pairs_[i];
    std::optional<std::string> renamed =
        absl::StrContains(old, '*') ? ReplaceWhole(name, old, with) : ReplaceParts(name, old, with);
    if (!renamed) continue;
    name = *std::move(renamed);
    if (used != nullptr) (*used)[i] = true;
  }
  return name;
}

absl::StatusOr<std::vector<uint32_t>> Renames::Order(absl::Span<const NamedArray> arrays) const {
  std::vector<uint32_t> order(arrays.size());
  std::iota(order.begin(), order.end(), 0);
  if (empty()) return order;
  std::vector<bool> used(pairs_.size());
  std::vector<std::string> names;
  names.reserve(arrays.size());
  for (const NamedArray& array : arrays) {
    names.push_back(Apply(array.name, &used));
    if (names.back().empty())
      return InvalidArgument("--rename leaves ", QuoteName(array.name), " no name");
  }
  if (const size_t i = std::find(used.begin(), used.end(), false) - used.begin(); i < used.size()) {
    return InvalidArgument(
        "--rename ", QuoteName(pairs_[i].first), " matches no tensor: it must be ",
        "whole parts between dots, or with * a whole name; there are ",
        ListSome(arrays.size(), [&](size_t at) { return QuoteName(arrays[at].name); }));
  }
  std::sort(order.begin(), order.end(),
            [&](uint32_t a, uint32_t b) { return names[a] < names[b]; });
  const auto twice = std::adjacent_find(
      order.begin(), order.end(), [&](uint32_t a, uint32_t b) { return names[a] == names[b]; });
  if (twice == order.end()) return order;
  return InvalidArgument("--rename gives both ", QuoteName(arrays[twice[0]].name), " and ",
                         QuoteName(arrays[twice[1]].name), " the name ", QuoteName(names[*twice]));
}

}  // namespace shardwise
