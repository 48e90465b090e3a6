// Checksums, as a manifest writes them: 64-bit XXH3 in 16 hexadecimal digits.

#ifndef SHARDWISE_CC_FORMATS_CHECKSUM_H_
#define SHARDWISE_CC_FORMATS_CHECKSUM_H_

#include <cstdint>
#include <limits>
#include <memory>
#include <string>

#include "absl/strings/string_view.h"

namespace shardwise {

inline constexpr int64_t kChecksumDigits = 16;
inline constexpr int64_t kChecksumBlockBytes = int64_t{1} << 20;

uint64_t Xxh3(absl::string_view bytes);
std::string Checksum(absl::string_view bytes);

// The digits that the blocks of `bytes` bytes have between them.
inline int64_t ChecksumLength(int64_t bytes, int64_t block_bytes) {
  return (bytes / block_bytes + (bytes % block_bytes != 0 ? 1 : 0)) * kChecksumDigits;
}

// Cuts a stream into blocks, and strings their checksums together.
class BlockHasher {
 public:
  explicit BlockHasher(int64_t block_bytes = kChecksumBlockBytes);
  BlockHasher(BlockHasher&&) noexcept;
  BlockHasher& operator=(BlockHasher&&) noexcept;
  ~BlockHasher();

  void Update(absl::string_view bytes);

  // Ends the last block, however short.
  void EndBlock();

  // The checksums of the blocks that have ended since the last call.
  std::string Take();

 private:
  struct State;

  int64_t block_bytes_;
  int64_t filled_ = 0;
  std::unique_ptr<State> state_;  // Made on first use.
  std::string checksums_;
};

// Checksum() of all that it is given.
class StreamHasher {
 public:
  void Update(absl::string_view bytes) { hasher_.Update(bytes); }
  std::string Finish() {
    hasher_.EndBlock();
    return hasher_.Take();
  }

 private:
  BlockHasher hasher_{std::numeric_limits<int64_t>::max()};
};

}  // namespace shardwise

#endif  // SHARDWISE_CC_FORMATS_CHECKSUM_H_
