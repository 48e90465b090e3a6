// Zip archives, stored or deflated and with zip64, by way of minizip.

#ifndef SHARDWISE_CC_FORMATS_ZIP_H_
#define SHARDWISE_CC_FORMATS_ZIP_H_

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

struct ZipMember {
  std::string name;
  int64_t size = 0;   // Once inflated.
  StoredBytes bytes;  // A reader's Finish reads on to the end, and checks the CRC.
};

absl::StatusOr<std::vector<ZipMember>> ListZip(const std::shared_ptr<File>& file);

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
  absl::Status Finish();

 private:
  explicit ZipWriter(std::shared_ptr<File> file);
  absl::Status Check(int result) const;

  std::unique_ptr<ZipStream> stream_;
  void* zip_ = nullptr;
};

}  // namespace shardwise

#endif  // SHARDWISE_CC_FORMATS_ZIP_H_
