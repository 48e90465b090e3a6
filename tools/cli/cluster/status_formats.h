// What sw_query_status gives, for people and for Prometheus.

#ifndef SHARDWISE_TOOLS_CLI_CLUSTER_STATUS_FORMATS_H_
#define SHARDWISE_TOOLS_CLI_CLUSTER_STATUS_FORMATS_H_

#include <string>

#include "shardwise/value.h"

namespace shardwise::cli {

std::string StatusAsText(const sw_value* status);
// In the text exposition format, version 0.0.4.
std::string StatusAsPrometheus(const sw_value* status);

}  // namespace shardwise::cli

#endif  // SHARDWISE_TOOLS_CLI_CLUSTER_STATUS_FORMATS_H_
