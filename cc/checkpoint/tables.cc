#include "cc/checkpoint/tables.h"

#include <algorithm>
#include <cstring>

#include "cc/base/status.h"
#include "cc/checkpoint/live_source.h"
#include "cc/checkpoint/optimizer_state.h"
#include "cc/kernels/update/pool.h"

namespace shardwise {
namespace {

constexpr int64_t kChunkBytes = int64_t{4} << 20;

constexpr char kAdmissions[] = "admissions";
constexpr char kEvictions[] = "evictions";
constexpr char kInitializer[] = "initializer";
constexpr char kSeed[] = "seed";
// Besides the slots.
constexpr const char* kParts[] = {"keys",      "rows",       "ages",       "counted_keys",
                                  "counts",    "count_ages", kStepsName,   kLearningRateName,
                                  kAdmissions, kEvictions,   kInitializer, kSeed};

std::string PartName(const std::string& table, const char* part) {
  return absl::StrCat(table, ".", part);
}

SourcePtr SourceOfColumn(const Scope& scope, const std::shared_ptr<Table>& table, int64_t shard,
                         const Column& column, const TableState& state) {
  const auto fetch = [=](const Region& region) -> absl::StatusOr<Tensor> {
    Operation read{OpCode::kTableColumn};
    read.slot = column.number;
    SW_ASSIGN_OR_RETURN(read.indices, Tensor::FromValues<int64_t>(
                                          {3}, {region.offset[0], region.extents[0], state.moves}));
    SW_ASSIGN_OR_RETURN(const std::vector<Tensor> entries, table->Run(scope, {{shard, read}}));
    Shape offset = region.offset;
    offset[0] = 0;
    return entries[0].Slice(offset, region.extents);
  };
  return std::make_shared<LiveSource>(
      column.spec(column.is_of_counts() ? state.counted : state.rows),
      LiveSource::Fetching::kByRegion, fetch);
}

absl::StatusOr<NamedArray> JoinColumn(std::string name, const Column& column,
                                      std::vector<SourcePtr> shards) {
  if (shards.size() == 1) return NamedArray::Of(std::move(name), shards[0]);
  std::vector<AxisLayout> axes(column.entry.shape.size() + 1);
  axes[0].dims = {"shards"};
  int64_t total = 0;
  for (const SourcePtr& shard : shards) total += axes[0].sizes.emplace_back(shard->shape()[0]);
  SW_ASSIGN_OR_RETURN(Mesh mesh, Mesh::Create({{"shards", static_cast<int64_t>(shards.size())}}));
  SW_ASSIGN_OR_RETURN(Layout layout, Layout::Create(std::move(axes), std::move(mesh)));
  return NamedArray{std::move(name), column.spec(total), std::move(layout),
                    ListedShards(std::move(shards))};
}

// Fills `into` if the checkpoint has that tensor, of just that type and size.
template <typename T>
absl::StatusOr<bool> ReadIfThere(const Checkpoint& checkpoint, const std::string& name, T* into,
                                 ShapeView shape = {}) {
  const NamedArray* array = checkpoint.Find(name);
  if (array == nullptr || array->spec != TensorSpec{DTypeOf<T>(), ToShape(shape)}) return false;
  SW_ASSIGN_OR_RETURN(const Tensor tensor, checkpoint.Read(name));
  std::memcpy(into, tensor.data(), tensor.num_bytes());
  return true;
}

// Reads a column to its end, so that its checksums are checked.
absl::StatusOr<SourcePtr> CheckColumn(const Checkpoint& checkpoint, const std::string& name,
                                      const TensorSpec& spec, Progress& progress) {
  SW_ASSIGN_OR_RETURN(const NamedArray* array, checkpoint.Get(name));
  if (array->spec != spec) {
    return InvalidArgument("the table needs ", QuoteName(name), " to be ", spec.ToString(),
                           ", but ", checkpoint.path, " has ", array->spec.ToString());
  }
  SW_ASSIGN_OR_RETURN(SourcePtr source, array->Join());
  SW_RETURN_IF_ERROR(ReadChunks(*source, Region::All(spec.shape), kChunkBytes, progress,
                                [](const Region&, const char*) { return absl::OkStatus(); }));
  return source;
}

// Gives a source's entries in order, some at a time.
class ColumnReader {
 public:
  static absl::StatusOr<ColumnReader> Open(const SourcePtr& source) {
    ColumnReader column;
    column.spec_ = source->spec();
    SW_ASSIGN_OR_RETURN(column.reader_, NewOwningReader(source));
    return column;
  }

  absl::StatusOr<Tensor> Next(int64_t count) {
    Region region = Region::All(spec_.shape);
    region.offset[0] = std::exchange(next_, next_ + count);
    region.extents[0] = count;
    SW_ASSIGN_OR_RETURN(Tensor entries, Tensor::Allocate(spec_.dtype, region.extents));
    SW_RETURN_IF_ERROR(reader_->Read(region, entries.data()));
    if (next_ == spec_.shape[0]) SW_RETURN_IF_ERROR(reader_->Finish());
    return entries;
  }

 private:
  TensorSpec spec_;
  std::unique_ptr<ArrayReader> reader_;
  int64_t next_ = 0;
};

}  // namespace

absl::Status AddTableArrays(const Scope& scope, const std::string& name,
                            const std::shared_ptr<Table>& table, std::vector<NamedArray>& arrays) {
  SW_ASSIGN_OR_RETURN(const std::vector<TableState> states, table->States(scope));
  for (const Column& column : table->options().columns()) {
    std::vector<SourcePtr> shards;
    for (const TableState& state : states) {
      shards.push_back(
          SourceOfColumn(scope, table, static_cast<int64_t>(shards.size()), column, state));
    }
    SW_ASSIGN_OR_RETURN(NamedArray array,
                        JoinColumn(PartName(name, column.name), column, std::move(shards)));
    arrays.push_back(std::move(array));
  }
  const auto add = [&](const char* part, absl::StatusOr<Tensor> tensor) {
    if (tensor.ok())
      arrays.push_back(NamedArray::Of(PartName(name, part), SourceOfTensor(*tensor)));
    return tensor.status();
  };
  const TableState total = Total(states);
  const RowRecipe& recipe = total.initializer;
  const auto distribution = static_cast<double>(recipe.distribution);
  SW_RETURN_IF_ERROR(add(kStepsName, Tensor::FromValues<int64_t>({}, {total.steps})));
  SW_RETURN_IF_ERROR(add(kAdmissions, Tensor::FromValues<int64_t>({}, {total.admissions})));
  SW_RETURN_IF_ERROR(add(kEvictions, Tensor::FromValues<int64_t>({}, {total.evictions})));
  SW_RETURN_IF_ERROR(add(kSeed, Tensor::FromValues<int64_t>({2}, recipe.seed)));
  SW_RETURN_IF_ERROR(add(
      kInitializer, Tensor::FromValues<double>({3}, {distribution, recipe.first, recipe.second})));
  if (!table->options().optimizer) return absl::OkStatus();
  return add(kLearningRateName, Tensor::FromValues<double>({}, {total.learning_rate}));
}

std::vector<const NamedArray*> SavedPartsOfTable(const Checkpoint& checkpoint,
                                                 const std::string& name) {
  std::vector<const NamedArray*> parts;
  for (const auto list : {absl::MakeConstSpan(kParts), absl::MakeConstSpan(kAllSlotNames)}) {
    for (const char* part : list) {
      if (const NamedArray* array = checkpoint.Find(PartName(name, part))) parts.push_back(array);
    }
  }
  return parts;
}

absl::StatusOr<TableRestore> TableRestore::Prepare(const Checkpoint& checkpoint,
                                                   const std::string& name,
                                                   std::shared_ptr<Table> table,
                                                   Progress& progress) {
  TableRestore restore;
  restore.name_ = name;
  restore.table_ = std::move(table);
  const auto length = [](const NamedArray* array) {
    return array != nullptr && !array->spec.shape.empty() ? array->spec.shape[0] : 0;
  };
  SW_ASSIGN_OR_RETURN(const NamedArray* keys, checkpoint.Get(PartName(name, "keys")));
  restore.rows_.length = length(keys);
  restore.counts_.length = length(checkpoint.Find(PartName(name, "counted_keys")));
  SW_RETURN_IF_ERROR(restore.ReadState(checkpoint, restore.rows_.length));
  for (const Column& column : restore.table_->options().columns()) {
    Columns& columns = column.is_of_counts() ? restore.counts_ : restore.rows_;
    const std::string part = PartName(name, column.name);
    const bool is_slot = column.number > Column::kRows && column.number <= kMaxSlots;
    const bool is_ages = column.number == Column::kAges || column.number == Column::kCountAges;
    if ((is_slot && restore.starts_afresh_) || (is_ages && checkpoint.Find(part) == nullptr) ||
        (column.is_of_counts() && columns.length == 0)) {
      continue;
    }
    TensorSpec spec = column.spec(columns.length);
    if (column.number == Column::kKeys && IsInteger(keys->spec.dtype))
      spec.dtype = keys->spec.dtype;
    SW_ASSIGN_OR_RETURN(SourcePtr source, CheckColumn(checkpoint, part, spec, progress));
    if (column.number == Column::kKeys || column.number == Column::kCountedKeys) {
      columns.keys = std::move(source);
    } else if (is_ages) {
      columns.ages = std::move(source);
    } else {
      columns.values.emplace_back(column, std::move(source));
    }
  }
  return restore;
}

absl::Status TableRestore::ReadState(const Checkpoint& checkpoint, int64_t rows) {
  const TableOptions& options = table_->options();
  const auto read = [&](const char* part, auto* into, ShapeView shape = {}) {
    return ReadIfThere(checkpoint, PartName(name_, part), into, shape);
  };
  SW_RETURN_IF_ERROR(read(kStepsName, &state_.steps).status());
  SW_RETURN_IF_ERROR(read(kAdmissions, &state_.admissions).status());
  SW_RETURN_IF_ERROR(read(kEvictions, &state_.evictions).status());

  state_.initializer = *options.initializer;
  std::array<int64_t, 2> seed{};
  std::array<double, 3> numbers{};
  SW_ASSIGN_OR_RETURN(const bool has_seed, read(kSeed, seed.data(), {2}));
  SW_ASSIGN_OR_RETURN(const bool has_numbers, read(kInitializer, numbers.data(), {3}));
  if (options.initializer_is_default && has_seed && has_numbers) {
    const int64_t distribution = numbers[0] >= 0 && numbers[0] < 100 ? int64_t(numbers[0]) : -1;
    state_.initializer = {distribution, seed, numbers[1], numbers[2]};
    SW_RETURN_IF_ERROR(InitialRows::Create(state_.initializer, options.dtype, 1).status());
  }

  if (!options.optimizer) return absl::OkStatus();
  SW_ASSIGN_OR_RETURN(const std::optional<double> rate,
                      FindOptimizerState(checkpoint, name_, *options.optimizer,
                                         {SumType(options.dtype), {rows, options.dim}}));
  starts_afresh_ = !rate.has_value();
  state_.learning_rate = rate.value_or(options.optimizer->lr);
  if (starts_afresh_) state_.steps = 0;
  return absl::OkStatus();
}

absl::Status TableRestore::Apply(const Scope& scope, Warnings* warnings) const {
  std::vector<Table::Task> resets;
  TableState state = state_;
  for (int64_t shard = 0; shard < table_->num_shards(); ++shard) {
    SW_ASSIGN_OR_RETURN(Tensor words, state.ToTensor());
    resets.push_back({shard, {OpCode::kTableReset, std::nullopt, std::move(words)}});
    state.admissions = state.evictions = 0;  // The first shard has the table's.
  }
  SW_RETURN_IF_ERROR(table_->Run(scope, resets).status());
  SW_RETURN_IF_ERROR(Fill(scope, rows_));
  SW_RETURN_IF_ERROR(Fill(scope, counts_));
  SW_ASSIGN_OR_RETURN(const std::vector<TableState> after, table_->States(scope));
  if (const int64_t kept = Total(after).rows; kept < rows_.length && warnings != nullptr) {
    warnings->push_back(absl::StrCat(
        QuoteName(name_), " keeps ", kept, " of the ", rows_.length, " saved rows: ",
        table_->options().max_rows > 0 ? "a shard evicts those past its share of max_rows"
                                       : "the checkpoint repeats keys"));
  }
  return absl::OkStatus();
}

absl::Status TableRestore::Fill(const Scope& scope, const Columns& columns) const {
  if (columns.keys == nullptr || columns.length == 0) return absl::OkStatus();
  SW_ASSIGN_OR_RETURN(ColumnReader keys, ColumnReader::Open(columns.keys));
  std::optional<ColumnReader> ages;
  if (columns.ages != nullptr) {
    SW_ASSIGN_OR_RETURN(ages, ColumnReader::Open(columns.ages));
  }
  std::vector<ColumnReader> readers;
  int64_t widest = 32;
  for (const auto& [column, source] : columns.values) {
    SW_ASSIGN_OR_RETURN(readers.emplace_back(), ColumnReader::Open(source));
    widest = std::max(widest, column.entry_bytes());
  }
  for (int64_t left = columns.length, count = 0; left > 0; left -= count) {
    count = std::min(left, 1 + kChunkBytes / widest);
    Operation write;
    write.frozen = true;
    SW_ASSIGN_OR_RETURN(const Tensor stored_keys, keys.Next(count));
    SW_ASSIGN_OR_RETURN(write.indices, AsInt64(stored_keys));
    if (ages) {
      SW_ASSIGN_OR_RETURN(write.extra, ages->Next(count));
    }
    for (size_t i = 0; i < readers.size(); ++i) {  // The rows come before their slots.
      const Column& column = columns.values[i].first;
      write.code = column.is_of_counts() ? OpCode::kTableSetCounts : OpCode::kTableAssign;
      write.slot = column.is_of_counts() ? 0 : column.number;
      SW_ASSIGN_OR_RETURN(write.value, readers[i].Next(count));
      SW_RETURN_IF_ERROR(table_->WriteByKey(scope, write));
      write.extra = std::nullopt;
    }
  }
  return absl::OkStatus();
}

}  // namespace shardwise
