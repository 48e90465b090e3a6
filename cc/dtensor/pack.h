// Between whole arrays, lists of shards, and distributed tensors. Inputs may have any strides.
// The whole array's `shape` is needed only where its shards do not determine it.
//
// On a mesh with a group, PackArray and Pack are collective: every rank calls them, and they fail
// on all ranks or on none. Unpack and Join never communicate.

#ifndef SHARDWISE_CC_DTENSOR_PACK_H_
#define SHARDWISE_CC_DTENSOR_PACK_H_

#include <memory>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "cc/base/shape.h"
#include "cc/base/tensor.h"
#include "cc/dtensor/dtensor.h"
#include "cc/layout/layout.h"

namespace shardwise {

// Copies of the shards of `array`, one for every position of the mesh, local or not.
absl::StatusOr<std::vector<Tensor>> Unpack(const Tensor& array, const Layout& layout);

// The inverse, in new memory. Among replicas that differ, the last wins. INVALID_ARGUMENT unless
// there is a shard for every position, and they have one dtype and shapes that fit the layout.
absl::StatusOr<Tensor> Join(absl::Span<const Tensor> shards, const Layout& layout,
                            const std::optional<Shape>& shape = std::nullopt);

// Copies the local shards of `array` to their devices.
absl::StatusOr<std::shared_ptr<DTensor>> PackArray(const Tensor& array, const Layout& layout,
                                                   bool make_sparse = false);

// Makes a tensor of `shards`, one for each local position. Host devices share their memory.
absl::StatusOr<std::shared_ptr<DTensor>> Pack(std::vector<Tensor> shards, const Layout& layout,
                                              const std::optional<Shape>& shape = std::nullopt);

}  // namespace shardwise

#endif  // SHARDWISE_CC_DTENSOR_PACK_H_
