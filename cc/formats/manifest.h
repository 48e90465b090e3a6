// Shardwise's sharded folder: a safetensors file per mesh position, and a manifest.
// docs/formats.md specifies both.

#ifndef SHARDWISE_CC_FORMATS_MANIFEST_H_
#define SHARDWISE_CC_FORMATS_MANIFEST_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "cc/formats/array.h"
#include "cc/formats/checksum.h"

namespace shardwise {

inline constexpr char kManifestName[] = "shardwise.json";
inline constexpr int64_t kManifestVersion = 1;

// Keys of a shard file's metadata that say which part it is: ours, then PyTorch's.
inline constexpr char kPositionKey[] = "shardwise_position";
inline constexpr char kDcpVersionKey[] = "DCP_VERSION";
inline constexpr char kDcpShardingKey[] = "DCP_SHARDING_INFO";
inline constexpr char kDcpOffsetsKey[] = "saved_offsets";
void DropShardMetadata(Metadata& metadata);

struct Manifest {
  struct ShardFile {
    std::string name;
    int64_t size = 0;
    std::string header_checksum;
  };
  // Position p of its layout is in file p.
  struct Array {
    std::string name;
    TensorSpec spec;
    Layout layout;
    std::vector<std::string> checksums;  // By position, those of the shard's blocks.
  };

  int64_t block_bytes = kChecksumBlockBytes;
  std::vector<ShardFile> files;
  std::vector<Array> arrays;
};

absl::StatusOr<std::string> FormatManifest(const Manifest& manifest);

// Checks all that can be checked without the other files. Errors name `path`; a newer version is
// UNIMPLEMENTED.
absl::StatusOr<Manifest> ParseManifest(absl::string_view text, absl::string_view path);

}  // namespace shardwise

#endif  // SHARDWISE_CC_FORMATS_MANIFEST_H_
