// What sw_query_status gives, for people and for Prometheus.

#ifndef SHARDWISE_TOOLS_CLI_CLUSTER_STATUS_FORMATS_H_
#define SHARDWISE_TOOLS_CLI_CLUSTER_STATUS_FORMATS_H_

#include <string>

#include "shardwise/value.h"
#include "tools/cli/frame/abi.h"

namespace shardwise::cli {

std::string StatusAsText(const sw_value* status);
// In the text exposition format, version 0.0.4.
std::string StatusAsPrometheus(const sw_value* status);

// The job as its coordinator reports it, or else as its folder has it.
inline const sw_value* JobOf(const sw_value* status) {
  const sw_value* live = Entry(Entry(status, "coordinator"), "job");
  return sw_value_count(live) > 0 ? live : Entry(status, "job");
}

}  // namespace shardwise::cli

#endif  // SHARDWISE_TOOLS_CLI_CLUSTER_STATUS_FORMATS_H_
