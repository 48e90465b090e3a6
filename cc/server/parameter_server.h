// Holds variables, stages each attempt's updates, and applies those that the coordinator commits.

#ifndef SHARDWISE_CC_SERVER_PARAMETER_SERVER_H_
#define SHARDWISE_CC_SERVER_PARAMETER_SERVER_H_

#include <memory>

#include "cc/rpc/clock.h"
#include "cc/server/service.h"

namespace shardwise::server {

std::shared_ptr<Service> NewParameterServer(std::shared_ptr<rpc::Clock> clock);

}  // namespace shardwise::server

#endif  // SHARDWISE_CC_SERVER_PARAMETER_SERVER_H_
