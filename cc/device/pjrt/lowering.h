// Turns a checked operation into a program and its operands.

#ifndef SHARDWISE_CC_DEVICE_PJRT_LOWERING_H_
#define SHARDWISE_CC_DEVICE_PJRT_LOWERING_H_

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "cc/base/tensor.h"
#include "cc/device/prepared.h"

namespace shardwise::pjrt {

struct Lowered {
  // Takes the array and then the operands. Without one, a write's operand is the new array, a read
  // downloads the array itself, and anything else has nothing to do on the device.
  std::string program;
  std::vector<Tensor> operands;

  // For a read: the shape to download, and how to make the result of that.
  std::optional<Shape> download;
  std::function<absl::StatusOr<Tensor>(const Tensor&)> finish;
};

absl::StatusOr<Lowered> Lower(const TensorSpec& array, const PreparedOperation& prepared);

}  // namespace shardwise::pjrt

#endif  // SHARDWISE_CC_DEVICE_PJRT_LOWERING_H_
