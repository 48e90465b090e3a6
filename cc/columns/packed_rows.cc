#include "cc/columns/packed_rows.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <type_traits>
#include <utility>

#include "cc/base/prefetch.h"
#include "cc/base/status.h"
#include "cc/base/thread_pool.h"
#include "cc/columns/ragged.h"
#include "cc/columns/rows.h"
#include "cc/kernels/copy/copy.h"

namespace shardwise {
namespace {

// A row that is wider has whole cache lines to itself already.
constexpr int64_t kCacheLine = 64;

// Both ways, a block of records stays in the nearest cache while each column is visited.
constexpr int64_t kBlock = 32;
constexpr int64_t kRowsPerTask = 512;

// Calls `body(bytes)`, with a constant for the usual sizes.
template <typename Body>
void WithSize(int64_t bytes, Body body) {
  if (bytes == 8) return body(std::integral_constant<int64_t, 8>());
  if (bytes == 4) return body(std::integral_constant<int64_t, 4>());
  body(bytes);
}

// Runs `others` tasks, and one for each range of rows, on the pool.
void RunTasks(size_t others, int64_t rows, absl::FunctionRef<void(size_t)> other,
              absl::FunctionRef<void(int64_t, int64_t)> range) {
  const auto first = static_cast<int64_t>(others);
  const int64_t tasks = first + (rows + kRowsPerTask - 1) / kRowsPerTask;
  ParallelFor(tasks, rows < kRowsPerTask ? tasks + 1 : 1, [&](int64_t begin, int64_t end) {
    for (; begin < std::min(end, first); ++begin) other(begin);
    if (begin < end) {
      range((begin - first) * kRowsPerTask, std::min((end - first) * kRowsPerTask, rows));
    }
  });
}

int64_t RoundUp(int64_t bytes) { return (bytes + kCacheLine - 1) / kCacheLine * kCacheLine; }

int64_t RoomFor(const Value& column) {
  const auto ragged = column.object<Ragged>();
  if (ragged == nullptr) return RoundUp(column.tensor().num_bytes());
  return RoundUp(ragged->offsets().num_bytes()) + RoomFor(ragged->values());
}

// Copies a column to `at` in `memory`, where it takes RoomFor(column).
absl::StatusOr<Value> MoveInto(const Value& column, const Tensor& memory, int64_t at) {
  if (const auto ragged = column.object<Ragged>()) {
    const Value given(ragged->offsets());
    SW_ASSIGN_OR_RETURN(const Value offsets, MoveInto(given, memory, at));
    SW_ASSIGN_OR_RETURN(Value values, MoveInto(ragged->values(), memory, at + RoomFor(given)));
    return Ragged::Unchecked(ragged->kind(), std::move(values), offsets.tensor());
  }
  const Tensor& from = column.tensor();
  Tensor to = memory.View(from.dtype(), from.shape(),
                          ContiguousStrides(from.shape(), from.element_size()), at);
  SW_RETURN_IF_ERROR(Copy(from, to));
  return Value(std::move(to));
}

}  // namespace

absl::StatusOr<PackedRows> PackedRows::Pack(std::vector<Value>& columns,
                                            std::atomic<int64_t>& usual_bytes) {
  const int64_t rows = NumRows(columns[0]);
  PackedRows packed;
  std::vector<Tensor> dense;
  for (size_t i = 0; i < columns.size(); ++i) {
    const Tensor* tensor = columns[i].is_tensor() ? &columns[i].tensor() : nullptr;
    const int64_t bytes = tensor != nullptr ? NumElements(ShapeView(tensor->shape()).subspan(1)) *
                                                  tensor->element_size()
                                            : 0;
    if (bytes == 0 || bytes > kCacheLine) {
      packed.others_.push_back(i);
      continue;
    }
    SW_ASSIGN_OR_RETURN(dense.emplace_back(), MakeContiguous(*tensor));
    packed.fields_.push_back({i, packed.size_, bytes});
    packed.size_ += bytes;
  }
  // All in one buffer, which is large enough to be given huge pages.
  std::vector<int64_t> starts = {RoundUp(rows * packed.size_)};
  for (const size_t other : packed.others_)
    starts.push_back(starts.back() + RoomFor(columns[other]));
  const int64_t needed = starts.back();
  int64_t bytes = usual_bytes;
  if (needed > bytes) usual_bytes = bytes = needed + needed / 32;
  SW_ASSIGN_OR_RETURN(packed.records_,
                      Tensor::Allocate(DType::kUint8, {needed > bytes / 2 ? bytes : needed}));

  std::vector<absl::StatusOr<Value>> made(columns.size());
  const auto clone = [&](size_t i) {
    made[packed.others_[i]] = MoveInto(columns[packed.others_[i]], packed.records_, starts[i]);
  };
  const int64_t size = packed.size_;
  RunTasks(packed.others_.size(), rows, clone, [&](int64_t first, int64_t last) {
    for (int64_t begin = first; begin < last; begin += kBlock) {
      const int64_t count = std::min(kBlock, last - begin);
      for (size_t i = 0; i < dense.size(); ++i) {
        char* to = packed.records_.data() + begin * size + packed.fields_[i].offset;
        WithSize(packed.fields_[i].bytes, [&, to, size, count](auto bytes) {
          const char* from = dense[i].data() + begin * bytes;
          // There are too many columns for the processor to follow by itself.
          for (int64_t at = 0; at < count * bytes; at += kCacheLine) {
            Prefetch(from + count * bytes + at);
          }
          for (int64_t row = 0; row < count; ++row) {
            std::memcpy(to + row * size, from + row * bytes, bytes);
          }
        });
      }
    }
  });
  for (size_t i = 0; i < dense.size(); ++i) {
    Shape strides = ContiguousStrides(dense[i].shape(), dense[i].element_size());
    strides[0] = size;
    made[packed.fields_[i].column] = Value(packed.records_.View(dense[i].dtype(), dense[i].shape(),
                                                                strides, packed.fields_[i].offset));
  }
  for (absl::StatusOr<Value>& column : made) {
    SW_ASSIGN_OR_RETURN(packed.columns_.emplace_back(), std::move(column));
  }
  columns = packed.columns_;
  return packed;
}

absl::StatusOr<std::vector<Value>> PackedRows::Take(absl::Span<const PackedRows* const> tables,
                                                    absl::Span<const uint32_t> sources,
                                                    absl::Span<const int64_t> rows) {
  const PackedRows& layout = *tables[0];
  std::vector<absl::StatusOr<Value>> taken(layout.columns_.size());
  std::vector<char*> outs;
  for (const Field& field : layout.fields_) {
    const Tensor& column = layout.columns_[field.column].tensor();
    Shape shape = column.shape();
    shape[0] = static_cast<int64_t>(rows.size());
    SW_ASSIGN_OR_RETURN(Tensor out, Tensor::Allocate(column.dtype(), shape));
    outs.push_back(out.data());
    taken[field.column] = Value(std::move(out));
  }
  const auto take_other = [&](size_t i) {
    std::vector<const Value*> columns;
    for (const PackedRows* table : tables) columns.push_back(&table->columns_[layout.others_[i]]);
    taken[layout.others_[i]] = TakeRows(columns, sources, rows);
  };
  const int64_t size = layout.size_;
  const auto take_fields = [&](int64_t first, int64_t last) {
    std::array<const char*, kBlock> block{};
    const auto record = [&](int64_t i) {
      return tables[sources[i]]->records_.data() + rows[i] * size;
    };
    const auto prefetch = [&](int64_t i) {
      const char* start = record(i);
      for (int64_t at = 0; at < size; at += kCacheLine) Prefetch(start + at);
      Prefetch(start + size - 1);
    };
    const auto fields = static_cast<int64_t>(outs.size());
    for (int64_t begin = first, ahead = first; begin < last && fields > 0; begin += kBlock) {
      const int64_t count = std::min(kBlock, last - begin);
      for (int64_t row = 0; row < count; ++row) block[row] = record(begin + row);
      for (int64_t i = 0; i < fields; ++i) {
        // The next block is asked for bit by bit, while this one is copied.
        const int64_t wanted = std::min(last, begin + kBlock + kBlock * (i + 1) / fields);
        for (; ahead < wanted; ++ahead) prefetch(ahead);
        const int64_t offset = layout.fields_[i].offset;
        WithSize(layout.fields_[i].bytes, [&, count, offset](auto bytes) {
          char* to = outs[i] + begin * bytes;
          for (int64_t row = 0; row < count; ++row) {
            std::memcpy(to + row * bytes, block[row] + offset, bytes);
          }
        });
      }
    }
  };
  RunTasks(layout.others_.size(), static_cast<int64_t>(rows.size()), take_other, take_fields);
  std::vector<Value> columns;
  for (absl::StatusOr<Value>& column : taken) {
    SW_ASSIGN_OR_RETURN(columns.emplace_back(), std::move(column));
  }
  return columns;
}

}  // namespace shardwise
