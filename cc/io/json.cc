#include "cc/io/json.h"

#include <algorithm>
#include <limits>
#include <nlohmann/json.hpp>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "cc/base/status.h"
#include "cc/io/file.h"
#include "cc/io/limits.h"
#include "cc/io/messages.h"

namespace shardwise {
namespace {

using Json = nlohmann::json;

// Builds a Value from the parser's events. Returning false stops the parser.
class ValueBuilder final : public nlohmann::json_sax<Json> {
 public:
  explicit ValueBuilder(absl::string_view path) : path_(path), open_(1) {}

  absl::StatusOr<Value> Result() const {
    SW_RETURN_IF_ERROR(status_);
    return open_.front().items.front();
  }

  bool null() override { return Add(Value()); }
  bool boolean(bool value) override { return Add(Value::Bool(value)); }
  bool number_integer(int64_t value) override { return Add(Value::Int(value)); }
  bool number_unsigned(uint64_t value) override {
    return Add(value > static_cast<uint64_t>(std::numeric_limits<int64_t>::max())
                   ? Value::Float(static_cast<double>(value))
                   : Value::Int(static_cast<int64_t>(value)));
  }
  bool number_float(double value, const std::string& /*text*/) override {
    return Add(Value::Float(value));
  }
  bool string(std::string& text) override { return Add(Value::String(text)); }
  bool binary(Json::binary_t& /*bytes*/) override { return Add(Value()); }  // Not in text.
  bool start_object(size_t /*size*/) override { return Open(); }
  bool start_array(size_t /*size*/) override { return Open(); }
  bool key(std::string& text) override {
    open_.back().keys.push_back(text);
    return true;
  }
  bool end_array() override { return Add(Value::List(Close().items)); }
  bool end_object() override {
    Container done = Close();
    std::vector<std::pair<std::string, Value>> entries;
    entries.reserve(done.keys.size());
    for (size_t i = 0; i < done.keys.size(); ++i) {
      entries.emplace_back(done.keys[i], std::move(done.items[i]));
    }
    Value dict = Value::Dict(std::move(entries));
    if (dict.keys().size() == done.keys.size()) return Add(std::move(dict));
    std::sort(done.keys.begin(), done.keys.end());
    const auto repeated = std::adjacent_find(done.keys.begin(), done.keys.end());
    return Fail(Damaged(path_, "the key ", QuoteName(*repeated), " appears twice"));
  }
  bool parse_error(size_t position, const std::string& /*token*/,
                   const Json::exception& /*error*/) override {
    return Fail(Damaged(path_, "the JSON text is not valid at its byte ", position));
  }

 private:
  struct Container {
    std::vector<std::string> keys;
    std::vector<Value> items;
  };

  bool Open() {
    if (open_.size() > size_t{kMaxJsonDepth}) return PastLimit(kMaxJsonDepth, "levels");
    open_.emplace_back();
    return true;
  }
  Container Close() {
    Container done = std::move(open_.back());
    open_.pop_back();
    return done;
  }
  bool Add(Value value) {
    if (++count_ > kMaxJsonValues) return PastLimit(kMaxJsonValues, "values");
    open_.back().items.push_back(std::move(value));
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
  std::vector<Container> open_;  // The first receives the result.
  int64_t count_ = 0;
  absl::Status status_;
};

// In place, so that no container is ever a temporary: see Dismantle.
void ToJson(const Value& value, Json& json, int64_t& count) {
  ++count;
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
        ToJson(value.items()[i], json[value.keys()[i]], count);
      }
      break;
    case Value::Kind::kTuple:
    case Value::Kind::kList:
      json = Json(Json::value_t::array);
      for (const Value& item : value.items()) ToJson(item, json.emplace_back(), count);
      break;
    default:
      break;
  }
}

// The destructor of a container that is not empty allocates, and aborts if memory has run out.
void Dismantle(Json& json) {
  if (!json.is_structured()) return;
  for (Json& item : json) Dismantle(item);
  json.clear();
}

}  // namespace

absl::StatusOr<Value> ParseJson(absl::string_view text, absl::string_view path) {
  // The parser would take a zero byte for the end of the text.
  if (text.find('\0') != absl::string_view::npos) {
    return Damaged(path, "the JSON text holds a zero byte");
  }
  ValueBuilder builder(path);
  Json::sax_parse(text.begin(), text.end(), &builder);
  return builder.Result();
}

absl::StatusOr<Value> ReadJsonFile(const std::string& path) {
  SW_ASSIGN_OR_RETURN(const std::string text, ReadWholeFile(path, kMaxJsonBytes));
  return ParseJson(text, path);
}

absl::StatusOr<std::string> FormatJson(const Value& value, int indent) {
  int64_t count = 0;
  std::string text;
  Json json;
  const absl::Cleanup dismantle = [&json] { Dismantle(json); };
  try {
    ToJson(value, json, count);
    text = json.dump(indent);
  } catch (const Json::type_error&) {
    return InvalidArgument("names and metadata must be UTF-8 text");
  }
  constexpr int64_t kPadding = 8;  // What a file format may add.
  if (count > kMaxJsonValues || static_cast<int64_t>(text.size()) + kPadding > kMaxJsonBytes) {
    return InvalidArgument("too many tensors or shards: their description would pass the limit of ",
                           kMaxJsonValues, " values or ", kMaxJsonBytes, " bytes");
  }
  return text;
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

Value CountsToValue(ShapeView counts) {
  std::vector<Value> items;
  items.reserve(counts.size());
  for (const int64_t count : counts) items.push_back(Value::Int(count));
  return Value::List(std::move(items));
}

}  // namespace shardwise
