// How the two halves of Client call the plug-in.

#ifndef SHARDWISE_CC_DEVICE_PJRT_CALL_H_
#define SHARDWISE_CC_DEVICE_PJRT_CALL_H_

#include "cc/base/status.h"
#include "cc/device/pjrt/client.h"
#include "pjrt_c_api.h"

// Declares a zeroed PJRT struct with the size that the header prescribes, which is not its sizeof.
#define SW_PJRT_STRUCT(Type, name) \
  Type name{};                     \
  (name).struct_size = Type##_STRUCT_SIZE

namespace shardwise::pjrt {

template <typename Args>
absl::Status Client::Call(PJRT_Error* (*function)(Args*), Args& args) const {
  if (fork_watch_.forked()) {
    return FailedPrecondition("PJRT devices cannot be used after a fork; start a new process");
  }
  return TakeError(function(&args));
}

}  // namespace shardwise::pjrt

#endif  // SHARDWISE_CC_DEVICE_PJRT_CALL_H_
