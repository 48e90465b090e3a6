#include "cc/device/operation.h"

#include <iterator>

#include "cc/device/prepared.h"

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

}  // namespace

const OpInfo* FindOp(OpCode code) {
  const size_t index = static_cast<size_t>(code) - 1;
  return index < std::size(kOps) ? &kOps[index] : nullptr;
}

bool Operation::writes() const {
  const OpInfo* info = FindOp(code);
  return info != nullptr && info->writes;
}

absl::Status CheckOperation(DType dtype, const Shape& shape, const Operation& operation) {
  PreparedOperation prepared;
  return PrepareOperation(dtype, shape, operation, prepared);
}

}  // namespace shardwise
