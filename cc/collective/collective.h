// What a replica asks of its peers.

#ifndef SHARDWISE_CC_COLLECTIVE_COLLECTIVE_H_
#define SHARDWISE_CC_COLLECTIVE_COLLECTIVE_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "cc/base/tensor.h"
#include "cc/kernels/update/reduce.h"
#include "cc/layout/mesh/mesh.h"

namespace shardwise {

// The numbers are those of the C ABI.
enum class CollectiveKind : int32_t {
  kAllReduce = 1,      // Each member gets the reduction of all inputs.
  kAllGather = 2,      // Each gets all inputs, joined along `concat_axis`. A scalar counts as [1].
  kReduceScatter = 3,  // Member j gets the j-th equal part, along `split_axis`, of the reduction.
  kAllToAll = 4,       // Member j gets the j-th part of every input, joined along `concat_axis`.
  kBroadcast = 5,      // Each gets the input of member `root`. The others' inputs are ignored.
  kBarrier = 6,        // No input and no result.
};

// The members of a collective are the replicas that differ only along `dims`, numbered in row-major
// order of `dims` as listed. Reductions fold from member 0 upward, whatever the timing. All members
// must ask for the same thing, with inputs of one type and shape; only their extents along
// `concat_axis` may differ. Fields that a kind does not mention are ignored.
struct Collective {
  CollectiveKind kind = CollectiveKind::kBarrier;
  std::vector<std::string> dims = {};  // Empty means the whole mesh.
  Reduction reduction = Reduction::kSum;
  int64_t split_axis = 0;  // Axes may count from the end.
  int64_t concat_axis = 0;
  int64_t root = 0;
};

// One replica's checked request, in a normal form: unused fields are zero.
struct Call {
  // INVALID_ARGUMENT if `collective` does not suit the mesh or the input.
  static absl::StatusOr<Call> Create(const Mesh& mesh, int64_t position,
                                     const Collective& collective, Tensor input);

  bool reduces() const;
  bool splits() const;
  bool concatenates() const;

  // Whether two members may make these calls in one collective.
  bool Matches(const Call& other) const;

  // For messages: "all_reduce(sum) of float32[4] over x".
  std::string ToString(const Mesh& mesh) const;

  CollectiveKind kind = CollectiveKind::kBarrier;
  Shape dims;  // Indices into the mesh's.
  Reduction reduction = Reduction::kSum;
  int64_t split_axis = 0;
  int64_t concat_axis = 0;
  int64_t root = 0;
  TensorSpec spec;
  Tensor input;  // Has no value if the replica is in another process, or contributes nothing.
};

// A collective at which every member has arrived.
struct Meeting {
  std::vector<int64_t> members;  // Mesh positions, in member order.
  std::vector<Call> calls;       // Likewise.
};

// The positions of the replicas that differ from `position` only along `dims`, in member order.
std::vector<int64_t> MembersOf(const Mesh& mesh, ShapeView dims, int64_t position);

// For messages: "replica 5 (x=1, y=1)", with its rank if the mesh is on a group.
std::string DescribeReplica(const Mesh& mesh, int64_t position);

}  // namespace shardwise

#endif  // SHARDWISE_CC_COLLECTIVE_COLLECTIVE_H_
