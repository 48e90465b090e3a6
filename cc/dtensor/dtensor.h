// An array whose shards lie on the devices of a mesh.
//
//   SW_ASSIGN_OR_RETURN(std::shared_ptr<DTensor> t, PackArray(array, layout));  // pack.h
//   SW_ASSIGN_OR_RETURN(Tensor first, t->Component(scope, 0));
//   SW_ASSIGN_OR_RETURN(Tensor whole, ToArray(scope, *t));                      // relayout.h

#ifndef SHARDWISE_CC_DTENSOR_DTENSOR_H_
#define SHARDWISE_CC_DTENSOR_DTENSOR_H_

#include <cstdint>
#include <memory>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "cc/base/shape.h"
#include "cc/base/tensor.h"
#include "cc/base/value.h"
#include "cc/context/scope.h"
#include "cc/device/storage.h"
#include "cc/dtensor/sparse.h"
#include "cc/layout/layout.h"

namespace shardwise {

// It has one component for each of its mesh's local positions, in the order of local_positions().
// Nothing in the library writes to a component, so any thread may use the tensor.
class DTensor : public Object {
  struct Private {
    explicit Private() = default;
  };

 public:
  using Storages = std::vector<std::shared_ptr<Storage>>;

  // For the factories below.
  DTensor(Private /*unused*/, Layout layout, TensorSpec spec, Storages values);

  // Takes components that are on their devices already. INVALID_ARGUMENT unless there is one for
  // each local position, of `spec`'s dtype and that position's shape. Not collective.
  static absl::StatusOr<std::shared_ptr<DTensor>> FromStorages(Layout layout, TensorSpec spec,
                                                               Storages components);

  // Likewise for components in host memory, which host devices share and others copy.
  static absl::StatusOr<std::shared_ptr<DTensor>> FromShards(Layout layout, TensorSpec spec,
                                                             std::vector<Tensor> shards);

  // The same without the check, for shards that a ReshardPlan has shaped.
  static absl::StatusOr<std::shared_ptr<DTensor>> FromValidShards(Layout layout, TensorSpec spec,
                                                                  std::vector<Tensor> shards);

  // As FromShards, but keeps only the elements that are not zero. The rank must be at least 1.
  static absl::StatusOr<std::shared_ptr<DTensor>> SparseFromShards(Layout layout, TensorSpec spec,
                                                                   absl::Span<const Tensor> shards);

  // Whether such a tensor can exist: the layout fits the shape, and, if it is partial, the dtype
  // has its operation.
  static absl::Status Check(const Layout& layout, const TensorSpec& spec);
  // That, and whether these are its local shards.
  static absl::Status CheckShards(const Layout& layout, const TensorSpec& spec,
                                  absl::Span<const Tensor> shards);

  const char* type_name() const override { return "dtensor"; }

  const Layout& layout() const { return layout_; }
  const TensorSpec& spec() const { return spec_; }
  DType dtype() const { return spec_.dtype; }
  const Shape& shape() const { return spec_.shape; }
  bool is_sparse() const { return sparse_; }
  int64_t num_components() const { return static_cast<int64_t>(values_.size()); }

  // Where the components are held. For a sparse tensor, these hold the values that are not zero.
  const Storages& storages() const { return values_; }

  // A component in host memory: the component itself if it is dense and on a host device, else a
  // dense copy. OUT_OF_RANGE for a bad index.
  absl::StatusOr<Tensor> Component(const Scope& scope, int64_t index) const;
  // All of them, with downloads overlapped.
  absl::StatusOr<std::vector<Tensor>> Components(const Scope& scope) const;
  // A component of a sparse tensor. FAILED_PRECONDITION for a dense one.
  absl::StatusOr<SparseTensor> SparseComponent(const Scope& scope, int64_t index) const;

 private:
  absl::Status CheckIndex(int64_t index) const;

  Layout layout_;
  TensorSpec spec_;
  Storages values_;
  Storages indices_;
  bool sparse_ = false;
};

}  // namespace shardwise

#endif  // SHARDWISE_CC_DTENSOR_DTENSOR_H_
