// Writes an object: with one request if it is small, and else in parts, several at once.

#ifndef SHARDWISE_CC_FS_S3_UPLOAD_H_
#define SHARDWISE_CC_FS_S3_UPLOAD_H_

#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"
#include "cc/fs/s3/client.h"
#include "cc/fs/store.h"

namespace shardwise::s3 {

// The size of the parts of an object, within S3's limits: 10,000 parts of 5 MiB to 5 GiB.
// RESOURCE_EXHAUSTED if it is too large for that.
absl::StatusOr<int64_t> PartSizeFor(int64_t size);

absl::StatusOr<std::unique_ptr<Upload>> NewUpload(std::shared_ptr<const Client> client,
                                                  const UploadOptions& options);

}  // namespace shardwise::s3

#endif  // SHARDWISE_CC_FS_S3_UPLOAD_H_
