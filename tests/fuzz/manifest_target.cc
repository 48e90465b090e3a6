// What describes a folder. A JSON object is our manifest, and is given the checksum that no fuzzer
// could guess. A JSON list is a foreign folder: a Hugging Face index, if an item has a weight_map,
// and the headers of the files 0.safetensors, 1.safetensors and so on, which may be PyTorch's.

#include <algorithm>
#include <filesystem>
#include <string>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "cc/formats/endian.h"
#include "cc/formats/json.h"
#include "cc/formats/manifest.h"
#include "cc/formats/safetensors.h"
#include "cc/fs/file.h"
#include "cc/fs/path.h"
#include "cc/reshard/readers/folder_reader.h"
#include "tests/fuzz/laws.h"
#include "tests/fuzz/targets.h"

namespace shardwise::fuzz {
namespace {

std::string Signed(const Value& root) {
  std::vector<std::pair<std::string, Value>> fields;
  for (size_t i = 0; i < root.keys().size(); ++i) {
    if (root.keys()[i] != "checksum") fields.emplace_back(root.keys()[i], root.items()[i]);
  }
  const std::string checksum = Checksum(SW_MUST(FormatJson(Value::Dict(fields))));
  fields.emplace_back("checksum", Value::String(checksum));
  return SW_MUST(FormatJson(Value::Dict(fields)));
}

struct Parsed {
  Manifest manifest;
  std::vector<Manifest::Array> arrays;
};

absl::StatusOr<Parsed> Parse(std::string text) {
  Parsed parsed;
  const auto keep = [&](const Manifest& /*manifest*/, Manifest::Array array) {
    parsed.arrays.push_back(std::move(array));
    return absl::OkStatus();
  };
  SW_ASSIGN_OR_RETURN(parsed.manifest,
                      ReadManifest(*File::FromMemory(kManifestName, std::move(text)), keep));
  return parsed;
}

std::string TextOf(const Parsed& parsed) {
  std::string text;
  SW_MUST(WriteManifest(
      parsed.manifest, [&](size_t i) { return parsed.arrays[i]; }, AppendingTo(text)));
  return text;
}

absl::Status ReadAndRewrite(const Value& root) {
  SW_ASSIGN_OR_RETURN(const Parsed first, Parse(Signed(root)));
  for (const Manifest::ShardFile& file : first.manifest.files) {
    const auto place = std::filesystem::path(file.name).lexically_normal();
    SW_LAW(place.is_relative() && *place.begin() != "..", file.name);
  }
  const std::string text = TextOf(first);
  const Parsed again = SW_MUST(Parse(text));
  SW_LAW(TextOf(again) == text, text);
  for (size_t i = 0; i < first.arrays.size(); ++i) {
    SW_LAW(again.arrays[i].spec == first.arrays[i].spec, text);
    SW_LAW(again.arrays[i].placement.layout == first.arrays[i].placement.layout, text);
  }
  return absl::OkStatus();
}

// With as many bytes of elements as the header claims, if those are few.
std::string FileWithHeader(const Value& header) {
  constexpr int64_t kMostBytes = 4096;
  int64_t end = 0;
  for (const Value& entry : header.items()) {
    for (const int64_t offset : AsCounts(FieldOf(entry, "data_offsets")).value_or(Shape())) {
      end = std::max(end, std::min(offset, kMostBytes));
    }
  }
  const std::string text = SW_MUST(FormatJson(header));
  std::string file = ToLittleEndian(text.size(), 8) + text;
  for (int64_t at = 0; at < end; ++at) file += static_cast<char>(at);
  return file;
}

absl::Status ReadForeignFolder(const Value& items, const std::string& folder) {
  if (items.items().size() > 16) return TooCostly();
  SW_MUST(MakeFolders(folder));
  const absl::Cleanup remove = [&] { SW_MUST(RemoveTree(folder)); };
  int files = 0;
  bool indexed = false;
  for (const Value& item : items.items()) {
    if (!FieldOf(item, "weight_map").is_none() && !std::exchange(indexed, true)) {
      SW_MUST(WriteWholeFile(JoinPath(folder, WeightsName().Index()), SW_MUST(FormatJson(item))));
    } else {
      SW_MUST(WriteWholeFile(JoinPath(folder, absl::StrCat(files++, kSafetensorsEnding)),
                             FileWithHeader(item)));
    }
  }
  SW_ASSIGN_OR_RETURN(const Checkpoint checkpoint, OpenCheckpoint(folder));
  return ReadEveryWay(checkpoint).status();
}

}  // namespace

absl::Status FuzzManifest(absl::string_view input) {
  if (NamesLargeMesh(input)) return TooCostly();
  const absl::StatusOr<Value> root = ParseJson(input, kManifestName);
  SW_RETURN_IF_ERROR(CheckRefusal(root.status(), kManifestName));
  if (root->kind() != Value::Kind::kList) return CheckRefusal(ReadAndRewrite(*root), kManifestName);
  const std::string folder = ScratchPath();
  return CheckRefusal(ReadForeignFolder(*root, folder), folder);
}

}  // namespace shardwise::fuzz
