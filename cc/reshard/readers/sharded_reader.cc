#include "cc/reshard/readers/sharded_reader.h"

#include <memory>
#include <utility>
#include <vector>

#include "cc/base/status.h"
#include "cc/formats/limits.h"
#include "cc/formats/manifest.h"
#include "cc/formats/safetensors.h"
#include "cc/formats/stored_array.h"
#include "cc/fs/path.h"

namespace shardwise {
namespace {

// Where every shard is. A source for one is made only when it is to be read.
class ShardTable {
 public:
  explicit ShardTable(Manifest manifest)
      : manifest_(std::move(manifest)), starts_(manifest_.arrays.size()) {}

  const Manifest& manifest() const { return manifest_; }

  // Opens the file of the next position, and gives its metadata.
  absl::StatusOr<Metadata> AddFile(const std::string& folder) {
    const auto position = static_cast<int64_t>(files_.size());
    const Manifest::ShardFile& expected = manifest_.files[position];
    const std::string path = JoinPath(folder, expected.name);
    SW_ASSIGN_OR_RETURN(
        auto file, File::Open(path, File::HandleFor(static_cast<int64_t>(manifest_.files.size()))));
    SW_ASSIGN_OR_RETURN(SafetensorsHeader header, ReadSafetensorsHeader(*file));
    if (file->size() != expected.size || Checksum(header.bytes) != expected.header_checksum) {
      return Damaged(path, "its header does not match ", kManifestName,
                     ": the file was altered, or swapped with another");
    }
    auto entry = header.entries.begin();  // Both lists are in order of name.
    for (size_t i = 0; i < manifest_.arrays.size(); ++i) {
      const Manifest::Array& array = manifest_.arrays[i];
      if (position >= array.layout.num_positions()) continue;
      SW_ASSIGN_OR_RETURN(const Shape local, array.layout.LocalShape(array.spec.shape, position));
      const TensorSpec spec = {array.spec.dtype, local};
      if (entry == header.entries.end() || entry->name != array.name || entry->spec != spec) {
        return Damaged(path, "it lacks ", QuoteName(array.name), " as ", spec.ToString());
      }
      starts_[i].push_back(entry->start);
      ++entry;
    }
    if (entry != header.entries.end()) {
      return Damaged(path, kManifestName, " does not list its tensor ", QuoteName(entry->name));
    }
    files_.push_back(std::move(file));
    return std::move(header.metadata);
  }

  SourcePtr Shard(size_t index, int64_t position) const {
    const Manifest::Array& array = manifest_.arrays[index];
    // AddFile has had the same answer.
    Shape local = array.layout.LocalShape(array.spec.shape, position).value();
    const int64_t size = NumElements(local) * DTypeSize(array.spec.dtype);
    return SourceOfBytes(
        {array.spec.dtype, std::move(local)},
        CheckedBytesInFile(files_[position], starts_[index][position], size, array.name,
                           array.checksums[position], manifest_.block_bytes));
  }

 private:
  const Manifest manifest_;
  std::vector<std::shared_ptr<File>> files_;  // By position.
  std::vector<std::vector<int64_t>> starts_;  // By array and position, the byte in the file.
};

absl::StatusOr<Manifest> ReadManifest(const std::string& path, std::string& identity) {
  SW_ASSIGN_OR_RETURN(const std::string text, ReadWholeFile(path, kMaxJsonBytes));
  identity = absl::StrCat("the checkpoint ", Checksum(text));
  return ParseManifest(text, path);
}

}  // namespace

absl::StatusOr<Checkpoint> ReadShardedFolder(const std::string& path) {
  Checkpoint folder;
  folder.path = path;
  folder.format = Format::kShardwise;
  folder.is_folder = folder.has_checksums = true;
  SW_ASSIGN_OR_RETURN(Manifest manifest,
                      ReadManifest(JoinPath(path, kManifestName), folder.identity));
  const auto table = std::make_shared<ShardTable>(std::move(manifest));
  for (const Manifest::ShardFile& file : table->manifest().files) {
    SW_ASSIGN_OR_RETURN(Metadata metadata, table->AddFile(path));
    DropShardMetadata(metadata);
    if (folder.files.empty()) folder.metadata = std::move(metadata);
    folder.files.push_back(file.name);
  }
  folder.files.emplace_back(kManifestName);
  const std::vector<Manifest::Array>& arrays = table->manifest().arrays;
  folder.arrays.reserve(arrays.size());
  for (size_t i = 0; i < arrays.size(); ++i) {
    folder.arrays.push_back({arrays[i].name, arrays[i].spec, arrays[i].layout,
                             [table, i](int64_t position) { return table->Shard(i, position); }});
  }
  return folder;
}

}  // namespace shardwise
