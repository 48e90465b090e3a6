// Bytes that stay in memory while they are few, and move to a scratch file when they are not.

#ifndef SHARDWISE_CC_FS_SPILL_BUFFER_H_
#define SHARDWISE_CC_FS_SPILL_BUFFER_H_

#include <cstdint>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "cc/fs/file.h"

namespace shardwise {

// Append needs the buffer to itself. Read and Overwrite may run together, on different bytes.
class SpillBuffer {
 public:
  absl::StatusOr<int64_t> Append(absl::string_view bytes);  // Gives where they start.

  // The bytes must be those of one call of Append, or some of them.
  absl::StatusOr<std::string> Read(int64_t offset, int64_t size) const;
  absl::Status Overwrite(int64_t offset, absl::string_view bytes);

 private:
  std::shared_ptr<File> file_;
  int64_t spilled_ = 0;  // The first bytes are in the file, and the rest in `tail_`.
  std::string tail_;
};

}  // namespace shardwise

#endif  // SHARDWISE_CC_FS_SPILL_BUFFER_H_
