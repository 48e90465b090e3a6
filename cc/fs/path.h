// Paths and folders. A path may be a store's, such as s3://bucket/key, except where it says not.

#ifndef SHARDWISE_CC_FS_PATH_H_
#define SHARDWISE_CC_FS_PATH_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace shardwise {

enum class PathKind : uint8_t { kMissing, kFile, kFolder, kOther };

// "s3" for s3://bucket/key, and empty for a path of the file system.
absl::string_view SchemeOf(absl::string_view path);
inline bool IsUrl(absl::string_view path) { return !SchemeOf(path).empty(); }

// What `path` is, after following links.
absl::StatusOr<PathKind> FindKind(const std::string& path);

std::string JoinPath(absl::string_view folder, absl::string_view name);
std::string ParentOf(const std::string& path);  // "." for a bare name.
std::string BaseName(const std::string& path);
std::string StemOf(const std::string& path);  // The base name without its ending.

// The absolute path, with the links resolved as far as it exists.
absl::StatusOr<std::string> ResolvePath(const std::string& path);

// Whether `path` is `folder` or lies within it. Both are resolved paths.
bool IsWithin(absl::string_view path, absl::string_view folder);

// Whether `name`, which came from a file, stays inside the folder that it is joined to.
bool IsSafeRelativePath(absl::string_view name);

// The names in `folder`, with numbers in order of value: "rank2" comes before "rank10".
absl::StatusOr<std::vector<std::string>> ListFolder(const std::string& folder);

// The rest are only for the file system.

PathKind KindOfPath(const std::string& path);  // As FindKind.
bool IsLink(const std::string& path);

// Whether a rename that failed with this errno is one that the file system does not offer.
bool MeansNoRename(int error);
absl::Status SyncFolder(const std::string& path);

// Makes `to` a copy of the file or folder `from`, by hard links where the file system has them.
// A file that is deleted meanwhile is left out.
absl::Status LinkTree(const std::string& from, const std::string& to);

absl::Status MakeFolders(const std::string& path);
absl::Status RemoveTree(const std::string& path);  // Follows no link. A missing path is fine.

}  // namespace shardwise

#endif  // SHARDWISE_CC_FS_PATH_H_
