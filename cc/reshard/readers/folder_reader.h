// Reads a folder of any kind.

#ifndef SHARDWISE_CC_RESHARD_READERS_FOLDER_READER_H_
#define SHARDWISE_CC_RESHARD_READERS_FOLDER_READER_H_

#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "cc/reshard/readers/checkpoint.h"

namespace shardwise {

inline constexpr absl::string_view kIndexName = "model.safetensors.index.json";
inline constexpr absl::string_view kModelName = "model.safetensors";

bool IsIndexName(absl::string_view name);

// The arrays come in no particular order.
absl::StatusOr<Checkpoint> ReadFolder(const std::string& path, const OpenOptions& options);

}  // namespace shardwise

#endif  // SHARDWISE_CC_RESHARD_READERS_FOLDER_READER_H_
