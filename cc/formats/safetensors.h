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
#include "cc/formats/json_writer.h"
#include "cc/fs/file.h"

namespace shardwise {

inline constexpr absl::string_view kSafetensorsEnding = ".safetensors";

// Such as "model-00001-of-00003.safetensors", for the prefix "model-".
std::string SeriesFileName(absl::string_view prefix, int64_t number, int64_t count);

struct SafetensorsEntry {
  std::string name;
  TensorSpec spec;
  int64_t start = 0;  // In the file.
};

struct SafetensorsHeader {
  Metadata metadata;
  int64_t size = 0;  // All of the file before the elements.
};

// Passes on each entry, and checks at the end that they fill the rest of the file without gaps or
// overlaps. The caller is to check that no name repeats. Errors name the file.
absl::StatusOr<SafetensorsHeader> ScanSafetensors(
    const File& file, absl::FunctionRef<absl::Status(SafetensorsEntry)> visit);

// What a new file is to hold. A header can be large, so it is made a piece at a time.
struct SafetensorsContents {
  size_t count = 0;
  std::function<SafetensorsEntry(size_t index)> entry;  // Without its `start`.
  Metadata metadata = {};
  std::function<void(JsonWriter&)> add_metadata = nullptr;  // Adds more entries to `metadata`.
};

struct SafetensorsPlan {
  int64_t header_size = 0;
  int64_t file_size = 0;
};

// Tells `placed` where each tensor starts, counted from the end of the header. Each is aligned for
// its dtype. INVALID_ARGUMENT for a name or dtype that the format cannot hold.
absl::StatusOr<SafetensorsPlan> PlanSafetensors(
    const SafetensorsContents& contents,
    const std::function<absl::Status(size_t index, int64_t offset)>& placed = nullptr);

// Gives `sink` all of the file before the elements.
absl::Status WriteSafetensorsHeader(const SafetensorsContents& contents,
                                    const SafetensorsPlan& plan, const TextSink& sink);

// Writes that to the start of `file`, if it is not null, and gives its checksum.
absl::StatusOr<std::string> StartSafetensors(OutputFile* file, const SafetensorsContents& contents,
                                             const SafetensorsPlan& plan);

Value MetadataToValue(const Metadata& metadata);
// None gives no metadata. INVALID_ARGUMENT for anything else but a dict of strings.
absl::StatusOr<Metadata> MetadataFromValue(const Value& value);

}  // namespace shardwise

#endif  // SHARDWISE_CC_FORMATS_SAFETENSORS_H_
