// Holds variables, stages each attempt's updates, and applies those that the coordinator commits.

#ifndef SHARDWISE_CC_SERVER_PS_PARAMETER_SERVER_H_
#define SHARDWISE_CC_SERVER_PS_PARAMETER_SERVER_H_

#include <cstdint>
#include <memory>

#include "cc/rpc/clock.h"
#include "cc/server/session/service.h"

namespace shardwise::server {

// `memory_limit` is as for Memory, and `max_threads` as for Executor. Stop it before it is dropped.
std::shared_ptr<Service> NewParameterServer(std::shared_ptr<rpc::Clock> clock, int64_t memory_limit,
                                            int max_threads);

}  // namespace shardwise::server

#endif  // SHARDWISE_CC_SERVER_PS_PARAMETER_SERVER_H_
