// The staging folder has a fixed name and holds `lock`, `new-NUMBER` and, briefly, `old`. Whoever
// holds the lock owns the folder, and the kernel drops the lock of a process that dies.

#include "cc/fs/staging.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <tuple>

#include "cc/base/nonce.h"
#include "cc/base/status.h"
#include "cc/fs/file.h"
#include "cc/fs/path.h"

namespace shardwise {
namespace {

constexpr unsigned kRenameNoReplace = 1;
constexpr unsigned kRenameExchange = 2;

std::string StagingFolder(const std::string& target) {
  constexpr size_t kLongest = 230;  // A name has at most 255 bytes.
  return JoinPath(ParentOf(target),
                  absl::StrCat(".", BaseName(target).substr(0, kLongest), ".shardwise-partial"));
}

bool RenameWith(unsigned flags, const std::string& from, const std::string& to) {
  return syscall(SYS_renameat2, AT_FDCWD, from.c_str(), AT_FDCWD, to.c_str(), flags) == 0;
}

absl::Status Rename(const std::string& from, const std::string& to) {
  return rename(from.c_str(), to.c_str()) == 0 ? absl::OkStatus() : ErrnoError(errno, to);
}

absl::Status SyncTree(const std::string& path) {
  if (IsLink(path)) return absl::OkStatus();
  if (KindOfPath(path) != PathKind::kFolder) {
    SW_ASSIGN_OR_RETURN(const auto file, File::Open(path));
    return file->Sync();
  }
  SW_ASSIGN_OR_RETURN(const auto names, ListFolder(path));
  for (const std::string& name : names) SW_RETURN_IF_ERROR(SyncTree(JoinPath(path, name)));
  return SyncFolder(path);
}

// Moves to `to` whatever was made or replaced at `from` after LinkTree had passed it.
absl::Status MoveNewer(const std::string& from, const std::string& to) {
  struct stat old = {};
  struct stat now = {};
  if (lstat(from.c_str(), &old) != 0) return absl::OkStatus();
  if (lstat(to.c_str(), &now) != 0) return Rename(from, to);
  if (S_ISDIR(old.st_mode) && S_ISDIR(now.st_mode)) {
    SW_ASSIGN_OR_RETURN(const auto names, ListFolder(from));
    for (const std::string& name : names) {
      SW_RETURN_IF_ERROR(MoveNewer(JoinPath(from, name), JoinPath(to, name)));
    }
    return absl::OkStatus();
  }
  const bool is_newer = !S_ISDIR(old.st_mode) && !S_ISDIR(now.st_mode) &&
                        std::tie(old.st_mtim.tv_sec, old.st_mtim.tv_nsec) >=
                            std::tie(now.st_mtim.tv_sec, now.st_mtim.tv_nsec);
  return is_newer && old.st_ino != now.st_ino ? Rename(from, to) : absl::OkStatus();
}

}  // namespace

Staging::Staging(const std::string& target)
    : target_(target),
      folder_(StagingFolder(target)),
      fresh_(JoinPath(folder_, absl::StrCat("new-", absl::Hex(NewNonce())))) {}

absl::StatusOr<std::unique_ptr<Staging>> Staging::Begin(const std::string& target) {
  std::unique_ptr<Staging> staging(new Staging(target));
  SW_RETURN_IF_ERROR(staging->Lock());
  SW_RETURN_IF_ERROR(staging->PutBackDisplaced());
  SW_RETURN_IF_ERROR(staging->Clear());
  return staging;
}

absl::Status Staging::Clear() const {
  SW_ASSIGN_OR_RETURN(const std::vector<std::string> names, ListFolder(folder_));
  for (const std::string& name : names) {
    if (name != "lock" && name != "old") SW_RETURN_IF_ERROR(RemoveTree(JoinPath(folder_, name)));
  }
  return absl::OkStatus();
}

absl::StatusOr<bool> Staging::CanRenameFolders() const {
  const std::string trial = JoinPath(folder_, "trial");
  SW_RETURN_IF_ERROR(MakeFolders(trial));
  SW_RETURN_IF_ERROR(File::Create(JoinPath(trial, "file")).status());
  const int error = rename(trial.c_str(), (trial + "-moved").c_str()) == 0 ? 0 : errno;
  if (error != 0 && !MeansNoRename(error)) return ErrnoError(error, target_);
  return error == 0;
}

std::optional<std::string> Staging::FindDisplaced(const std::string& target) {
  std::string old = JoinPath(StagingFolder(target), "old");
  if (KindOfPath(target) != PathKind::kMissing || KindOfPath(old) == PathKind::kMissing) return {};
  return old;
}

absl::Status Staging::Lock() {
  SW_RETURN_IF_ERROR(MakeFolders(folder_));
  if (IsLink(folder_)) return FailedPrecondition(folder_, " is a link; remove it");
  const std::string path = JoinPath(folder_, "lock");
  const int lock = open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666);
  if (lock < 0) return ErrnoError(errno, path);
  // A file system without locks fails in another way, and is written without one. A lock on a file
  // that its last holder has just removed guards nothing.
  struct stat info = {};
  if ((flock(lock, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) || fstat(lock, &info) != 0 ||
      info.st_nlink == 0) {
    close(lock);
    return Error(absl::StatusCode::kAborted, target_, ": something else is writing it just now");
  }
  lock_ = lock;
  return absl::OkStatus();
}

absl::Status Staging::PutBackDisplaced() const {
  if (const auto old = FindDisplaced(target_)) return Rename(*old, target_);
  return RemoveTree(JoinPath(folder_, "old"));
}

absl::Status Staging::Swap() const {
  if (RenameWith(kRenameExchange, fresh_, target_)) return absl::OkStatus();
  if (errno != EINVAL && errno != ENOSYS) return ErrnoError(errno, target_);
  SW_RETURN_IF_ERROR(Rename(target_, JoinPath(folder_, "old")));
  return Rename(fresh_, target_);
}

absl::Status Staging::Commit(bool replace, bool sync) {
  if (sync) SW_RETURN_IF_ERROR(SyncTree(fresh_));
  const PathKind old_kind = KindOfPath(target_);
  const PathKind new_kind = KindOfPath(fresh_);
  const bool involves_folder = old_kind == PathKind::kFolder || new_kind == PathKind::kFolder;
  if (replace && old_kind != PathKind::kMissing && involves_folder) {
    SW_RETURN_IF_ERROR(Swap());
  } else if (replace || involves_folder) {  // Renaming a folder replaces only an empty one.
    SW_RETURN_IF_ERROR(Rename(fresh_, target_));
  } else if (!RenameWith(kRenameNoReplace, fresh_, target_)) {
    if (errno != EINVAL && errno != ENOSYS) return ErrnoError(errno, target_);
    if (old_kind != PathKind::kMissing) return ErrnoError(EEXIST, target_);
    SW_RETURN_IF_ERROR(Rename(fresh_, target_));
  }
  return sync ? SyncFolder(ParentOf(target_)) : absl::OkStatus();
}

absl::Status Staging::CommitKeeping(absl::FunctionRef<bool(absl::string_view name)> stays,
                                    bool sync) {
  using Carry = absl::Status (*)(const std::string& from, const std::string& to);
  const auto carry_over = [&](Carry carry, const std::string& from, const std::string& to) {
    if (KindOfPath(from) != PathKind::kFolder) return absl::OkStatus();
    SW_ASSIGN_OR_RETURN(const std::vector<std::string> names, ListFolder(from));
    for (const std::string& name : names) {
      if (stays(name)) SW_RETURN_IF_ERROR(carry(JoinPath(from, name), JoinPath(to, name)));
    }
    return absl::OkStatus();
  };
  if (sync) SW_RETURN_IF_ERROR(SyncTree(fresh_));  // This is the slow part, so it comes first.
  SW_RETURN_IF_ERROR(carry_over(LinkTree, target_, fresh_));
  SW_RETURN_IF_ERROR(Commit(/*replace=*/true, sync));
  // Swap has left the old folder at one of these.
  SW_RETURN_IF_ERROR(carry_over(MoveNewer, fresh_, target_));
  return carry_over(MoveNewer, JoinPath(folder_, "old"), target_);
}

Staging::~Staging() {
  if (lock_ < 0) return;
  try {
    PutBackDisplaced().IgnoreError();
    Clear().IgnoreError();
    unlink(JoinPath(folder_, "lock").c_str());
  } catch (...) {  // NOLINT(bugprone-empty-catch): out of memory; the next writer cleans up.
  }
  close(lock_);
  rmdir(folder_.c_str());
}

}  // namespace shardwise
