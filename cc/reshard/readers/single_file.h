// Reads one .npy, .npz or safetensors file.

#ifndef SHARDWISE_CC_RESHARD_READERS_SINGLE_FILE_H_
#define SHARDWISE_CC_RESHARD_READERS_SINGLE_FILE_H_

#include <memory>
#include <optional>

#include "absl/status/statusor.h"
#include "cc/fs/file.h"
#include "cc/reshard/readers/checkpoint.h"

namespace shardwise {

// Every array is whole, and the metadata is as the file has it.
absl::StatusOr<Checkpoint> ReadSingleFile(const std::shared_ptr<File>& file,
                                          const OpenOptions& options);

// The format that a name's ending stands for.
std::optional<Format> FormatOfName(absl::string_view name);

}  // namespace shardwise

#endif  // SHARDWISE_CC_RESHARD_READERS_SINGLE_FILE_H_
