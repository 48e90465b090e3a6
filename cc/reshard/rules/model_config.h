// A Hugging Face config.json.

#ifndef SHARDWISE_CC_RESHARD_RULES_MODEL_CONFIG_H_
#define SHARDWISE_CC_RESHARD_RULES_MODEL_CONFIG_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "cc/base/value.h"

namespace shardwise {

inline constexpr char kConfigName[] = "config.json";

// By model type and key, the size that transformers assumes where a file leaves it out.
using DefaultSizes = std::map<std::pair<std::string, std::string>, int64_t>;

class ModelConfig {
 public:
  // A file that is missing or damaged reads as empty, since few conversions need one.
  static ModelConfig Read(std::string path);
  void set_defaults(DefaultSizes defaults) { defaults_ = std::move(defaults); }

  const std::string& path() const { return path_; }
  bool exists() const { return !absl::IsNotFound(status_); }
  // The error of reading it, if any. `need` completes "this file is needed".
  absl::Status Require(absl::string_view need) const;

  const Value& root() const { return root_; }
  const Value& text() const;  // That of the language model in a multimodal one, or else the root.
  const Value& quantization() const;
  // That of the tower, or else of the language model, that has this tensor.
  const Value& SectionOf(absl::string_view tensor) const;

  // A positive size, as it is for the tensor's layer. `keys` is "a|b|3": the first that is there.
  std::optional<int64_t> Size(absl::string_view tensor, absl::string_view keys) const;
  // The sum "a|b+c". INVALID_ARGUMENT if a term is not there.
  absl::StatusOr<int64_t> SumOfSizes(absl::string_view tensor, absl::string_view sum) const;

  // The file's text, with only the model's dtype changed.
  absl::StatusOr<std::string> TextWithDType(DType dtype) const;

 private:
  std::string path_;
  absl::Status status_;
  std::string file_;
  Value root_;
  DefaultSizes defaults_;
};

// Empty if it has none.
std::string ModelTypeOf(const Value& section);

}  // namespace shardwise

#endif  // SHARDWISE_CC_RESHARD_RULES_MODEL_CONFIG_H_
