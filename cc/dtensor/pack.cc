#include "cc/dtensor/pack.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "cc/base/status.h"
#include "cc/collective/mesh_group.h"
#include "cc/dtensor/agree.h"
#include "cc/dtensor/local_reshard.h"
#include "cc/dtensor/shards.h"

namespace shardwise {
namespace {

// The same division of an array, with every position in this process.
absl::StatusOr<Layout> AllLocal(const Layout& layout) {
  if (layout.mesh().is_fully_local()) return layout;
  SW_ASSIGN_OR_RETURN(Mesh mesh, Mesh::Create(layout.mesh().dims()));
  return layout.WithMesh(std::move(mesh));
}

std::vector<TensorSpec> SpecsOf(absl::Span<const Tensor> shards) {
  std::vector<TensorSpec> specs;
  specs.reserve(shards.size());
  for (const Tensor& shard : shards) specs.push_back(shard.spec());
  return specs;
}

// The array that has these shards, which are those of all positions or of some.
absl::StatusOr<TensorSpec> WholeSpec(absl::Span<const TensorSpec> parts, const Layout& layout,
                                     const std::optional<Shape>& shape) {
  if (parts.empty()) return InvalidArgument("there is no part to take the dtype from");
  std::vector<Shape> shapes;
  for (const TensorSpec& part : parts) {
    if (part.dtype != parts[0].dtype) {
      return InvalidArgument("all parts must have one dtype, but part 0 is ",
                             DTypeName(parts[0].dtype), " and part ", shapes.size(), " is ",
                             DTypeName(part.dtype));
    }
    shapes.push_back(part.shape);
  }
  if (shape.has_value()) return TensorSpec{parts[0].dtype, *shape};
  if (static_cast<int64_t>(shapes.size()) != layout.num_positions()) {
    const bool even = std::all_of(layout.axes().begin(), layout.axes().end(), [](const auto& axis) {
      return axis.split == SplitRule::kEven && axis.sizes.empty();
    });
    if (!even) {
      return InvalidArgument(
          "the local parts of an uneven layout do not determine the whole "
          "array's shape; give the shape");
    }
    shapes.resize(1);
  }
  SW_ASSIGN_OR_RETURN(Shape whole, layout.GlobalShape(shapes));
  return TensorSpec{parts[0].dtype, std::move(whole)};
}

// The specs of all positions' shards, in mesh order. Collective.
absl::StatusOr<std::vector<TensorSpec>> GatherSpecs(Group& group, absl::Span<const Tensor> shards,
                                                    const Layout& layout) {
  const absl::Status counted = CheckLocalCount(layout, shards.size());
  std::vector<int64_t> words;  // For each shard: position, dtype, rank, extents.
  for (size_t i = 0; counted.ok() && i < shards.size(); ++i) {
    words.insert(words.end(), {layout.mesh().local_positions()[i],
                               static_cast<int64_t>(shards[i].dtype()), shards[i].rank()});
    words.insert(words.end(), shards[i].shape().begin(), shards[i].shape().end());
  }
  SW_ASSIGN_OR_RETURN(
      const std::vector<std::string> messages,
      group.AllGather(absl::StrCat("pack to ", DescribeForRanks(layout)),
                      {reinterpret_cast<const char*>(words.data()), words.size() * sizeof(int64_t)},
                      counted));
  std::vector<TensorSpec> specs(static_cast<size_t>(layout.num_positions()));
  for (const std::string& message : messages) {
    if (message.empty()) continue;
    words.resize(message.size() / sizeof(int64_t));
    std::memcpy(words.data(), message.data(), message.size());
    for (auto at = words.begin(); at != words.end(); at += 3 + at[2]) {
      specs[static_cast<size_t>(at[0])] = {static_cast<DType>(at[1]),
                                           Shape(at + 3, at + 3 + at[2])};
    }
  }
  return specs;
}

absl::StatusOr<std::shared_ptr<DTensor>> PackLocalShards(const Tensor& array, const Layout& layout,
                                                         bool make_sparse) {
  TensorSpec spec = array.spec();
  SW_ASSIGN_OR_RETURN(std::vector<Tensor> shards,
                      ReshardLocally(spec, Layout::Whole(), {&array, 1}, layout));
  if (make_sparse) return DTensor::SparseFromShards(layout, std::move(spec), shards);
  return DTensor::FromValidShards(layout, std::move(spec), std::move(shards));
}

absl::StatusOr<std::shared_ptr<DTensor>> PackParts(std::vector<Tensor> shards,
                                                   absl::Span<const TensorSpec> parts,
                                                   const Layout& layout,
                                                   const std::optional<Shape>& shape) {
  SW_RETURN_IF_ERROR(CheckLocalCount(layout, shards.size()));
  SW_ASSIGN_OR_RETURN(TensorSpec spec, WholeSpec(parts, layout, shape));
  return DTensor::FromShards(layout, std::move(spec), std::move(shards));
}

}  // namespace

absl::StatusOr<std::vector<Tensor>> Unpack(const Tensor& array, const Layout& layout) {
  SW_ASSIGN_OR_RETURN(const Layout local, AllLocal(layout));
  return ReshardLocally(array.spec(), Layout::Whole(), {&array, 1}, local);
}

absl::StatusOr<Tensor> Join(absl::Span<const Tensor> shards, const Layout& layout,
                            const std::optional<Shape>& shape) {
  SW_ASSIGN_OR_RETURN(const Layout local, AllLocal(layout));
  SW_RETURN_IF_ERROR(CheckLocalCount(local, shards.size()));
  SW_ASSIGN_OR_RETURN(const TensorSpec spec, WholeSpec(SpecsOf(shards), local, shape));
  SW_RETURN_IF_ERROR(DTensor::CheckShards(local, spec, shards));
  SW_ASSIGN_OR_RETURN(std::vector<Tensor> whole,
                      ReshardLocally(spec, local, shards, Layout::Whole()));
  return std::move(whole[0]);
}

absl::StatusOr<std::shared_ptr<DTensor>> PackArray(const Tensor& array, const Layout& layout,
                                                   bool make_sparse) {
  return AgreeOn(PackLocalShards(array, layout, make_sparse), layout, [&] {
    return absl::StrCat(make_sparse ? "sparse " : "", "pack of ", array.spec().ToString());
  });
}

absl::StatusOr<std::shared_ptr<DTensor>> Pack(std::vector<Tensor> shards, const Layout& layout,
                                              const std::optional<Shape>& shape) {
  std::vector<TensorSpec> parts = SpecsOf(shards);
  if (const std::shared_ptr<Group> group = GroupOf(layout.mesh())) {
    SW_ASSIGN_OR_RETURN(parts, GatherSpecs(*group, shards, layout));
  }
  const auto result = PackParts(std::move(shards), parts, layout, shape);
  return AgreeOn(result, layout, [&] {
    return result.ok() ? absl::StrCat("pack of ", (*result)->spec().ToString()) : "pack";
  });
}

}  // namespace shardwise
