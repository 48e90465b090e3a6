#ifndef SHARDWISE_CC_COLLECTIVE_MESH_GROUP_H_
#define SHARDWISE_CC_COLLECTIVE_MESH_GROUP_H_

#include <cstdint>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "cc/collective/group.h"
#include "cc/layout/layout.h"
#include "cc/layout/mesh/mesh.h"

namespace shardwise {

// Returns a mesh with the name and dimensions of `mesh` that spans `ranks` of `group` (all of
// them, if empty). Each of those ranks holds an equal run of consecutive positions, in the order
// listed, on devices /job:localhost/replica:0/task:<rank>/device:CPU:<0, 1, ...>; other ranks hold
// none. Communicates nothing. INVALID_ARGUMENT for a repeated or unknown rank, or if the number of
// ranks does not divide the mesh's size.
absl::StatusOr<Mesh> MeshOnGroup(const Mesh& mesh, std::shared_ptr<Group> group,
                                 absl::Span<const int> ranks = {});

// The group that `mesh` is on, or null. Two meshes are on the same group if the pointers are equal.
std::shared_ptr<Group> GroupOf(const Mesh& mesh);

// The rank that holds `position`, in [0, mesh.size()). 0 for a mesh without a group.
int RankOfPosition(const Mesh& mesh, int64_t position);

// Text for Group::Agree: equal on all ranks exactly when they mean the same mesh or layout.
std::string DescribeForRanks(const Mesh& mesh);
std::string DescribeForRanks(const Layout& layout);

}  // namespace shardwise

#endif  // SHARDWISE_CC_COLLECTIVE_MESH_GROUP_H_
