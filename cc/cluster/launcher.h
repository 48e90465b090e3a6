// What the launcher of this process says about its place in a cluster. In order of precedence:
//
// - A local cluster gives the role, and is told the address.
// - TF_CONFIG gives every role and address.
// - mpiexec and Slurm give a rank: 0 coordinates, the next SHARDWISE_PS (1) are parameter servers,
//   and the rest work. Addresses are exchanged through a shared folder.

#ifndef SHARDWISE_CC_CLUSTER_LAUNCHER_H_
#define SHARDWISE_CC_CLUSTER_LAUNCHER_H_

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "cc/cluster/cluster.h"

namespace shardwise::cluster {

inline constexpr char kRoleVariable[] = "SHARDWISE_ROLE";
inline constexpr char kEvaluatorAdvice[] =
    "TF_CONFIG made this process an evaluator, which neither serves nor coordinates; give it a "
    "program that follows the job's checkpoints, with follow_job";

struct Launch {
  bool is_evaluator = false;
  // Only for a server. The address is the one to listen on.
  std::optional<rpc::Member> self;
  std::vector<rpc::Member> members;
  // For a launcher of ranks: the shared folder, and the name by which others reach this machine.
  std::string rendezvous;
  std::string host;
};

// Nothing if there is no launcher.
absl::StatusOr<std::optional<Launch>> LaunchFromEnv();

// Lets the coordinator find a server that now listens on `bound`. Keep the result while it serves.
absl::StatusOr<std::shared_ptr<void>> Announce(const Launch& launch, const std::string& bound);

// The coordinator's view of the launch. Having no launcher is reported before bad credentials are.
absl::StatusOr<std::shared_ptr<Cluster>> ClusterFromEnv(
    const absl::StatusOr<rpc::Credentials>& loaded);

}  // namespace shardwise::cluster

#endif  // SHARDWISE_CC_CLUSTER_LAUNCHER_H_
