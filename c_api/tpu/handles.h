#ifndef SHARDWISE_C_API_TPU_HANDLES_H_
#define SHARDWISE_C_API_TPU_HANDLES_H_

#include <memory>

#include "c_api/core/support.h"
#include "cc/collective/group.h"
#include "cc/context/frame.h"
#include "cc/tpu/replicate.h"
#include "shardwise/group.h"
#include "shardwise/tpu.h"

namespace shardwise::c_api {

SW_DEFINE_HANDLE(sw_group, std::shared_ptr<Group>);
SW_DEFINE_HANDLE(sw_frame, std::shared_ptr<Frame>);
SW_DEFINE_HANDLE(sw_replica, std::shared_ptr<Replica>);
SW_DEFINE_HANDLE(sw_replicas, std::unique_ptr<Replicas>);

// Give, for a result that may be absent: a null object becomes a NULL handle.
template <typename Handle>
absl::Status GiveOrNull(Wrapped<Handle> object, Handle** out) {
  *out = nullptr;
  return object == nullptr ? absl::OkStatus() : Give(std::move(object), out);
}

}  // namespace shardwise::c_api

#endif  // SHARDWISE_C_API_TPU_HANDLES_H_
