#include "cc/device/operation.h"

#include <iterator>

#include "cc/base/status.h"
#include "cc/device/prepared.h"
#include "cc/optim/state.h"

namespace shardwise {
namespace {

constexpr OpInfo Reads(OpCode code, const char* name, Addressing addressing) {
  return {code, name, addressing, false, Combine::kUpdate};
}

constexpr OpInfo Writes(OpCode code, const char* name, Addressing addressing, Combine combine) {
  return {code, name, addressing, true, combine};
}

constexpr OpInfo kOps[] = {
    Reads(OpCode::kReadValue, "read_value", Addressing::kWhole),
    Writes(OpCode::kAssign, "assign", Addressing::kWhole, Combine::kUpdate),
    Writes(OpCode::kAssignAdd, "assign_add", Addressing::kWhole, Combine::kAdd),
    Writes(OpCode::kAssignSub, "assign_sub", Addressing::kWhole, Combine::kSub),
    Reads(OpCode::kSparseRead, "sparse_read", Addressing::kRows),
    Writes(OpCode::kScatterUpdate, "scatter_update", Addressing::kRows, Combine::kUpdate),
    Writes(OpCode::kScatterAdd, "scatter_add", Addressing::kRows, Combine::kAdd),
    Writes(OpCode::kScatterSub, "scatter_sub", Addressing::kRows, Combine::kSub),
    Writes(OpCode::kScatterMul, "scatter_mul", Addressing::kRows, Combine::kMul),
    Writes(OpCode::kScatterDiv, "scatter_div", Addressing::kRows, Combine::kDiv),
    Writes(OpCode::kScatterMin, "scatter_min", Addressing::kRows, Combine::kMin),
    Writes(OpCode::kScatterMax, "scatter_max", Addressing::kRows, Combine::kMax),
    Writes(OpCode::kBatchScatterUpdate, "batch_scatter_update", Addressing::kBatchRows,
           Combine::kUpdate),
    Reads(OpCode::kGatherNd, "gather_nd", Addressing::kTuples),
    Writes(OpCode::kScatterNdUpdate, "scatter_nd_update", Addressing::kTuples, Combine::kUpdate),
    Writes(OpCode::kScatterNdAdd, "scatter_nd_add", Addressing::kTuples, Combine::kAdd),
    Writes(OpCode::kScatterNdSub, "scatter_nd_sub", Addressing::kTuples, Combine::kSub),
    Reads(OpCode::kSliceRead, "slice_read", Addressing::kSlice),
    Writes(OpCode::kSliceAssign, "slice_assign", Addressing::kSlice, Combine::kUpdate),
    Reads(OpCode::kPooledSum, "pooled_sum", Addressing::kBags),
    Reads(OpCode::kPooledMean, "pooled_mean", Addressing::kBags),
};

constexpr OpInfo OnTable(OpCode code, const char* name, bool writes) {
  return {code, name, Addressing::kKeys, writes, Combine::kUpdate};
}

constexpr OpInfo kOwnOps[] = {
    Writes(OpCode::kApplyGradient, "apply_gradients", Addressing::kWhole, Combine::kAdd),
    Writes(OpCode::kApplyRowGradients, "apply_gradients", Addressing::kRows, Combine::kAdd),
    OnTable(OpCode::kTableLookup, "lookup", false),
    OnTable(OpCode::kTableLookupOrZeros, "lookup", false),
    OnTable(OpCode::kTableLookupOrFail, "lookup", false),
    OnTable(OpCode::kTableContains, "contains", false),
    OnTable(OpCode::kTableState, "status", false),
    OnTable(OpCode::kTableExport, "export", false),
    OnTable(OpCode::kTableColumn, "save", false),
    OnTable(OpCode::kTableAssign, "assign", true),
    OnTable(OpCode::kTableRemove, "remove", true),
    OnTable(OpCode::kTablePush, "apply_gradients", true),
    OnTable(OpCode::kTableSetCounts, "restore", true),
    OnTable(OpCode::kTableSetLearningRate, "set_learning_rate", true),
    OnTable(OpCode::kTableReset, "restore", true),
};

}  // namespace

const OpInfo* FindOp(OpCode code) {
  const size_t index = static_cast<size_t>(code) - 1;
  if (index < std::size(kOps)) return &kOps[index];
  const size_t own = static_cast<size_t>(code) - static_cast<size_t>(kOwnOps[0].code);
  return own < std::size(kOwnOps) ? &kOwnOps[own] : nullptr;
}

bool Operation::writes() const {
  const OpInfo* info = FindOp(code);
  return info != nullptr && info->writes;
}

absl::Status CheckOperation(DType dtype, const Shape& shape, const Operation& operation) {
  PreparedOperation prepared;
  return PrepareOperation(dtype, shape, operation, prepared);
}

absl::StatusOr<TensorSpec> SpecOfTarget(const TensorSpec& data,
                                        const std::optional<Optimizer>& optimizer,
                                        const Operation& operation) {
  const bool steps = IsGradient(operation.code);
  if (operation.slot == 0 && (optimizer || !steps)) return data;
  if (!optimizer || steps || operation.slot < 0 || operation.slot > StepsNumber(*optimizer)) {
    return InvalidArgument("the variable has no optimizer, or none with such a slot");
  }
  return DescribeState(*optimizer, data)[operation.slot - 1].spec;
}

}  // namespace shardwise
