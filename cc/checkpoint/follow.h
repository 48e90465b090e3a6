// Keeps variables and tables up to date with a job's checkpoints, as a process that serves does.
//
//   SW_ASSIGN_OR_RETURN(Followed followed, FollowJob(scope, job, state, ""));
//   SW_ASSIGN_OR_RETURN(followed, FollowJob(scope, job, state, followed.digest));  // Now and then.

#ifndef SHARDWISE_CC_CHECKPOINT_FOLLOW_H_
#define SHARDWISE_CC_CHECKPOINT_FOLLOW_H_

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "cc/base/value.h"
#include "cc/context/scope.h"

namespace shardwise {

struct Followed {
  // Of the job's newest checkpoint. Both are empty if it has none yet.
  std::string checkpoint;
  std::string digest;
  int64_t increments = 0;  // How many were applied.
  bool gap = false;        // No increments led from `since` to it, so all was restored.
};

// Gives the leaves of `state` the values of the objects of their names. They have those of the
// checkpoint with the digest `since`, if the call that gave it had the same leaves. They are
// variables and tables with no optimizer or `max_rows`. All is checked before anything changes;
// after an error, call it again with the same `since`.
absl::StatusOr<Followed> FollowJob(const Scope& scope, const std::string& job, const Value& state,
                                   const std::string& since);

}  // namespace shardwise

#endif  // SHARDWISE_CC_CHECKPOINT_FOLLOW_H_
