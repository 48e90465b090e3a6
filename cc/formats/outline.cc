#include "cc/formats/outline.h"

#include <algorithm>
#include <iterator>
#include <utility>
#include <vector>

#include "cc/base/limits.h"
#include "cc/base/status.h"
#include "cc/formats/json.h"
#include "cc/fs/messages.h"

namespace shardwise {
namespace {

constexpr int64_t kOutlineVersion = 1;
constexpr char kCounterName[] = "counter";
constexpr const char* kLeafNames[] = {"array", "scalar", "bool",  "int",  "bigint",
                                      "float", "string", "bytes", "table"};

bool IsText(const Value& value, absl::string_view text) {
  return AsText(value) != nullptr && value.data() == text;
}

absl::Status NotAnOutline(const std::string& name) {
  return InvalidArgument("the outline of the state is not valid at ", QuoteName(name));
}

absl::StatusOr<Value> Fill(const Value& outline, const std::string& name, bool is_root,
                           LeafMaker leaf) {
  if (outline.is_none()) return outline;
  for (size_t kind = 0; outline.is_leaf() && kind < std::size(kLeafNames); ++kind) {
    if (IsText(outline, kLeafNames[kind])) return leaf(name, static_cast<LeafKind>(kind));
  }
  const absl::Span<const Value> parts = outline.items();
  if (outline.kind() != Value::Kind::kList || parts.empty()) return NotAnOutline(name);
  const std::string prefix = is_root ? "" : name + ".";
  if (IsText(parts[0], "list") || IsText(parts[0], "tuple")) {
    std::vector<Value> items(parts.size() - 1);
    for (size_t i = 0; i < items.size(); ++i) {
      SW_ASSIGN_OR_RETURN(items[i], Fill(parts[i + 1], absl::StrCat(prefix, i), false, leaf));
    }
    return IsText(parts[0], "list") ? Value::List(std::move(items))
                                    : Value::Tuple(std::move(items));
  }
  const bool is_dict = IsText(parts[0], "dict") || IsText(parts[0], kCounterName);
  if (!is_dict || parts.size() % 2 == 0) return NotAnOutline(name);
  std::vector<std::pair<std::string, Value>> entries;
  for (size_t i = 1; i < parts.size(); i += 2) {
    const bool is_int = parts[i].kind() == Value::Kind::kInt;
    if (!is_int && AsText(parts[i]) == nullptr) return NotAnOutline(name);
    std::string key = is_int ? absl::StrCat(parts[i].int_value()) : parts[i].data();
    SW_ASSIGN_OR_RETURN(Value item, Fill(parts[i + 1], prefix + key, false, leaf));
    entries.emplace_back(std::move(key), std::move(item));
  }
  const Value dict = Value::Dict(std::move(entries));
  if (dict.keys().size() != parts.size() / 2) return NotAnOutline(name);
  return dict;
}

}  // namespace

Value OutlineOfLeaf(LeafKind kind) {
  // Shared, since a model has very many leaves.
  static const Value* const names =
      new Value(TextsToValue({std::begin(kLeafNames), std::end(kLeafNames)}));
  return names->items()[static_cast<size_t>(kind)];
}

Value OutlineOfContainer(Value::Kind kind, std::vector<Value> items) {
  const char* name = kind == Value::Kind::kDict   ? "dict"
                     : kind == Value::Kind::kList ? "list"
                                                  : "tuple";
  items.insert(items.begin(), Value::String(name));
  return Value::List(std::move(items));
}

Value AsOutlineOfCounter(const Value& dict) {
  std::vector<Value> parts(dict.items().begin(), dict.items().end());
  if (parts.empty()) return dict;
  parts[0] = Value::String(kCounterName);
  return Value::List(std::move(parts));
}

absl::StatusOr<Value> FillOutline(const Value& outline, LeafMaker leaf) {
  return Fill(outline, kLoneLeafName, /*is_root=*/true, leaf);
}

bool IsPlainOutline(const Value& outline, bool in_any_order) {
  const absl::Span<const Value> parts = outline.items();
  if (parts.empty() || !IsText(parts[0], "dict")) return false;
  for (size_t i = 1; i + 1 < parts.size(); i += 2) {
    if (AsText(parts[i]) == nullptr || !IsText(parts[i + 1], "array")) return false;
    if (!in_any_order && i > 1 && parts[i].data() < parts[i - 2].data()) return false;
  }
  return true;
}

absl::StatusOr<std::string> FormatOutline(const Value& outline) {
  return FormatJson(Value::Dict({{"nest", outline}, {"version", Value::Int(kOutlineVersion)}}));
}

absl::StatusOr<Value> ParseOutline(absl::string_view text, absl::string_view path) {
  if (text == kOmittedOutline) {
    return FailedPrecondition(path, ": the state has too many leaves for a .npz to record its ",
                              "containers; use restore or load, or save it in another format");
  }
  SW_ASSIGN_OR_RETURN(const Value root, ParseJson(text, path, kMaxNestDepth + 1));
  const int64_t version = AsCount(FieldOf(root, "version")).value_or(0);
  if (version > kOutlineVersion) {
    return Error(absl::StatusCode::kUnimplemented, path, ": the outline of its state has version ",
                 version, ", and this release reads ", kOutlineVersion, "; upgrade Shardwise");
  }
  if (version == 0 || root.Find("nest") == nullptr) return Damaged(path, "its outline is not one");
  const Value& outline = FieldOf(root, "nest");
  const auto nothing = [](const std::string& /*name*/, LeafKind /*kind*/) { return Value(); };
  const absl::Status valid = FillOutline(outline, nothing).status();
  if (!valid.ok()) return Damaged(path, valid.message());
  return outline;
}

}  // namespace shardwise
