// JSON as a Value, with the limits that untrusted files need.

#ifndef SHARDWISE_CC_FORMATS_JSON_H_
#define SHARDWISE_CC_FORMATS_JSON_H_

#include <cstdint>
#include <optional>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "cc/base/shape.h"
#include "cc/base/value.h"
#include "cc/formats/limits.h"
#include "cc/fs/file.h"

namespace shardwise {

// Parses the text of the file `path`. Bad syntax and repeated keys are DATA_LOSS, and passing a
// limit of limits.h is RESOURCE_EXHAUSTED. An integer past 63 bits becomes a float.
absl::StatusOr<Value> ParseJson(absl::string_view text, absl::string_view path,
                                int max_depth = kMaxJsonDepth);

// The same for the bytes `start` to `end` of a file, which has an object with an entry for each of
// a model's tensors: its root if `within` is empty, or else that entry of its root. Those entries
// go to `visit`, and the object is left empty. The caller is to check that none of their keys
// repeats.
using JsonVisitor = absl::FunctionRef<absl::Status(const std::string& key, const Value& item)>;
absl::StatusOr<Value> ScanJson(const File& file, int64_t start, int64_t end,
                               absl::string_view within, JsonVisitor visit);
absl::Status RepeatedKey(absl::string_view path, absl::string_view key);

// For a nest of none, bool, int, float and string: one line, with keys sorted. INVALID_ARGUMENT for
// text that is not UTF-8.
absl::StatusOr<std::string> FormatJson(const Value& value);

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
