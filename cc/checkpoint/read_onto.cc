#include "cc/checkpoint/read_onto.h"

#include <utility>
#include <vector>

#include "cc/base/status.h"
#include "cc/checkpoint/checkpoint.h"
#include "cc/checkpoint/leaves.h"
#include "cc/collective/mesh_group.h"
#include "cc/kernels/copy/copy.h"

namespace shardwise {

absl::StatusOr<Tensor> ViewOf(DType dtype, const Region& region, absl::string_view data) {
  return Tensor::Wrap(dtype, region.extents, {}, data.data(), nullptr, /*read_only=*/true);
}

absl::StatusOr<std::shared_ptr<DTensor>> ReadOnto(const NamedArray& array, const Layout& layout,
                                                  bool sparse, Progress& progress) {
  SW_RETURN_IF_ERROR(CheckNotPartial(layout));
  SW_RETURN_IF_ERROR(DTensor::Check(layout, array.spec));
  std::vector<Tensor> shards;
  for (const int64_t position : layout.mesh().local_positions()) {
    SW_ASSIGN_OR_RETURN(const Shape local, layout.LocalShape(array.spec.shape, position));
    SW_ASSIGN_OR_RETURN(shards.emplace_back(), Tensor::Allocate(array.spec.dtype, local));
  }
  SW_ASSIGN_OR_RETURN(const SourcePtr source, array.Join());
  const auto fill = [&](int64_t position, const Region& local, absl::string_view data) {
    SW_ASSIGN_OR_RETURN(const Tensor part, ViewOf(array.spec.dtype, local, data));
    const Tensor& shard = shards[layout.mesh().LocalIndex(position).value_or(0)];
    return Copy(part, shard.Slice(local.offset, local.extents));
  };
  SW_RETURN_IF_ERROR(ScatterShards(*source, layout, kRestoreChunkBytes, progress, fill));
  return sparse ? DTensor::SparseFromShards(layout, array.spec, shards)
                : DTensor::FromShards(layout, array.spec, std::move(shards));
}

absl::StatusOr<std::shared_ptr<DTensor>> ReadDTensor(const Checkpoint& checkpoint,
                                                     absl::string_view name, const Layout& layout,
                                                     const ProgressCallback& progress) {
  const auto read = [&]() -> absl::StatusOr<std::shared_ptr<DTensor>> {
    SW_ASSIGN_OR_RETURN(const NamedArray* array, checkpoint.Get(name));
    Progress meter(progress, BytesToScatter(array->spec, layout).value_or(0));
    return ReadOnto(*array, layout, /*sparse=*/false, meter);
  };
  absl::StatusOr<std::shared_ptr<DTensor>> tensor = read();
  if (const std::shared_ptr<Group> group = GroupOf(layout.mesh())) {
    SW_RETURN_IF_ERROR(
        group->Agree(absl::StrCat("read ", QuoteName(name), " of ", checkpoint.identity, " onto ",
                                  DescribeForRanks(layout)),
                     tensor.status()));
  }
  return tensor;
}

}  // namespace shardwise
