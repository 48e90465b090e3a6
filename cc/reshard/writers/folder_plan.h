// The files of a sharded folder, and the place of every shard in them. Headers depend only on
// shapes, so all of that is known before any element is read.

#ifndef SHARDWISE_CC_RESHARD_WRITERS_FOLDER_PLAN_H_
#define SHARDWISE_CC_RESHARD_WRITERS_FOLDER_PLAN_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "cc/formats/manifest.h"
#include "cc/formats/safetensors.h"
#include "cc/formats/shard_table.h"
#include "cc/reshard/writers/writer.h"

namespace shardwise {

// Shards are numbered array by array, in order of position. The arguments must outlive it.
class FolderPlan {
 public:
  FolderPlan(ArrayList arrays, absl::Span<const FilePlacement> placements,
             const WriteOptions& options)
      : arrays_(std::move(arrays)), placements_(placements), options_(options) {}

  // Call it first. It checks all that can be checked.
  absl::Status Make();

  int64_t num_files() const { return static_cast<int64_t>(manifest_.files.size()); }
  int64_t num_shards() const { return table_.size(); }
  int64_t block_bytes() const { return manifest_.block_bytes; }
  const Manifest::ShardFile& file(int64_t number) const { return manifest_.files[number]; }

  size_t ArrayOf(int64_t shard) const;
  int64_t PositionOf(int64_t shard) const { return shard - first_shards_[ArrayOf(shard)]; }
  int64_t FileOf(int64_t shard) const {
    return placements_[ArrayOf(shard)].FileOf(PositionOf(shard));
  }
  absl::StatusOr<int64_t> OffsetOf(int64_t shard) const;  // From the start of its file.

  void TagNames(const OutputSite& site);
  // Writes the header of a file to `output`, if that is not null, and notes its checksum.
  absl::Status WriteHeader(int64_t number, OutputFile* output);
  absl::StatusOr<std::string> HeaderOf(int64_t number) const;

  // These two may run together, on different shards.
  absl::Status SetChecksums(int64_t shard, absl::string_view checksums) {
    return table_.SetChecksums(shard, checksums);
  }
  absl::StatusOr<std::string> ChecksumsOf(int64_t shard) const;

  absl::Status FormatManifest(const TextSink& sink) const;

 private:
  absl::Status AddArray(const TensorSpec& spec, const FilePlacement& placement);
  std::vector<size_t> ArraysIn(int64_t file) const;
  absl::Status WriteOffsets(int64_t file, const std::vector<size_t>& held,
                            const TextSink& sink) const;
  // `held` must outlive the result.
  SafetensorsContents ContentsOf(int64_t file, const std::vector<size_t>& held) const;

  const ArrayList arrays_;
  const absl::Span<const FilePlacement> placements_;
  const WriteOptions& options_;
  Manifest manifest_;
  std::vector<SafetensorsPlan> plans_;  // By file.
  ShardTable table_;
  std::vector<int64_t> first_shards_;  // By array.
};

// Places `arrays`, whose layouts stay, so that each file has one writer. `writer_of` may give any
// numbers. With a single writer, or one for each position, position p is in file p as usual.
std::vector<FilePlacement> PlaceByWriter(
    absl::Span<const NamedArray> arrays,
    absl::FunctionRef<int64_t(size_t array, int64_t position)> writer_of);

}  // namespace shardwise

#endif  // SHARDWISE_CC_RESHARD_WRITERS_FOLDER_PLAN_H_
