#ifndef SHARDWISE_CC_CLUSTER_TF_CONFIG_H_
#define SHARDWISE_CC_CLUSTER_TF_CONFIG_H_

#include <string>

#include "cc/cluster/launcher.h"

namespace shardwise::cluster {

// Reads {"cluster": {"chief": [...], "ps": [...], "worker": [...]}, "task": {"type", "index"}}.
absl::StatusOr<Launch> ParseTfConfig(const std::string& text);

}  // namespace shardwise::cluster

#endif  // SHARDWISE_CC_CLUSTER_TF_CONFIG_H_
