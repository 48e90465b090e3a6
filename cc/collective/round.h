// One step of replicas that span ranks. When none of a rank's replicas can go on by itself, the
// rank reports what each is waiting for. All ranks then see the same reports, so they agree on
// which collectives to run, or on what has gone wrong.

#ifndef SHARDWISE_CC_COLLECTIVE_ROUND_H_
#define SHARDWISE_CC_COLLECTIVE_ROUND_H_

#include <cstdint>
#include <map>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "cc/collective/collective.h"
#include "cc/collective/group.h"
#include "cc/layout/mesh/mesh.h"

namespace shardwise {

struct RankReport {
  absl::Status poison;              // Why this rank's replicas can run no more collectives.
  absl::Status failure;             // The first that one of them ended with.
  std::map<int64_t, Call> waiting;  // By position. The rank's other replicas have finished.
};

struct RoundOutcome {
  absl::Status poison;   // The lowest rank's, or else what this round found.
  absl::Status failure;  // The lowest rank's.
  bool all_finished = false;
  std::map<int64_t, Tensor> results;  // For those of this rank's replicas that may go on.
};

// Collective over `group`, which `mesh` is on. After an error there can be no more rounds.
absl::StatusOr<RoundOutcome> RunRound(Group& group, const Mesh& mesh, const RankReport& report);

}  // namespace shardwise

#endif  // SHARDWISE_CC_COLLECTIVE_ROUND_H_
