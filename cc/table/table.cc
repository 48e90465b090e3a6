#include "cc/table/table.h"

#include <algorithm>
#include <cstring>
#include <mutex>
#include <shared_mutex>

#include "cc/base/fork.h"
#include "cc/base/status.h"
#include "cc/kernels/copy/copy.h"
#include "cc/kernels/update/gather.h"

namespace shardwise {
namespace {

// Leaves `operand` with the entries at `picks`, in new memory.
absl::Status Pick(std::optional<Tensor>& operand, absl::Span<const int64_t> picks) {
  if (!operand) return absl::OkStatus();
  SW_ASSIGN_OR_RETURN(const Tensor all, MakeContiguous(*operand));
  Shape shape = all.shape();
  shape[0] = static_cast<int64_t>(picks.size());
  SW_ASSIGN_OR_RETURN(operand, Tensor::Allocate(all.dtype(), shape));
  const int64_t bytes = NumElements(ShapeView(shape).subspan(1)) * all.element_size();
  GatherRows(all.data(), bytes, bytes, picks, operand->data());
  return absl::OkStatus();
}

absl::Status DamagedReply() { return absl::DataLossError("a server's reply has the wrong shape"); }

}  // namespace

absl::StatusOr<std::shared_ptr<Table>> Table::Create(TableOptions options) {
  SW_ASSIGN_OR_RETURN(options, TableOptions::Complete(std::move(options), 1));
  std::shared_ptr<Table> table(new Table(std::move(options)));
  SW_ASSIGN_OR_RETURN(table->local_, TableShard::Create(table->options_));
  return table;
}

std::shared_ptr<Table> Table::FromShards(TableOptions options,
                                         std::vector<std::shared_ptr<Storage>> shards) {
  std::shared_ptr<Table> table(new Table(std::move(options)));
  table->remote_ = std::move(shards);
  return table;
}

absl::Status Table::ReadInPlace(Keys keys, Missing missing, RowNumbers& numbers,
                                absl::FunctionRef<absl::Status(const char* const*)> read) const {
  SW_ASSIGN_OR_RETURN(numbers, RowNumbers::ForKeys(static_cast<int64_t>(keys.size())));
  const std::shared_lock lock(mutex_);
  SW_ASSIGN_OR_RETURN(const FoundRows found,
                      FoundRows::Create(*local_, keys, missing, nullptr, &numbers));
  return read(found.rows());
}

absl::StatusOr<TableWrite> Table::Plan(Operation write, TableWrite::Shortcuts shortcuts) {
  SW_ASSIGN_OR_RETURN(TableWrite planned,
                      TableWrite::Create(options_, std::move(write), std::move(shortcuts)));
  const std::unique_lock lock(mutex_);
  SW_RETURN_IF_ERROR(planned.Reserve(*local_));
  return planned;
}

void Table::Apply(TableWrite& write) noexcept {
  const std::unique_lock lock(mutex_);
  write.ApplyTo(*local_);
}

std::shared_ptr<TableSnapshot> Table::Snapshot() {
  const std::unique_lock lock(mutex_);
  return local_->Snapshot(nullptr);
}

absl::Status Table::ReadSnapshot(TableSnapshot& snapshot, int32_t column, int64_t offset,
                                 int64_t size, char* out, bool release) {
  const ForkDelay delay;
  const std::shared_lock lock(mutex_);
  SW_RETURN_IF_ERROR(snapshot.Read(*local_, column, offset, size, out));
  if (release) snapshot.Release(column, offset + size);
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Tensor>> Table::Run(const Scope& scope, absl::Span<const Task> tasks) {
  if (!is_local()) {
    std::vector<Storage::Part> parts;
    for (const Task& task : tasks) parts.push_back({remote_[task.shard].get(), &task.operation});
    return AwaitAll(StartAll(scope, parts));
  }
  std::vector<Tensor> results;
  for (const Task& task : tasks) {
    if (task.operation.writes()) {
      SW_ASSIGN_OR_RETURN(TableWrite write, Plan(task.operation));
      Apply(write);
    } else {
      const std::shared_lock lock(mutex_);
      SW_ASSIGN_OR_RETURN(results.emplace_back(), ReadShard(*local_, task.operation));
    }
  }
  return results;
}

absl::StatusOr<std::vector<Tensor>> Table::RunOnAll(const Scope& scope,
                                                    const Operation& operation) {
  std::vector<Task> tasks;
  for (int64_t shard = 0; shard < num_shards(); ++shard) tasks.push_back({shard, operation});
  return Run(scope, tasks);
}

std::vector<Table::Task> Table::Deal(const DistinctKeys& distinct, const Operation& operation) {
  std::vector<Task> tasks;
  for (size_t shard = 0; shard + 1 < distinct.bounds.size(); ++shard) {
    const bool has_keys = distinct.bounds[shard] < distinct.bounds[shard + 1];
    if (!has_keys && operation.code != OpCode::kTablePush) continue;
    Task& task = tasks.emplace_back(Task{static_cast<int64_t>(shard), operation});
    task.operation.indices = distinct.Share(distinct.keys, task.shard);
    if (operation.value) task.operation.value = distinct.Share(*operation.value, task.shard);
    if (operation.extra) task.operation.extra = distinct.Share(*operation.extra, task.shard);
  }
  return tasks;
}

absl::StatusOr<std::vector<Table::Task>> Table::DealByKey(Operation write, int64_t shards) {
  const Keys keys = KeysOf(*write.indices);
  SW_ASSIGN_OR_RETURN(const DistinctKeys distinct, DistinctKeys::Of({keys}, shards));
  if (shards > 1 || distinct.size() < static_cast<int64_t>(keys.size())) {
    std::vector<int64_t> last(distinct.size());
    const uint32_t* places = distinct.places.as<uint32_t>();
    for (size_t i = 0; i < keys.size(); ++i) last[places[i]] = static_cast<int64_t>(i);
    SW_RETURN_IF_ERROR(Pick(write.value, last));
    SW_RETURN_IF_ERROR(Pick(write.extra, last));
    write.frozen = true;
  }
  return Deal(distinct, write);
}

absl::Status Table::WriteByKey(const Scope& scope, Operation write) {
  SW_ASSIGN_OR_RETURN(const std::vector<Task> tasks, DealByKey(std::move(write), num_shards()));
  return Run(scope, tasks).status();
}

absl::StatusOr<Tensor> Table::KeysArgument(const Tensor& keys) const {
  const absl::StatusOr<Tensor> wide = AsInt64(keys);
  if (!wide.ok()) return Annotate(wide.status(), options_.label());
  return wide->Reshape({wide->num_elements()});
}

absl::Status Table::Assign(const Scope& scope, const Tensor& keys, const Tensor& rows) {
  SW_ASSIGN_OR_RETURN(const Tensor flat, KeysArgument(keys));
  TensorSpec wanted{options_.dtype, keys.shape()};
  wanted.shape.push_back(options_.dim);
  if (rows.spec() != wanted) {
    return InvalidArgument(options_.label(), ": these keys need rows of ", wanted.ToString(),
                           ", not ", rows.spec().ToString());
  }
  SW_ASSIGN_OR_RETURN(const Tensor dense, MakeContiguous(rows));
  return WriteByKey(
      scope, {OpCode::kTableAssign, flat, dense.Reshape({flat.num_elements(), options_.dim})});
}

absl::Status Table::Remove(const Scope& scope, const Tensor& keys) {
  SW_ASSIGN_OR_RETURN(const Tensor flat, KeysArgument(keys));
  return WriteByKey(scope, {OpCode::kTableRemove, flat});
}

absl::StatusOr<Tensor> Table::Contains(const Scope& scope, const Tensor& keys) {
  SW_ASSIGN_OR_RETURN(const Tensor flat, KeysArgument(keys));
  SW_ASSIGN_OR_RETURN(const DistinctKeys distinct, DistinctKeys::Of({KeysOf(flat)}, num_shards()));
  SW_ASSIGN_OR_RETURN(const auto replies, Run(scope, Deal(distinct, {OpCode::kTableContains})));
  std::string answers;
  for (const Tensor& reply : replies) absl::StrAppend(&answers, reply.bytes());
  if (static_cast<int64_t>(answers.size()) != distinct.size()) return DamagedReply();
  SW_ASSIGN_OR_RETURN(Tensor result, Tensor::Allocate(DType::kBool, keys.shape()));
  const uint32_t* places = distinct.places.as<uint32_t>();
  std::transform(places, places + flat.num_elements(), result.as<bool>(),
                 [&](uint32_t place) { return answers[place] != 0; });
  return result;
}

absl::StatusOr<std::pair<Tensor, Tensor>> Table::Export(const Scope& scope, int32_t slot) {
  const Column column = options_.exported(slot);
  Operation read{OpCode::kTableExport};
  read.slot = slot;
  SW_ASSIGN_OR_RETURN(const std::vector<Tensor> replies, RunOnAll(scope, read));
  const int64_t bytes = column.entry_bytes();
  const int64_t stride = int64_t{sizeof(int64_t)} + bytes;
  std::vector<std::pair<int64_t, const char*>> entries;
  for (const Tensor& reply : replies) {
    if (reply.num_bytes() % stride != 0) return DamagedReply();
    for (int64_t at = 0; at < reply.num_bytes(); at += stride) {
      auto& entry = entries.emplace_back(0, reply.data() + at + sizeof(int64_t));
      std::memcpy(&entry.first, reply.data() + at, sizeof(int64_t));
    }
  }
  std::sort(entries.begin(), entries.end());
  const TensorSpec spec = column.spec(static_cast<int64_t>(entries.size()));
  SW_ASSIGN_OR_RETURN(Tensor keys, Tensor::Allocate(DType::kInt64, {spec.shape[0]}));
  SW_ASSIGN_OR_RETURN(Tensor values, Tensor::Allocate(spec.dtype, spec.shape));
  for (size_t i = 0; i < entries.size(); ++i) {
    keys.as<int64_t>()[i] = entries[i].first;
    std::memcpy(values.data() + i * bytes, entries[i].second, bytes);
  }
  return std::pair(std::move(keys), std::move(values));
}

absl::StatusOr<std::vector<TableState>> Table::States(const Scope& scope) {
  SW_ASSIGN_OR_RETURN(const std::vector<Tensor> replies, RunOnAll(scope, {OpCode::kTableState}));
  if (static_cast<int64_t>(replies.size()) != num_shards()) return DamagedReply();
  std::vector<TableState> states;
  for (const Tensor& reply : replies) {
    SW_ASSIGN_OR_RETURN(states.emplace_back(), TableState::FromTensor(reply));
  }
  return states;
}

absl::StatusOr<Value> Table::Status(const Scope& scope) {
  SW_ASSIGN_OR_RETURN(const std::vector<TableState> states, States(scope));
  std::vector<Value> sizes;
  for (const TableState& state : states) sizes.push_back(Value::Int(state.rows));
  const TableState total = Total(states);
  return Value::Dict(
      {{"rows", Value::Int(total.rows)},
       {"shard_sizes", Value::List(std::move(sizes))},
       {"counted", Value::Int(total.counted)},
       {"bytes", Value::Int(total.bytes)},
       {"admissions", Value::Int(total.admissions)},
       {"evictions", Value::Int(total.evictions)},
       {"steps", Value::Int(total.steps)},
       {"learning_rate", options_.optimizer ? Value::Float(total.learning_rate) : Value()}});
}

absl::Status Table::CheckHasOptimizer() const {
  if (options_.optimizer) return absl::OkStatus();
  return FailedPrecondition(options_.label(), " has no optimizer; give it one when it is created");
}

absl::Status Table::SetLearningRate(const Scope& scope, double rate) {
  SW_RETURN_IF_ERROR(CheckHasOptimizer());
  SW_RETURN_IF_ERROR(options_.optimizer->CheckLearningRate(rate));
  Operation write{OpCode::kTableSetLearningRate};
  SW_ASSIGN_OR_RETURN(write.value, Tensor::FromValues<double>({}, {rate}));
  return RunOnAll(scope, write).status();
}

absl::StatusOr<Value> Table::Slots(const Scope& scope) {
  SW_RETURN_IF_ERROR(CheckHasOptimizer());
  SW_ASSIGN_OR_RETURN(const auto exported, Export(scope, 1));
  const Tensor& all = exported.second;
  const int64_t rows = all.shape()[0];
  std::vector<std::pair<std::string, Value>> slots;
  int64_t offset = 0;
  for (const Column& column : options_.columns()) {
    if (column.number == Column::kRows || column.number > kMaxSlots) continue;
    const int64_t bytes = column.entry_bytes();
    SW_ASSIGN_OR_RETURN(Tensor slot, Tensor::Allocate(column.entry.dtype, column.spec(rows).shape));
    for (int64_t i = 0; i < rows; ++i) {
      std::memcpy(slot.data() + i * bytes, all.data() + i * all.shape()[1] + offset, bytes);
    }
    offset += bytes;
    slots.emplace_back(column.name, Value(std::move(slot)));
  }
  return Value::Dict(std::move(slots));
}

}  // namespace shardwise
