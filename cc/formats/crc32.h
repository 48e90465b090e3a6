// The CRC-32 of zip archives.

#ifndef SHARDWISE_CC_FORMATS_CRC32_H_
#define SHARDWISE_CC_FORMATS_CRC32_H_

#include <cstdint>

#include "absl/strings/string_view.h"

namespace shardwise {

// That of some bytes followed by `more`, given theirs. That of none is 0.
uint32_t UpdateCrc32(uint32_t crc, absl::string_view more);

}  // namespace shardwise

#endif  // SHARDWISE_CC_FORMATS_CRC32_H_
