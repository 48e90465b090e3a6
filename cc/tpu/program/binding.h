// What each replica of a program gets for one argument.

#ifndef SHARDWISE_CC_TPU_PROGRAM_BINDING_H_
#define SHARDWISE_CC_TPU_PROGRAM_BINDING_H_

#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "cc/base/value.h"
#include "cc/context/scope.h"
#include "cc/device/pjrt/device_storage.h"
#include "cc/layout/mesh/mesh.h"

namespace shardwise {

// A storage on each position's device.
using Binding = std::vector<std::shared_ptr<pjrt::DeviceStorage>>;

// Every device of `mesh` must be a PJRT device of this process. What is not yet on a replica's
// device is copied there, unless it is `updated`: then it must be a variable that is.
absl::StatusOr<Binding> Bind(const Scope& scope, const Mesh& mesh, const Value& leaf,
                             const TensorSpec& wanted, bool updated);

}  // namespace shardwise

#endif  // SHARDWISE_CC_TPU_PROGRAM_BINDING_H_
