#include "cc/reshard/readers/parts.h"

#include <iterator>
#include <utility>

#include "cc/base/status.h"
#include "cc/formats/limits.h"
#include "cc/fs/path.h"
#include "cc/reshard/readers/single_file.h"

namespace shardwise {

absl::Status CheckFileCount(const std::string& folder, size_t count) {
  if (count <= size_t{kMaxShardFiles}) return absl::OkStatus();
  return Error(absl::StatusCode::kResourceExhausted, folder, ": ", count,
               " files is past the limit of ", kMaxShardFiles);
}

absl::StatusOr<Parts> ReadParts(Checkpoint& folder, const OpenOptions& options) {
  SW_RETURN_IF_ERROR(CheckFileCount(folder.path, folder.files.size()));
  const File::Handle handle = File::HandleFor(static_cast<int64_t>(folder.files.size()));
  Parts parts;
  folder.has_checksums = true;
  for (const std::string& name : folder.files) {
    SW_ASSIGN_OR_RETURN(const auto file, File::Open(JoinPath(folder.path, name), handle));
    SW_ASSIGN_OR_RETURN(Checkpoint part, ReadSingleFile(file, options));
    folder.has_checksums &= part.has_checksums;
    folder.has_untyped |= part.has_untyped;
    folder.skipped.insert(part.skipped.begin(), part.skipped.end());
    folder.metadata.insert(part.metadata.begin(), part.metadata.end());
    folder.warnings.insert(folder.warnings.end(), part.warnings.begin(), part.warnings.end());
    parts.push_back(std::move(part));
  }
  return parts;
}

absl::Status AddDistinct(Parts parts, Checkpoint& folder) {
  size_t count = 0;
  for (const Checkpoint& part : parts) count += part.arrays.size();
  for (Checkpoint& part : parts) {
    std::vector<NamedArray> arrays = std::move(part.arrays);
    if (folder.arrays.empty()) folder.arrays.swap(arrays);
    folder.arrays.reserve(count);
    std::move(arrays.begin(), arrays.end(), std::back_inserter(folder.arrays));
  }
  const std::string* twice = SortByName(folder.arrays);
  if (twice == nullptr) return absl::OkStatus();
  const NamedArray* first = FirstFrom(folder.arrays, *twice);
  return InvalidArgument(first[1].shard(0)->origin(), ": ", QuoteName(*twice), " is also in ",
                         first->shard(0)->origin(), "; if these are per-rank files, give their ",
                         "layout with --from-mesh and --from-layout");
}

}  // namespace shardwise
