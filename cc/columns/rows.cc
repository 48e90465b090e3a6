#include "cc/columns/rows.h"

#include <algorithm>
#include <cstring>
#include <string>
#include <utility>
#include <vector>

#include "cc/base/prefetch.h"
#include "cc/base/status.h"
#include "cc/columns/ragged.h"
#include "cc/kernels/copy/copy.h"
#include "cc/kernels/update/gather.h"

namespace shardwise {
namespace {

using Columns = absl::Span<const Value* const>;

// How far a gather from several columns looks ahead.
constexpr size_t kRowsAhead = 24;
constexpr int64_t kShortRun = 64;  // In bytes.

// Consecutive rows of one of several columns.
struct Run {
  size_t source;
  int64_t begin;
  int64_t count;
};

ShapeView RowShape(const Tensor& table) { return ShapeView(table.shape()).subspan(1); }
int64_t RowBytes(const Tensor& table) {
  return NumElements(RowShape(table)) * table.element_size();
}

absl::StatusOr<Tensor> AllocateRows(DType dtype, size_t rows, ShapeView row_shape) {
  Shape shape = {static_cast<int64_t>(rows)};
  shape.insert(shape.end(), row_shape.begin(), row_shape.end());
  return Tensor::Allocate(dtype, shape);
}

// Whether each row, by itself, is one run of bytes.
bool HasDenseRows(const Tensor& table) {
  int64_t run = table.element_size();
  for (int axis = table.rank() - 1; axis > 0; --axis) {
    if (table.shape()[axis] > 1 && table.byte_strides()[axis] != run) return false;
    run *= table.shape()[axis];
  }
  return true;
}

struct Table {
  const char* data;
  int64_t stride;
};

// With `kBytes`, the size of a row is known to the compiler.
template <size_t kBytes>
void GatherFromSeveral(const std::vector<Table>& tables, absl::Span<const uint32_t> sources,
                       absl::Span<const int64_t> rows, size_t row_bytes, char* out) {
  const size_t size = kBytes != 0 ? kBytes : row_bytes;
  const auto address = [&](size_t i) {
    return tables[sources[i]].data + rows[i] * tables[sources[i]].stride;
  };
  for (size_t i = 0; i < rows.size(); ++i) {
    if (i + kRowsAhead < rows.size()) Prefetch(address(i + kRowsAhead));
    std::memcpy(out + i * size, address(i), size);
  }
}

absl::StatusOr<Value> TakeTensorRows(Columns columns, absl::Span<const uint32_t> sources,
                                     absl::Span<const int64_t> rows) {
  const Tensor& first = columns[0]->tensor();
  SW_ASSIGN_OR_RETURN(Tensor out, AllocateRows(first.dtype(), rows.size(), RowShape(first)));
  const int64_t row_bytes = RowBytes(first);
  std::vector<Table> tables;
  for (const Value* column : columns) {
    const Tensor& table = column->tensor();
    if (HasDenseRows(table)) tables.push_back({table.data(), table.byte_strides()[0]});
  }
  if (tables.size() < columns.size()) {
    for (size_t i = 0; i < rows.size(); ++i) {
      const Tensor& table = columns[sources.empty() ? 0 : sources[i]]->tensor();
      SW_RETURN_IF_ERROR(Copy(table.Row(rows[i]), out.Row(static_cast<int64_t>(i))));
    }
  } else if (tables.size() == 1) {
    GatherRows(tables[0].data, tables[0].stride, row_bytes, rows, out.data());
  } else {
    const auto gather = row_bytes == 8   ? GatherFromSeveral<8>
                        : row_bytes == 4 ? GatherFromSeveral<4>
                                         : GatherFromSeveral<0>;
    gather(tables, sources, rows, row_bytes, out.data());
  }
  return Value(std::move(out));
}

absl::StatusOr<Value> JoinTensorRuns(Columns columns, const std::vector<Run>& runs, int64_t total) {
  const Tensor& first = columns[0]->tensor();
  SW_ASSIGN_OR_RETURN(Tensor out, AllocateRows(first.dtype(), total, RowShape(first)));
  const int64_t row_bytes = RowBytes(first);
  std::vector<absl::string_view> contents;
  for (const Value* column : columns) contents.push_back(column->tensor().bytes());
  char* to = out.data();
  const char* const end = to + out.num_bytes();
  for (size_t i = 0; i < runs.size(); ++i) {
    if (i + kRowsAhead < runs.size()) {
      const Run& later = runs[i + kRowsAhead];
      const char* start = contents[later.source].data() + later.begin * row_bytes;
      Prefetch(start);
      Prefetch(start + kShortRun - 1);
    }
    const absl::string_view source = contents[runs[i].source];
    const char* from = source.data() + runs[i].begin * row_bytes;
    const int64_t bytes = runs[i].count * row_bytes;
    // Copying too much, which the next run overwrites, saves a branch on each one's length.
    if (bytes <= kShortRun &&
        std::min(end - to, source.data() + source.size() - from) >= kShortRun) {
      std::memcpy(to, from, kShortRun);
    } else {
      std::memcpy(to, from, bytes);
    }
    to += bytes;
  }
  return Value(std::move(out));
}

// Joins runs of contiguous columns, which have `total` rows in all.
absl::StatusOr<Value> JoinRuns(Columns columns, std::vector<Run> runs, int64_t total) {
  if (columns[0]->is_tensor()) return JoinTensorRuns(columns, runs, total);
  std::vector<Table> bounds;
  std::vector<const Value*> inner;
  for (const Value* column : columns) {
    const auto ragged = column->object<Ragged>();
    bounds.push_back({ragged->offsets().data(), ragged->offsets().element_size()});
    inner.push_back(&ragged->values());
  }
  SW_ASSIGN_OR_RETURN(Tensor offsets, Tensor::Allocate(DType::kInt64, {total + 1}));
  int64_t* next = offsets.as<int64_t>();
  int64_t end = *next++ = 0;
  for (size_t i = 0; i < runs.size(); ++i) {
    if (i + kRowsAhead < runs.size()) {
      const Run& later = runs[i + kRowsAhead];
      Prefetch(bounds[later.source].data + later.begin * bounds[later.source].stride);
    }
    const Run run = runs[i];
    const auto append = [&](const auto* given) {
      const int64_t first = given[run.begin];
      for (int64_t row = 1; row <= run.count; ++row) *next++ = end + given[run.begin + row] - first;
      runs[i] = {run.source, first, given[run.begin + run.count] - first};
    };
    const Table own = bounds[run.source];
    own.stride == 8 ? append(reinterpret_cast<const int64_t*>(own.data))
                    : append(reinterpret_cast<const int32_t*>(own.data));
    end += runs[i].count;
  }
  SW_ASSIGN_OR_RETURN(Value values, JoinRuns(inner, std::move(runs), end));
  return Ragged::Unchecked(columns[0]->object<Ragged>()->kind(), std::move(values),
                           std::move(offsets));
}

absl::StatusOr<Value> StackTensors(Columns rows) {
  const Tensor& first = rows[0]->tensor();
  SW_ASSIGN_OR_RETURN(Tensor out, AllocateRows(first.dtype(), rows.size(), first.shape()));
  const int64_t row_bytes = first.num_bytes();
  char* to = out.data();
  for (const Value* row : rows) {
    std::memcpy(to, row->tensor().data(), row_bytes);
    to += row_bytes;
  }
  return Value(std::move(out));
}

absl::StatusOr<Value> StackLists(Columns rows) {
  const auto count = static_cast<int64_t>(rows.size());
  SW_ASSIGN_OR_RETURN(Tensor offsets, Tensor::Allocate(DType::kInt64, {count + 1}));
  int64_t* end = offsets.as<int64_t>();
  end[0] = 0;
  std::vector<Run> runs(rows.size());
  for (size_t i = 0; i < rows.size(); ++i) {
    runs[i] = {i, 0, NumRows(*rows[i])};
    end[i + 1] = end[i] + runs[i].count;
  }
  SW_ASSIGN_OR_RETURN(Value values, JoinRuns(rows, std::move(runs), end[count]));
  return Ragged::Unchecked(Ragged::Kind::kLists, std::move(values), std::move(offsets));
}

Value Like(const Value& leaf, Tensor tensor) {
  return leaf.is_ragged_row() ? Value::RaggedRow(std::move(tensor)) : Value(std::move(tensor));
}

}  // namespace

int64_t NumRows(const Value& column) {
  return column.is_tensor() ? column.tensor().shape()[0] : column.object<Ragged>()->size();
}

absl::StatusOr<Value> SliceRows(const Value& column, int64_t begin, int64_t count) {
  if (column.is_tensor()) return Like(column, column.tensor().Rows(begin, count));
  const auto ragged = column.object<Ragged>();
  const int64_t first = ragged->offset(begin);
  SW_ASSIGN_OR_RETURN(Value values,
                      SliceRows(ragged->values(), first, ragged->offset(begin + count) - first));
  SW_ASSIGN_OR_RETURN(Tensor offsets, FromZero(ragged->offsets().Rows(begin, count + 1)));
  return Ragged::Unchecked(ragged->kind(), std::move(values), std::move(offsets));
}

absl::StatusOr<Value> RowOf(const Value& column, int64_t row) {
  if (column.is_tensor()) return Value(column.tensor().Row(row));
  const auto ragged = column.object<Ragged>();
  if (ragged->kind() == Ragged::Kind::kText) return Value::String(std::string(ragged->string(row)));
  if (ragged->kind() == Ragged::Kind::kBytes) return Value::Bytes(std::string(ragged->string(row)));
  const int64_t first = ragged->offset(row);
  SW_ASSIGN_OR_RETURN(Value list,
                      SliceRows(ragged->values(), first, ragged->offset(row + 1) - first));
  return list.is_tensor() ? Value::RaggedRow(list.tensor()) : list;
}

absl::StatusOr<Value> TakeRows(Columns columns, absl::Span<const uint32_t> sources,
                               absl::Span<const int64_t> rows) {
  if (columns[0]->is_tensor()) return TakeTensorRows(columns, sources, rows);
  std::vector<Run> runs(rows.size());
  for (size_t i = 0; i < rows.size(); ++i) runs[i] = {sources.empty() ? 0 : sources[i], rows[i], 1};
  return JoinRuns(columns, std::move(runs), static_cast<int64_t>(rows.size()));
}

absl::StatusOr<Value> StackRows(Columns rows) {
  const Value& first = *rows[0];
  if (first.is_ragged_row() || first.kind() == Value::Kind::kObject) return StackLists(rows);
  if (first.is_tensor()) return StackTensors(rows);
  std::vector<absl::string_view> strings;
  strings.reserve(rows.size());
  for (const Value* row : rows) strings.emplace_back(row->data());
  const bool text = first.kind() == Value::Kind::kString;
  return Ragged::Strings(text ? Ragged::Kind::kText : Ragged::Kind::kBytes, strings);
}

absl::StatusOr<Value> CloneLeaf(const Value& leaf) {
  if (!leaf.is_tensor()) return JoinRuns({&leaf}, {{0, 0, NumRows(leaf)}}, NumRows(leaf));
  SW_ASSIGN_OR_RETURN(Tensor copy, Clone(leaf.tensor()));
  return Like(leaf, std::move(copy));
}

}  // namespace shardwise
