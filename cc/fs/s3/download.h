// An object as a File.

#ifndef SHARDWISE_CC_FS_S3_DOWNLOAD_H_
#define SHARDWISE_CC_FS_S3_DOWNLOAD_H_

#include <memory>

#include "absl/status/statusor.h"
#include "cc/fs/file.h"
#include "cc/fs/s3/client.h"

namespace shardwise::s3 {

// A request takes tens of milliseconds, whatever its size. So reads that follow each other are
// served from ever larger windows, of which several are fetched ahead at once.
absl::StatusOr<std::shared_ptr<File>> OpenObject(std::shared_ptr<const Client> client);

// The answer to a read of its first `bytes`, which has the object's headers even if it is empty.
absl::StatusOr<Response> ReadStart(const Client& client, int64_t bytes);

}  // namespace shardwise::s3

#endif  // SHARDWISE_CC_FS_S3_DOWNLOAD_H_
