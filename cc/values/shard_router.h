// Turns an operation on a whole array into operations on its shards, and their results into one.

#ifndef SHARDWISE_CC_VALUES_SHARD_ROUTER_H_
#define SHARDWISE_CC_VALUES_SHARD_ROUTER_H_

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "cc/device/operation.h"
#include "cc/device/prepared.h"
#include "cc/layout/layout.h"

namespace shardwise {

// An operation, in local indices, for the component at a mesh position.
struct ShardTask {
  int64_t position = 0;
  Operation operation;
};

// Immutable. It touches no storage, so tasks can run here, on servers or on other ranks.
class ShardRouter {
 public:
  // The rows that fall to the shards which agree on every indexed axis.
  struct Cell {
    int64_t number = 0;
    std::vector<int64_t> entries;      // Their places in the operation's list of rows.
    std::vector<int64_t> coordinates;  // Their local indices, one tuple after another.
  };

  // The tasks of one operation, and what Join needs to know about them.
  struct Route {
    std::vector<ShardTask> tasks;
    std::vector<Shape> offsets;  // For a slice: where each task's part begins in the selection.
    std::vector<Cell> cells;     // For rows: those that are not empty, or for gradients all.
  };

  // `layout` must fit `shape`.
  ShardRouter(const Layout& layout, DType dtype, Shape shape);

  // A write goes to every copy of the shards that it concerns, a read to one, local if possible.
  absl::StatusOr<Route> Split(const PreparedOperation& prepared) const;

  // The result of a read, from those of its tasks.
  absl::StatusOr<Tensor> Join(const PreparedOperation& prepared, const Route& route,
                              absl::Span<const Tensor> results) const;

 private:
  struct Axis {
    std::vector<AxisRanges> by_shard;
    std::vector<AxisRange> in_order;  // Each run once.
  };

  // What the positions with the same shard index on every axis hold.
  struct Shard {
    Shape indices;
    Shape local_shape;
    std::vector<int64_t> positions;  // Reads go to the first.
  };

  // A box of a selection that lies in one shard.
  struct Part {
    absl::InlinedVector<AxisSlice, 6> local;
    Shape offset;
    Shape extents;
  };

  std::vector<Part> PartsOf(const Shard& shard, int first_axis,
                            absl::Span<const AxisSlice> selection) const;
  std::vector<Part> WholePartsOf(const Shard& shard, int first_axis, int64_t count) const;
  absl::StatusOr<Tensor> TakeShard(const Shard& shard, int first_axis, const Tensor& rows) const;
  absl::Status PutShard(const Shard& shard, int first_axis, const Tensor& local,
                        const Tensor& rows) const;

  absl::Span<const Shard> ShardsOf(const Cell& cell, int row_axes) const;
  std::vector<Cell> SortRows(const PreparedOperation& prepared) const;
  Shape RowsShape(int64_t count, int row_axes) const;
  absl::Status SplitWhole(const PreparedOperation& prepared, Route& route) const;
  void SplitSlice(const PreparedOperation& prepared, Route& route) const;
  absl::Status SplitRows(const PreparedOperation& prepared, Route& route) const;
  absl::StatusOr<Tensor> JoinRows(const PreparedOperation& prepared, const Route& route,
                                  absl::Span<const Tensor> results) const;

  const DType dtype_;
  const Shape shape_;
  std::vector<Axis> axes_;
  std::vector<Shard> shards_;  // In row-major order of their indices.
};

}  // namespace shardwise

#endif  // SHARDWISE_CC_VALUES_SHARD_ROUTER_H_
