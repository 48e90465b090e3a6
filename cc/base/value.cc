#include "cc/base/value.h"

#include <algorithm>
#include <map>

#include "absl/base/casts.h"
#include "cc/base/status.h"

namespace shardwise {

struct Value::Container {
  std::vector<Value> items;
  std::shared_ptr<const std::vector<std::string>> keys;  // A dict's, shared by WithItems.
};

std::string Object::Summary() const { return absl::StrCat("<", type_name(), ">"); }

Value::Value(Tensor tensor) : Value(Kind::kTensor, std::make_shared<Tensor>(std::move(tensor))) {}

Value::Value(TensorSpec spec) : Value(Kind::kSpec, std::make_shared<TensorSpec>(std::move(spec))) {}

Value::Value(std::shared_ptr<Object> object)
    : kind_(object ? Kind::kObject : Kind::kNone), payload_(std::move(object)) {}

Value Value::RaggedRow(Tensor tensor) {
  Value row(std::move(tensor));
  row.scalar_ = 1;
  return row;
}

Value Value::Bool(bool value) {
  Value made = Int(value ? 1 : 0);
  made.kind_ = Kind::kBool;
  return made;
}

Value Value::Int(int64_t value) {
  Value made(Kind::kInt, nullptr);
  made.scalar_ = value;
  return made;
}

Value Value::Float(double value) {
  Value made = Int(absl::bit_cast<int64_t>(value));
  made.kind_ = Kind::kFloat;
  return made;
}

double Value::float_value() const { return absl::bit_cast<double>(scalar_); }

const std::string& Value::data() const {
  static const auto* const none = new std::string;
  const bool has_data = kind_ == Kind::kString || kind_ == Kind::kBytes || kind_ == Kind::kOpaque;
  return has_data ? Payload<std::string>() : *none;
}

Value Value::String(std::string text) {
  return {Kind::kString, std::make_shared<std::string>(std::move(text))};
}

Value Value::Bytes(std::string bytes) {
  return {Kind::kBytes, std::make_shared<std::string>(std::move(bytes))};
}

Value Value::Opaque(std::string bytes) {
  return {Kind::kOpaque, std::make_shared<std::string>(std::move(bytes))};
}

Value Value::MakeContainer(Kind kind, Container container) {
  int depth = 0;
  for (const Value& item : container.items) depth = std::max(depth, item.depth_);
  Value made(kind, std::make_shared<Container>(std::move(container)));
  made.depth_ = depth + 1;
  return made;
}

Value Value::Tuple(std::vector<Value> items) {
  return MakeContainer(Kind::kTuple, {std::move(items), nullptr});
}

Value Value::List(std::vector<Value> items) {
  return MakeContainer(Kind::kList, {std::move(items), nullptr});
}

Value Value::Dict(std::vector<std::pair<std::string, Value>> entries) {
  const auto by_key = [](const auto& a, const auto& b) { return a.first < b.first; };
  if (!std::is_sorted(entries.begin(), entries.end(), by_key)) {
    std::multimap<std::string, Value> sorted(std::move_iterator(entries.begin()),
                                             std::move_iterator(entries.end()));
    entries.assign(sorted.begin(), sorted.end());
  }
  auto keys = std::make_shared<std::vector<std::string>>();
  std::vector<Value> items;
  keys->reserve(entries.size());
  items.reserve(entries.size());
  for (size_t i = 0; i < entries.size(); ++i) {
    if (i + 1 < entries.size() && entries[i + 1].first == entries[i].first) continue;
    keys->push_back(std::move(entries[i].first));
    items.push_back(std::move(entries[i].second));
  }
  return MakeContainer(Kind::kDict, {std::move(items), std::move(keys)});
}

absl::Span<const Value> Value::items() const {
  if (is_leaf()) return {};
  return Payload<Container>().items;
}

absl::Span<const std::string> Value::keys() const {
  if (kind_ != Kind::kDict) return {};
  return *Payload<Container>().keys;
}

const Value* Value::Find(absl::string_view key) const {
  const absl::Span<const std::string> names = keys();
  const auto* at = std::lower_bound(names.begin(), names.end(), key);
  return at != names.end() && *at == key ? &items()[at - names.begin()] : nullptr;
}

Value Value::WithItems(std::vector<Value> items) const {
  return MakeContainer(kind_, {std::move(items), Payload<Container>().keys});
}

namespace {

// A description is for a message, so long strings and containers are cut short.
constexpr size_t kMostShownBytes = 60;
constexpr size_t kMostShownItems = 16;

std::string DescribeItems(const Value& nest) {
  std::string text;
  for (size_t i = 0; i < nest.items().size(); ++i) {
    if (i > 0) text += ", ";
    if (i == kMostShownItems) return text + "...";
    if (nest.kind() == Value::Kind::kDict) absl::StrAppend(&text, "'", nest.keys()[i], "': ");
    text += nest.items()[i].ToString();
  }
  return text;
}

void AppendLeaves(const Value& nest, std::vector<Value>& leaves) {
  if (nest.is_leaf()) leaves.push_back(nest);
  for (const Value& item : nest.items()) AppendLeaves(item, leaves);
}

size_t CountLeaves(const Value& nest) {
  size_t count = nest.is_leaf() ? 1 : 0;
  for (const Value& item : nest.items()) count += CountLeaves(item);
  return count;
}

}  // namespace

std::string Value::ToString() const {
  switch (kind_) {
    case Kind::kNone:
      return "None";
    case Kind::kBool:
      return bool_value() ? "True" : "False";
    case Kind::kInt:
      return absl::StrCat(int_value());
    case Kind::kFloat:
      return absl::StrCat(float_value());
    case Kind::kString:
      return absl::StrCat("'", data().substr(0, kMostShownBytes),
                          data().size() > kMostShownBytes ? "...'" : "'");
    case Kind::kBytes:
      return absl::StrCat("<", data().size(), " bytes>");
    case Kind::kOpaque:
      return "<an object of the caller's language>";
    case Kind::kTensor:
      return (is_ragged_row() ? "ragged " : "") + tensor().spec().ToString();
    case Kind::kSpec:
      return spec().ToString();
    case Kind::kObject:
      return object()->Summary();
    case Kind::kTuple:
      return absl::StrCat("(", DescribeItems(*this), items().size() == 1 ? ",)" : ")");
    case Kind::kList:
      return absl::StrCat("[", DescribeItems(*this), "]");
    case Kind::kDict:
      return absl::StrCat("{", DescribeItems(*this), "}");
  }
  return "";
}

const char* KindName(Value::Kind kind) {
  static constexpr const char* kNames[] = {"none",  "bool",   "int",    "float", "string",
                                           "bytes", "opaque", "tensor", "spec",  "object",
                                           "tuple", "list",   "dict"};
  return kNames[static_cast<int>(kind)];
}

std::vector<Value> Flatten(const Value& nest) {
  std::vector<Value> leaves;
  AppendLeaves(nest, leaves);
  return leaves;
}

absl::StatusOr<Value> PackAs(const Value& structure, absl::Span<const Value> leaves) {
  if (const size_t wanted = CountLeaves(structure); wanted != leaves.size()) {
    return InvalidArgument("the structure ", structure.ToString(), " has ", wanted, " leaves, but ",
                           leaves.size(), " were given");
  }
  size_t next = 0;
  return MapLeaves(structure, [&](const Value&) { return leaves[next++]; });
}

absl::StatusOr<Value> MapLeaves(const Value& nest,
                                absl::FunctionRef<absl::StatusOr<Value>(const Value&)> replace) {
  if (nest.is_leaf()) return replace(nest);
  std::vector<Value> items;
  items.reserve(nest.items().size());
  for (const Value& item : nest.items()) {
    SW_ASSIGN_OR_RETURN(Value replaced, MapLeaves(item, replace));
    items.push_back(std::move(replaced));
  }
  return nest.WithItems(std::move(items));
}

bool SameStructure(const Value& a, const Value& b) {
  if (a.is_leaf() || b.is_leaf()) return a.is_leaf() && b.is_leaf();
  return a.kind() == b.kind() && a.keys() == b.keys() &&
         std::equal(a.items().begin(), a.items().end(), b.items().begin(), b.items().end(),
                    SameStructure);
}

}  // namespace shardwise
