#include "cc/formats/json.h"

#include <limits>
#include <nlohmann/json.hpp>
#include <utility>
#include <vector>

#include "cc/base/status.h"
#include "cc/formats/limits.h"
#include "cc/fs/file.h"
#include "cc/fs/messages.h"

namespace shardwise {
namespace {

using Json = nlohmann::json;

// Builds a tree from the parser's events, within the limits. Returning false stops the parser.
class TreeBuilder final : public nlohmann::json_sax<Json> {
 public:
  TreeBuilder(absl::string_view path, Json& root) : path_(path), slot_(&root) {}

  const absl::Status& status() const { return status_; }

  bool null() override { return Add(nullptr); }
  bool boolean(bool value) override { return Add(value); }
  bool number_integer(int64_t value) override { return Add(value); }
  bool number_unsigned(uint64_t value) override {
    return value > static_cast<uint64_t>(std::numeric_limits<int64_t>::max())
               ? Add(static_cast<double>(value))
               : Add(static_cast<int64_t>(value));
  }
  bool number_float(double value, const std::string& /*text*/) override { return Add(value); }
  bool string(std::string& text) override { return Add(text); }
  bool binary(Json::binary_t& /*bytes*/) override { return Add(nullptr); }  // Not in text.
  bool start_object(size_t /*size*/) override { return Open(Json::value_t::object); }
  bool start_array(size_t /*size*/) override { return Open(Json::value_t::array); }
  bool key(std::string& text) override {
    const auto [entry, is_new] = open_.back()->get_ref<Json::object_t&>().try_emplace(text);
    slot_ = &entry->second;
    return is_new || Fail(Damaged(path_, "the key ", QuoteName(text), " appears twice"));
  }
  bool end_array() override { return Close(); }
  bool end_object() override { return Close(); }
  bool parse_error(size_t position, const std::string& /*token*/,
                   const Json::exception& /*error*/) override {
    return Fail(Damaged(path_, "the JSON text is not valid at its byte ", position));
  }

 private:
  bool Add(Json item) {
    if (++count_ > kMaxJsonValues) return PastLimit(kMaxJsonValues, "values");
    if (!open_.empty() && open_.back()->is_array()) slot_ = &open_.back()->emplace_back();
    *slot_ = std::move(item);
    return true;
  }
  bool Open(Json::value_t type) {
    if (open_.size() >= size_t{kMaxJsonDepth}) return PastLimit(kMaxJsonDepth, "levels");
    if (!Add(Json(type))) return false;
    open_.push_back(slot_);
    return true;
  }
  bool Close() {
    open_.pop_back();
    return true;
  }
  bool PastLimit(int64_t limit, absl::string_view what) {
    return Fail(Error(absl::StatusCode::kResourceExhausted, path_,
                      ": the JSON text is past the limit of ", limit, " ", what));
  }
  bool Fail(absl::Status status) {
    status_ = std::move(status);
    return false;
  }

  const absl::string_view path_;
  Json* slot_;               // Where the root, or the value of the last key, goes.
  std::vector<Json*> open_;  // Only the last one grows, so none of them moves.
  int64_t count_ = 0;
  absl::Status status_;
};

// In place, so that no container is ever a temporary: see Dismantle.
void ToJson(const Value& value, Json& json) {
  switch (value.kind()) {
    case Value::Kind::kBool:
      json = value.bool_value();
      break;
    case Value::Kind::kInt:
      json = value.int_value();
      break;
    case Value::Kind::kFloat:
      json = value.float_value();
      break;
    case Value::Kind::kString:
      json = value.data();
      break;
    case Value::Kind::kDict:
      json = Json(Json::value_t::object);
      for (size_t i = 0; i < value.keys().size(); ++i) {
        ToJson(value.items()[i], json[value.keys()[i]]);
      }
      break;
    case Value::Kind::kTuple:
    case Value::Kind::kList:
      json = Json(Json::value_t::array);
      for (const Value& item : value.items()) ToJson(item, json.emplace_back());
      break;
    default:
      break;
  }
}

// Empties each container as it goes.
Value TakeValue(Json& json) {
  if (json.is_boolean()) return Value::Bool(json.get<bool>());
  if (json.is_number_integer()) return Value::Int(json.get<int64_t>());
  if (json.is_number_float()) return Value::Float(json.get<double>());
  if (json.is_string()) return Value::String(std::move(json.get_ref<std::string&>()));
  if (json.is_array()) {
    std::vector<Value> items;
    items.reserve(json.size());
    for (Json& item : json) items.push_back(TakeValue(item));
    json.clear();
    return Value::List(std::move(items));
  }
  if (!json.is_object()) return {};
  std::vector<std::pair<std::string, Value>> entries;
  entries.reserve(json.size());
  for (auto entry = json.begin(); entry != json.end(); entry = json.erase(entry)) {
    entries.emplace_back(entry.key(), TakeValue(*entry));
  }
  return Value::Dict(std::move(entries));
}

int64_t CountValues(const Json& json) {
  int64_t count = 1;
  if (!json.is_structured()) return count;
  for (const Json& item : json) count += CountValues(item);
  return count;
}

// The destructor of a container that is not empty allocates, and aborts if memory has run out.
void Dismantle(Json& json) {
  if (!json.is_structured()) return;
  for (Json& item : json) Dismantle(item);
  json.clear();
}

}  // namespace

struct JsonTree::Rep {
  ~Rep() { Dismantle(json); }

  Json json;
};

JsonTree::JsonTree(const Value& value) : rep_(std::make_unique<Rep>()) {
  ToJson(value, rep_->json);
}
JsonTree::JsonTree(JsonTree&&) noexcept = default;
JsonTree& JsonTree::operator=(JsonTree&&) noexcept = default;
JsonTree::~JsonTree() = default;

absl::StatusOr<JsonTree> JsonTree::Parse(absl::string_view text, absl::string_view path) {
  // The parser would take a zero byte for the end of the text.
  if (text.find('\0') != absl::string_view::npos) {
    return Damaged(path, "the JSON text holds a zero byte");
  }
  JsonTree tree{Value()};
  TreeBuilder builder(path, tree.rep_->json);
  Json::sax_parse(text.begin(), text.end(), &builder);
  SW_RETURN_IF_ERROR(builder.status());
  return tree;
}

absl::StatusOr<std::string> JsonTree::Format(int indent) const {
  std::string text;
  try {
    text = rep_->json.dump(indent);
  } catch (const Json::type_error&) {
    return InvalidArgument("names and metadata must be UTF-8 text");
  }
  constexpr int64_t kPadding = 8;  // What a file format may add.
  if (CountValues(rep_->json) > kMaxJsonValues ||
      static_cast<int64_t>(text.size()) + kPadding > kMaxJsonBytes) {
    return InvalidArgument("too many tensors or shards: their description would pass the limit of ",
                           kMaxJsonValues, " values or ", kMaxJsonBytes, " bytes");
  }
  return text;
}

bool JsonTree::is_object() const { return rep_->json.is_object(); }

void JsonTree::Set(const std::string& key, JsonTree item) { rep_->json[key].swap(item.rep_->json); }

JsonTree JsonTree::Take(const std::string& key) {
  JsonTree item{Value()};
  if (const auto entry = rep_->json.find(key); entry != rep_->json.end()) {
    item.rep_->json.swap(*entry);
    rep_->json.erase(entry);
  }
  return item;
}

absl::Status JsonTree::TakeEach(
    absl::FunctionRef<absl::Status(const std::string& key, const Value& item)> visit) {
  if (!is_object()) return absl::OkStatus();
  Json& json = rep_->json;
  for (auto entry = json.begin(); entry != json.end(); entry = json.erase(entry)) {
    SW_RETURN_IF_ERROR(visit(entry.key(), TakeValue(*entry)));
  }
  return absl::OkStatus();
}

Value JsonTree::TakeAll() { return TakeValue(rep_->json); }

absl::StatusOr<Value> ParseJson(absl::string_view text, absl::string_view path) {
  SW_ASSIGN_OR_RETURN(JsonTree tree, JsonTree::Parse(text, path));
  return tree.TakeAll();
}

absl::StatusOr<Value> ReadJsonFile(const std::string& path) {
  SW_ASSIGN_OR_RETURN(const std::string text, ReadWholeFile(path, kMaxJsonBytes));
  return ParseJson(text, path);
}

absl::StatusOr<std::string> FormatJson(const Value& value, int indent) {
  return JsonTree(value).Format(indent);
}

const Value& FieldOf(const Value& dict, absl::string_view key) {
  static const Value* const none = new Value();
  const Value* field = dict.kind() == Value::Kind::kDict ? dict.Find(key) : nullptr;
  return field != nullptr ? *field : *none;
}

const std::string* AsText(const Value& value) {
  return value.kind() == Value::Kind::kString ? &value.data() : nullptr;
}

std::optional<int64_t> AsCount(const Value& value) {
  if (value.kind() != Value::Kind::kInt || value.int_value() < 0) return std::nullopt;
  return value.int_value();
}

std::optional<Shape> AsCounts(const Value& value) {
  if (value.kind() != Value::Kind::kList) return std::nullopt;
  Shape counts;
  for (const Value& item : value.items()) {
    const std::optional<int64_t> count = AsCount(item);
    if (!count) return std::nullopt;
    counts.push_back(*count);
  }
  return counts;
}

Value TextsToValue(const std::vector<std::string>& texts) {
  std::vector<Value> items;
  items.reserve(texts.size());
  for (const std::string& text : texts) items.push_back(Value::String(text));
  return Value::List(std::move(items));
}

Value CountsToValue(ShapeView counts) {
  std::vector<Value> items;
  items.reserve(counts.size());
  for (const int64_t count : counts) items.push_back(Value::Int(count));
  return Value::List(std::move(items));
}

}  // namespace shardwise
