// Where the workers and parameter servers come from.

#ifndef SHARDWISE_TOOLS_CLI_TRAIN_CLUSTER_H_
#define SHARDWISE_TOOLS_CLI_TRAIN_CLUSTER_H_

#include <cstdint>
#include <string_view>

#include "tools/cli/train/handles.h"

namespace shardwise::cli {

// The launcher's cluster, or without a launcher a local one with that many processes. One that
// the launcher did not make the coordinator becomes `shardwise serve`, and never returns.
OwnedCluster FindOrStartCluster(int64_t workers, int64_t servers,
                                const sw_credentials& credentials);

// `role` is "worker" or "ps".
int64_t CountMembers(const sw_cluster* cluster, std::string_view role);

}  // namespace shardwise::cli

#endif  // SHARDWISE_TOOLS_CLI_TRAIN_CLUSTER_H_
