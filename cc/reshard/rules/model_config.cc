#include "cc/reshard/rules/model_config.h"

#include <algorithm>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "cc/base/status.h"
#include "cc/formats/json.h"
#include "cc/fs/messages.h"
#include "cc/reshard/rules/names.h"

namespace shardwise {
namespace {

bool IsDict(const Value& value) { return value.kind() == Value::Kind::kDict; }

// The length of the string, with its quotes, that begins `text`.
size_t QuotedLength(absl::string_view text) {
  size_t at = 1;
  while (at < text.size() && text[at] != '"') at += text[at] == '\\' ? 2 : 1;
  return std::min(at + 1, text.size());
}

// Python writes these, which JSON lacks. No size is one, so each becomes an empty list of the same
// width, and errors keep their columns.
std::string WithoutNonFiniteNumbers(std::string text) {
  for (size_t at = 0; at < text.size();) {
    const absl::string_view rest = absl::string_view(text).substr(at);
    for (const absl::string_view word : {"NaN", "Infinity", "-Infinity"}) {
      if (!absl::StartsWith(rest, word)) continue;
      text.replace(at, word.size(), "[" + std::string(word.size() - 2, ' ') + "]");
    }
    at += text[at] == '"' ? QuotedLength(rest) : 1;
  }
  return text;
}

// What a layer has of its own: transformers writes it by layer, and Gemma 4's first files by type.
const Value& OfLayer(const Value& section, int64_t layer, absl::string_view key) {
  const Value& by_layer = FieldOf(section, "per_layer_config");
  for (size_t i = 0; i < by_layer.keys().size(); ++i) {
    int64_t number = 0;
    if (absl::SimpleAtoi(by_layer.keys()[i], &number) && number == layer) {
      return FieldOf(by_layer.items()[i], key);
    }
  }
  const absl::Span<const Value> types = FieldOf(section, "layer_types").items();
  const std::string* type =
      static_cast<size_t>(layer) < types.size() ? AsText(types[layer]) : nullptr;
  const bool is_global = type != nullptr && *type == "full_attention";
  const bool keys_are_values = FieldOf(section, "attention_k_eq_v").bool_value();
  if (is_global && key == "head_dim") return FieldOf(section, "global_head_dim");
  if (is_global && key == "num_key_value_heads" && keys_are_values) {
    return FieldOf(section, "num_global_key_value_heads");
  }
  return FieldOf(Value(), key);
}

}  // namespace

std::string ModelTypeOf(const Value& section) {
  const std::string* type = AsText(FieldOf(section, "model_type"));
  return type != nullptr ? *type : "";
}

ModelConfig ModelConfig::Read(std::string path) {
  ModelConfig config;
  config.path_ = std::move(path);
  config.status_ = [&]() -> absl::Status {
    SW_ASSIGN_OR_RETURN(config.file_, ReadWholeFile(config.path_, kMaxJsonBytes));
    SW_ASSIGN_OR_RETURN(config.root_,
                        ParseJson(WithoutNonFiniteNumbers(config.file_), config.path_));
    return IsDict(config.root_) ? absl::OkStatus() : Damaged(config.path_, "not a JSON object");
  }();
  return config;
}

absl::Status ModelConfig::Require(absl::string_view need) const {
  if (exists()) return status_;
  return Error(absl::StatusCode::kNotFound, path_, ": this file is needed ", need);
}

const Value& ModelConfig::text() const {
  for (const char* key : {"text_config", "llm_config", "language_config"}) {
    if (IsDict(FieldOf(root_, key))) return FieldOf(root_, key);
  }
  return root_;
}

const Value& ModelConfig::quantization() const {
  const Value& own = FieldOf(root_, "quantization_config");
  return IsDict(own) ? own : FieldOf(text(), "quantization_config");
}

const Value& ModelConfig::SectionOf(absl::string_view tensor) const {
  const bool sees = absl::StrContains(tensor, "vision") || absl::StrContains(tensor, "visual.");
  if (sees && IsDict(FieldOf(root_, "vision_config"))) return FieldOf(root_, "vision_config");
  const bool hears = absl::StrContains(tensor, "audio");
  if (hears && IsDict(FieldOf(root_, "audio_config"))) return FieldOf(root_, "audio_config");
  return text();
}

std::optional<int64_t> ModelConfig::Size(absl::string_view tensor, absl::string_view keys) const {
  constexpr int64_t kLargest = int64_t{1} << 24;
  const Value& section = SectionOf(tensor);
  const std::optional<NumberedPart> layer = FirstNumber(tensor);
  for (absl::string_view key : absl::StrSplit(keys, '|')) {
    key = absl::StripAsciiWhitespace(key);
    int64_t size = 0;
    if (!absl::SimpleAtoi(key, &size)) {
      const auto fallback = defaults_.find({ModelTypeOf(section), std::string(key)});
      size = AsCount(FieldOf(section, key))
                 .value_or(fallback != defaults_.end() ? fallback->second : 0);
      if (layer) size = AsCount(OfLayer(section, layer->number, key)).value_or(size);
    }
    if (size > 0 && size <= kLargest) return size;
  }
  return std::nullopt;
}

absl::StatusOr<int64_t> ModelConfig::SumOfSizes(absl::string_view tensor,
                                                absl::string_view sum) const {
  int64_t total = 0;
  for (const absl::string_view keys : absl::StrSplit(sum, '+')) {
    const std::optional<int64_t> size = Size(tensor, keys);
    if (!size) return InvalidArgument(path_, " has no size ", QuoteName(keys));
    total += *size;
  }
  return total;
}

// The text is edited, and not written anew, so that its order, its spaces and its NaNs stay.
absl::StatusOr<std::string> ModelConfig::TextWithDType(DType dtype) const {
  SW_RETURN_IF_ERROR(status_);
  const std::string quoted = absl::StrCat("\"", DTypeName(dtype), "\"");
  std::string edited;
  std::vector<absl::string_view> keys;  // The last one at each level.
  bool is_value = false;
  bool root_has_it = false;
  for (absl::string_view rest = file_; !rest.empty();) {
    const bool is_null = absl::StartsWith(rest, "null");
    const absl::string_view token = rest.substr(0, rest[0] == '"' ? QuotedLength(rest)
                                                   : is_null      ? 4
                                                                  : 1);
    rest.remove_prefix(token.size());
    // In the root, or in a section such as text_config.
    const bool is_dtype = is_value && token.size() > 1 &&
                          (keys.back() == "\"dtype\"" || keys.back() == "\"torch_dtype\"") &&
                          (keys.size() == 1 ||
                           (keys.size() == 2 && !is_null && absl::EndsWith(keys[0], "_config\"") &&
                            keys[0] != "\"quantization_config\""));
    root_has_it |= is_dtype && keys.size() == 1;
    absl::StrAppend(&edited, is_dtype ? quoted : token);
    if (token == "{" || token == "[") keys.emplace_back();
    if (token == "}" || token == "]") keys.pop_back();
    if (token[0] == '"' && !is_value) keys.back() = token;
    if (!absl::ascii_isspace(token[0])) is_value = token == ":";
  }
  if (root_has_it) return edited;
  // Every release of transformers reads this key.
  return edited.insert(edited.find('{') + 1, absl::StrCat("\n  \"torch_dtype\": ", quoted,
                                                          root_.keys().empty() ? "\n" : ","));
}

}  // namespace shardwise
