#include "cc/reshard/readers/sharded_reader.h"

#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include "cc/base/status.h"
#include "cc/formats/limits.h"
#include "cc/formats/manifest.h"
#include "cc/formats/safetensors.h"
#include "cc/formats/shard_table.h"
#include "cc/formats/stored_array.h"
#include "cc/fs/path.h"
#include "cc/fs/store.h"

namespace shardwise {
namespace {

// Where every shard is. A source for one is made only when it is to be read.
struct Shards {
  absl::StatusOr<StoredBytes> BytesOf(const std::string& name, int64_t shard, int64_t file,
                                      int64_t size) const {
    SW_ASSIGN_OR_RETURN(ShardTable::Shard found, table.Get(shard));
    return CheckedBytesInFile(files[file], found.offset, size, name, std::move(found.checksums),
                              block_bytes);
  }

  ShardTable table;
  std::vector<std::shared_ptr<File>> files;
  int64_t block_bytes = 0;
};

// `first` is the number of the array's first shard in the table.
ShardFunction ShardsFrom(std::shared_ptr<const Shards> shards, int64_t first) {
  return [shards = std::move(shards), first](const NamedArray& array, int64_t position) {
    TensorSpec spec = {array.spec.dtype, array.layout.ShapeAt(array.spec.shape, position)};
    const int64_t file = array.placement().FileOf(position);
    const auto open = [shards, name = array.name, shard = first + position, file,
                       size =
                           NumElements(spec.shape) *
                           DTypeSize(spec.dtype)]() -> absl::StatusOr<std::unique_ptr<ByteReader>> {
      SW_ASSIGN_OR_RETURN(const StoredBytes bytes, shards->BytesOf(name, shard, file, size));
      return bytes.open();
    };
    return SourceOfBytes(std::move(spec), {shards->files[file]->path(), open});
  };
}

absl::StatusOr<std::string> ChecksumOfHeader(const File& file, int64_t size) {
  StreamHasher hasher;
  SW_RETURN_IF_ERROR(ForEachChunk(Region::All({size}), 64 << 10, [&](const Region& chunk) {
    const absl::StatusOr<std::string> bytes = file.Read(chunk.offset[0], chunk.size());
    if (bytes.ok()) hasher.Update(*bytes);
    return bytes.status();
  }));
  return hasher.Finish();
}

// Checks the header of the file `number`, notes where its shards are, and gives its metadata.
absl::StatusOr<Metadata> ScanFile(const Manifest::ShardFile& expected, int64_t number,
                                  absl::Span<const NamedArray> arrays,
                                  const std::vector<int64_t>& first_shards, Shards& shards) {
  const File& file = *shards.files[number];
  std::vector<bool> seen(arrays.size());
  absl::Status mismatch;
  const auto note = [&](const SafetensorsEntry& entry) {
    const NamedArray* array = FindByName(arrays, entry.name);
    const std::optional<int64_t> position =
        array != nullptr ? array->placement().PositionIn(number) : std::nullopt;
    if (!position || seen[array - arrays.begin()] || entry.spec.dtype != array->spec.dtype ||
        entry.spec.shape != array->layout.ShapeAt(array->spec.shape, *position)) {
      mismatch.Update(Damaged(file.path(), kManifestName, " does not list its tensor ",
                              QuoteName(entry.name), " as ", entry.spec.ToString()));
      return absl::OkStatus();
    }
    seen[array - arrays.begin()] = true;
    return shards.table.SetOffset(first_shards[array - arrays.begin()] + *position, entry.start);
  };
  SW_ASSIGN_OR_RETURN(SafetensorsHeader header, ScanSafetensors(file, note));
  SW_ASSIGN_OR_RETURN(const std::string checksum, ChecksumOfHeader(file, header.size));
  if (file.size() != expected.size || checksum != expected.header_checksum) {
    return Damaged(file.path(), "its header does not match ", kManifestName,
                   ": the file was altered, or swapped with another");
  }
  SW_RETURN_IF_ERROR(mismatch);
  for (size_t i = 0; i < arrays.size(); ++i) {
    if (seen[i] || !arrays[i].placement().PositionIn(number)) continue;
    return Damaged(file.path(), "it lacks ", QuoteName(arrays[i].name));
  }
  DropShardMetadata(header.metadata);
  return std::move(header.metadata);
}

absl::Status ReadInto(const std::string& path, File::Handle at_most, Checkpoint& folder) {
  folder.path = path;
  folder.format = Format::kShardwise;
  folder.is_folder = folder.has_checksums = true;
  const auto shards = std::make_shared<Shards>();
  std::vector<int64_t> first_shards;
  const auto add = [&](const Manifest& manifest, Manifest::Array array) {
    folder.arrays.reserve(manifest.num_arrays);
    first_shards.push_back(shards->table.size());
    folder.arrays.push_back({std::move(array.name), std::move(array.spec), array.placement.layout,
                             ShardsFrom(shards, first_shards.back()), array.placement.files});
    for (const std::string& checksums : array.checksums)
      SW_RETURN_IF_ERROR(shards->table.Add(checksums));
    return absl::OkStatus();
  };
  SW_ASSIGN_OR_RETURN(const auto text, OpenSmallFile(JoinPath(path, kManifestName), kMaxJsonBytes));
  SW_ASSIGN_OR_RETURN(const Manifest manifest, ReadManifest(*text, add));
  folder.identity = absl::StrCat("the checkpoint ", manifest.checksum);
  shards->block_bytes = manifest.block_bytes;
  const auto count = static_cast<int64_t>(manifest.files.size());
  for (int64_t number = 0; number < count; ++number) {
    const Manifest::ShardFile& expected = manifest.files[number];
    SW_ASSIGN_OR_RETURN(
        shards->files.emplace_back(),
        File::Open(JoinPath(path, expected.name), std::max(at_most, File::HandleFor(count))));
    SW_ASSIGN_OR_RETURN(Metadata metadata,
                        ScanFile(expected, number, folder.arrays, first_shards, *shards));
    if (number == 0) folder.metadata = std::move(metadata);
    folder.files.push_back(expected.name);
  }
  folder.files.emplace_back(kManifestName);
  return absl::OkStatus();
}

}  // namespace

// A save may commit between the reading of the manifest and that of the files which it names.
absl::StatusOr<Checkpoint> ReadShardedFolder(const std::string& path, File::Handle at_most) {
  constexpr int kTries = 5;
  std::string earlier;
  for (int tries = 0; tries < kTries; ++tries) {
    Checkpoint folder;
    absl::Status read = ReadInto(path, at_most, folder);
    if (read.ok()) return folder;
    const bool may_be_replaced = absl::IsNotFound(read) || absl::IsDataLoss(read);
    if (!may_be_replaced || std::exchange(earlier, folder.identity) == folder.identity) return read;
  }
  return ChangedMeanwhile(path);
}

}  // namespace shardwise
