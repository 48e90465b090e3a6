// A cluster of child processes on loopback.

#ifndef SHARDWISE_CC_CLUSTER_LOCAL_CLUSTER_H_
#define SHARDWISE_CC_CLUSTER_LOCAL_CLUSTER_H_

#include <memory>
#include <string>
#include <vector>

#include "cc/cluster/cluster.h"

namespace shardwise::cluster {

inline constexpr int kMaxLocalProcesses = 1024;

struct LocalOptions {
  int workers = 0;
  int parameter_servers = 0;
  std::vector<std::string> worker_command;            // Empty: `shardwise serve`.
  std::vector<std::string> parameter_server_command;  // Empty: the workers'.
  std::vector<std::string> environment;               // "NAME=VALUE"
  bool restart = true;
};

// Returns once the processes exist; each becomes reachable when it reports its address.
absl::StatusOr<std::shared_ptr<Cluster>> StartLocalCluster(LocalOptions options);

}  // namespace shardwise::cluster

#endif  // SHARDWISE_CC_CLUSTER_LOCAL_CLUSTER_H_
