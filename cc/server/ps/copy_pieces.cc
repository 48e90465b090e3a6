// A piece is a tuple of a slot, a first entry, and tensors. A variable's has bytes of that array.
// A table's has its state, or entries of all the columns that are as long as that one.

#include "cc/server/ps/copy_pieces.h"

#include <algorithm>
#include <cstring>
#include <utility>
#include <vector>

#include "cc/base/status.h"
#include "cc/formats/checksum.h"
#include "cc/table/operations.h"

namespace shardwise::server {
namespace {

using Kind = Value::Kind;

// Columns that are read side by side. An array is one column of bytes.
struct Part {
  std::vector<Column> columns;
  int64_t length;

  int64_t entries_per_piece() const {
    int64_t bytes = 0;
    for (const Column& column : columns) bytes += column.entry_bytes();
    return std::max<int64_t>(remote::kMaxSnapshotRead / bytes, 1);
  }
  int64_t num_pieces() const { return (length + entries_per_piece() - 1) / entries_per_piece(); }
};

int32_t NumArrays(const Shard& shard) {
  return 1 + (shard.optimizer ? StepsNumber(*shard.optimizer) : 0);
}

std::vector<Column> ColumnsOf(const TableOptions& options, bool of_counts) {
  std::vector<Column> columns;
  for (const Column& column : options.columns()) {
    if (column.is_of_counts() == of_counts) columns.push_back(column);
  }
  return columns;
}

absl::Status DamagedPiece() { return absl::DataLossError("a piece of a copy is damaged"); }

absl::StatusOr<std::vector<Value>> ReadEntries(ShardSnapshot& snapshot, const Part& part,
                                               int64_t number) {
  const int64_t step = part.entries_per_piece();
  const int64_t first = number * step;
  std::vector<Value> piece = {Value::Int(part.columns[0].number), Value::Int(first)};
  for (const Column& column : part.columns) {
    const TensorSpec spec = column.spec(std::min(step, part.length - first));
    SW_ASSIGN_OR_RETURN(Tensor entries, Tensor::Allocate(spec.dtype, spec.shape));
    const int64_t bytes = column.entry_bytes();
    SW_RETURN_IF_ERROR(snapshot.Read(column.number, first * bytes, entries.num_bytes(),
                                     /*release=*/false, entries.data()));
    snapshot.Release(column.number,
                     std::max<int64_t>(number - remote::kCopyWindow, 0) * step * bytes);
    piece.emplace_back(std::move(entries));
  }
  return piece;
}

absl::Status Apply(TableShard& table, Operation operation) {
  SW_ASSIGN_OR_RETURN(TableWrite write, TableWrite::Create(table.options(), std::move(operation)));
  SW_RETURN_IF_ERROR(write.Reserve(table));
  write.ApplyTo(table);
  return absl::OkStatus();
}

absl::Status WriteEntries(TableShard& table, bool of_counts, absl::Span<const Value> tensors) {
  const std::vector<Column> columns = ColumnsOf(table.options(), of_counts);
  if (columns.size() != tensors.size()) return DamagedPiece();
  Operation write{of_counts ? OpCode::kTableSetCounts : OpCode::kTableAssign};
  std::vector<size_t> values;  // The rows come before their slots.
  for (size_t i = 0; i < columns.size(); ++i) {
    const int32_t number = columns[i].number;
    if (number == Column::kKeys || number == Column::kCountedKeys) {
      write.indices = tensors[i].tensor();
    } else if (number == Column::kAges || number == Column::kCountAges) {
      write.extra = tensors[i].tensor();
    } else {
      values.push_back(i);
    }
  }
  for (const size_t i : values) {
    write.slot = of_counts ? 0 : columns[i].number;
    write.value = tensors[i].tensor();
    SW_RETURN_IF_ERROR(Apply(table, write));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Value> ReadPiece(ShardSnapshot& snapshot, int64_t number, bool digest) {
  const Shard& shard = *snapshot.shard();
  std::vector<Part> parts;
  std::vector<Value> piece;
  int64_t count = 0;
  if (shard.table != nullptr) {
    SW_ASSIGN_OR_RETURN(TableState state, snapshot.TableStateThen());
    parts.push_back({ColumnsOf(shard.table->options(), false), state.rows});
    if (state.counted > 0)
      parts.push_back({ColumnsOf(shard.table->options(), true), state.counted});
    state.bytes = state.moves = 0;  // These tell of a copy's past, and not of what it holds.
    SW_ASSIGN_OR_RETURN(Tensor words, state.ToTensor());
    if (number == count++) {
      piece = {Value::Int(remote::kTableStateSlot), Value::Int(0), Value(std::move(words))};
    }
  } else {
    for (int32_t slot = 0; slot < NumArrays(shard); ++slot) {
      parts.push_back({{{slot, "", {DType::kUint8, {}}}}, shard.array_at(slot).num_bytes()});
    }
  }
  for (const Part& part : parts) {
    if (number >= count && number < count + part.num_pieces()) {
      SW_ASSIGN_OR_RETURN(piece, ReadEntries(snapshot, part, number - count));
    }
    count += part.num_pieces();
  }
  if (!digest) return Value::Tuple({Value::Int(count), Value::Tuple(std::move(piece))});
  StreamHasher hasher;
  for (const Value& item : piece) {
    if (item.is_tensor()) hasher.Update(item.tensor().bytes());
  }
  return Value::Tuple({Value::Int(count), Value::String(hasher.Finish())});
}

absl::Status WritePiece(Shard& shard, const Value& read) {
  if (!remote::HasFields(read, {Kind::kInt, Kind::kTuple})) return DamagedPiece();
  const absl::Span<const Value> piece = read.items()[1].items();
  const auto is_tensor = [](const Value& item) { return item.is_tensor(); };
  if (piece.size() < 3 || !std::all_of(piece.begin() + 2, piece.end(), is_tensor)) {
    return DamagedPiece();
  }
  const int64_t slot = piece[0].int_value();
  const int64_t first = piece[1].int_value();
  const Tensor& tensor = piece[2].tensor();
  if (shard.table != nullptr) {
    return slot == remote::kTableStateSlot
               ? Apply(*shard.table, {OpCode::kTableReset, std::nullopt, tensor})
               : WriteEntries(*shard.table, slot != Column::kRows, piece.subspan(2));
  }
  if (!shard.array.has_value() || slot < 0 || slot >= NumArrays(shard)) return DamagedPiece();
  const Tensor& array = shard.array_at(static_cast<int32_t>(slot));
  if (first < 0 || tensor.num_bytes() > array.num_bytes() - first) return DamagedPiece();
  tensor.bytes().copy(array.data() + first, tensor.num_bytes());
  return absl::OkStatus();
}

}  // namespace shardwise::server
