#ifndef SHARDWISE_CC_COORDINATOR_COMMON_TRASH_H_
#define SHARDWISE_CC_COORDINATOR_COMMON_TRASH_H_

#include <memory>
#include <vector>

namespace shardwise::coordinator {

// What to destroy once the coordinator's lock is released, since freeing a caller's array may run
// the caller's code.
using Trash = std::vector<std::shared_ptr<const void>>;

}  // namespace shardwise::coordinator

#endif  // SHARDWISE_CC_COORDINATOR_COMMON_TRASH_H_
