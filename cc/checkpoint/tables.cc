#include "cc/checkpoint/tables.h"

#include <cstring>

#include "cc/base/status.h"
#include "cc/checkpoint/live_source.h"
#include "cc/checkpoint/optimizer_state.h"
#include "cc/formats/stored_array.h"
#include "cc/kernels/update/pool.h"

namespace shardwise {
namespace {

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
                         int32_t column, const TensorSpec& spec, int64_t moves) {
  const auto fetch = [=](const Region& region) -> absl::StatusOr<Tensor> {
    Operation read{OpCode::kTableColumn};
    read.slot = column;
    SW_ASSIGN_OR_RETURN(read.indices, Tensor::FromValues<int64_t>(
                                          {3}, {region.offset[0], region.extents[0], moves}));
    SW_ASSIGN_OR_RETURN(const std::vector<Tensor> entries, table->Run(scope, {{shard, read}}));
    Shape offset = region.offset;
    offset[0] = 0;
    return entries[0].Slice(offset, region.extents);
  };
  return std::make_shared<LiveSource>(spec, LiveSource::Fetching::kByRegion, fetch);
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

}  // namespace

TableShardSource SnapshotOfLocalTable(const std::shared_ptr<Table>& table, bool read_once) {
  const std::shared_ptr<TableSnapshot> snapshot = table->Snapshot();
  return {snapshot->state(), [=](const Column& column, const TensorSpec& spec) {
            return SourceOfReads(
                spec, "memory",
                [=, number = column.number](int64_t offset, int64_t size, char* out) {
                  return table->ReadSnapshot(*snapshot, number, offset, size, out, read_once);
                });
          }};
}

absl::StatusOr<std::vector<TableShardSource>> LiveShardsOfTable(
    const Scope& scope, const std::shared_ptr<Table>& table) {
  SW_ASSIGN_OR_RETURN(const std::vector<TableState> states, table->States(scope));
  std::vector<TableShardSource> shards;
  for (const TableState& state : states) {
    const auto shard = static_cast<int64_t>(shards.size());
    shards.push_back({state, [=](const Column& column, const TensorSpec& spec) {
                        return SourceOfColumn(scope, table, shard, column.number, spec,
                                              state.moves);
                      }});
  }
  return shards;
}

absl::Status AddTableArrays(const std::string& name, const TableOptions& options,
                            absl::Span<const TableShardSource> shards,
                            std::vector<NamedArray>& arrays) {
  std::vector<TableState> states;
  for (const TableShardSource& shard : shards) states.push_back(shard.state);
  for (const Column& column : options.columns()) {
    std::vector<SourcePtr> sources;
    for (const auto& [state, source_of] : shards) {
      sources.push_back(
          source_of(column, column.spec(column.is_of_counts() ? state.counted : state.rows)));
    }
    SW_ASSIGN_OR_RETURN(NamedArray array,
                        StackShards(PartName(name, column.name), std::move(sources)));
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
  if (!options.optimizer) return absl::OkStatus();
  return add(kLearningRateName, Tensor::FromValues<double>({}, {total.learning_rate}));
}

std::vector<const char*> AllPartNames() {
  std::vector<const char*> names(std::begin(kParts), std::end(kParts));
  names.insert(names.end(), std::begin(kAllSlotNames), std::end(kAllSlotNames));
  return names;
}

std::vector<const NamedArray*> SavedPartsOfTable(const Checkpoint& checkpoint,
                                                 const std::string& name) {
  std::vector<const NamedArray*> parts;
  for (const char* part : AllPartNames()) {
    if (const NamedArray* array = checkpoint.Find(PartName(name, part))) parts.push_back(array);
  }
  return parts;
}

ShardLoad LoadOfRows(std::string keys, std::string rows, int64_t count) {
  return {{{Column::kKeys, std::move(keys)}, {Column::kRows, std::move(rows)}},
          Region::All({count}),
          0,
          1};
}

absl::Status OverwriteRows(const Scope& scope, Table& table, const Checkpoint& checkpoint,
                           const ShardLoad& rows, std::vector<int64_t> stale) {
  std::sort(stale.begin(), stale.end());
  stale.erase(std::unique(stale.begin(), stale.end()), stale.end());
  std::vector<bool> stays(stale.size());
  const auto assign = [&](const Operation& write) {
    for (const int64_t key : KeysOf(*write.indices)) {
      const auto found = std::lower_bound(stale.begin(), stale.end(), key);
      if (found != stale.end() && *found == key) stays[found - stale.begin()] = true;
    }
    return table.WriteByKey(scope, write);
  };
  Progress unwatched;
  SW_RETURN_IF_ERROR(RunShardLoad(checkpoint, rows, unwatched, assign).status());
  size_t count = 0;
  for (size_t i = 0; i < stale.size(); ++i) {
    if (!stays[i]) stale[count++] = stale[i];
  }
  constexpr size_t kKeysAtOnce = size_t{1} << 16;  // Lookups wait for each removal.
  for (size_t first = 0; first < count; first += kKeysAtOnce) {
    const Keys some = Keys(stale).first(count).subspan(first, kKeysAtOnce);
    SW_ASSIGN_OR_RETURN(const Tensor gone,
                        Tensor::FromValues<int64_t>({static_cast<int64_t>(some.size())}, some));
    SW_RETURN_IF_ERROR(table.Remove(scope, gone));
  }
  return absl::OkStatus();
}

absl::StatusOr<TableRestore> TableRestore::Prepare(const Checkpoint& checkpoint,
                                                   const std::string& name,
                                                   std::shared_ptr<Table> table) {
  TableRestore restore;
  restore.name_ = name;
  restore.table_ = std::move(table);
  const auto length = [](const NamedArray* array) {
    return array != nullptr && !array->spec.shape.empty() ? array->spec.shape[0] : 0;
  };
  SW_ASSIGN_OR_RETURN(const NamedArray* keys, checkpoint.Get(PartName(name, "keys")));
  restore.rows_ = length(keys);
  SW_RETURN_IF_ERROR(restore.ReadState(checkpoint));
  ShardLoad rows = {{}, Region::All({restore.rows_}), 0, 1};
  ShardLoad counts = {
      {}, Region::All({length(checkpoint.Find(PartName(name, "counted_keys")))}), 0, 1};
  for (const Column& column : restore.table_->options().columns()) {
    ShardLoad& load = column.is_of_counts() ? counts : rows;
    std::string part = PartName(name, column.name);
    const bool is_slot = column.number > Column::kRows && column.number <= kMaxSlots;
    const bool is_ages = column.number == Column::kAges || column.number == Column::kCountAges;
    if ((is_slot && restore.starts_afresh_) || (is_ages && checkpoint.Find(part) == nullptr) ||
        (column.is_of_counts() && load.region.size() == 0)) {
      continue;
    }
    TensorSpec spec = column.spec(load.region.size());
    if (column.number == Column::kKeys && IsInteger(keys->spec.dtype))
      spec.dtype = keys->spec.dtype;
    SW_ASSIGN_OR_RETURN(const NamedArray* array, checkpoint.Get(part));
    if (array->spec != spec) {
      return InvalidArgument("the table needs ", QuoteName(part), " to be ", spec.ToString(),
                             ", but ", checkpoint.path, " has ", array->spec.ToString());
    }
    const bool is_keys = column.number == Column::kKeys || column.number == Column::kCountedKeys;
    load.parts.insert(is_keys ? load.parts.begin() : load.parts.end(),
                      {column.number, std::move(part)});
  }
  for (ShardLoad* load : {&rows, &counts}) {
    if (!load->parts.empty()) restore.loads_.push_back(std::move(*load));
  }
  return restore;
}

absl::Status TableRestore::ReadState(const Checkpoint& checkpoint) {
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
                                         {SumType(options.dtype), {rows_, options.dim}}));
  starts_afresh_ = !rate.has_value();
  state_.learning_rate = rate.value_or(options.optimizer->lr);
  if (starts_afresh_) state_.steps = 0;
  return absl::OkStatus();
}

absl::Status TableRestore::Reset(const Scope& scope) const {
  std::vector<Table::Task> resets;
  TableState state = state_;
  for (int64_t shard = 0; shard < table_->num_shards(); ++shard) {
    SW_ASSIGN_OR_RETURN(Tensor words, state.ToTensor());
    resets.push_back({shard, {OpCode::kTableReset, std::nullopt, std::move(words)}});
    state.admissions = state.evictions = 0;  // The first shard has the table's.
  }
  return table_->Run(scope, resets).status();
}

absl::StatusOr<bool> TableRestore::CanOverwrite(const Scope& scope) const {
  SW_ASSIGN_OR_RETURN(const std::vector<TableState> states, table_->States(scope));
  const TableState now = Total(states);
  const auto fields = [](const RowRecipe& r) {
    return std::tuple(r.distribution, r.seed, r.first, r.second);
  };
  return now.rows > 0 && fields(now.initializer) == fields(state_.initializer);
}

absl::Status TableRestore::Overwrite(const Scope& scope, const Checkpoint& checkpoint) const {
  SW_ASSIGN_OR_RETURN(const std::vector<TableState> states, table_->States(scope));
  std::vector<int64_t> before;
  for (size_t shard = 0; shard < states.size(); ++shard) {
    const TensorSpec spec{DType::kInt64, {states[shard].rows}};
    SW_ASSIGN_OR_RETURN(const Tensor keys,
                        ReadTensor(*SourceOfColumn(scope, table_, static_cast<int64_t>(shard),
                                                   Column::kKeys, spec, states[shard].moves)));
    before.insert(before.end(), keys.as<int64_t>(), keys.as<int64_t>() + keys.num_elements());
  }
  const ShardLoad rows = LoadOfRows(PartName(name_, "keys"), PartName(name_, "rows"), rows_);
  return OverwriteRows(scope, *table_, checkpoint, rows, std::move(before));
}

absl::Status TableRestore::WarnOfLostRows(const Scope& scope, Warnings& warnings) const {
  SW_ASSIGN_OR_RETURN(const std::vector<TableState> after, table_->States(scope));
  if (const int64_t kept = Total(after).rows; kept < rows_) {
    warnings.push_back(absl::StrCat(
        QuoteName(name_), " keeps ", kept, " of the ", rows_, " saved rows: ",
        table_->options().max_rows > 0 ? "a shard evicts those past its share of max_rows"
                                       : "the checkpoint repeats keys"));
  }
  return absl::OkStatus();
}

}  // namespace shardwise
