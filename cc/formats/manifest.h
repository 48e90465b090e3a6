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
#include "cc/formats/json_writer.h"
#include "cc/fs/file.h"

namespace shardwise {

inline constexpr char kManifestName[] = "shardwise.json";
// Version 2 adds tensors that are in only some of the files, and layouts of version 2.
inline constexpr int64_t kManifestVersion = 2;

// Keys of a shard file's metadata that say which part it is: ours, then PyTorch's.
inline constexpr char kPositionKey[] = "shardwise_position";
inline constexpr char kDcpVersionKey[] = "DCP_VERSION";
inline constexpr char kDcpShardingKey[] = "DCP_SHARDING_INFO";
inline constexpr char kDcpOffsetsKey[] = "saved_offsets";
void DropShardMetadata(Metadata& metadata);

// Blocks grow with a checkpoint past 1 TiB, so that its manifest does not.
int64_t BlockBytesFor(double total_bytes);

struct Manifest {
  struct ShardFile {
    std::string name;
    int64_t size = 0;
    std::string header_checksum;
  };
  // A model can have very many, so they are passed one at a time, in order of name.
  struct Array {
    std::string name;
    TensorSpec spec;
    FilePlacement placement;
    std::vector<std::string> checksums;  // By position, those of the shard's blocks.
  };

  int64_t block_bytes = kChecksumBlockBytes;
  std::vector<ShardFile> files;
  size_t num_arrays = 0;
  std::string checksum;  // Of a manifest that was read.
};

absl::Status WriteManifest(const Manifest& manifest,
                           absl::FunctionRef<absl::StatusOr<Manifest::Array>(size_t index)> array,
                           const TextSink& sink);

// Checks all that can be checked without the other files. Errors name the file; a newer version is
// UNIMPLEMENTED.
absl::StatusOr<Manifest> ReadManifest(
    const File& file, absl::FunctionRef<absl::Status(const Manifest&, Manifest::Array)> visit);

}  // namespace shardwise

#endif  // SHARDWISE_CC_FORMATS_MANIFEST_H_
