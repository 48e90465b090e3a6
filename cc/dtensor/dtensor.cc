#include "cc/dtensor/dtensor.h"

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "cc/base/status.h"
#include "cc/device/backend.h"
#include "cc/dtensor/shards.h"

namespace shardwise {
namespace {

absl::Status CheckComponent(const Layout& layout, const TensorSpec& spec, size_t index, DType dtype,
                            const Shape& shape) {
  const int64_t position = layout.mesh().local_positions()[index];
  SW_ASSIGN_OR_RETURN(Shape expected, layout.LocalShape(spec.shape, position));
  if (dtype == spec.dtype && shape == expected) return absl::OkStatus();
  return InvalidArgument("component ", index, " is ", TensorSpec{dtype, shape}.ToString(),
                         ", but the shard of ", spec.ToString(), " at position ", position, " is ",
                         TensorSpec{spec.dtype, std::move(expected)}.ToString());
}

absl::StatusOr<DTensor::Storages> PlaceOnMesh(const Mesh& mesh, std::vector<Tensor> tensors) {
  std::vector<Placement> placements;
  placements.reserve(tensors.size());
  for (size_t i = 0; i < tensors.size(); ++i) {
    placements.push_back({mesh.device(mesh.local_positions()[i]), std::move(tensors[i])});
  }
  return Place(std::move(placements));
}

}  // namespace

DTensor::DTensor(Private /*unused*/, Layout layout, TensorSpec spec, Storages values)
    : layout_(std::move(layout)), spec_(std::move(spec)), values_(std::move(values)) {}

absl::Status DTensor::Check(const Layout& layout, const TensorSpec& spec) {
  SW_RETURN_IF_ERROR(CheckedByteSize(spec.shape, DTypeSize(spec.dtype)).status());
  SW_RETURN_IF_ERROR(layout.CheckShape(spec.shape));
  return CheckPartial(layout, spec.dtype);
}

absl::Status DTensor::CheckShards(const Layout& layout, const TensorSpec& spec,
                                  absl::Span<const Tensor> shards) {
  SW_RETURN_IF_ERROR(Check(layout, spec));
  SW_RETURN_IF_ERROR(CheckLocalCount(layout, shards.size()));
  for (size_t i = 0; i < shards.size(); ++i) {
    SW_RETURN_IF_ERROR(CheckComponent(layout, spec, i, shards[i].dtype(), shards[i].shape()));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::shared_ptr<DTensor>> DTensor::FromStorages(Layout layout, TensorSpec spec,
                                                               Storages components) {
  SW_RETURN_IF_ERROR(Check(layout, spec));
  SW_RETURN_IF_ERROR(CheckLocalCount(layout, components.size()));
  for (size_t i = 0; i < components.size(); ++i) {
    SW_RETURN_IF_ERROR(
        CheckComponent(layout, spec, i, components[i]->dtype(), components[i]->shape()));
  }
  return std::make_shared<DTensor>(Private(), std::move(layout), std::move(spec),
                                   std::move(components));
}

absl::StatusOr<std::shared_ptr<DTensor>> DTensor::FromShards(Layout layout, TensorSpec spec,
                                                             std::vector<Tensor> shards) {
  SW_RETURN_IF_ERROR(CheckShards(layout, spec, shards));
  return FromValidShards(std::move(layout), std::move(spec), std::move(shards));
}

absl::StatusOr<std::shared_ptr<DTensor>> DTensor::FromValidShards(Layout layout, TensorSpec spec,
                                                                  std::vector<Tensor> shards) {
  SW_ASSIGN_OR_RETURN(Storages values, PlaceOnMesh(layout.mesh(), std::move(shards)));
  return std::make_shared<DTensor>(Private(), std::move(layout), std::move(spec),
                                   std::move(values));
}

absl::StatusOr<std::shared_ptr<DTensor>> DTensor::SparseFromShards(
    Layout layout, TensorSpec spec, absl::Span<const Tensor> shards) {
  if (spec.shape.empty()) return InvalidArgument("a scalar cannot be sparse");
  SW_RETURN_IF_ERROR(CheckShards(layout, spec, shards));
  std::vector<Tensor> indices;
  std::vector<Tensor> values;
  for (const Tensor& shard : shards) {
    SW_ASSIGN_OR_RETURN(SparseTensor sparse, ToSparse(shard));
    indices.push_back(std::move(sparse.indices));
    values.push_back(std::move(sparse.values));
  }
  auto tensor =
      std::make_shared<DTensor>(Private(), std::move(layout), std::move(spec), Storages());
  const Mesh& mesh = tensor->layout_.mesh();
  SW_ASSIGN_OR_RETURN(tensor->values_, PlaceOnMesh(mesh, std::move(values)));
  SW_ASSIGN_OR_RETURN(tensor->indices_, PlaceOnMesh(mesh, std::move(indices)));
  tensor->sparse_ = true;
  return tensor;
}

absl::Status DTensor::CheckIndex(int64_t index) const {
  if (index >= 0 && index < num_components()) return absl::OkStatus();
  return Error(absl::StatusCode::kOutOfRange, "there is no component ", index,
               ": this process holds ", num_components());
}

absl::StatusOr<Tensor> DTensor::Component(const Scope& scope, int64_t index) const {
  SW_RETURN_IF_ERROR(CheckIndex(index));
  if (sparse_) {
    SW_ASSIGN_OR_RETURN(const SparseTensor sparse, SparseComponent(scope, index));
    return ToDense(sparse);
  }
  SW_ASSIGN_OR_RETURN(std::vector<Tensor> views,
                      ViewOnHost(scope, {&values_[static_cast<size_t>(index)], 1}));
  return std::move(views[0]);
}

absl::StatusOr<std::vector<Tensor>> DTensor::Components(const Scope& scope) const {
  if (!sparse_) return ViewOnHost(scope, values_);
  std::vector<Tensor> components(values_.size());
  for (size_t i = 0; i < components.size(); ++i) {
    SW_ASSIGN_OR_RETURN(components[i], Component(scope, static_cast<int64_t>(i)));
  }
  return components;
}

absl::StatusOr<SparseTensor> DTensor::SparseComponent(const Scope& scope, int64_t index) const {
  if (!sparse_) return FailedPrecondition("this tensor is dense; pack it with make_sparse");
  SW_RETURN_IF_ERROR(CheckIndex(index));
  const auto i = static_cast<size_t>(index);
  SW_ASSIGN_OR_RETURN(std::vector<Tensor> views, ViewOnHost(scope, {indices_[i], values_[i]}));
  SW_ASSIGN_OR_RETURN(Shape shape,
                      layout_.LocalShape(spec_.shape, layout_.mesh().local_positions()[i]));
  return SparseTensor{std::move(views[0]), std::move(views[1]), std::move(shape)};
}

}  // namespace shardwise
