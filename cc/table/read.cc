// The reads of operations.h.

#include <algorithm>
#include <cstring>
#include <vector>

#include "cc/base/status.h"
#include "cc/base/thread_pool.h"
#include "cc/kernels/update/pool.h"
#include "cc/table/operations.h"

namespace shardwise {
namespace {

constexpr int64_t kKeyBytes = sizeof(int64_t);

absl::StatusOr<Tensor> FindRows(const TableShard& shard, Keys keys, const TableOverlay* overlay,
                                RowNumbers* numbers = nullptr) {
  SW_ASSIGN_OR_RETURN(Tensor addresses,
                      Tensor::Allocate(DType::kUint64, {static_cast<int64_t>(keys.size())}));
  const char** rows = addresses.as<const char*>();
  shard.Find(keys, rows, numbers);
  for (size_t i = 0; overlay != nullptr && !overlay->changes.empty() && i < keys.size(); ++i) {
    const auto change = overlay->changes.find(keys[i]);
    if (change != overlay->changes.end()) rows[i] = change->second.row;
  }
  return addresses;
}

const char* StoredRow(const TableShard& shard, int64_t key) {
  const char* row = nullptr;
  shard.Find({key}, &row);
  return row;
}

absl::StatusOr<Tensor> Lookup(const TableShard& shard, Keys keys, Missing missing,
                              const TableOverlay* overlay, Allocate allocate) {
  SW_ASSIGN_OR_RETURN(const FoundRows found, FoundRows::Create(shard, keys, missing, overlay));
  const TableOptions& options = shard.options();
  const auto count = static_cast<int64_t>(keys.size());
  SW_ASSIGN_OR_RETURN(Tensor result, allocate(options.dtype, {count, options.dim}));
  const int64_t bytes = options.row_bytes();
  ParallelFor(count, GrainOfRows(bytes), [&](int64_t begin, int64_t end) {
    CollectRows(found.rows() + begin, end - begin, bytes, result.data() + begin * bytes);
  });
  return result;
}

absl::StatusOr<Tensor> Contains(const TableShard& shard, Keys keys, const TableOverlay* overlay) {
  SW_ASSIGN_OR_RETURN(const Tensor addresses, FindRows(shard, keys, overlay));
  SW_ASSIGN_OR_RETURN(Tensor result, Tensor::Allocate(DType::kBool, addresses.shape()));
  const char* const* rows = addresses.as<const char*>();
  std::transform(rows, rows + keys.size(), result.as<bool>(),
                 [](const char* row) { return row != nullptr; });
  return result;
}

TableState StateOf(const TableShard& shard, const TableOverlay* overlay) {
  TableState state = shard.state();
  if (overlay == nullptr) return state;
  for (const auto& [key, change] : overlay->changes) {
    state.rows += (change.row != nullptr ? 1 : 0) - (StoredRow(shard, key) != nullptr ? 1 : 0);
  }
  state.learning_rate = overlay->learning_rate.value_or(state.learning_rate);
  return state;
}

absl::StatusOr<Tensor> Export(const TableShard& shard, int32_t slot, const TableOverlay* overlay) {
  SW_ASSIGN_OR_RETURN(const Column keys, shard.options().column(Column::kKeys));
  const Column values = shard.options().exported(slot);
  const int64_t stride = kKeyBytes + values.entry_bytes();
  const int64_t stored = shard.state().rows;
  const auto changed = static_cast<int64_t>(overlay != nullptr ? overlay->changes.size() : 0);
  SW_ASSIGN_OR_RETURN(Tensor pairs, Tensor::Allocate(DType::kUint8, {stored + changed, stride}));
  shard.ReadColumn(keys, 0, stored, pairs.data(), stride, 0);
  if (stored > 0) shard.ReadColumn(values, 0, stored, pairs.data() + kKeyBytes, stride, 0);
  if (changed == 0) return pairs;

  char* out = pairs.data();
  for (const char* pair = out; pair < pairs.data() + stored * stride; pair += stride) {
    int64_t key = 0;
    std::memcpy(&key, pair, kKeyBytes);
    if (overlay->changes.count(key) > 0) continue;
    std::memmove(out, pair, stride);
    out += stride;
  }
  for (const auto& [key, change] : overlay->changes) {
    if (change.row == nullptr) continue;
    const char* record = slot == 0            ? change.row
                         : change.was_removed ? nullptr
                                              : StoredRow(shard, key);
    if (record == nullptr) record = shard.blank_record();
    std::memcpy(out, &key, kKeyBytes);
    std::memcpy(out + kKeyBytes, record + shard.offset_of(slot), stride - kKeyBytes);
    out += stride;
  }
  return pairs.Rows(0, (out - pairs.data()) / stride);
}

absl::StatusOr<Tensor> ReadColumn(const TableShard& shard, int32_t number, Keys range) {
  SW_ASSIGN_OR_RETURN(const Column column, shard.options().column(number));
  const TableState state = shard.state();
  const int64_t size = column.is_of_counts() ? state.counted : state.rows;
  const int64_t first = range[0];
  const int64_t count = range[1];
  if (range[2] != state.moves || first < 0 || first > size - count) {
    return Error(
        absl::StatusCode::kAborted, shard.options().label(),
        " lost rows or counts while it was being read; save it with the coordinator's save, and "
        "with no immediate updates running");
  }
  SW_ASSIGN_OR_RETURN(Tensor result,
                      Tensor::Allocate(column.entry.dtype, column.spec(count).shape));
  shard.ReadColumn(column, first, count, result.data(), column.entry_bytes(), shard.state().steps);
  return result;
}

absl::Status CheckRead(const Operation& read) {
  const bool has_keys = read.indices && read.indices->dtype() == DType::kInt64 &&
                        read.indices->rank() == 1 && read.indices->IsContiguous();
  bool valid = has_keys && read.code >= OpCode::kTableLookup && read.code <= OpCode::kTableContains;
  if (read.code == OpCode::kTableState) valid = true;
  if (read.code == OpCode::kTableExport) valid = read.slot == 0 || read.slot == 1;
  if (read.code == OpCode::kTableColumn) {
    valid = has_keys && read.indices->num_elements() == 3 && KeysOf(*read.indices)[1] >= 0;
  }
  return valid ? absl::OkStatus() : InvalidArgument("a table has no such read");
}

}  // namespace

OpCode LookupCode(Missing missing) {
  return static_cast<OpCode>(static_cast<int>(OpCode::kTableLookup) + static_cast<int>(missing));
}

absl::StatusOr<FoundRows> FoundRows::Create(const TableShard& shard, Keys keys, Missing missing,
                                            const TableOverlay* overlay, RowNumbers* numbers) {
  const TableOptions& options = shard.options();
  FoundRows found;
  SW_ASSIGN_OR_RETURN(found.addresses_, FindRows(shard, keys, overlay, numbers));
  const absl::Span<const char*> rows(found.addresses_.as<const char*>(), keys.size());
  const int64_t count = std::count(rows.begin(), rows.end(), nullptr);
  if (count == 0) return found;
  if (missing == Missing::kError) {
    return Error(absl::StatusCode::kNotFound, options.label(), " has no row for the key ",
                 keys[std::find(rows.begin(), rows.end(), nullptr) - rows.begin()]);
  }
  if (missing == Missing::kZeros) {
    std::replace(rows.begin(), rows.end(), static_cast<const char*>(nullptr), shard.blank_record());
    return found;
  }
  SW_ASSIGN_OR_RETURN(found.initial_rows_, Tensor::Allocate(options.dtype, {count, options.dim}));
  std::vector<int64_t> absent(count);
  std::vector<char*> places(count);
  for (size_t i = 0, next = 0; i < keys.size(); ++i) {
    if (rows[i] != nullptr) continue;
    absent[next] = keys[i];
    rows[i] = places[next] = found.initial_rows_.data() + next * options.row_bytes();
    ++next;
  }
  ParallelFor(count, GrainOfRows(4 * options.row_bytes()), [&](int64_t begin, int64_t end) {
    shard.initial_rows().Fill(Keys(absent).subspan(begin, end - begin), places.data() + begin);
  });
  return found;
}

absl::StatusOr<int64_t> SizeOfRead(const TableOptions& options, const TableState& state,
                                   const Operation& read) {
  SW_RETURN_IF_ERROR(CheckRead(read));
  if (read.code == OpCode::kTableState) return sizeof state;
  if (read.code == OpCode::kTableContains) return read.indices->num_bytes();
  if (read.code < OpCode::kTableContains) {
    return CheckedByteSize({read.indices->num_elements(), options.row_bytes()});
  }
  if (read.code == OpCode::kTableExport) {
    return state.rows * (kKeyBytes + options.exported(read.slot).entry_bytes());
  }
  SW_ASSIGN_OR_RETURN(const Column column, options.column(read.slot));
  return CheckedByteSize({KeysOf(*read.indices)[1], column.entry_bytes()});
}

absl::StatusOr<Tensor> ReadShard(const TableShard& shard, const Operation& read,
                                 const TableOverlay* overlay, Allocate allocate) {
  SW_RETURN_IF_ERROR(CheckRead(read));
  if (overlay != nullptr && overlay->was_reset) {
    return FailedPrecondition(shard.options().label(),
                              " cannot be restored in a function; use the coordinator's restore");
  }
  if (overlay != nullptr && !overlay->changes.empty() && read.code == OpCode::kTableColumn) {
    return FailedPrecondition(shard.options().label(), " cannot be saved by a function that has ",
                              "assigned or removed its rows; use the coordinator's save");
  }
  switch (read.code) {
    case OpCode::kTableState:
      return StateOf(shard, overlay).ToTensor();
    case OpCode::kTableExport:
      return Export(shard, read.slot, overlay);
    case OpCode::kTableColumn:
      return ReadColumn(shard, read.slot, KeysOf(*read.indices));
    case OpCode::kTableContains:
      return Contains(shard, KeysOf(*read.indices), overlay);
    default:
      const int missing = static_cast<int>(read.code) - static_cast<int>(OpCode::kTableLookup);
      return Lookup(shard, KeysOf(*read.indices), static_cast<Missing>(missing), overlay, allocate);
  }
}

}  // namespace shardwise
