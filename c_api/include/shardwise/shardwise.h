/* The whole of Shardwise's C interface. shardwise/base.h states the rules that all of it follows.
 */

#ifndef SHARDWISE_SHARDWISE_H_
#define SHARDWISE_SHARDWISE_H_

#include "shardwise/base.h"
#include "shardwise/checkpoint.h"
#include "shardwise/cluster.h"
#include "shardwise/columns.h"
#include "shardwise/coordinator.h"
#include "shardwise/dataset.h"
#include "shardwise/dtensor.h"
#include "shardwise/exchange.h"
#include "shardwise/function.h"
#include "shardwise/group.h"
#include "shardwise/interop.h"
#include "shardwise/job.h"
#include "shardwise/layout.h"
#include "shardwise/mesh.h"
#include "shardwise/op.h"
#include "shardwise/optimizer.h"
#include "shardwise/pjrt.h"
#include "shardwise/plan.h"
#include "shardwise/random.h"
#include "shardwise/replicate.h"
#include "shardwise/scope.h"
#include "shardwise/server.h"
#include "shardwise/table.h"
#include "shardwise/tensor.h"
#include "shardwise/tpu.h"
#include "shardwise/value.h"
#include "shardwise/variable.h"
#include "shardwise/variable_scope.h"

#endif /* SHARDWISE_SHARDWISE_H_ */
