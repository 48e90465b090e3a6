// What a job's folder says of the job, whether or not it is running.

#ifndef SHARDWISE_CC_STATUS_STORED_JOB_H_
#define SHARDWISE_CC_STATUS_STORED_JOB_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "cc/base/value.h"

namespace shardwise {

struct StoredJob {
  uint64_t id = 0;
  // Of the servers that had its shards at its last record.
  std::vector<std::string> addresses;
  // A dict of "folder", "id", "epoch", "checkpoints" (their number), and of the newest:
  // "checkpoint", "checkpoint_age" and "positions".
  Value status;
};

// NOT_FOUND if the folder holds no job.
absl::StatusOr<StoredJob> ReadStoredJob(const std::string& folder);

}  // namespace shardwise

#endif  // SHARDWISE_CC_STATUS_STORED_JOB_H_
