// Reads one .npy, .npz, safetensors or PyTorch file.

#ifndef SHARDWISE_CC_RESHARD_READERS_SINGLE_FILE_H_
#define SHARDWISE_CC_RESHARD_READERS_SINGLE_FILE_H_

#include <memory>
#include <optional>

#include "absl/status/statusor.h"
#include "cc/fs/file.h"
#include "cc/reshard/readers/checkpoint.h"

namespace shardwise {

// Every array is whole. The metadata is as the file has it, with any outline under kOutlineKey.
absl::StatusOr<Checkpoint> ReadSingleFile(const std::shared_ptr<File>& file,
                                          const OpenOptions& options);

// The format that a name's ending stands for, among those that can be written.
std::optional<Format> FormatOfName(absl::string_view name);
bool HasPyTorchEnding(absl::string_view name);

// Leaves out what is no array with a warning, if the options allow that. Otherwise gives `why`.
absl::Status LeaveOut(const std::string& name, const absl::Status& why, const OpenOptions& options,
                      Checkpoint& checkpoint);

absl::Status TwoLeaves(absl::string_view path, absl::string_view name);

}  // namespace shardwise

#endif  // SHARDWISE_CC_RESHARD_READERS_SINGLE_FILE_H_
