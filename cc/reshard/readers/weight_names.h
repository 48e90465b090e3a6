// The names that transformers, diffusers and PEFT give to files of weights, and look for:
//
//   STEM[.VARIANT].safetensors    STEM[.VARIANT]-00001-of-00002.safetensors
//   STEM.safetensors.index[.VARIANT].json
//
// and the same with .bin for PyTorch's.

#ifndef SHARDWISE_CC_RESHARD_READERS_WEIGHT_NAMES_H_
#define SHARDWISE_CC_RESHARD_READERS_WEIGHT_NAMES_H_

#include <cstdint>
#include <optional>
#include <string>

#include "absl/strings/string_view.h"

namespace shardwise {

inline constexpr char kWeightsNameKey[] = "shardwise_weights_name";  // In a shard file's metadata.

// Of safetensors files.
struct WeightsName {
  std::string File() const;
  std::string File(int64_t number, int64_t count) const;
  std::string Index() const;
  bool can_have_index() const { return stem != "adapter_model"; }  // PEFT reads only one file.

  std::string stem = "model";
  std::string variant;  // Such as "fp16".
};

struct WeightsFile {
  WeightsName name;  // What it would be written as: "model" for "pytorch_model" and for any other.
  bool is_known;     // Whether one of the libraries looks for its stem.
  bool is_index;
  bool is_pytorch;
};

// For an index of any stem, or a lone file of a known one.
std::optional<WeightsFile> ParseWeightsFile(absl::string_view file);

}  // namespace shardwise

#endif  // SHARDWISE_CC_RESHARD_READERS_WEIGHT_NAMES_H_
