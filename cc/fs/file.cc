#include "cc/fs/file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "cc/base/status.h"
#include "cc/fs/messages.h"
#include "cc/fs/store.h"

namespace shardwise {

// A descriptor for the length of one call.
class File::Lease {
 public:
  explicit Lease(const File& file) : descriptor_(file.descriptor_), owned_(descriptor_ < 0) {
    if (!owned_) return;
    descriptor_ = open(file.path_.c_str(), file.flags_);
    struct stat info = {};
    if (descriptor_ < 0 || fstat(descriptor_, &info) != 0) {
      status_ = ErrnoError(errno, file.path_);
    } else if (info.st_ino != file.inode_) {
      status_ = Error(absl::StatusCode::kAborted, file.path_, ": replaced while in use; try again");
    }
  }
  Lease(const Lease&) = delete;
  Lease& operator=(const Lease&) = delete;
  ~Lease() {
    if (owned_ && descriptor_ >= 0) close(descriptor_);
  }

  const absl::Status& status() const { return status_; }
  int descriptor() const { return descriptor_; }

 private:
  int descriptor_;
  const bool owned_;
  absl::Status status_;
};

absl::StatusOr<std::shared_ptr<File>> File::OpenWith(const std::string& path, int flags,
                                                     Handle handle) {
  if (path.find('\0') != std::string::npos) {
    return InvalidArgument("the path ", QuoteName(path), " holds a zero byte");
  }
  std::shared_ptr<File> file(new File(path));
  file->flags_ = flags | O_CLOEXEC | O_NONBLOCK;  // Opening a pipe must not wait for its other end.
  file->descriptor_ = open(path.c_str(), file->flags_, 0666);
  struct stat info = {};
  if (file->descriptor_ < 0 || fstat(file->descriptor_, &info) != 0) return ErrnoError(errno, path);
  if (!S_ISREG(info.st_mode)) return InvalidArgument(path, ": not a regular file");
  file->size_ = info.st_size;
  file->inode_ = info.st_ino;
  if (handle == Handle::kReopen) close(std::exchange(file->descriptor_, -1));
  return file;
}

absl::StatusOr<std::shared_ptr<File>> File::Open(const std::string& path, Handle handle) {
  return StoreOf(path).Open(path, handle);
}

absl::StatusOr<std::shared_ptr<File>> File::OpenLocal(const std::string& path, Handle handle) {
  return OpenWith(path, O_RDONLY, handle);
}

absl::StatusOr<std::shared_ptr<File>> File::Overwrite(const std::string& path) {
  return OpenWith(path, O_WRONLY | O_CREAT | O_TRUNC, Handle::kKeep);
}

absl::StatusOr<std::shared_ptr<File>> File::OpenForWriting(const std::string& path, Handle handle) {
  return OpenWith(path, O_WRONLY, handle);
}

absl::StatusOr<std::shared_ptr<File>> File::Create(const std::string& path, int64_t size,
                                                   Handle handle) {
  SW_ASSIGN_OR_RETURN(auto file, OpenWith(path, O_WRONLY | O_CREAT | O_EXCL, Handle::kKeep));
  if (size > 0 && fallocate(file->descriptor_, 0, 0, size) != 0 &&
      (errno == ENOSPC || errno == EDQUOT || errno == EFBIG)) {
    return ErrnoError(errno, path);
  }
  file->flags_ &= ~(O_CREAT | O_EXCL);
  if (handle == Handle::kReopen) SW_RETURN_IF_ERROR(file->Close());
  return file;
}

absl::StatusOr<std::shared_ptr<File>> File::Scratch() {
  const char* folder = std::getenv("TMPDIR");  // NOLINT(concurrency-mt-unsafe)
  const std::string place = folder == nullptr || *folder == '\0' ? "/tmp" : folder;
  std::shared_ptr<File> file(new File(absl::StrCat("a scratch file in ", place)));
  std::string name = place + "/.shardwise-scratch-XXXXXX";
  file->descriptor_ = mkostemp(name.data(), O_CLOEXEC);
  if (file->descriptor_ < 0) return ErrnoError(errno, file->path_);
  unlink(name.c_str());
  return file;
}

std::shared_ptr<File> File::FromMemory(std::string name, std::string bytes) {
  std::shared_ptr<File> file(new File(std::move(name)));
  file->size_ = static_cast<int64_t>(bytes.size());
  file->memory_ = std::make_unique<const std::string>(std::move(bytes));
  return file;
}

absl::StatusOr<std::shared_ptr<File>> File::Slice(std::shared_ptr<File> whole, int64_t start,
                                                  int64_t size) {
  if (start < 0 || size < 0 || start > whole->size_ || size > whole->size_ - start) {
    return Damaged(whole->path_, "the file is cut short");
  }
  std::shared_ptr<File> file(new File(absl::StrCat(whole->path_, ", at byte ", start)));
  file->size_ = size;
  file->start_ = start;
  file->whole_ = std::move(whole);
  return file;
}

File::~File() {
  if (descriptor_ >= 0) close(descriptor_);
}

absl::Status File::Read(int64_t offset, int64_t size, char* out) const {
  // As is an unsigned number past 2^63.
  if (offset < 0 || size < 0) return Damaged(path_, "the file is cut short");
  return ReadRange(offset, size, out);
}

absl::Status File::ReadRange(int64_t offset, int64_t size, char* out) const {
  const auto cut_short = [&] { return Damaged(path_, "the file is cut short"); };
  if (memory_ != nullptr || whole_ != nullptr) {
    if (offset > size_ || size > size_ - offset) return cut_short();
    if (whole_ != nullptr) return whole_->Read(start_ + offset, size, out);
    std::memcpy(out, memory_->data() + offset, size);
    return absl::OkStatus();
  }
  const Lease lease(*this);
  SW_RETURN_IF_ERROR(lease.status());
  for (int64_t done = 0; done < size;) {
    const ssize_t count = pread(lease.descriptor(), out + done, size - done, offset + done);
    if (count == 0) return cut_short();
    if (count < 0 && errno != EINTR) return ErrnoError(errno, path_);
    if (count > 0) done += count;
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> File::Read(int64_t offset, int64_t size) const {
  std::string bytes(size, '\0');
  SW_RETURN_IF_ERROR(Read(offset, size, bytes.data()));
  return bytes;
}

absl::Status File::Write(int64_t offset, absl::string_view bytes) const {
  const Lease lease(*this);
  SW_RETURN_IF_ERROR(lease.status());
  while (!bytes.empty()) {
    const ssize_t count = pwrite(lease.descriptor(), bytes.data(), bytes.size(), offset);
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) return ErrnoError(count < 0 ? errno : ENOSPC, path_);
    bytes.remove_prefix(count);
    offset += count;
  }
  return absl::OkStatus();
}

absl::Status File::Measure() {
  const Lease lease(*this);
  SW_RETURN_IF_ERROR(lease.status());
  struct stat info = {};
  if (fstat(lease.descriptor(), &info) != 0) return ErrnoError(errno, path_);
  size_ = info.st_size;
  return absl::OkStatus();
}

void File::StartSync(int64_t offset, int64_t size) const {
  if (descriptor_ >= 0) sync_file_range(descriptor_, offset, size, SYNC_FILE_RANGE_WRITE);
}

absl::Status File::Close() {
  if (descriptor_ < 0 || close(std::exchange(descriptor_, -1)) == 0) return absl::OkStatus();
  return ErrnoError(errno, path_);
}

absl::Status File::Sync() const {
  const Lease lease(*this);
  SW_RETURN_IF_ERROR(lease.status());
  return fsync(lease.descriptor()) == 0 ? absl::OkStatus() : ErrnoError(errno, path_);
}

absl::StatusOr<std::shared_ptr<const char>> File::Map() const {
  const Lease lease(*this);
  SW_RETURN_IF_ERROR(lease.status());
  void* address = mmap(nullptr, size_, PROT_READ, MAP_SHARED, lease.descriptor(), 0);
  if (address == MAP_FAILED) return ErrnoError(errno, path_);
  return std::shared_ptr<const char>(
      static_cast<const char*>(address),
      [address, size = size_](const char* /*start*/) { munmap(address, size); });
}

absl::StatusOr<std::shared_ptr<File>> OpenSmallFile(const std::string& path, int64_t limit) {
  SW_ASSIGN_OR_RETURN(auto file, File::Open(path));
  if (file->size() <= limit) return file;
  return Error(absl::StatusCode::kResourceExhausted, path, ": ", file->size(),
               " bytes is past the limit of ", limit, " for such a file");
}

absl::StatusOr<std::string> ReadWholeFile(const std::string& path, int64_t limit) {
  SW_ASSIGN_OR_RETURN(const auto file, OpenSmallFile(path, limit));
  return file->Read(0, file->size());
}

absl::Status WriteWholeFile(const std::string& path, absl::string_view bytes) {
  SW_ASSIGN_OR_RETURN(const auto file, File::Create(path));
  return file->Write(0, bytes);
}

absl::Status ReadInPieces(const File& file,
                          absl::FunctionRef<absl::Status(absl::string_view)> sink) {
  constexpr int64_t kPieceBytes = int64_t{1} << 20;
  for (int64_t at = 0; at < file.size(); at += kPieceBytes) {
    SW_ASSIGN_OR_RETURN(const std::string bytes,
                        file.Read(at, std::min(kPieceBytes, file.size() - at)));
    SW_RETURN_IF_ERROR(sink(bytes));
  }
  return absl::OkStatus();
}

}  // namespace shardwise
