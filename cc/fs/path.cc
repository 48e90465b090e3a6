// Folders are walked with the C library: libstdc++'s iterators abort if memory runs out.

#include "cc/fs/path.h"

#include <fcntl.h>
#include <ftw.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <system_error>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "cc/base/status.h"
#include "cc/fs/messages.h"
#include "cc/fs/store.h"

namespace shardwise {
namespace {

namespace fs = std::filesystem;

absl::Status ToStatus(const std::error_code& error, const std::string& path) {
  return error ? ErrnoError(error.value(), path) : absl::OkStatus();
}

// `name` with every number padded to one width, so that text order is the order of value.
std::string SortKey(absl::string_view name) {
  constexpr size_t kWidth = 20;
  std::string key;
  for (size_t i = 0; i < name.size();) {
    size_t digits = 0;
    while (i + digits < name.size() && absl::ascii_isdigit(name[i + digits])) ++digits;
    if (digits > 0 && digits < kWidth) key.append(kWidth - digits, '0');
    const size_t length = std::max<size_t>(digits, 1);
    key.append(name.data() + i, length);
    i += length;
  }
  return key;
}

}  // namespace

absl::string_view SchemeOf(absl::string_view path) {
  const absl::string_view scheme = path.substr(0, path.find("://"));
  const bool is_word = std::all_of(scheme.begin(), scheme.end(), absl::ascii_isalnum);
  return is_word && scheme.size() < path.size() ? scheme : absl::string_view();
}

absl::StatusOr<PathKind> FindKind(const std::string& path) {
  SW_ASSIGN_OR_RETURN(const Store::Info info, StoreOf(path).Stat(path));
  return info.kind;
}

PathKind KindOfPath(const std::string& path) { return FileSystem().Stat(path)->kind; }

bool IsLink(const std::string& path) {
  std::error_code error;
  return fs::is_symlink(path, error);
}

std::string JoinPath(absl::string_view folder, absl::string_view name) {
  return absl::StrCat(folder, folder.empty() || absl::EndsWith(folder, "/") ? "" : "/", name);
}

std::string ParentOf(const std::string& path) {
  const fs::path parent = fs::path(path).parent_path();
  return parent.empty() ? "." : parent.string();
}

std::string BaseName(const std::string& path) { return fs::path(path).filename().string(); }

std::string StemOf(const std::string& path) { return fs::path(path).stem().string(); }

absl::StatusOr<std::string> ResolvePath(const std::string& path) {
  if (path.empty() || path.find('\0') != std::string::npos) {
    return InvalidArgument(QuoteName(path), " is not a path");
  }
  if (IsUrl(path)) {
    const size_t bucket = path.find("://") + 3;
    // A secret may have slashes in it, and a key an @. The path is not repeated.
    const size_t at = path.find('@');
    if (at != std::string::npos && std::min(path.find(':', bucket), at) < path.find('/', bucket)) {
      return InvalidArgument("a bucket's path takes no credentials; they go in AWS_ variables");
    }
    return path.substr(0, std::max(path.find_last_not_of('/'), bucket - 1) + 1);
  }
  if (absl::StartsWith(path, "s3:/")) {
    return InvalidArgument("a path begins with s3:/ and lacks the second slash, which pathlib ",
                           "removes; give s3://bucket/key as a string");
  }
  std::error_code error;
  fs::path resolved = fs::absolute(path, error);
  if (!error) resolved = fs::weakly_canonical(resolved, error);
  SW_RETURN_IF_ERROR(ToStatus(error, path));
  return (resolved.has_filename() ? resolved : resolved.parent_path()).string();
}

bool IsWithin(absl::string_view path, absl::string_view folder) {
  return path == folder || absl::StartsWith(path, JoinPath(folder, ""));
}

bool IsSafeRelativePath(absl::string_view name) {
  for (const absl::string_view part : absl::StrSplit(name, '/')) {
    if (part.empty() || part == "..") return false;
  }
  return std::none_of(name.begin(), name.end(), absl::ascii_iscntrl);
}

absl::StatusOr<std::vector<std::string>> ListFolder(const std::string& folder) {
  SW_ASSIGN_OR_RETURN(std::vector<Store::Entry> entries, StoreOf(folder).List(folder));
  std::vector<std::pair<std::string, std::string>> keyed;
  keyed.reserve(entries.size());
  for (Store::Entry& entry : entries) {
    std::string key = SortKey(entry.name);
    keyed.emplace_back(std::move(key), std::move(entry.name));
  }
  std::sort(keyed.begin(), keyed.end());
  std::vector<std::string> names;
  names.reserve(keyed.size());
  for (auto& [key, name] : keyed) names.push_back(std::move(name));
  return names;
}

bool MeansNoRename(int error) {
  // Cloud Storage FUSE gives EMFILE for a folder with more files than it will move.
  return error == ENOSYS || error == EOPNOTSUPP || error == EXDEV || error == EPERM ||
         error == EMFILE;
}

absl::Status SyncFolder(const std::string& path) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (descriptor < 0) return ErrnoError(errno, path);
  const int error = fsync(descriptor) == 0 ? 0 : errno;
  close(descriptor);
  // Some file systems have no such operation on folders.
  return error == 0 || error == EINVAL ? absl::OkStatus() : ErrnoError(error, path);
}

absl::Status LinkTree(const std::string& from, const std::string& to) {
  std::error_code error;
  if (KindOfPath(from) == PathKind::kFolder && !IsLink(from)) {
    fs::create_directory(to, from, error);
    SW_RETURN_IF_ERROR(ToStatus(error, to));
    SW_ASSIGN_OR_RETURN(const std::vector<std::string> names, ListFolder(from));
    for (const std::string& name : names) {
      SW_RETURN_IF_ERROR(LinkTree(JoinPath(from, name), JoinPath(to, name)));
    }
    return absl::OkStatus();
  }
  const auto options = fs::copy_options::copy_symlinks;
  fs::copy(from, to, options | fs::copy_options::create_hard_links, error);
  if (!error || error == std::errc::no_such_file_or_directory) return absl::OkStatus();
  SW_RETURN_IF_ERROR(RemoveTree(to));
  fs::copy(from, to, options, error);
  return ToStatus(error, from);
}

absl::Status MakeFolders(const std::string& path) {
  std::error_code error;
  fs::create_directories(path, error);
  return ToStatus(error, path);
}

absl::Status RemoveTree(const std::string& path) {
  constexpr int kOpenFolders = 16;
  const auto remove_one = [](const char* name, const struct stat*, int, FTW*) {
    return std::remove(name) == 0 || errno == ENOENT ? 0 : -1;
  };
  if (nftw(path.c_str(), remove_one, kOpenFolders, FTW_DEPTH | FTW_PHYS) == 0) {
    return absl::OkStatus();
  }
  return errno == ENOENT || errno == ENOTDIR ? absl::OkStatus() : ErrnoError(errno, path);
}

}  // namespace shardwise
