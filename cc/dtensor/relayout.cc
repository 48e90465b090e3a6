#include "cc/dtensor/relayout.h"

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "cc/base/status.h"
#include "cc/collective/mesh_group.h"
#include "cc/device/backend.h"
#include "cc/dtensor/agree.h"
#include "cc/dtensor/group_reshard.h"
#include "cc/dtensor/local_reshard.h"
#include "cc/layout/plan/plan.h"

namespace shardwise {
namespace {

std::string Describe(const DTensor& tensor) {
  return absl::StrCat("relayout of ", tensor.is_sparse() ? "sparse " : "", tensor.spec().ToString(),
                      " from ", DescribeForRanks(tensor.layout()));
}

// The local shards of `tensor` under `layout`, in host memory.
absl::StatusOr<std::vector<Tensor>> Reshard(const Scope& scope, const DTensor& tensor,
                                            const Layout& layout, int64_t staging_bytes) {
  const std::shared_ptr<Group> group = GroupOf(tensor.layout().mesh());
  const std::shared_ptr<Group> target_group = GroupOf(layout.mesh());
  absl::StatusOr<std::vector<Tensor>> shards = tensor.Components(scope);
  if (staging_bytes <= 0) shards = InvalidArgument("staging_bytes must be positive");
  if (group == nullptr) {
    SW_RETURN_IF_ERROR(shards.status());
    return ReshardLocally(tensor.spec(), tensor.layout(), *shards, layout);
  }
  if (target_group != nullptr && target_group != group) {
    shards =
        InvalidArgument("the two meshes are on different groups; make both on one, with ranks");
  }
  const std::string operation = absl::StrCat(Describe(tensor), " to ", DescribeForRanks(layout),
                                             " staging ", staging_bytes, " bytes");
  return ReshardOnGroup(*group, operation, tensor.spec(), tensor.layout(), shards, layout,
                        staging_bytes);
}

// Between accelerators, boxes need not pass through the host. Returns null if the move is not of
// that kind, or their back end has no such route.
absl::StatusOr<std::shared_ptr<DTensor>> MoveOnDevices(const DTensor& tensor,
                                                       const Layout& layout) {
  const std::shared_ptr<DTensor> none;
  for (const Layout* const side : {&tensor.layout(), &layout}) {
    const Mesh& mesh = side->mesh();
    if (mesh.device_type() == "CPU" || !mesh.is_fully_local() || mesh.group() != nullptr ||
        side->is_partial() || tensor.is_sparse()) {
      return none;
    }
  }
  SW_ASSIGN_OR_RETURN(const ReshardPlan plan,
                      ReshardPlan::Create(tensor.shape(), tensor.layout(), layout));
  std::vector<Assembly> assemblies;
  for (const int64_t target : layout.mesh().local_positions()) {
    Assembly& assembly = assemblies.emplace_back();
    assembly.device = layout.mesh().device(target);
    assembly.spec = {tensor.dtype(), plan.TargetShape(target)};
    SW_RETURN_IF_ERROR(plan.ForEachIncoming(target, [&](const Transfer& t) {
      assembly.pieces.push_back({tensor.storages()[static_cast<size_t>(t.source)].get(),
                                 t.source_offset, t.target_offset, t.extents});
      return absl::OkStatus();
    }));
  }
  SW_ASSIGN_OR_RETURN(Backend* const backend, FindBackend(layout.mesh().device(0)));
  SW_ASSIGN_OR_RETURN(DTensor::Storages storages, backend->Assemble(assemblies));
  if (storages.empty()) return none;
  return DTensor::FromStorages(layout, tensor.spec(), std::move(storages));
}

absl::StatusOr<std::shared_ptr<DTensor>> FromShardsLike(
    const DTensor& tensor, const Layout& layout, absl::StatusOr<std::vector<Tensor>> shards) {
  SW_RETURN_IF_ERROR(shards.status());
  if (tensor.is_sparse()) return DTensor::SparseFromShards(layout, tensor.spec(), *shards);
  return DTensor::FromValidShards(layout, tensor.spec(), *std::move(shards));
}

}  // namespace

absl::StatusOr<std::shared_ptr<DTensor>> Relayout(const Scope& scope, const DTensor& tensor,
                                                  const Layout& layout, int64_t staging_bytes) {
  SW_ASSIGN_OR_RETURN(std::shared_ptr<DTensor> moved, MoveOnDevices(tensor, layout));
  if (moved != nullptr) return moved;
  absl::StatusOr<std::vector<Tensor>> shards = Reshard(scope, tensor, layout, staging_bytes);
  const std::shared_ptr<Group> group = GroupOf(tensor.layout().mesh());
  if (group == nullptr) {
    return AgreeOn(FromShardsLike(tensor, layout, std::move(shards)), layout,
                   [&] { return Describe(tensor); });
  }
  SW_RETURN_IF_ERROR(shards.status());  // Every rank has this error already.
  auto result = FromShardsLike(tensor, layout, std::move(shards));
  SW_RETURN_IF_ERROR(group->Agree("the end of a relayout", result.status()));
  return result;
}

absl::StatusOr<Tensor> ToArray(const Scope& scope, const DTensor& tensor) {
  SW_ASSIGN_OR_RETURN(std::vector<Tensor> whole,
                      Reshard(scope, tensor, Layout::Whole(), kDefaultStagingBytes));
  return std::move(whole[0]);
}

}  // namespace shardwise
