// The work of a job that waits, for servers or for its folder. job/ has its state, and
// docs/protocol.md the reasons.

#ifndef SHARDWISE_CC_COORDINATOR_JOB_H_
#define SHARDWISE_CC_COORDINATOR_JOB_H_

#include <cstdint>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "cc/coordinator/core.h"
#include "cc/coordinator/job/records.h"

namespace shardwise::coordinator {

// In job_start.cc.

// Claims the job. Call it before the coordinator has members.
absl::StatusOr<std::shared_ptr<JobRecords>> ClaimJob(Core& core);
// Takes over the servers or restores a checkpoint, and starts the job's threads.
absl::Status StartJob(const CorePtr& core, std::shared_ptr<JobRecords> records);

// In job_recorder.cc.

// A thread's body, which writes each record that is due until the coordinator ends.
void RunRecorder(Core& core, JobRecords& records);
// Without a job these two do nothing. The first asks for a record of this moment.
absl::Status AwaitRecord(Core& core, Core::Section& section);
absl::Status AwaitRequestedRecords(Core& core, Core::Section& section);

// In job_checkpoints.cc.

// Gives the folder of a checkpoint that has all that had committed when this was called.
absl::StatusOr<std::string> TakeCheckpoint(const CorePtr& core);
// A thread's body, which takes one every `checkpoint_every`.
void RunCheckpoints(const CorePtr& core);

// In once.cc.

// FAILED_PRECONDITION within the function of a `once`, since `action` could not be undone with it.
absl::Status CheckNotInOnce(absl::string_view action);
// The same, but only once that function has written.
absl::Status CheckNoWriteInOnce(absl::string_view action);

// In job_names.cc.

// A name that this coordinator uses, and gives up again unless all goes well.
class NameClaim {
 public:
  explicit NameClaim(Core& core) : core_(core) {}
  NameClaim(const NameClaim&) = delete;
  NameClaim& operator=(const NameClaim&) = delete;
  ~NameClaim();

  absl::Status Take(const std::string& name);
  void Keep() { name_.clear(); }

 private:
  Core& core_;
  std::string name_;
};

// Gives the job's position of that name, which is `fresh` with an id if it had none.
// FAILED_PRECONDITION if it is of another kind or dataset than `fresh`, whose cursors are
// `ledger`'s.
absl::StatusOr<stored::Position> AttachPosition(Core& core, stored::Position fresh,
                                                const Ledger& ledger);

}  // namespace shardwise::coordinator

#endif  // SHARDWISE_CC_COORDINATOR_JOB_H_
