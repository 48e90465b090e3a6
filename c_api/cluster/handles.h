// The cluster's handle, and the arguments that servers and coordinators share with it.

#ifndef SHARDWISE_C_API_CLUSTER_HANDLES_H_
#define SHARDWISE_C_API_CLUSTER_HANDLES_H_

#include <memory>

#include "c_api/core/support.h"
#include "c_api/core/timeout.h"
#include "cc/cluster/cluster.h"
#include "shardwise/cluster.h"

namespace shardwise::c_api {

SW_DEFINE_HANDLE(sw_cluster, std::shared_ptr<cluster::Cluster>);

// A worker or a parameter server, and nothing else.
absl::StatusOr<rpc::Role> ServerRoleArg(sw_role role);

// Null means the environment's credentials.
absl::StatusOr<rpc::Credentials> CredentialsArg(const sw_credentials* credentials);
absl::StatusOr<std::shared_ptr<rpc::Transport>> TransportArg(const sw_credentials* credentials);

}  // namespace shardwise::c_api

#endif  // SHARDWISE_C_API_CLUSTER_HANDLES_H_
