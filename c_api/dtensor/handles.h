// What the handles of dtensor.h and random.h stand for.

#ifndef SHARDWISE_C_API_DTENSOR_HANDLES_H_
#define SHARDWISE_C_API_DTENSOR_HANDLES_H_

#include <memory>

#include "c_api/core/support.h"
#include "cc/dtensor/dtensor.h"
#include "cc/kernels/random/random.h"
#include "shardwise/dtensor.h"
#include "shardwise/random.h"

namespace shardwise::c_api {

SW_DEFINE_HANDLE(sw_dtensor, std::shared_ptr<DTensor>);
SW_DEFINE_HANDLE(sw_random, RandomGenerator);

}  // namespace shardwise::c_api

#endif  // SHARDWISE_C_API_DTENSOR_HANDLES_H_
