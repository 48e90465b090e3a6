// Makes a result that each rank computed alone into one that all ranks have, or none.

#ifndef SHARDWISE_CC_DTENSOR_AGREE_H_
#define SHARDWISE_CC_DTENSOR_AGREE_H_

#include <memory>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "cc/base/status.h"
#include "cc/collective/group.h"
#include "cc/collective/mesh_group.h"
#include "cc/dtensor/dtensor.h"
#include "cc/layout/layout.h"

namespace shardwise {

// Collective if the layout's mesh has a group. `describe` says what was asked for, but the layout.
inline absl::StatusOr<std::shared_ptr<DTensor>> AgreeOn(
    absl::StatusOr<std::shared_ptr<DTensor>> result, const Layout& layout,
    absl::FunctionRef<std::string()> describe) {
  if (const std::shared_ptr<Group> group = GroupOf(layout.mesh())) {
    SW_RETURN_IF_ERROR(
        group->Agree(absl::StrCat(describe(), " to ", DescribeForRanks(layout)), result.status()));
  }
  return result;
}

}  // namespace shardwise

#endif  // SHARDWISE_CC_DTENSOR_AGREE_H_
