#include "cc/data/numpy.h"

#include <algorithm>
#include <memory>
#include <optional>
#include <utility>

#include "cc/base/status.h"
#include "cc/columns/rows.h"
#include "cc/data/elements.h"
#include "cc/device/slice.h"
#include "cc/kernels/copy/copy.h"
#include "cc/values/variable.h"

namespace shardwise {
namespace {

class VariableArray final : public data::DeviceArray {
 public:
  explicit VariableArray(std::shared_ptr<Variable> variable) : variable_(std::move(variable)) {}

  TensorSpec spec() const override { return {variable_->dtype(), variable_->shape()}; }

  absl::StatusOr<Tensor> ReadRows(absl::Span<const int64_t> rows) const override {
    SW_ASSIGN_OR_RETURN(const Tensor indices,
                        Tensor::FromValues<int64_t>({static_cast<int64_t>(rows.size())}, rows));
    SW_ASSIGN_OR_RETURN(const Tensor read,
                        variable_->Read(Scope(), {OpCode::kSparseRead, indices}));
    return MakeContiguous(read);
  }

  absl::StatusOr<Tensor> ReadAll() const override { return variable_->Read(Scope()); }

 private:
  const std::shared_ptr<Variable> variable_;
};

}  // namespace

absl::Status InitVarFromNumpy(const Scope& scope, AbstractVariable& variable, const Tensor& array,
                              int64_t slice_bytes) {
  const TensorSpec wanted{variable.dtype(), variable.shape()};
  if (array.spec() != wanted) {
    return InvalidArgument("cannot initialize a variable of ", wanted.ToString(),
                           " from an array of ", array.spec().ToString());
  }
  if (array.rank() == 0 || array.num_bytes() <= slice_bytes) {
    return variable.Write(scope, {OpCode::kAssign, std::nullopt, array});
  }
  const int64_t rows = array.shape()[0];
  const int64_t rows_per_slice = (slice_bytes - 1) / (array.num_bytes() / rows) + 1;
  for (int64_t begin = 0; begin < rows; begin += rows_per_slice) {
    const int64_t count = std::min(rows_per_slice, rows - begin);
    const Tensor where = SliceIndices({SliceItem::Range(begin, begin + count)});
    SW_RETURN_IF_ERROR(
        variable.Write(scope, {OpCode::kSliceAssign, where, array.Rows(begin, count)}));
  }
  return absl::OkStatus();
}

absl::StatusOr<Dataset> OneHostNumpyDataset(const Scope& scope, const Value& nest,
                                            absl::string_view device) {
  SW_RETURN_IF_ERROR(data::CommonRows(nest, "one_host_numpy_dataset").status());
  VariableOptions options;
  options.trainable = false;
  const auto hold = [&](const Value& leaf) -> absl::StatusOr<Value> {
    if (!leaf.is_tensor()) return CloneLeaf(leaf);  // No variable holds strings or lists.
    SW_ASSIGN_OR_RETURN(auto variable, Variable::FromTensor(scope, leaf.tensor(), device, options));
    SW_RETURN_IF_ERROR(variable->Initialize(scope));
    // Nothing else has the variable, so its memory will never change.
    if (std::optional<Tensor> view = variable->storage()->HostView())
      return Value(*std::move(view));
    return Value(std::make_shared<VariableArray>(std::move(variable)));
  };
  SW_ASSIGN_OR_RETURN(const Value arrays, MapLeaves(nest, hold));
  return Dataset::FromTensors(arrays);
}

}  // namespace shardwise
