// The safetensors format: the header's length in eight bytes, a JSON header, then the elements.

#ifndef SHARDWISE_CC_FORMATS_SAFETENSORS_H_
#define SHARDWISE_CC_FORMATS_SAFETENSORS_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "cc/base/shape.h"
#include "cc/base/value.h"
#include "cc/formats/array.h"
#include "cc/fs/file.h"

namespace shardwise {

inline constexpr absl::string_view kSafetensorsEnding = ".safetensors";

// Such as "model-00001-of-00003.safetensors", for the prefix "model-".
std::string SeriesFileName(absl::string_view prefix, int64_t number, int64_t count);

struct SafetensorsEntry {
  std::string name;
  TensorSpec spec;
  int64_t start = 0;  // In the file.
  int64_t size = 0;   // In bytes.
};

struct SafetensorsHeader {
  std::vector<SafetensorsEntry> entries;
  Metadata metadata;
  std::string bytes;  // All of the file before the elements.
  int64_t file_size = 0;
};

// Gives the entries in order of name, once it has checked that they fill the rest of the file
// without gaps or overlaps. Errors name the file.
absl::StatusOr<SafetensorsHeader> ReadSafetensorsHeader(const File& file);

// Gives each entry its `start` and `size`, and keeps their order. Every tensor is aligned for its
// dtype. INVALID_ARGUMENT for a name or dtype that the format cannot hold.
absl::StatusOr<SafetensorsHeader> PlanSafetensors(std::vector<SafetensorsEntry> entries,
                                                  const Metadata& metadata);

// Makes the file, with its header written and room for the elements.
absl::Status CreateSafetensors(const std::string& path, const SafetensorsHeader& header);

Value MetadataToValue(const Metadata& metadata);
// None gives no metadata. INVALID_ARGUMENT for anything else but a dict of strings.
absl::StatusOr<Metadata> MetadataFromValue(const Value& value);

}  // namespace shardwise

#endif  // SHARDWISE_CC_FORMATS_SAFETENSORS_H_
