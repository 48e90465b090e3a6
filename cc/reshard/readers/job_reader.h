// Reads a checkpoint of a job, with its increments applied to their base.

#ifndef SHARDWISE_CC_RESHARD_READERS_JOB_READER_H_
#define SHARDWISE_CC_RESHARD_READERS_JOB_READER_H_

#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "cc/formats/job_folder.h"
#include "cc/reshard/readers/checkpoint.h"

namespace shardwise {

// The tensors that are stored in the folder that has `file`, without those of its base.
absl::StatusOr<Checkpoint> ReadStoredTensors(const std::string& folder,
                                             const JobCheckpointFile& file);

// `digest` is as for ReadJobCheckpoint. A base that is missing is DATA_LOSS.
absl::StatusOr<Checkpoint> ReadCheckpointOfJob(const std::string& folder,
                                               absl::string_view digest = "");

// Its newest checkpoint, which is empty until the first is written.
absl::StatusOr<Checkpoint> ReadJobFolder(const std::string& path);

}  // namespace shardwise

#endif  // SHARDWISE_CC_RESHARD_READERS_JOB_READER_H_
