// The file system as a store. It may be a mounted bucket, so it asks no more of it than to write a
// file from front to back.

#include <dirent.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <utility>

#include "absl/strings/match.h"
#include "cc/base/nonce.h"
#include "cc/base/status.h"
#include "cc/fs/store.h"

namespace shardwise {
namespace {

// An upload is written to ".NAME" + this + a number, and then renamed.
constexpr char kUploadMark[] = ".shardwise-upload-";

absl::StatusOr<Store::Info> StatFile(const std::string& path) {
  struct stat info = {};
  if (stat(path.c_str(), &info) != 0) return Store::Info();  // Opening it will say why.
  if (S_ISDIR(info.st_mode)) return Store::Info{PathKind::kFolder, ""};
  if (!S_ISREG(info.st_mode)) return Store::Info{PathKind::kOther, ""};
  return Store::Info{PathKind::kFile, absl::StrCat(info.st_ino, " ", info.st_size, " ",
                                                   info.st_mtim.tv_sec, ".", info.st_mtim.tv_nsec)};
}

class FileUpload final : public Upload {
 public:
  FileUpload(std::string path, UploadOptions options)
      : path_(std::move(path)), options_(std::move(options)) {}

  ~FileUpload() override {
    file_ = nullptr;
    if (!written_.empty()) unlink(written_.c_str());
  }

  absl::Status Open() {
    SW_RETURN_IF_ERROR(MakeFolders(ParentOf(path_)));
    std::string name = path_;
    if (options_.may_be_partial) {
      unlink(path_.c_str());
    } else {
      constexpr size_t kLongest = 200;  // A name has at most 255 bytes.
      name = JoinPath(ParentOf(path_), absl::StrCat(".", BaseName(path_).substr(0, kLongest),
                                                    kUploadMark, absl::Hex(NewNonce())));
    }
    SW_ASSIGN_OR_RETURN(file_, File::Create(name));
    written_ = std::move(name);
    return absl::OkStatus();
  }

  absl::Status Append(absl::string_view bytes) override {
    return file_->Write(std::exchange(size_, size_ + bytes.size()), bytes);
  }

  absl::Status Finish() override {
    if (options_.sync) SW_RETURN_IF_ERROR(file_->Sync());
    SW_RETURN_IF_ERROR(file_->Close());
    if (written_ == path_) {
      written_.clear();
    } else {
      SW_RETURN_IF_ERROR(Publish());
    }
    return options_.sync ? SyncFolder(ParentOf(path_)) : absl::OkStatus();
  }

 private:
  // A link is an exact create-if-absent. Otherwise the version is checked just before the rename.
  absl::Status Publish() {
    if (options_.if_version == "" && link(written_.c_str(), path_.c_str()) == 0) {
      return absl::OkStatus();
    }
    SW_ASSIGN_OR_RETURN(const Store::Info now, StatFile(path_));
    if (options_.if_version && now.version != *options_.if_version) return ChangedMeanwhile(path_);
    if (rename(written_.c_str(), path_.c_str()) == 0) return absl::OkStatus();
    return MeansNoRename(errno) ? CopyIntoPlace() : ErrnoError(errno, path_);
  }

  // A mount that cannot even rename a file shows a new one only when it is closed.
  absl::Status CopyIntoPlace() {
    SW_ASSIGN_OR_RETURN(const auto from, File::Open(written_));
    SW_ASSIGN_OR_RETURN(const auto to, File::Overwrite(path_));
    int64_t at = 0;
    SW_RETURN_IF_ERROR(ReadInPieces(*from, [&](absl::string_view bytes) {
      return to->Write(std::exchange(at, at + bytes.size()), bytes);
    }));
    if (options_.sync) SW_RETURN_IF_ERROR(to->Sync());
    return to->Close();
  }

  const std::string path_;
  const UploadOptions options_;
  std::string written_;  // Removed at the end.
  std::shared_ptr<File> file_;
  int64_t size_ = 0;
};

class FileSystemStore final : public Store {
 public:
  absl::StatusOr<Info> Stat(const std::string& path) override { return StatFile(path); }

  absl::StatusOr<std::shared_ptr<File>> Open(const std::string& path,
                                             File::Handle handle) override {
    return File::OpenLocal(path, handle);
  }

  absl::StatusOr<std::unique_ptr<Upload>> Create(const std::string& path,
                                                 const UploadOptions& options) override {
    auto upload = std::make_unique<FileUpload>(path, options);
    SW_RETURN_IF_ERROR(upload->Open());
    return upload;
  }

  // With the C library: libstdc++'s iterators abort if memory runs out.
  absl::StatusOr<std::vector<Entry>> List(const std::string& folder) override {
    std::vector<Entry> listed;
    const std::unique_ptr<DIR, int (*)(DIR*)> entries(opendir(folder.c_str()), closedir);
    if (entries == nullptr) return ErrnoError(errno, folder);
    while (true) {
      errno = 0;
      const dirent* entry = readdir(entries.get());
      if (entry == nullptr) break;
      const std::string name = entry->d_name;
      if (name == "." || name == "..") continue;
      const auto is_folder = [&](const std::string& path) {
        return !IsLink(path) && KindOfPath(path) == PathKind::kFolder;
      };
      listed.push_back({name, entry->d_type == DT_UNKNOWN ? is_folder(JoinPath(folder, name))
                                                          : entry->d_type == DT_DIR});
    }
    if (errno != 0) return ErrnoError(errno, folder);
    return listed;
  }

  absl::Status Delete(const std::string& path) override {
    if (std::remove(path.c_str()) == 0 || errno == ENOENT) return absl::OkStatus();
    return ErrnoError(errno, path);
  }

  absl::Status DropUploads(const std::string& folder, NameFilter filter) override {
    SW_ASSIGN_OR_RETURN(const std::vector<Entry> entries, List(folder));
    for (const Entry& entry : entries) {
      const size_t mark = entry.name.rfind(kUploadMark);
      if (mark == std::string::npos || mark == 0 || !absl::StartsWith(entry.name, ".")) continue;
      if (filter(entry.name.substr(1, mark - 1))) {
        SW_RETURN_IF_ERROR(Delete(JoinPath(folder, entry.name)));
      }
    }
    return absl::OkStatus();
  }
};

}  // namespace

Store& FileSystem() {
  static auto* const store = new FileSystemStore();
  return *store;
}

}  // namespace shardwise
