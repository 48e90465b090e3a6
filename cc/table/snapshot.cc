#include "cc/table/snapshot.h"

#include <algorithm>
#include <cstring>
#include <string>

#include "cc/base/status.h"
#include "cc/table/shard.h"

namespace shardwise {
namespace {

using Change = TableSnapshot::Change;

bool Touches(Change change, const Column& column) {
  if (change == Change::kAllOfACount || column.is_of_counts()) {
    return change == Change::kAllOfACount && column.is_of_counts();
  }
  if (change == Change::kAllOfARow || column.number == Column::kAges) return true;
  return change == Change::kValues ? column.number != Column::kKeys
                                   : column.number == Column::kRows;
}

int64_t LengthOf(const Column& column, const TableState& state) {
  return column.is_of_counts() ? state.counted : state.rows;
}

absl::Status Outside(const TableShard& shard) {
  return InvalidArgument("a read lies outside the columns of ", shard.options().label());
}

}  // namespace

TableSnapshot::TableSnapshot(const TableShard& shard, const MemorySource& memory)
    : state_(shard.state()) {
  for (const Column& column : shard.options().columns()) {
    const int64_t bytes = column.entry_bytes();
    columns_.push_back({column, bytes, UndoLog(LengthOf(column, state_) * bytes, bytes, memory)});
  }
}

void TableSnapshot::Keep(const TableShard& shard, Change change,
                         absl::Span<const uint32_t> numbers) noexcept {
  for (auto& [column, bytes, log] : columns_) {
    if (!Touches(change, column)) continue;
    for (const uint32_t number : numbers) {
      char* const old = number != KeyIndex::kAbsent ? log.Claim(number) : nullptr;
      if (old != nullptr) shard.ReadColumn(column, number, 1, old, bytes, state_.steps);
    }
  }
}

absl::StatusOr<const TableSnapshot::KeptColumn*> TableSnapshot::Find(const TableShard& shard,
                                                                     int32_t column) const {
  const KeptColumn* kept = nullptr;
  for (const KeptColumn& one : columns_) {
    SW_RETURN_IF_ERROR(one.log.status());  // The sooner a save hears of it, the better.
    if (one.column.number == column) kept = &one;
  }
  if (kept == nullptr) return Outside(shard);
  return kept;
}

absl::Status TableSnapshot::Gather(const TableShard& shard, int32_t column,
                                   absl::Span<const uint32_t> numbers, char* out) const {
  SW_ASSIGN_OR_RETURN(const KeptColumn* kept, Find(shard, column));
  if (!numbers.empty() && numbers.back() >= LengthOf(kept->column, state_)) return Outside(shard);
  const int64_t bytes = kept->entry_bytes;
  const int64_t length = LengthOf(kept->column, shard.state());
  for (size_t i = 0; i < numbers.size() && numbers[i] < length; ++i) {
    shard.ReadColumn(kept->column, numbers[i], 1, out + i * bytes, bytes, state_.steps);
  }
  return kept->log.UndoRows(numbers, bytes, out);
}

absl::Status TableSnapshot::Read(const TableShard& shard, int32_t number, int64_t offset,
                                 int64_t size, char* out) const {
  SW_ASSIGN_OR_RETURN(const KeptColumn* kept, Find(shard, number));
  if (offset < 0 || size < 0 || size > kept->log.size() - offset) return Outside(shard);
  // Entries past the shard's present end have been removed, so the log has them all.
  const int64_t bytes = kept->entry_bytes;
  const int64_t first = offset / bytes;
  const int64_t end =
      std::min((offset + size + bytes - 1) / bytes, LengthOf(kept->column, shard.state()));
  if (first < end && offset % bytes == 0 && size % bytes == 0) {
    shard.ReadColumn(kept->column, first, end - first, out, bytes, state_.steps);
  } else if (first < end) {
    std::string entries((end - first) * bytes, '\0');
    shard.ReadColumn(kept->column, first, end - first, entries.data(), bytes, state_.steps);
    entries.copy(out, size, offset % bytes);
  }
  return kept->log.Undo(offset, size, out);
}

void TableSnapshot::Release(int32_t number, int64_t offset) noexcept {
  for (KeptColumn& kept : columns_) {
    if (kept.column.number == number) kept.log.Release(offset);
  }
}

}  // namespace shardwise
