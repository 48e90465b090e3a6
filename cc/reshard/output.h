// What the path of a reshard's output asks for, and whether it may be written.

#ifndef SHARDWISE_CC_RESHARD_OUTPUT_H_
#define SHARDWISE_CC_RESHARD_OUTPUT_H_

#include <string>

#include "absl/status/statusor.h"
#include "cc/reshard/readers/checkpoint.h"

namespace shardwise {

// INVALID_ARGUMENT if the path's ending promises a format that would not be written.
absl::StatusOr<Format> ChooseFormat(const std::string& path, bool sharded);

// Refuses an output that would replace any of the input, or change what its folder holds.
absl::Status CheckOutput(const Checkpoint& input, const std::string& path, bool replace);

}  // namespace shardwise

#endif  // SHARDWISE_CC_RESHARD_OUTPUT_H_
