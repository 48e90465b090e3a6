// Zip archives, stored or deflated and with zip64, by way of minizip.

#ifndef SHARDWISE_CC_FORMATS_ZIP_H_
#define SHARDWISE_CC_FORMATS_ZIP_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "cc/formats/stored_array.h"
#include "cc/fs/file.h"

namespace shardwise {

// The directory of an archive. Thread-safe.
class ZipArchive : public std::enable_shared_from_this<ZipArchive> {
 public:
  struct Member {
    std::string name;
    int64_t size = 0;  // Once inflated.
    uint32_t crc = 0;
    bool deflated = false;
    uint64_t directory_offset = 0;
  };

  static absl::StatusOr<std::shared_ptr<ZipArchive>> Open(std::shared_ptr<File> file);

  const std::string& path() const { return file_->path(); }
  const std::vector<Member>& members() const { return members_; }
  const std::string& comment() const { return comment_; }

  // A reader's Finish reads what is left of the member, and checks its CRC. If the member is not
  // deflated, it reads the rest only until one reader has found it whole.
  enum class Crc : uint8_t { kCheck, kCheckUnlessZero };  // PyTorch can leave them at zero.
  StoredBytes Bytes(size_t index, Crc crc = Crc::kCheck) const;

 private:
  explicit ZipArchive(std::shared_ptr<File> file) : file_(std::move(file)) {}
  absl::Status ReadDirectory();

  const std::shared_ptr<File> file_;
  std::vector<Member> members_;
  std::string comment_;
  mutable std::vector<std::atomic<bool>> checked_;  // By member.
};

inline constexpr size_t kLongestZipComment = 65535;

struct ZipStream;

// Writes members one after another. The same members always give the same bytes.
class ZipWriter {
 public:
  static absl::StatusOr<std::unique_ptr<ZipWriter>> Create(std::shared_ptr<File> file);
  ZipWriter(const ZipWriter&) = delete;
  ZipWriter& operator=(const ZipWriter&) = delete;
  ~ZipWriter();

  absl::Status BeginMember(const std::string& name, bool deflate);
  absl::Status Append(absl::string_view bytes);
  absl::Status Finish(const std::string& comment = "");

 private:
  explicit ZipWriter(std::shared_ptr<File> file);
  absl::Status Check(int result) const;

  std::unique_ptr<ZipStream> stream_;
  void* zip_ = nullptr;
};

}  // namespace shardwise

#endif  // SHARDWISE_CC_FORMATS_ZIP_H_
