#include "cc/reshard/readers/weight_names.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "cc/formats/safetensors.h"

namespace shardwise {
namespace {

std::string Dotted(const std::string& variant) { return variant.empty() ? "" : "." + variant; }

// Takes ".VARIANT" off the end of `name`, if `before` precedes it.
std::string TakeVariant(absl::string_view& name, absl::string_view before) {
  const size_t dot = name.rfind('.');
  if (dot == absl::string_view::npos || !absl::EndsWith(name.substr(0, dot), before)) return "";
  const absl::string_view variant = name.substr(dot + 1);
  const auto is_plain = [](char c) { return absl::ascii_isalnum(c) || c == '_' || c == '-'; };
  if (!std::all_of(variant.begin(), variant.end(), is_plain) || absl::StrContains(variant, "-of-"))
    return "";
  name = name.substr(0, dot);
  return std::string(variant);
}

}  // namespace

std::string WeightsName::File() const {
  return absl::StrCat(stem, Dotted(variant), kSafetensorsEnding);
}

std::string WeightsName::File(int64_t number, int64_t count) const {
  return SeriesFileName(absl::StrCat(stem, Dotted(variant), "-"), number, count);
}

std::string WeightsName::Index() const {
  return absl::StrCat(stem, kSafetensorsEnding, ".index", Dotted(variant), ".json");
}

std::optional<WeightsFile> ParseWeightsFile(absl::string_view file) {
  WeightsFile parsed = {};
  parsed.is_index = absl::ConsumeSuffix(&file, ".json");
  if (parsed.is_index) {
    parsed.name.variant = TakeVariant(file, ".index");
    if (!absl::ConsumeSuffix(&file, ".index")) return std::nullopt;
  }
  parsed.is_pytorch = absl::ConsumeSuffix(&file, ".bin");
  if (!parsed.is_pytorch && !absl::ConsumeSuffix(&file, kSafetensorsEnding)) return std::nullopt;
  if (!parsed.is_index) parsed.name.variant = TakeVariant(file, "model");
  if (file == "adapter_model" || file == "diffusion_pytorch_model")
    parsed.name.stem = std::string(file);
  parsed.is_known = file == parsed.name.stem || (parsed.is_pytorch && file == "pytorch_model");
  if (!parsed.is_known && !parsed.is_index) return std::nullopt;
  return parsed;
}

}  // namespace shardwise
