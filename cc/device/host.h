// Operations on arrays in host memory.

#ifndef SHARDWISE_CC_DEVICE_HOST_H_
#define SHARDWISE_CC_DEVICE_HOST_H_

#include <memory>

#include "absl/status/statusor.h"
#include "cc/base/tensor.h"
#include "cc/device/backend.h"
#include "cc/device/operation.h"
#include "cc/device/prepared.h"
#include "cc/optim/state.h"

namespace shardwise {

// Runs an operation that has passed CheckOperation on `array`, which must be contiguous, and
// writable for a write. Takes no lock. Fails only for want of memory, and then changes nothing.
OpResult ApplyOperation(Tensor& array, const Operation& operation);

// The same, for an operation that was prepared for such an array.
OpResult ApplyPrepared(const Tensor& array, const PreparedOperation& prepared);

// Takes one step of the optimizer, for an operation that IsGradient. Allocates nothing.
void ApplyGradient(const Tensor& array, OptimizerState& state,
                   const PreparedOperation& prepared) noexcept;

// Finishes a pooled lookup, given its rows one after another in a contiguous tensor. Each bag is
// summed in order from zero; 16-bit floats are summed as float32 and rounded at the end.
absl::StatusOr<Tensor> PoolGatheredRows(const Tensor& rows, const PreparedOperation& prepared);

// The back end of "CPU" devices.
std::shared_ptr<Backend> NewHostBackend();

}  // namespace shardwise

#endif  // SHARDWISE_CC_DEVICE_HOST_H_
