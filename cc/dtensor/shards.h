// Small steps on shards in host memory that the package's operations share.

#ifndef SHARDWISE_CC_DTENSOR_SHARDS_H_
#define SHARDWISE_CC_DTENSOR_SHARDS_H_

#include <cstddef>
#include <cstdint>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "cc/base/shape.h"
#include "cc/base/tensor.h"
#include "cc/kernels/copy/copy_plan.h"
#include "cc/layout/layout.h"

namespace shardwise {

// INVALID_ARGUMENT unless `count` is the number of the layout's local positions.
absl::Status CheckLocalCount(const Layout& layout, size_t count);

// INVALID_ARGUMENT if the layout is partial and `dtype` lacks its operation.
absl::Status CheckPartial(const Layout& layout, DType dtype);

// Uninitialized shards for the layout's local positions.
absl::StatusOr<std::vector<Tensor>> AllocateShards(const Layout& layout, const TensorSpec& spec);

// How to write `shards` piece by piece: by streaming, if together they are too large to be cached.
CopyOptions OptionsForWriting(absl::Span<const Tensor> shards);

// Fills a spare term of a partial sum with the value that adds nothing: 0, or -0.0.
void FillWithZero(const Tensor& shard);

// Sets `into` to `into op term`, element by element. `op` has passed CheckPartial.
void Accumulate(PartialOp op, const Tensor& term, const Tensor& into);

// The highest position that is a replica of `position`, which may be that position itself.
int64_t LastReplica(const Layout& layout, int64_t position);

// Cuts a box into pieces of at most `max_elements`, each of which is consecutive in C order.
class BoxPieces {
 public:
  BoxPieces(ShapeView extents, int64_t max_elements);

  int64_t size() const { return size_; }
  // Piece number `index` of `box`, which has the extents given above.
  Tensor Of(const Tensor& box, int64_t index) const;

 private:
  Shape step_;
  int64_t size_ = 1;
};

}  // namespace shardwise

#endif  // SHARDWISE_CC_DTENSOR_SHARDS_H_
