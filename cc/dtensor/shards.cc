#include "cc/dtensor/shards.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "cc/base/status.h"
#include "cc/base/thread_pool.h"
#include "cc/kernels/copy/copy.h"
#include "cc/kernels/update/reduce.h"

namespace shardwise {
namespace {

Reduction ReductionOf(PartialOp op) {
  if (op == PartialOp::kSum) return Reduction::kSum;
  return op == PartialOp::kMin ? Reduction::kMin : Reduction::kMax;
}

void CopyBox(const char* src, ShapeView src_strides, char* dst, ShapeView dst_strides,
             const Tensor& like) {
  const CopyRegion region = {0, 0, 0, 0, AxesOf(like.shape(), src_strides, dst_strides)};
  CopyPlan(like.element_size(), {&region, 1}).Run({src}, {dst});
}

// The elements of `piece` in C order: its own memory if that will do, else a copy in `scratch`.
char* Dense(const Tensor& piece, char* scratch) {
  if (piece.IsContiguous() && piece.IsAligned()) return piece.data();
  CopyBox(piece.data(), piece.byte_strides(), scratch,
          ContiguousStrides(piece.shape(), piece.element_size()), piece);
  return scratch;
}

}  // namespace

absl::Status CheckLocalCount(const Layout& layout, size_t count) {
  const size_t expected = layout.mesh().local_positions().size();
  if (count == expected) return absl::OkStatus();
  return InvalidArgument("got ", count, " parts, but the mesh has ", expected,
                         layout.mesh().is_fully_local() ? "" : " local",
                         " positions; give one part for each, in mesh order");
}

absl::Status CheckPartial(const Layout& layout, DType dtype) {
  if (!layout.is_partial()) return absl::OkStatus();
  return Annotate(CheckReduction(ReductionOf(layout.partial().op), dtype), "a partial layout");
}

absl::StatusOr<std::vector<Tensor>> AllocateShards(const Layout& layout, const TensorSpec& spec) {
  std::vector<Tensor> shards;
  shards.reserve(layout.mesh().local_positions().size());
  for (const int64_t position : layout.mesh().local_positions()) {
    SW_ASSIGN_OR_RETURN(const Shape shape, layout.LocalShape(spec.shape, position));
    SW_ASSIGN_OR_RETURN(shards.emplace_back(), Tensor::Allocate(spec.dtype, shape));
  }
  return shards;
}

CopyOptions OptionsForWriting(absl::Span<const Tensor> shards) {
  int64_t bytes = 0;
  for (const Tensor& shard : shards) bytes += shard.num_bytes();
  return {CopyOptions().Streams(bytes) ? CopyOptions::Stores::kStreaming
                                       : CopyOptions::Stores::kCached};
}

void FillWithZero(const Tensor& shard) {
  char zero[16] = {};
  const int64_t size = shard.element_size();
  if (!IsInteger(shard.dtype())) zero[size - 1] = '\x80';
  if (IsComplex(shard.dtype())) zero[size / 2 - 1] = '\x80';
  CopyBox(zero, Shape(shard.shape().size(), 0), shard.data(), shard.byte_strides(), shard);
}

void Accumulate(PartialOp op, const Tensor& term, const Tensor& into) {
  constexpr int64_t kPieceBytes = int64_t{16} << 10;
  const BoxPieces pieces(into.shape(), kPieceBytes / into.element_size());
  ParallelFor(pieces.size(), 32, [&](int64_t begin, int64_t end) {
    alignas(64) char scratch[2][kPieceBytes];
    for (int64_t i = begin; i < end; ++i) {
      const Tensor target = pieces.Of(into, i);
      char* const sum = Dense(target, scratch[0]);
      ReduceBuffers(ReductionOf(op), into.dtype(), {sum, Dense(pieces.Of(term, i), scratch[1])},
                    target.num_elements(), sum);
      if (sum == target.data()) continue;
      CopyBox(sum, ContiguousStrides(target.shape(), target.element_size()), target.data(),
              target.byte_strides(), target);
    }
  });
}

int64_t LastReplica(const Layout& layout, int64_t position) {
  const Mesh& mesh = layout.mesh();
  int64_t last = position;
  for (const int dim : layout.replica_dims()) {
    const auto i = static_cast<size_t>(dim);
    last += (mesh.dims()[i].size - 1 - mesh.Coordinate(position, dim)) * mesh.strides()[i];
  }
  return last;
}

BoxPieces::BoxPieces(ShapeView extents, int64_t max_elements) : step_(extents.size()) {
  for (size_t axis = extents.size(); axis-- > 0;) {
    step_[axis] = std::max<int64_t>(std::min(extents[axis], max_elements), 1);
    max_elements /= std::max<int64_t>(extents[axis], 1);
    size_ *= (extents[axis] + step_[axis] - 1) / step_[axis];
  }
}

Tensor BoxPieces::Of(const Tensor& box, int64_t index) const {
  Shape offset(step_.size());
  Shape extents(step_.size());
  for (size_t axis = step_.size(); axis-- > 0;) {
    const int64_t extent = box.shape()[axis];
    const int64_t count = (extent + step_[axis] - 1) / step_[axis];
    offset[axis] = index % count * step_[axis];
    extents[axis] = std::min(step_[axis], extent - offset[axis]);
    index /= count;
  }
  return box.Slice(offset, extents);
}

}  // namespace shardwise
