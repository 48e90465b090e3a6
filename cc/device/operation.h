// Everything that can be done to a stored array, as plain data.
//
// An operation is a code and a few tensors, whatever it does, so the C ABI, the wire and the
// bindings each carry all of them with one function. One table says what each code means.
//
//   Operation add{OpCode::kScatterAdd, rows, updates};
//   SW_RETURN_IF_ERROR(storage->Run(scope, add).status());

#ifndef SHARDWISE_CC_DEVICE_OPERATION_H_
#define SHARDWISE_CC_DEVICE_OPERATION_H_

#include <cstdint>
#include <optional>

#include "absl/status/statusor.h"
#include "cc/base/dtype.h"
#include "cc/base/shape.h"
#include "cc/base/tensor.h"
#include "cc/kernels/update/combine.h"
#include "cc/optim/optimizer.h"

namespace shardwise {

// The numbers are part of the C ABI and of the wire.
enum class OpCode : int32_t {
  kReadValue = 1,
  kAssign = 2,
  kAssignAdd = 3,
  kAssignSub = 4,
  kSparseRead = 5,
  kScatterUpdate = 6,
  kScatterAdd = 7,
  kScatterSub = 8,
  kScatterMul = 9,
  kScatterDiv = 10,
  kScatterMin = 11,
  kScatterMax = 12,
  kBatchScatterUpdate = 13,
  kGatherNd = 14,
  kScatterNdUpdate = 15,
  kScatterNdAdd = 16,
  kScatterNdSub = 17,
  kSliceRead = 18,
  kSliceAssign = 19,
  kPooledSum = 20,
  kPooledMean = 21,

  // The rest are the library's own: they travel, but sw_variable_run does not take them.

  // One step of a variable's optimizer. The rows are distinct.
  kApplyGradient = 64,
  kApplyRowGradients = 65,

  // For a shard of a table. cc/table/operations.h describes them.
  kTableLookup = 66,
  kTableLookupOrZeros = 67,
  kTableLookupOrFail = 68,
  kTableContains = 69,
  kTableState = 70,
  kTableExport = 71,
  kTableColumn = 72,
  kTableAssign = 73,
  kTableRemove = 74,
  kTablePush = 75,
  kTableSetCounts = 76,
  kTableSetLearningRate = 77,
  kTableReset = 78,
};

// Whether it is one of those that the C ABI offers, and that release 1.0 knows.
constexpr bool IsBasic(OpCode code) { return code < OpCode::kApplyGradient; }
constexpr bool IsGradient(OpCode code) {
  return code == OpCode::kApplyGradient || code == OpCode::kApplyRowGradients;
}

// How an operation's `indices` select elements. Indices are int32 or int64, within [0, extent);
// duplicates apply in order.
enum class Addressing : uint8_t {
  kWhole,      // No indices. A value has the array's shape.
  kRows,       // Indices of any rank pick rows. A value is a scalar or indices.shape + shape[1:].
  kBatchRows,  // Indices [B..., k] pick along the axis after B. A value has indices.shape + rest.
  kTuples,     // Indices [..., d] pick along the first d axes. A value has [...] + shape[d:].
  kSlice,      // Indices hold a NumPy basic slice (see slice.h). A value is broadcast.
  // Indices pick rows, which are pooled bag by bag. Without a `value` their last axis is the bag.
  // With one, indices are flat and `value` lists where each bag starts.
  kBags,
  kKeys,  // It is for a table, and no array takes it.
};

// A row of the table.
struct OpInfo {
  OpCode code;
  const char* name;  // The method's name in bindings, such as "scatter_add".
  Addressing addressing;
  bool writes;
  Combine combine;  // How a write lands.
};

// Null for an unknown code.
const OpInfo* FindOp(OpCode code);

// Operands are borrowed for the duration of a call, and may have any strides. Whoever keeps an
// operation for later must copy their elements.
struct Operation {
  OpCode code = OpCode::kReadValue;
  std::optional<Tensor> indices = std::nullopt;
  std::optional<Tensor> value = std::nullopt;
  // Makes a write return the whole array as it left it.
  bool read_back = false;
  // Nobody will change the operands, so they can be sent without a copy.
  bool frozen = false;
  // Aims it at an array of the optimizer's state (cc/optim/state.h), or at a column of a table.
  int32_t slot = 0;
  // A table's counts or ages.
  std::optional<Tensor> extra = std::nullopt;

  // These two matter only on the way from a worker to a server.
  // A read that may lack as many of the worker's last functions as the coordinator allows.
  bool may_be_stale = false;
  // Its float32 result or gradient may travel in 16 bits.
  bool may_narrow = false;

  // False for an unknown code.
  bool writes() const;
};

// What an operation gives back: a tensor of the caller's own for a read or a `read_back`, else
// nothing.
using OpResult = absl::StatusOr<std::optional<Tensor>>;

// Whether `operation` can run on an array of this type and shape; INVALID_ARGUMENT if not. It
// looks at operands only (indices and divisors included), never at the array, so an operation
// that passes can be staged now and cannot be refused later.
absl::Status CheckOperation(DType dtype, const Shape& shape, const Operation& operation);

// The spec of the array that `operation` is aimed at, given that of the data. INVALID_ARGUMENT if
// it needs an optimizer or a slot that is not there.
absl::StatusOr<TensorSpec> SpecOfTarget(const TensorSpec& data,
                                        const std::optional<Optimizer>& optimizer,
                                        const Operation& operation);

}  // namespace shardwise

#endif  // SHARDWISE_CC_DEVICE_OPERATION_H_
