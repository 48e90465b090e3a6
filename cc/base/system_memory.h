// How much memory the system lets this process have. Thread-safe.

#ifndef SHARDWISE_CC_BASE_SYSTEM_MEMORY_H_
#define SHARDWISE_CC_BASE_SYSTEM_MEMORY_H_

#include <cstdint>
#include <optional>
#include <string>

namespace shardwise {

// The machine's memory, or less if the process's control group or an ancestor of it has a limit.
// `root` is where /proc and /sys are, for tests.
int64_t ResidentMemoryLimit(const std::string& root = "");

// What is left now under the limit on the address space (`ulimit -v`). Nothing without a limit.
std::optional<int64_t> AddressSpaceLeft();

}  // namespace shardwise

#endif  // SHARDWISE_CC_BASE_SYSTEM_MEMORY_H_
