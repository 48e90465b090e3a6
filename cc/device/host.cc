#include "cc/device/host.h"

#include <mutex>
#include <numeric>
#include <shared_mutex>
#include <utility>
#include <vector>

#include "cc/base/status.h"
#include "cc/device/read_write_mutex.h"
#include "cc/kernels/copy/copy.h"
#include "cc/kernels/update/cast.h"
#include "cc/kernels/update/gather.h"
#include "cc/kernels/update/scatter.h"

namespace shardwise {
namespace {

ShapeView RowShape(const Tensor& array, const PreparedOperation& prepared) {
  return ShapeView(array.shape()).subspan(prepared.row_axes);
}

absl::StatusOr<Tensor> Gather(const Tensor& array, const PreparedOperation& prepared,
                              ShapeView shape) {
  SW_ASSIGN_OR_RETURN(Tensor result, Tensor::Allocate(array.dtype(), shape));
  const int64_t row_bytes = NumElements(RowShape(array, prepared)) * array.element_size();
  GatherRows(array.data(), row_bytes, row_bytes, prepared.rows(), result.data());
  return result;
}

// Pools rows of `table` in its own type.
absl::StatusOr<Tensor> PoolRows(const Tensor& table, absl::Span<const int64_t> rows,
                                const PreparedOperation& prepared) {
  SW_ASSIGN_OR_RETURN(Tensor result, Tensor::Allocate(table.dtype(), prepared.shape));
  const std::vector<int64_t>& bounds = prepared.bounds;
  const int64_t width = NumElements(RowShape(table, prepared));
  SumRows(table.dtype(), table.data(), width, rows, bounds, result.data());
  if (prepared.info->code == OpCode::kPooledMean) {
    char* bag = result.data();
    for (size_t i = 1; i < bounds.size(); ++i, bag += width * table.element_size()) {
      const int64_t count = bounds[i] - bounds[i - 1];
      if (count > 1) DivideBy(table.dtype(), bag, width, count);
    }
  }
  return result;
}

bool PoolsInFloat32(DType dtype) { return dtype == DType::kFloat16 || dtype == DType::kBfloat16; }

absl::StatusOr<Tensor> Read(const Tensor& array, const PreparedOperation& prepared) {
  switch (prepared.info->addressing) {
    case Addressing::kWhole:
      return Clone(array);
    case Addressing::kSlice: {
      SW_ASSIGN_OR_RETURN(const Tensor copy, Clone(ViewSlice(array, prepared.axes)));
      return copy.Reshape(prepared.shape);
    }
    case Addressing::kBags: {
      if (!PoolsInFloat32(array.dtype())) return PoolRows(array, prepared.rows(), prepared);
      Shape shape = array.shape();
      shape[0] = prepared.row_numbers.num_elements();
      SW_ASSIGN_OR_RETURN(const Tensor rows, Gather(array, prepared, shape));
      return PoolGatheredRows(rows, prepared);
    }
    default:
      return Gather(array, prepared, prepared.shape);
  }
}

absl::Status Scatter(const Tensor& array, const PreparedOperation& prepared) {
  const ShapeView row_shape = RowShape(array, prepared);
  const int64_t width = NumElements(row_shape);
  Tensor updates = prepared.value;
  const bool one_row = updates.rank() == 0;
  if (one_row) {
    SW_ASSIGN_OR_RETURN(updates, updates.BroadcastTo(row_shape));
    SW_ASSIGN_OR_RETURN(updates, MakeContiguous(updates));
  }
  ScatterRows(prepared.info->combine, array.dtype(), array.data(), width, prepared.rows(),
              updates.data(), one_row ? 0 : width * array.element_size());
  return absl::OkStatus();
}

absl::Status Write(const Tensor& array, const PreparedOperation& prepared) {
  const OpInfo& info = *prepared.info;
  const Tensor& value = prepared.value;
  if (info.addressing == Addressing::kSlice) return Copy(value, ViewSlice(array, prepared.axes));
  if (info.addressing != Addressing::kWhole) return Scatter(array, prepared);
  if (info.combine == Combine::kUpdate) return Copy(value, array);
  Tensor dense;
  if (!value.IsContiguous() || !value.IsAligned()) {
    SW_ASSIGN_OR_RETURN(dense, Clone(value));
  }
  CombineElements(info.combine, array.dtype(), array.data(),
                  dense.has_value() ? dense.data() : value.data(), array.num_elements());
  return absl::OkStatus();
}

class HostStorage final : public Storage {
 public:
  HostStorage(const Placement& placement, std::optional<OptimizerState> state)
      : Storage(placement.tensor.dtype(), placement.tensor.shape(), placement.device,
                placement.optimizer),
        dense_(placement.tensor.IsContiguous() && placement.tensor.IsAligned()),
        array_(placement.tensor),
        state_(std::move(state)) {}

  OpResult Run(const Scope& /*scope*/, const Operation& operation) override {
    if (operation.slot != 0 || (IsGradient(operation.code) && !state_))
      return RunOnState(operation);
    PreparedOperation prepared;
    SW_RETURN_IF_ERROR(PrepareOperation(dtype(), shape(), operation, prepared));
    if (!prepared.info->writes) {
      const std::shared_lock lock(mutex_);
      if (dense_ || !prepared.row_numbers.has_value()) return ApplyPrepared(array_, prepared);
      SW_ASSIGN_OR_RETURN(const Tensor copy, Clone(array_));
      return ApplyPrepared(copy, prepared);
    }
    const std::unique_lock lock(mutex_);
    if (!dense_ || array_.read_only()) {
      SW_ASSIGN_OR_RETURN(array_, Clone(array_));
      dense_ = true;
    }
    if (!IsGradient(operation.code)) return ApplyPrepared(array_, prepared);
    ApplyGradient(array_, *state_, prepared);
    return std::nullopt;
  }

  std::optional<Tensor> HostView() const override {
    const std::shared_lock lock(mutex_);
    return array_;
  }

 private:
  OpResult RunOnState(const Operation& operation) {
    SW_ASSIGN_OR_RETURN(const TensorSpec spec,
                        SpecOfTarget({dtype(), shape()}, optimizer(), operation));
    PreparedOperation prepared;
    SW_RETURN_IF_ERROR(PrepareOperation(spec.dtype, spec.shape, operation, prepared));
    const std::unique_lock lock(mutex_);
    return ApplyPrepared(state_->array(operation.slot), prepared);
  }

  mutable ReadWriteMutex mutex_;
  bool dense_;  // Whether `array_` is contiguous and aligned.
  Tensor array_;
  std::optional<OptimizerState> state_;
};

class HostBackend final : public Backend {
 public:
  absl::StatusOr<std::vector<std::shared_ptr<Storage>>> Place(
      absl::Span<const Placement> placements) override {
    std::vector<std::shared_ptr<Storage>> storages;
    storages.reserve(placements.size());
    for (const Placement& placement : placements) {
      std::optional<OptimizerState> state;
      if (placement.optimizer) {
        SW_ASSIGN_OR_RETURN(state,
                            OptimizerState::Create(*placement.optimizer, placement.tensor.spec()));
      }
      storages.push_back(std::make_shared<HostStorage>(placement, std::move(state)));
    }
    return storages;
  }
};

}  // namespace

OpResult ApplyPrepared(const Tensor& array, const PreparedOperation& prepared) {
  if (!prepared.info->writes) return Read(array, prepared);
  if (!prepared.read_back) {
    SW_RETURN_IF_ERROR(Write(array, prepared));
    return std::nullopt;
  }
  // The last thing that can fail comes before the write.
  SW_ASSIGN_OR_RETURN(Tensor snapshot, Tensor::Allocate(array.dtype(), array.shape()));
  SW_RETURN_IF_ERROR(Write(array, prepared));
  SW_RETURN_IF_ERROR(Copy(array, snapshot));
  return snapshot;
}

void ApplyGradient(const Tensor& array, OptimizerState& state,
                   const PreparedOperation& prepared) noexcept {
  if (prepared.info->addressing == Addressing::kWhole) return state.Apply(array, prepared.value);
  state.Apply(array, prepared.rows(), prepared.value);
}

OpResult ApplyOperation(Tensor& array, const Operation& operation) {
  PreparedOperation prepared;
  SW_RETURN_IF_ERROR(PrepareOperation(array.dtype(), array.shape(), operation, prepared));
  return ApplyPrepared(array, prepared);
}

absl::StatusOr<Tensor> PoolGatheredRows(const Tensor& rows, const PreparedOperation& prepared) {
  std::vector<int64_t> in_order(rows.shape()[0]);
  std::iota(in_order.begin(), in_order.end(), 0);
  const DType dtype = rows.dtype();
  SW_ASSIGN_OR_RETURN(Tensor wide, Cast(rows, PoolsInFloat32(dtype) ? DType::kFloat32 : dtype));
  SW_ASSIGN_OR_RETURN(wide, PoolRows(wide, in_order, prepared));
  return Cast(wide, dtype);
}

std::shared_ptr<Backend> NewHostBackend() { return std::make_shared<HostBackend>(); }

}  // namespace shardwise
