// What the handles of mesh.h, layout.h and plan.h stand for.

#ifndef SHARDWISE_C_API_LAYOUT_HANDLES_H_
#define SHARDWISE_C_API_LAYOUT_HANDLES_H_

#include <vector>

#include "c_api/core/support.h"
#include "cc/layout/layout.h"
#include "cc/layout/mesh/mesh.h"
#include "cc/layout/plan/plan.h"
#include "shardwise/layout.h"
#include "shardwise/mesh.h"
#include "shardwise/plan.h"

namespace shardwise::c_api {

SW_DEFINE_HANDLE(sw_mesh, Mesh);
SW_DEFINE_HANDLE(sw_layout, Layout);
SW_DEFINE_HANDLE(sw_box_list, std::vector<Box>);
SW_DEFINE_HANDLE(sw_plan, ReshardPlan);
SW_DEFINE_HANDLE(sw_transfer_list, std::vector<Transfer>);

}  // namespace shardwise::c_api

#endif  // SHARDWISE_C_API_LAYOUT_HANDLES_H_
