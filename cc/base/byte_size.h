// Sizes as people type them.

#ifndef SHARDWISE_CC_BASE_BYTE_SIZE_H_
#define SHARDWISE_CC_BASE_BYTE_SIZE_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace shardwise {

// Reads a positive number of bytes. "64M" and "64MiB" count in powers of 1024, "64MB" of 1000.
absl::StatusOr<int64_t> ParseByteSize(absl::string_view text);

}  // namespace shardwise

#endif  // SHARDWISE_CC_BASE_BYTE_SIZE_H_
