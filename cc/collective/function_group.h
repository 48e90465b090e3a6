#ifndef SHARDWISE_CC_COLLECTIVE_FUNCTION_GROUP_H_
#define SHARDWISE_CC_COLLECTIVE_FUNCTION_GROUP_H_

#include <memory>

#include "absl/status/statusor.h"
#include "cc/collective/group.h"
#include "cc/context/function.h"

namespace shardwise {

// A group on the caller's own engine. `all_to_all` is called, on the thread that began the
// operation, with (receive, send, receive_sizes, send_sizes): two uint8 vectors, and two lists of
// `size` ints that cut them into consecutive runs, one for each rank. It fills `receive`, and its
// result is ignored. Communicates nothing yet. INVALID_ARGUMENT unless 0 <= rank < size.
absl::StatusOr<std::shared_ptr<Group>> GroupFromFunction(int rank, int size,
                                                         std::shared_ptr<Function> all_to_all);

}  // namespace shardwise

#endif  // SHARDWISE_CC_COLLECTIVE_FUNCTION_GROUP_H_
