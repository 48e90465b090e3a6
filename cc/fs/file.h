// Files, read and written at given offsets. Every error names the file.

#ifndef SHARDWISE_CC_FS_FILE_H_
#define SHARDWISE_CC_FS_FILE_H_

#include <cstdint>
#include <memory>
#include <string>

#include "absl/functional/function_ref.h"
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

  // For reading, from any store. It refuses what is not a regular file.
  static absl::StatusOr<std::shared_ptr<File>> Open(const std::string& path,
                                                    Handle handle = Handle::kKeep);

  // The next five are only for the file system.
  static absl::StatusOr<std::shared_ptr<File>> OpenLocal(const std::string& path, Handle handle);
  static absl::StatusOr<std::shared_ptr<File>> OpenForWriting(const std::string& path,
                                                              Handle handle = Handle::kKeep);
  // An empty file, in place of any that is there.
  static absl::StatusOr<std::shared_ptr<File>> Overwrite(const std::string& path);
  // A new file. Room for `size` bytes is reserved, so that a full disk shows early.
  static absl::StatusOr<std::shared_ptr<File>> Create(const std::string& path, int64_t size = 0,
                                                      Handle handle = Handle::kKeep);
  // A file without a name, in TMPDIR or else /tmp.
  static absl::StatusOr<std::shared_ptr<File>> Scratch();

  // A read-only stand-in for a file called `name`.
  static std::shared_ptr<File> FromMemory(std::string name, std::string bytes);
  // The same, for `size` bytes of `whole` from `start` on. DATA_LOSS if it has too few.
  static absl::StatusOr<std::shared_ptr<File>> Slice(std::shared_ptr<File> whole, int64_t start,
                                                     int64_t size);

  File(const File&) = delete;
  File& operator=(const File&) = delete;
  virtual ~File();

  const std::string& path() const { return path_; }
  int64_t size() const { return size_; }  // When it was opened, or last measured.
  absl::Status Measure();

  // Reads exactly `size` bytes. Meeting the end of the file is DATA_LOSS.
  absl::Status Read(int64_t offset, int64_t size, char* out) const;
  absl::StatusOr<std::string> Read(int64_t offset, int64_t size) const;
  absl::Status Write(int64_t offset, absl::string_view bytes) const;
  // Has the disk begin on a range that was written, so that Sync has less to wait for.
  void StartSync(int64_t offset, int64_t size) const;
  absl::Status Sync() const;
  // Ends the file's use. A mounted bucket stores it only now, so that can fail.
  absl::Status Close();

  // A read-only memory map of the whole file, which needs neither this object nor a descriptor.
  // A bucket's file is read into memory.
  virtual absl::StatusOr<std::shared_ptr<const char>> Map() const;

 protected:
  explicit File(std::string path, int64_t size = 0) : path_(std::move(path)), size_(size) {}

  // As Read, with numbers that are not negative.
  virtual absl::Status ReadRange(int64_t offset, int64_t size, char* out) const;

 private:
  class Lease;

  static absl::StatusOr<std::shared_ptr<File>> OpenWith(const std::string& path, int flags,
                                                        Handle handle);

  const std::string path_;
  int64_t size_;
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

// Gives `sink` all of a file, from front to back.
absl::Status ReadInPieces(const File& file,
                          absl::FunctionRef<absl::Status(absl::string_view)> sink);

}  // namespace shardwise

#endif  // SHARDWISE_CC_FS_FILE_H_
