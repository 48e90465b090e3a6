// JSON as a Value, with the limits that untrusted files need.

#ifndef SHARDWISE_CC_FORMATS_JSON_H_
#define SHARDWISE_CC_FORMATS_JSON_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "cc/base/shape.h"
#include "cc/base/value.h"

namespace shardwise {

// Parses the text of the file `path`. Bad syntax and repeated keys are DATA_LOSS, and passing a
// limit of limits.h is RESOURCE_EXHAUSTED. An integer past 63 bits becomes a float.
absl::StatusOr<Value> ParseJson(absl::string_view text, absl::string_view path);
absl::StatusOr<Value> ReadJsonFile(const std::string& path);

// For a nest of none, bool, int, float and string, with keys sorted. A negative `indent` gives one
// line. INVALID_ARGUMENT for text that is not UTF-8, or a nest that ParseJson would refuse.
absl::StatusOr<std::string> FormatJson(const Value& value, int indent = -1);

// JSON in the parser's own form. An object with an entry for each of a model's tensors is built and
// taken apart in it an entry at a time, so that it is never in memory as a Value too.
class JsonTree {
 public:
  explicit JsonTree(const Value& value = Value::Dict({}));
  JsonTree(JsonTree&&) noexcept;
  JsonTree& operator=(JsonTree&&) noexcept;
  ~JsonTree();

  // As ParseJson and FormatJson.
  static absl::StatusOr<JsonTree> Parse(absl::string_view text, absl::string_view path);
  absl::StatusOr<std::string> Format(int indent = -1) const;

  bool is_object() const;
  void Set(const std::string& key, JsonTree item);  // This must be an object.
  // Removes an entry. Null if there is no such entry, or no object.
  JsonTree Take(const std::string& key);
  // Removes each entry of an object, in order of key, until there is an error.
  absl::Status TakeEach(
      absl::FunctionRef<absl::Status(const std::string& key, const Value& item)> visit);
  Value TakeAll();

 private:
  struct Rep;

  std::unique_ptr<Rep> rep_;
};

// A dict's entry. None if there is no such entry, or no dict.
const Value& FieldOf(const Value& dict, absl::string_view key);

// Each is empty if the value is of another kind. Counts are not negative.
const std::string* AsText(const Value& value);
std::optional<int64_t> AsCount(const Value& value);
std::optional<Shape> AsCounts(const Value& value);

Value CountsToValue(ShapeView counts);
Value TextsToValue(const std::vector<std::string>& texts);

}  // namespace shardwise

#endif  // SHARDWISE_CC_FORMATS_JSON_H_
