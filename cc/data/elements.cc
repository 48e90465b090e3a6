#include "cc/data/elements.h"

#include <algorithm>
#include <cstring>
#include <utility>
#include <vector>

#include "cc/base/status.h"
#include "cc/kernels/copy/copy.h"
#include "cc/kernels/update/gather.h"

namespace shardwise::data {
namespace {

// How far a gather from several tables looks ahead.
constexpr size_t kRowsAhead = 8;

ShapeView RowShape(const Tensor& table) { return ShapeView(table.shape()).subspan(1); }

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

absl::Status Unalike(const Value& a, const Value& b) {
  return InvalidArgument("a batch needs elements of one structure, dtype and shape, but got ",
                         a.ToString(), " and ", b.ToString(), "; pad them with map first");
}

// Builds a batch leaf by leaf from nests that agree in all but their first `free_axes` extents.
absl::StatusOr<Value> JoinLeaves(
    absl::Span<const Value> nests, size_t free_axes,
    absl::FunctionRef<absl::StatusOr<Tensor>(absl::Span<const Tensor* const>)> join) {
  std::vector<std::vector<Value>> leaves;
  leaves.reserve(nests.size());
  for (const Value& nest : nests) {
    if (!SameStructure(nests[0], nest)) return Unalike(nests[0], nest);
    leaves.push_back(Flatten(nest));
  }
  size_t leaf = 0;
  std::vector<const Tensor*> column(nests.size());
  return MapTensors(nests[0], [&](const Tensor& first) -> absl::StatusOr<Tensor> {
    for (size_t i = 0; i < nests.size(); ++i) {
      const Tensor& other = *(column[i] = &leaves[i][leaf].tensor());
      if (other.dtype() != first.dtype() || ShapeView(other.shape()).subspan(free_axes) !=
                                                ShapeView(first.shape()).subspan(free_axes)) {
        return Unalike(nests[0], nests[i]);
      }
    }
    ++leaf;
    return join(column);
  });
}

}  // namespace

std::optional<TensorSpec> SpecOfArray(const Value& leaf) {
  if (leaf.is_tensor()) return leaf.tensor().spec();
  if (const auto array = leaf.object<DeviceArray>()) return array->spec();
  return std::nullopt;
}

Value ListsToTuples(const Value& nest) {
  if (nest.is_leaf()) return nest;
  std::vector<Value> items;
  items.reserve(nest.items().size());
  for (const Value& item : nest.items()) items.push_back(ListsToTuples(item));
  if (nest.kind() == Value::Kind::kDict) return nest.WithItems(std::move(items));
  return Value::Tuple(std::move(items));
}

bool IsNestOf(Value::Kind kind, const Value& value) {
  const std::vector<Value> leaves = Flatten(value);
  return !leaves.empty() && std::all_of(leaves.begin(), leaves.end(),
                                        [&](const Value& leaf) { return leaf.kind() == kind; });
}

absl::StatusOr<int64_t> CommonRows(const Value& nest, const char* operation) {
  std::optional<int64_t> rows;
  for (const Value& leaf : Flatten(nest)) {
    const std::optional<TensorSpec> spec = SpecOfArray(leaf);
    if (!spec || spec->shape.empty()) {
      return InvalidArgument(operation, " needs arrays of at least one axis, but got ",
                             leaf.ToString());
    }
    if (rows.value_or(spec->shape[0]) != spec->shape[0]) {
      return InvalidArgument(operation, " needs as many rows in every array, but got ",
                             nest.ToString());
    }
    rows = spec->shape[0];
  }
  if (!rows) return InvalidArgument(operation, " needs at least one array");
  return *rows;
}

absl::StatusOr<Value> MapTensors(const Value& element,
                                 absl::FunctionRef<absl::StatusOr<Tensor>(const Tensor&)> replace) {
  return MapLeaves(element, [&](const Value& leaf) -> absl::StatusOr<Value> {
    SW_ASSIGN_OR_RETURN(Tensor replaced, replace(leaf.tensor()));
    return Value(std::move(replaced));
  });
}

absl::StatusOr<Value> MapSpecs(const Value& specs,
                               absl::FunctionRef<absl::Status(TensorSpec&)> change) {
  return MapLeaves(specs, [&](const Value& leaf) -> absl::StatusOr<Value> {
    TensorSpec spec = leaf.spec();
    SW_RETURN_IF_ERROR(change(spec));
    return Value(std::move(spec));
  });
}

absl::StatusOr<Value> RowSpecs(const Value& specs) {
  return MapSpecs(specs, [](TensorSpec& spec) {
    if (!spec.shape.empty()) spec.shape.erase(spec.shape.begin());
    return absl::OkStatus();
  });
}

absl::StatusOr<Tensor> TakeRows(const Tensor& table, absl::Span<const int64_t> rows) {
  if (!HasDenseRows(table)) return TakeRows(std::vector<const Tensor*>(rows.size(), &table), rows);
  SW_ASSIGN_OR_RETURN(Tensor out, AllocateRows(table.dtype(), rows.size(), RowShape(table)));
  const int64_t row_bytes = NumElements(RowShape(table)) * table.element_size();
  GatherRows(table.data(), table.byte_strides()[0], row_bytes, rows, out.data());
  return out;
}

absl::StatusOr<Tensor> TakeRows(absl::Span<const Tensor* const> tables,
                                absl::Span<const int64_t> rows) {
  const Tensor& first = *tables[0];
  SW_ASSIGN_OR_RETURN(Tensor out, AllocateRows(first.dtype(), rows.size(), RowShape(first)));
  const int64_t row_bytes = NumElements(RowShape(first)) * first.element_size();
  const auto source = [&](size_t i) {
    return tables[i]->data() + rows[i] * tables[i]->byte_strides()[0];
  };
  for (size_t i = 0; i < rows.size(); ++i) {
    if (i + kRowsAhead < rows.size()) __builtin_prefetch(source(i + kRowsAhead));
    const auto at = static_cast<int64_t>(i);
    if (HasDenseRows(*tables[i])) {
      std::memcpy(out.data() + at * row_bytes, source(i), row_bytes);
    } else {
      SW_RETURN_IF_ERROR(Copy(tables[i]->Row(rows[i]), out.Row(at)));
    }
  }
  return out;
}

absl::StatusOr<Value> Stack(absl::Span<const Value> elements) {
  return JoinLeaves(
      elements, 0, [](absl::Span<const Tensor* const> rows) -> absl::StatusOr<Tensor> {
        SW_ASSIGN_OR_RETURN(Tensor out,
                            AllocateRows(rows[0]->dtype(), rows.size(), rows[0]->shape()));
        const int64_t row_bytes = rows[0]->num_bytes();
        char* to = out.data();
        for (const Tensor* row : rows) {
          std::memcpy(to, row->data(), row_bytes);
          to += row_bytes;
        }
        return out;
      });
}

absl::StatusOr<Value> Interleave(absl::Span<const Value> batches, absl::Span<const size_t> sources,
                                 absl::Span<const int64_t> rows) {
  return JoinLeaves(batches, 1, [&](absl::Span<const Tensor* const> parts) {
    std::vector<const Tensor*> tables;
    tables.reserve(sources.size());
    for (const size_t source : sources) tables.push_back(parts[source]);
    return TakeRows(tables, rows);
  });
}

}  // namespace shardwise::data
