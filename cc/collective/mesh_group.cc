#include "cc/collective/mesh_group.h"

#include <numeric>
#include <vector>

#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "cc/base/status.h"

namespace shardwise {
namespace {

// What a mesh on a group carries.
struct Holders final : Object {
  const char* type_name() const override { return "mesh_holders"; }

  std::shared_ptr<Group> group;
  std::vector<int> ranks;
  int64_t positions_per_rank = 1;
};

const Holders* HoldersOf(const Mesh& mesh) {
  return dynamic_cast<const Holders*>(mesh.group().get());
}

absl::Status CheckRanks(absl::Span<const int> ranks, int group_size, int64_t mesh_size) {
  std::vector<bool> seen(group_size);
  for (const int rank : ranks) {
    if (rank < 0 || rank >= group_size) {
      return InvalidArgument("a group of ", group_size, " has no rank ", rank);
    }
    if (seen[rank]) return InvalidArgument("rank ", rank, " is listed twice");
    seen[rank] = true;
  }
  if (mesh_size % static_cast<int64_t>(ranks.size()) != 0) {
    return InvalidArgument("a mesh of ", mesh_size, " positions cannot be shared equally by ",
                           ranks.size(), " ranks; resize the mesh, or list the ranks to use");
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Mesh> MeshOnGroup(const Mesh& mesh, std::shared_ptr<Group> group,
                                 absl::Span<const int> ranks) {
  if (group == nullptr) return InvalidArgument("the group is null");
  if (mesh.is_single_device() || mesh.device_type() != "CPU") {
    return InvalidArgument("only a mesh of host devices can span a group, not ", mesh.ToString());
  }
  const auto holders = std::make_shared<Holders>();
  holders->ranks.assign(ranks.begin(), ranks.end());
  if (ranks.empty()) {
    holders->ranks.resize(group->size());
    std::iota(holders->ranks.begin(), holders->ranks.end(), 0);
  }
  SW_RETURN_IF_ERROR(CheckRanks(holders->ranks, group->size(), mesh.size()));
  const int64_t per_rank = mesh.size() / static_cast<int64_t>(holders->ranks.size());

  MeshOptions options;
  options.name = mesh.name();
  options.dims = mesh.dims();
  for (int64_t position = 0; position < mesh.size(); ++position) {
    const int rank = holders->ranks[position / per_rank];
    options.global_devices.push_back(
        absl::StrCat("/job:localhost/replica:0/task:", rank, "/device:CPU:", position % per_rank));
    if (rank == group->rank()) {
      options.local_ids.push_back(position);
      options.local_devices.push_back(options.global_devices.back());
    }
  }
  holders->group = std::move(group);
  holders->positions_per_rank = per_rank;
  SW_ASSIGN_OR_RETURN(const Mesh placed, Mesh::FromOptions(std::move(options)));
  return placed.WithGroup(holders);
}

std::shared_ptr<Group> GroupOf(const Mesh& mesh) {
  const Holders* holders = HoldersOf(mesh);
  return holders == nullptr ? nullptr : holders->group;
}

int RankOfPosition(const Mesh& mesh, int64_t position) {
  const Holders* holders = HoldersOf(mesh);
  return holders == nullptr ? 0 : holders->ranks[position / holders->positions_per_rank];
}

std::string DescribeForRanks(const Mesh& mesh) {
  const Holders* holders = HoldersOf(mesh);
  if (holders == nullptr) return mesh.ToString();
  const std::string dims = absl::StrJoin(mesh.dims(), ",", [](std::string* out, const MeshDim& d) {
    absl::StrAppend(out, d.name, "=", d.size);
  });
  return absl::StrCat(mesh.name(), mesh.name().empty() ? "" : "|", dims, " on ranks ",
                      absl::StrJoin(holders->ranks, ","));
}

std::string DescribeForRanks(const Layout& layout) {
  const Mesh& mesh = layout.mesh();
  if (HoldersOf(mesh) == nullptr) return layout.ToString();
  return absl::StrReplaceAll(layout.ToString(), {{mesh.ToString(), DescribeForRanks(mesh)}});
}

}  // namespace shardwise
