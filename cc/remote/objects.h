// How functions, datasets, variables, tables, strings and lists are described to another process.

#ifndef SHARDWISE_CC_REMOTE_OBJECTS_H_
#define SHARDWISE_CC_REMOTE_OBJECTS_H_

#include "absl/status/statusor.h"
#include "cc/base/value.h"
#include "cc/remote/codec.h"

namespace shardwise::remote {

absl::StatusOr<Reference> DescribeObject(const Value& object, Describe first);
absl::StatusOr<Value> ReviveObject(const Reference& reference, Revive otherwise);

}  // namespace shardwise::remote

#endif  // SHARDWISE_CC_REMOTE_OBJECTS_H_
