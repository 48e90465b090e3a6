// Finds a run, and asks for its status.

#ifndef SHARDWISE_CC_STATUS_STATUS_H_
#define SHARDWISE_CC_STATUS_STATUS_H_

#include <string>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "cc/base/value.h"
#include "cc/rpc/grpc/credentials.h"

namespace shardwise {

struct StatusQuery {
  // A server's address, or a job's folder. Empty means this user's one local cluster.
  std::string target;
  absl::StatusOr<rpc::Credentials> credentials;  // An error matters only where they are needed.
  bool prefers_local_token = true;               // For a member of a local cluster.
  absl::Duration timeout;
};

// A server's status, as QueryStatus gives it. For a folder, a dict of "job" (see StoredJob),
// "coordinator" (none unless one is reached), "error" (why not), and "running" (none if the
// credentials do not let it ask).
absl::StatusOr<Value> FindStatus(const StatusQuery& query);

}  // namespace shardwise

#endif  // SHARDWISE_CC_STATUS_STATUS_H_
