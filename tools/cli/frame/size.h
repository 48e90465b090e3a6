#ifndef SHARDWISE_TOOLS_CLI_FRAME_SIZE_H_
#define SHARDWISE_TOOLS_CLI_FRAME_SIZE_H_

#include <cstdint>
#include <string>

namespace shardwise::cli {

// The bytes that a flag's text stands for, or a UsageError.
// "64M" and "64MiB" count in powers of 1,024, and "64MB" in powers of 1,000.
int64_t ParseSize(const std::string& flag, const std::string& text);

}  // namespace shardwise::cli

#endif  // SHARDWISE_TOOLS_CLI_FRAME_SIZE_H_
