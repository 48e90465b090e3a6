// Random distributed tensors, of which each process computes only its own shards.

#ifndef SHARDWISE_CC_DTENSOR_RANDOM_H_
#define SHARDWISE_CC_DTENSOR_RANDOM_H_

#include <memory>

#include "absl/status/statusor.h"
#include "cc/base/shape.h"
#include "cc/dtensor/dtensor.h"
#include "cc/kernels/random/random.h"
#include "cc/layout/layout.h"

namespace shardwise {

// The array that `generator` makes, whatever the layout. With `per_shard_streams`,
// each shard instead draws its local shape from a stream of its own, as in TensorFlow's DTensor;
// the layout must then be neither partial nor split by the replicate rule. Collective if the mesh
// has a group.
absl::StatusOr<std::shared_ptr<DTensor>> RandomDTensor(const RandomGenerator& generator,
                                                       ShapeView shape, const Layout& layout,
                                                       bool per_shard_streams = false);

}  // namespace shardwise

#endif  // SHARDWISE_CC_DTENSOR_RANDOM_H_
