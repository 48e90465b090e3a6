// Reads an array as one attempt sees it.

#ifndef SHARDWISE_CC_SERVER_STAGED_READ_H_
#define SHARDWISE_CC_SERVER_STAGED_READ_H_

#include "absl/types/span.h"
#include "cc/base/tensor.h"
#include "cc/device/operation.h"

namespace shardwise::server {

// What `read` would give after `writes`, without changing `array`. All must have been checked. If
// all of them address rows, only those rows are copied; otherwise the whole array is.
OpResult ReadAfter(Tensor array, absl::Span<const Operation> writes, const Operation& read);

}  // namespace shardwise::server

#endif  // SHARDWISE_CC_SERVER_STAGED_READ_H_
