// A job's new coordinator takes over the servers of the last record. docs/protocol.md has the
// steps.

#ifndef SHARDWISE_CC_COORDINATOR_TAKEOVER_H_
#define SHARDWISE_CC_COORDINATOR_TAKEOVER_H_

#include "absl/status/statusor.h"
#include "cc/coordinator/core.h"
#include "cc/coordinator/job/records.h"

namespace shardwise::coordinator {

// The job's anchor: a shard with nothing in it, whose servers keep the notes of commits that wrote
// nothing.
inline ObjectSpec AnchorSpec() { return {"the job's positions", {DType::kUint8, {0}}}; }

// True if each shard had a copy. Then the catalog, the names and the positions are the job's, and
// the gate is closed until that has been recorded. Otherwise the servers have been told to keep
// nothing.
absl::StatusOr<bool> TakeOver(Core& core, const JobRecords& records);

}  // namespace shardwise::coordinator

#endif  // SHARDWISE_CC_COORDINATOR_TAKEOVER_H_
