#include "cc/formats/json.h"

#include <istream>
#include <limits>
#include <map>
#include <nlohmann/json.hpp>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "cc/base/status.h"
#include "cc/fs/messages.h"

namespace shardwise {
namespace {

using Json = nlohmann::json;

// The parser would take one for the end of the text.
constexpr char kZeroByte[] = "the JSON text holds a zero byte; if it is UTF-16, save it as UTF-8";

// Builds a Value from the parser's events, within the limits. Returning false stops the parser.
class ValueBuilder final : public nlohmann::json_sax<Json> {
 public:
  ValueBuilder(absl::string_view path, int max_depth) : path_(path), max_depth_(max_depth) {}

  void PassOn(absl::string_view within, JsonVisitor visit) {
    within_ = within;
    visit_.emplace(visit);
  }

  absl::StatusOr<Value> result() const {
    SW_RETURN_IF_ERROR(status_);
    return root_;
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
  bool string(std::string& text) override { return Add(Value::String(std::move(text))); }
  bool binary(Json::binary_t& /*bytes*/) override { return null(); }  // Not in text.
  bool start_object(size_t /*size*/) override { return Open(/*is_object=*/true); }
  bool start_array(size_t /*size*/) override { return Open(/*is_object=*/false); }
  bool key(std::string& text) override {
    open_.back().key = text;
    return open_.back().entries.count(text) == 0 || Check(RepeatedKey(path_, text));
  }
  bool end_array() override { return Close(Value::List(std::move(open_.back().items))); }
  bool end_object() override {
    return Close(Value::Dict({open_.back().entries.begin(), open_.back().entries.end()}));
  }
  bool parse_error(size_t position, const std::string& /*token*/,
                   const Json::exception& error) override {
    absl::string_view place = error.what();  // "... parse error at line 1, column 2: ..."
    place = place.substr(0, place.find(':'));
    absl::ConsumeSuffix(&place, ", column 0");  // It loses count after a number that ends a line.
    const size_t line = place.find("line ");
    return Check(Damaged(path_, "the JSON text is not valid at its ",
                         line != absl::string_view::npos ? std::string(place.substr(line))
                                                         : absl::StrCat("byte ", position)));
  }

 private:
  struct Container {
    bool is_object = false;
    std::vector<Value> items;
    std::map<std::string, Value> entries;
    std::string key;  // That of the value being read.
  };

  bool IsPassedOn() const {
    return visit_ && (within_.empty() ? open_.size() == 1
                                      : open_.size() == 2 && open_.front().key == within_);
  }
  bool Add(Value item) {
    if (++count_ > kMaxJsonValues) return PastLimit(kMaxJsonValues, "values");
    if (open_.empty()) {
      root_ = std::move(item);
    } else if (!open_.back().is_object) {
      open_.back().items.push_back(std::move(item));
    } else if (IsPassedOn()) {
      return Check((*visit_)(open_.back().key, item));
    } else {
      open_.back().entries.emplace(std::move(open_.back().key), std::move(item));
    }
    return true;
  }
  bool Open(bool is_object) {
    if (static_cast<int>(open_.size()) >= max_depth_) return PastLimit(max_depth_, "levels");
    open_.emplace_back().is_object = is_object;
    return true;
  }
  bool Close(Value container) {
    open_.pop_back();
    return Add(std::move(container));
  }
  bool PastLimit(int64_t limit, absl::string_view what) {
    return Check(Error(absl::StatusCode::kResourceExhausted, path_,
                       ": the JSON text is past the limit of ", limit, " ", what));
  }
  bool Check(absl::Status status) {
    status_ = std::move(status);
    return status_.ok();
  }

  const absl::string_view path_;
  const int max_depth_;
  absl::string_view within_;
  std::optional<JsonVisitor> visit_;
  Value root_;
  std::vector<Container> open_;
  int64_t count_ = 0;
  absl::Status status_;
};

// A range of a file as a stream, which ends early if there is an error.
class FileText final : public std::streambuf {
 public:
  FileText(const File& file, int64_t start, int64_t end) : file_(file), next_(start), end_(end) {}

  const absl::Status& status() const { return text_.status(); }

 private:
  int_type underflow() override {
    constexpr int64_t kBufferBytes = 64 << 10;
    if (next_ == end_ || !text_.ok()) return traits_type::eof();
    text_ = file_.Read(next_, std::min(kBufferBytes, end_ - next_));
    if (text_.ok() && absl::StrContains(*text_, '\0')) text_ = Damaged(file_.path(), kZeroByte);
    if (!text_.ok()) return traits_type::eof();
    next_ += static_cast<int64_t>(text_->size());
    setg(text_->data(), text_->data(), text_->data() + text_->size());
    return traits_type::to_int_type(text_->front());
  }

  const File& file_;
  int64_t next_;
  const int64_t end_;
  absl::StatusOr<std::string> text_ = std::string();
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

// The destructor of a container that is not empty allocates, and aborts if memory has run out.
void Dismantle(Json& json) {
  if (!json.is_structured()) return;
  for (Json& item : json) Dismantle(item);
  json.clear();
}

}  // namespace

absl::StatusOr<Value> ParseJson(absl::string_view text, absl::string_view path, int max_depth) {
  if (absl::StrContains(text, '\0')) return Damaged(path, kZeroByte);
  ValueBuilder builder(path, max_depth);
  Json::sax_parse(text.begin(), text.end(), &builder);
  return builder.result();
}

absl::StatusOr<Value> ScanJson(const File& file, int64_t start, int64_t end,
                               absl::string_view within, JsonVisitor visit) {
  FileText text(file, start, end);
  std::istream stream(&text);
  ValueBuilder builder(file.path(), kMaxJsonDepth);
  builder.PassOn(within, visit);
  Json::sax_parse(stream, &builder);
  SW_RETURN_IF_ERROR(text.status());
  return builder.result();
}

absl::Status RepeatedKey(absl::string_view path, absl::string_view key) {
  return Damaged(path, "the key ", QuoteName(key), " appears twice");
}

absl::StatusOr<std::string> FormatJson(const Value& value) {
  Json json;
  const absl::Cleanup dismantle = [&] { Dismantle(json); };
  ToJson(value, json);
  try {
    return json.dump();
  } catch (const Json::type_error&) {
    return InvalidArgument("names and metadata must be UTF-8 text");
  }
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
