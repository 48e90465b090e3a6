#include "cc/table/options.h"

#include <cstring>
#include <type_traits>

#include "cc/base/status.h"
#include "cc/kernels/update/pool.h"

namespace shardwise {
namespace {

static_assert(std::is_trivially_copyable_v<TableState> && sizeof(TableState) == 13 * 8);
constexpr int64_t kStateWords = sizeof(TableState) / sizeof(int64_t);

absl::Status Check(const TableOptions& options, int64_t shards) {
  if (!IsFloat(options.dtype) || DTypeSize(options.dtype) < 2) {
    return InvalidArgument("rows are float16, bfloat16, float32 or float64, not ",
                           DTypeName(options.dtype));
  }
  if (options.dim < 1 || options.dim > kMaxTableDim) {
    return InvalidArgument("dim must be from 1 to ", kMaxTableDim, ", not ", options.dim);
  }
  if (options.min_count < 1 || options.min_count > kMaxMinCount) {
    return InvalidArgument("min_count must be from 1 to ", kMaxMinCount, ", not ",
                           options.min_count);
  }
  if (options.ttl < 0) return InvalidArgument("ttl must be positive, not ", options.ttl);
  if (options.max_rows != 0 && options.max_rows < shards) {
    return InvalidArgument("max_rows must be at least ", shards, ", a row for each shard, not ",
                           options.max_rows);
  }
  if (!options.initializer) return absl::OkStatus();
  return InitialRows::Create(*options.initializer, options.dtype, 1).status();
}

}  // namespace

TensorSpec Column::spec(int64_t count) const {
  TensorSpec all = entry;
  all.shape.insert(all.shape.begin(), count);
  return all;
}

absl::StatusOr<TableOptions> TableOptions::Complete(TableOptions options, int64_t shards) {
  SW_RETURN_IF_ERROR(Annotate(Check(options, shards), options.label()));
  if (!options.initializer) {
    options.initializer = RowRecipe::NextDefault(options.name);
    options.initializer_is_default = true;
  }
  return options;
}

TableOptions TableOptions::ForShard(int64_t shards) const {
  TableOptions own = *this;
  own.max_rows /= shards;
  return own;
}

Value TableOptions::ToValue() const {
  const RowRecipe& recipe = *initializer;
  return Value::Tuple(
      {Value::String(name), Value(TensorSpec{dtype, {dim}}), Optimizer::ToValue(optimizer),
       Value::Int(recipe.distribution), Value::Int(recipe.seed[0]), Value::Int(recipe.seed[1]),
       Value::Float(recipe.first), Value::Float(recipe.second), Value::Bool(initializer_is_default),
       Value::Int(min_count), Value::Int(ttl), Value::Int(max_rows)});
}

absl::StatusOr<TableOptions> TableOptions::FromValue(const Value& value) {
  const absl::Span<const Value> fields = value.items();
  if (fields.size() != 12 || fields[0].kind() != Value::Kind::kString ||
      fields[1].kind() != Value::Kind::kSpec || fields[1].spec().shape.size() != 1) {
    return InvalidArgument("the description of a table is damaged");
  }
  TableOptions options{fields[0].data(), fields[1].spec().dtype, fields[1].spec().shape[0]};
  SW_ASSIGN_OR_RETURN(options.optimizer, Optimizer::FromValue(fields[2]));
  options.initializer = {fields[3].int_value(),
                         {fields[4].int_value(), fields[5].int_value()},
                         fields[6].float_value(),
                         fields[7].float_value()};
  options.initializer_is_default = fields[8].bool_value();
  options.min_count = fields[9].int_value();
  options.ttl = fields[10].int_value();
  options.max_rows = fields[11].int_value();
  return Complete(std::move(options), 1);
}

std::vector<Column> TableOptions::columns() const {
  const TensorSpec int64{DType::kInt64, {}};
  std::vector<Column> all = {{Column::kRows, "rows", {dtype, {dim}}}};
  for (const Slot& slot : optimizer ? optimizer->slots() : absl::Span<const Slot>()) {
    const TensorSpec entry{SumType(dtype), slot.per_row ? Shape() : Shape{dim}};
    all.push_back({static_cast<int32_t>(all.size()), slot.name, entry});
  }
  all.push_back({Column::kKeys, "keys", int64});
  if (ttl > 0 || max_rows > 0) all.push_back({Column::kAges, "ages", int64});
  if (min_count == 1) return all;
  all.push_back({Column::kCountedKeys, "counted_keys", int64});
  all.push_back({Column::kCounts, "counts", {DType::kInt32, {}}});
  if (ttl > 0) all.push_back({Column::kCountAges, "count_ages", int64});
  return all;
}

Column TableOptions::exported(int32_t slot) const {
  const std::vector<Column> all = columns();
  if (slot == 0) return all[0];
  int64_t bytes = 0;
  for (size_t i = 1; all[i].number <= kMaxSlots; ++i) bytes += all[i].entry_bytes();
  return {1, "slots", {DType::kUint8, {bytes}}};
}

absl::StatusOr<Column> TableOptions::column(int32_t number) const {
  for (const Column& one : columns()) {
    if (one.number == number) return one;
  }
  return InvalidArgument(label(), " has no column ", number);
}

absl::StatusOr<Tensor> TableState::ToTensor() const {
  return Tensor::FromBytes(DType::kInt64, {kStateWords},
                           {reinterpret_cast<const char*>(this), sizeof *this});
}

absl::StatusOr<TableState> TableState::FromTensor(const Tensor& tensor) {
  if (tensor.spec() != TensorSpec{DType::kInt64, {kStateWords}} || !tensor.IsContiguous()) {
    return Error(absl::StatusCode::kDataLoss, "the state of a table is damaged");
  }
  TableState state;
  std::memcpy(static_cast<void*>(&state), tensor.data(), sizeof state);
  return state;
}

TableState Total(absl::Span<const TableState> shards) {
  TableState total = shards[0];
  for (const TableState& shard : shards.subspan(1)) {
    total.rows += shard.rows;
    total.counted += shard.counted;
    total.bytes += shard.bytes;
    total.admissions += shard.admissions;
    total.evictions += shard.evictions;
  }
  return total;
}

}  // namespace shardwise
