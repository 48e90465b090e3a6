// How functions are called, the same on a coordinator and on its workers.

#ifndef SHARDWISE_CC_REMOTE_ARGUMENTS_H_
#define SHARDWISE_CC_REMOTE_ARGUMENTS_H_

#include "cc/base/value.h"

namespace shardwise::remote {

// `args` with one more positional argument at the front.
Value Prepend(Value first, const Value& args);

}  // namespace shardwise::remote

#endif  // SHARDWISE_CC_REMOTE_ARGUMENTS_H_
