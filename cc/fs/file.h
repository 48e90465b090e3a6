// Files, read and written at given offsets. Every error names the file.

#ifndef SHARDWISE_CC_FS_FILE_H_
#define SHARDWISE_CC_FS_FILE_H_

#include <cstdint>
#include <memory>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace shardwise {

// Thread-safe. Always owned through a shared pointer.
class File {
 public:
  // A folder may have more files than a process may hold open. Those opened with kReopen hold no
  // descriptor between calls, and fail if the name has come to mean another file.
  enum class Handle : uint8_t { kKeep, kReopen };
  static Handle HandleFor(int64_t num_files) {
    return num_files <= 64 ? Handle::kKeep : Handle::kReopen;
  }

  // Each refuses what is not a regular file.
  static absl::StatusOr<std::shared_ptr<File>> Open(const std::string& path,
                                                    Handle handle = Handle::kKeep);
  static absl::StatusOr<std::shared_ptr<File>> OpenForWriting(const std::string& path,
                                                              Handle handle = Handle::kKeep);
  // A new file. Room for `size` bytes is reserved, so that a full disk shows early.
  static absl::StatusOr<std::shared_ptr<File>> Create(const std::string& path, int64_t size = 0);
  // A file without a name, in TMPDIR or else /tmp.
  static absl::StatusOr<std::shared_ptr<File>> Scratch();
  // A read-only stand-in for a file called `name`.
  static std::shared_ptr<File> FromMemory(std::string name, std::string bytes);
  // The same, for `size` bytes of `whole` from `start` on. DATA_LOSS if it has too few.
  static absl::StatusOr<std::shared_ptr<File>> Slice(std::shared_ptr<File> whole, int64_t start,
                                                     int64_t size);

  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File();

  const std::string& path() const { return path_; }
  int64_t size() const { return size_; }  // When it was opened.

  // Reads exactly `size` bytes. Meeting the end of the file is DATA_LOSS.
  absl::Status Read(int64_t offset, int64_t size, char* out) const;
  absl::StatusOr<std::string> Read(int64_t offset, int64_t size) const;
  absl::Status Write(int64_t offset, absl::string_view bytes) const;
  absl::Status Sync() const;

  // A read-only memory map of the whole file, which needs neither this object nor a descriptor.
  absl::StatusOr<std::shared_ptr<const char>> Map() const;

 private:
  class Lease;

  explicit File(std::string path) : path_(std::move(path)) {}
  static absl::StatusOr<std::shared_ptr<File>> OpenWith(const std::string& path, int flags,
                                                        Handle handle);

  const std::string path_;
  int64_t size_ = 0;
  int descriptor_ = -1;
  int flags_ = 0;
  uint64_t inode_ = 0;
  std::unique_ptr<const std::string> memory_;
  std::shared_ptr<File> whole_;  // Of a slice.
  int64_t start_ = 0;
};

// Opens a small file, or reads all of it. More than `limit` bytes is RESOURCE_EXHAUSTED.
absl::StatusOr<std::shared_ptr<File>> OpenSmallFile(const std::string& path, int64_t limit);
absl::StatusOr<std::string> ReadWholeFile(const std::string& path, int64_t limit);

// Makes a new file that holds `bytes`.
absl::Status WriteWholeFile(const std::string& path, absl::string_view bytes);

// Writes a file from its start, in many small pieces. Flush it at the end.
class FileAppender {
 public:
  explicit FileAppender(const File& file) : file_(file) {}

  absl::Status Append(absl::string_view bytes);
  absl::Status Flush();

 private:
  const File& file_;
  int64_t written_ = 0;
  std::string buffer_;
};

}  // namespace shardwise

#endif  // SHARDWISE_CC_FS_FILE_H_
