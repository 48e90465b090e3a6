// Reads a job's folder: its records, and the file that makes a sharded folder one of its
// checkpoints. docs/formats.md specifies them.

#ifndef SHARDWISE_CC_FORMATS_JOB_FOLDER_H_
#define SHARDWISE_CC_FORMATS_JOB_FOLDER_H_

#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "proto/job/job.pb.h"

namespace shardwise {

inline constexpr char kRecordsFolder[] = "records";
inline constexpr char kCheckpointsFolder[] = "checkpoints";
inline constexpr char kJobCheckpointName[] = "shardwise.job";
// A whole checkpoint comes after at most this many increments.
inline constexpr int kMaxIncrements = 16;
inline constexpr int64_t kMaxJobFileBytes = int64_t{256} << 20;

// As a status shows it. Machines may know one folder by different paths.
std::string JobIdText(uint64_t job);
std::string RecordPath(const std::string& job, uint64_t number);
std::string CheckpointName(uint64_t number, uint64_t epoch);
std::string CheckpointPath(const std::string& job, absl::string_view name);

// The bytes of a file. RESOURCE_EXHAUSTED if a reader would refuse so many.
absl::StatusOr<std::string> Seal(const stored::Record& record);
absl::StatusOr<std::string> Seal(const stored::JobCheckpoint& checkpoint);

// Errors name the file: NOT_FOUND, DATA_LOSS, or UNIMPLEMENTED for a newer version.
absl::StatusOr<stored::Record> ReadRecord(const std::string& job, uint64_t number);
// Rising. A folder that is missing has none.
absl::StatusOr<std::vector<uint64_t>> ListRecords(const std::string& job);

// Where a job stands. Both have the number 0 if there is no such record.
struct JobHead {
  stored::Record last;
  stored::Record last_with_state;
};
absl::StatusOr<JobHead> ReadJobHead(const std::string& job);
// The same, but NOT_FOUND if there is no record.
absl::StatusOr<JobHead> ReadHeadOfExistingJob(const std::string& job);

// Whether it has any folder with a checkpoint's name.
absl::StatusOr<bool> HasCheckpoints(const std::string& job);
// Deletes the checkpoints before the one called `oldest`, and what killed writers left of such.
absl::Status PruneCheckpoints(const std::string& job, const std::string& oldest);
// Deletes what writers up to `epoch` have begun and not finished, but nothing that is `listed`.
absl::Status PruneUnfinishedCheckpoints(const std::string& job, uint64_t epoch,
                                        const std::set<std::string>& listed);
// Deletes its records and checkpoints, and nothing else. A folder without records is left alone.
absl::Status RemoveJob(const std::string& job);

struct JobCheckpointFile {
  stored::JobCheckpoint contents;
  std::string digest;
};
// DATA_LOSS unless it has `digest`, if that is given.
absl::StatusOr<JobCheckpointFile> ReadJobCheckpoint(const std::string& folder,
                                                    absl::string_view digest = "");

}  // namespace shardwise

#endif  // SHARDWISE_CC_FORMATS_JOB_FOLDER_H_
