// Which elements of an array each position of a mesh holds.
//
//   SW_ASSIGN_OR_RETURN(Mesh mesh, Mesh::Create({{"x", 2}, {"y", 4}}));
//   SW_ASSIGN_OR_RETURN(Layout layout, Layout::FromSpecs({"x", "unsharded"}, mesh));
//   SW_ASSIGN_OR_RETURN(std::vector<Box> boxes, layout.Boxes({8, 6}, /*position=*/5));
//   // One box: offset {4, 0}, extents {4, 6}.

#ifndef SHARDWISE_CC_LAYOUT_LAYOUT_H_
#define SHARDWISE_CC_LAYOUT_LAYOUT_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "cc/base/shape.h"
#include "cc/layout/axis.h"
#include "cc/layout/box.h"
#include "cc/layout/mesh/mesh.h"

namespace shardwise {

class AxisSplitter;

inline constexpr char kUnsharded[] = "unsharded";
inline constexpr int64_t kMaxBoxesPerShard = 4096;
inline constexpr int64_t kMaxBoxesPerLayout = int64_t{1} << 24;

// Of the text and wire forms of the layouts that TensorFlow cannot express.
// Version 2 adds SplitRule::kGrouped.
inline constexpr int kExtendedLayoutVersion = 2;
absl::Status CheckExtendedLayoutVersion(int64_t version);  // A newer one is UNIMPLEMENTED.

// Checks an axis that may count from the end, and counts it from the start.
absl::StatusOr<int> ResolveLayoutAxis(int64_t axis, int rank);

// How the terms of a partial value combine. The numbers are part of the ABI and wire form.
enum class PartialOp : int32_t { kNone = 0, kSum = 1, kMin = 2, kMax = 3 };

absl::string_view PartialOpName(PartialOp op);  // Such as "sum"; empty if there is no such op.
absl::StatusOr<PartialOp> ParsePartialOp(absl::string_view name);

// Positions that differ only along `dims` hold terms, and the array's value is `op` over them.
struct Partial {
  PartialOp op = PartialOp::kNone;
  std::vector<std::string> dims;

  // Fails if `dim_op` is not the op of the dimensions so far.
  absl::Status Add(std::string dim, PartialOp dim_op);
};

// Immutable, cheap to copy, and safe to use from any thread. Every error is INVALID_ARGUMENT.
class Layout {
 public:
  // Each spec is a mesh dimension, "unsharded", or one of the placeholders "match" and "any".
  static absl::StatusOr<Layout> FromSpecs(absl::Span<const std::string> specs, Mesh mesh);
  static absl::StatusOr<Layout> Create(std::vector<AxisLayout> axes, Mesh mesh,
                                       Partial partial = {}, bool parted = false);
  static absl::StatusOr<Layout> Replicated(Mesh mesh, int rank);
  // Shards `axis`, which may count from the end, over `dim`.
  static absl::StatusOr<Layout> BatchSharded(Mesh mesh, absl::string_view dim, int rank,
                                             int axis = 0);
  // The whole array, of any rank, on one device: rank() is 0 and there is one position.
  static absl::StatusOr<Layout> SingleDevice(absl::string_view device);
  // An ordinary array, as one end of a ReshardPlan: a single-device layout on no mesh's device.
  // A plan to it reads the last of any replicas.
  static const Layout& Whole();

  // The text form, which is TensorFlow's unless is_extended(). See wire.h for the wire form and
  // notation.h for the short one.
  static absl::StatusOr<Layout> FromString(absl::string_view text);
  std::string ToString() const;

  const Mesh& mesh() const { return mesh_; }
  int64_t num_positions() const { return mesh_.num_positions(); }
  int rank() const { return static_cast<int>(axes().size()); }
  // Normalized: options that can have no effect, such as a rule on an unsharded axis, are dropped.
  const std::vector<AxisLayout>& axes() const;
  const Partial& partial() const;  // Its dimensions are in mesh order.

  bool is_single_device() const { return mesh_.is_single_device(); }
  bool is_parted() const;
  bool is_partial() const { return partial().op != PartialOp::kNone; }
  bool is_placeholder() const;       // Has a "match" or "any" spec, and so holds no data.
  bool is_fully_replicated() const;  // False for single-device and partial layouts.
  bool is_extended() const;          // TensorFlow cannot express it.
  int extended_version() const;      // The oldest version of the extended forms that can.

  absl::StatusOr<Layout> ToParted() const;
  absl::StatusOr<Layout> Delete(absl::Span<const int64_t> axes) const;
  // The same axes on another mesh, such as the same one with a group attached.
  absl::StatusOr<Layout> WithMesh(Mesh mesh) const;

  // These need a valid position and an `axis` that is not negative. An axis at or past rank(), as
  // every axis of a single-device layout is, counts as unsharded.
  absl::Span<const int> mesh_dims(int axis) const;  // Indices into mesh().dims(), major first.
  int64_t num_shards(int axis) const;
  int64_t ShardIndex(int64_t position, int axis) const;
  Shape ShardIndices(int64_t position) const;  // One row of TensorFlow's offset_to_shard().

  // Ranks a tuple of shard indices in row-major order.
  absl::StatusOr<int64_t> ShardNumber(ShapeView shard_indices) const;

  // Positions that differ only along the unused mesh dimensions are replicas. Those with
  // ReplicaIndex() 0 hold all the data between them.
  absl::Span<const int> replica_dims() const;
  int64_t num_replicas() const;
  int64_t ReplicaIndex(int64_t position) const;
  // Likewise for the terms of a partial value. Any other layout has one term.
  absl::Span<const int> partial_dims() const;
  int64_t num_terms() const;
  int64_t TermIndex(int64_t position) const;

  // Whether this layout can hold an array of `shape`. The error says how to make it fit.
  absl::Status CheckShape(ShapeView shape) const;
  // The same, but an extent may be unknown.
  absl::Status CheckPartlyKnownShape(ShapeView shape) const;

  // The shape of the local array at `position`. Without a position, the shape that all have, or
  // an error if they differ. An unknown extent, -1, stays unknown.
  absl::StatusOr<Shape> LocalShape(ShapeView shape,
                                   std::optional<int64_t> position = std::nullopt) const;

  // The inverse of LocalShape. `local_shapes` is one shape that all positions have (-1 stays), or
  // a shape for each position. Fails if no array has such shards, or if several do.
  absl::StatusOr<Shape> GlobalShape(absl::Span<const Shape> local_shapes) const;

  // What `position` holds, in row-major order of offset.
  absl::StatusOr<std::vector<Box>> Boxes(ShapeView shape, int64_t position) const;

  // What shard number `shard` holds of one axis, in rising order. Needs a checked shape.
  AxisRanges Ranges(int axis, int64_t extent, int64_t shard) const;
  // The distinct runs of all shards, in rising order. They tile the axis.
  std::vector<AxisRange> Pieces(int axis, int64_t extent) const;
  // LocalShape for a checked shape and a valid position.
  Shape ShapeAt(ShapeView shape, int64_t position) const;

  // A number that only copies of this layout share, ever: a key for caches.
  uint64_t id() const;

  friend bool operator==(const Layout& a, const Layout& b);
  friend bool operator!=(const Layout& a, const Layout& b) { return !(a == b); }
  uint64_t Hash() const;

 private:
  struct Rep;
  Layout(std::shared_ptr<const Rep> rep, Mesh mesh)
      : rep_(std::move(rep)), mesh_(std::move(mesh)) {}
  const AxisSplitter& splitter(int axis) const;

  std::shared_ptr<const Rep> rep_;
  Mesh mesh_;
};

}  // namespace shardwise

#endif  // SHARDWISE_CC_LAYOUT_LAYOUT_H_
