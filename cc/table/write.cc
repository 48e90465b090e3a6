// The writes of operations.h.

#include <utility>

#include "cc/base/status.h"
#include "cc/kernels/copy/copy.h"
#include "cc/kernels/update/pool.h"
#include "cc/table/operations.h"

namespace shardwise {
namespace {

// Besides its row, a key costs about this much in the index.
constexpr int64_t kCostOfAKey = 128;

// Also makes it contiguous.
absl::Status Expect(std::optional<Tensor>& operand, const TensorSpec& spec, const char* what) {
  if (!operand || operand->spec() != spec) {
    return InvalidArgument(what, " must be ", spec.ToString(), ", not ",
                           operand ? operand->spec().ToString() : "missing");
  }
  SW_ASSIGN_OR_RETURN(operand, MakeContiguous(*operand));
  return absl::OkStatus();
}

template <typename T>
const T* DataOrNull(const std::optional<Tensor>& operand) {
  return operand ? operand->as<T>() : nullptr;
}

absl::Status CheckHasOptimizer(const TableOptions& options) {
  return options.optimizer ? absl::OkStatus() : FailedPrecondition("it has no optimizer");
}

}  // namespace

absl::StatusOr<TableWrite> TableWrite::Create(const TableOptions& options, Operation write,
                                              Shortcuts shortcuts) {
  TableWrite planned;
  planned.found_ = std::move(shortcuts.found);
  planned.unsummed_ = std::move(shortcuts.unsummed);
  planned.operation_ = std::move(write);
  if (const absl::Status status = planned.Check(options); !status.ok()) {
    return Annotate(status, options.label());
  }
  return planned;
}

absl::Status TableWrite::Check(const TableOptions& options) {
  auto& [code, keys, value, read_back, frozen, slot, extra, may_be_stale, may_narrow] = operation_;
  const int64_t count = keys ? keys->num_elements() : 0;
  if (!found_.numbers.has_value()) {
    SW_ASSIGN_OR_RETURN(found_, RowNumbers::ForKeys(count));
  }
  if (code == OpCode::kTableSetLearningRate) {
    SW_RETURN_IF_ERROR(CheckHasOptimizer(options));
    SW_RETURN_IF_ERROR(Expect(value, {DType::kFloat64, {}}, "the learning rate"));
    return options.optimizer->CheckLearningRate(*value->as<double>());
  }
  if (code == OpCode::kTableReset && value) {
    SW_ASSIGN_OR_RETURN(state_, TableState::FromTensor(*value));
    SW_ASSIGN_OR_RETURN(initial_rows_,
                        InitialRows::Create(state_.initializer, options.dtype, options.dim));
    return absl::OkStatus();
  }
  SW_RETURN_IF_ERROR(Expect(keys, {DType::kInt64, {count}}, "the keys"));
  if (extra) {
    const DType dtype = code == OpCode::kTablePush ? DType::kInt32 : DType::kInt64;
    SW_RETURN_IF_ERROR(Expect(extra, {dtype, {count}}, "the counts or ages"));
  }
  cost_ = count * (kCostOfAKey + options.row_bytes());
  if (code == OpCode::kTableRemove) return absl::OkStatus();
  if (code == OpCode::kTablePush) {
    SW_RETURN_IF_ERROR(CheckHasOptimizer(options));
    if (unsummed_ != nullptr) return absl::OkStatus();
    return Expect(value, {SumType(options.dtype), {count, options.dim}}, "the gradients");
  }
  const bool sets_counts = code == OpCode::kTableSetCounts;
  if (!sets_counts && (code != OpCode::kTableAssign || slot > kMaxSlots)) {
    return InvalidArgument("it has no such write");
  }
  SW_ASSIGN_OR_RETURN(const Column column, options.column(sets_counts ? Column::kCounts : slot));
  return Expect(value, column.spec(count), column.name);
}

absl::Status TableWrite::Reserve(TableShard& shard) {
  const OpCode code = operation_.code;
  const int64_t count = found_.numbers.num_elements();
  const bool pushes = code == OpCode::kTablePush;
  const bool adds_rows = pushes || (code == OpCode::kTableAssign && operation_.slot == 0);
  const bool adds_counts =
      (pushes && shard.options().min_count > 1) || code == OpCode::kTableSetCounts;
  SW_ASSIGN_OR_RETURN(room_, shard.Reserve(adds_rows ? KeysOf(*operation_.indices) : Keys(),
                                           adds_counts ? count : 0, found_));
  return absl::OkStatus();
}

void TableWrite::ApplyTo(TableShard& shard) noexcept {
  const auto& [code, indices, value, read_back, frozen, slot, extra, may_be_stale, may_narrow] =
      operation_;
  const Keys keys = indices ? KeysOf(*indices) : Keys();
  if (code == OpCode::kTablePush) {
    shard.Push(keys, {value ? value->data() : nullptr, unsummed_.get()}, DataOrNull<int32_t>(extra),
               found_);
  } else if (code == OpCode::kTableAssign && slot == 0) {
    shard.Assign(keys, value->data(), DataOrNull<int64_t>(extra), found_);
  } else if (code == OpCode::kTableAssign) {
    shard.AssignSlot(slot, keys, value->data(), found_);
  } else if (code == OpCode::kTableRemove) {
    shard.Remove(keys);
  } else if (code == OpCode::kTableSetCounts) {
    shard.SetCounts(keys, value->as<int32_t>(), DataOrNull<int64_t>(extra));
  } else if (code == OpCode::kTableSetLearningRate) {
    shard.SetLearningRate(*value->as<double>());
  } else if (initial_rows_ != nullptr) {
    shard.Reset(state_, initial_rows_);
  }
  room_.reset();
}

void TableOverlay::Add(const TableOptions& options, const Operation& write) {
  if (write.code == OpCode::kTableSetLearningRate) learning_rate = *write.value->as<double>();
  was_reset |= write.code == OpCode::kTableReset;
  if (write.code == OpCode::kTableRemove) {
    for (const int64_t key : KeysOf(*write.indices)) changes[key] = {nullptr, true};
  }
  if (write.code != OpCode::kTableAssign || write.slot != 0) return;
  const char* row = write.value->data();
  for (const int64_t key : KeysOf(*write.indices)) {
    changes[key].row = std::exchange(row, row + options.row_bytes());
  }
}

}  // namespace shardwise
