// One coordinator's records in a job's folder. docs/protocol.md says why they make it the only
// writer.

#ifndef SHARDWISE_CC_COORDINATOR_JOB_RECORDS_H_
#define SHARDWISE_CC_COORDINATOR_JOB_RECORDS_H_

#include <cstdint>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "cc/formats/job_folder.h"

namespace shardwise::coordinator {

// Its calls block. Not thread-safe.
class JobRecords {
 public:
  // Claims the next epoch, which makes the job if the folder has none. `writer` is a random number.
  static absl::StatusOr<JobRecords> Claim(const std::string& folder, uint64_t writer);

  const std::string& folder() const { return folder_; }
  uint64_t job() const { return last_.job(); }
  uint64_t epoch() const { return last_.epoch(); }
  uint64_t last_number() const { return last_.number(); }
  // The last record with a state from before the claim. Its number is 0 if there is none.
  const stored::Record& inherited() const { return inherited_; }

  // ABORTED if another coordinator has claimed the job. After any other error, call it again with
  // the same state.
  absl::Status Append(const stored::State& state);
  // Gives that ABORTED without writing. Any other error only means that it cannot tell.
  absl::Status CheckNotDisplaced() const;
  // Deletes old states. What it fails to delete, it tries again next time.
  absl::Status Prune();

 private:
  explicit JobRecords(std::string folder) : folder_(std::move(folder)) {}

  absl::Status Write(const stored::Record& record) const;
  absl::Status Displaced() const;

  std::string folder_;
  stored::Record inherited_;
  stored::Record last_;  // Without its state.
  uint64_t claim_ = 0;
};

}  // namespace shardwise::coordinator

#endif  // SHARDWISE_CC_COORDINATOR_JOB_RECORDS_H_
