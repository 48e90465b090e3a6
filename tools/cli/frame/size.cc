#include "tools/cli/frame/size.h"

#include "tools/cli/frame/abi.h"

namespace shardwise::cli {

int64_t ParseSize(const std::string& flag, const std::string& text) {
  int64_t bytes = 0;
  try {
    Check(sw_parse_byte_size(text.data(), text.size(), &bytes));
  } catch (const LibraryFailure& failure) {
    throw UsageError(flag + ": " + failure.what());
  }
  return bytes;
}

}  // namespace shardwise::cli
