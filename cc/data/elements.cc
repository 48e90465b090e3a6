#include "cc/data/elements.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "cc/base/status.h"
#include "cc/columns/rows.h"
#include "cc/data/failures.h"

namespace shardwise::data {
namespace {

// Whether they agree in all but their first `free_axes` extents, and the lengths of lists.
bool Alike(const Value& a, const Value& b, size_t free_axes) {
  if (a.kind() != b.kind() || a.is_ragged_row() != b.is_ragged_row()) return false;
  if (a.is_tensor()) {
    const size_t free = a.is_ragged_row() ? 1 : free_axes;
    return a.tensor().dtype() == b.tensor().dtype() &&
           ShapeView(a.tensor().shape()).subspan(free) ==
               ShapeView(b.tensor().shape()).subspan(free);
  }
  return a.kind() != Value::Kind::kObject || SpecOfLeaf(a)->Row() == SpecOfLeaf(b)->Row();
}

// Builds a batch leaf by leaf from nests that are alike.
absl::StatusOr<Value> JoinLeaves(
    absl::Span<const Value> nests, size_t free_axes,
    absl::FunctionRef<absl::StatusOr<Value>(absl::Span<const Value* const>)> join) {
  const auto unalike = [&](size_t i, const std::string& where) {
    return OfElement(InvalidArgument(
        "a batch needs elements of one structure, dtype and shape, but got ", nests[0].ToString(),
        " and ", nests[i].ToString(), where.empty() ? "" : ", which differ in ", where,
        "; pad them with map first, or give that map a RaggedSpec"));
  };
  std::vector<std::vector<Value>> leaves;
  leaves.reserve(nests.size());
  for (const Value& nest : nests) {
    if (!SameStructure(nests[0], nest)) return unalike(leaves.size(), "");
    leaves.push_back(Flatten(nest));
  }
  size_t leaf = 0;
  std::vector<const Value*> column(nests.size());
  return MapLeaves(nests[0], [&](const Value& first) -> absl::StatusOr<Value> {
    for (size_t i = 0; i < nests.size(); ++i) {
      column[i] = &leaves[i][leaf];
      if (!Alike(first, *column[i], free_axes)) return unalike(i, PathOfLeaf(nests[0], leaf));
    }
    ++leaf;
    return join(column);
  });
}

// Counts `leaf` down, and on reaching it has built the path on the way out.
bool FindLeaf(const Value& nest, size_t& leaf, std::string& path) {
  if (nest.is_leaf()) return leaf-- == 0;
  for (size_t i = 0; i < nest.items().size(); ++i) {
    if (!FindLeaf(nest.items()[i], leaf, path)) continue;
    path = nest.keys().empty() ? absl::StrCat("[", i, "]", path)
                               : absl::StrCat("['", nest.keys()[i], "']", path);
    return true;
  }
  return false;
}

}  // namespace

std::optional<LeafSpec> SpecOfLeaf(const Value& leaf) {
  if (const auto array = leaf.object<DeviceArray>()) return LeafSpec{array->spec()};
  return LeafSpec::OfLeaf(leaf);
}

Value ListsToTuples(const Value& nest) {
  if (nest.is_leaf()) return nest;
  std::vector<Value> items;
  items.reserve(nest.items().size());
  for (const Value& item : nest.items()) items.push_back(ListsToTuples(item));
  if (nest.kind() == Value::Kind::kDict) return nest.WithItems(std::move(items));
  return Value::Tuple(std::move(items));
}

std::string PathOfLeaf(const Value& nest, size_t leaf) {
  std::string path;
  FindLeaf(nest, leaf, path);
  return path;
}

absl::StatusOr<int64_t> CommonRows(const Value& nest, const char* operation) {
  const std::vector<Value> leaves = Flatten(nest);
  if (leaves.empty()) return InvalidArgument(operation, " needs at least one array");
  int64_t rows = 0;
  for (size_t i = 0; i < leaves.size(); ++i) {
    const std::optional<LeafSpec> spec = SpecOfLeaf(leaves[i]);
    if (!spec || spec->shape.empty()) {
      return InvalidArgument(operation, " needs arrays of at least one axis, but got ",
                             leaves[i].ToString(), nest.is_leaf() ? "" : " at ",
                             PathOfLeaf(nest, i));
    }
    if (i > 0 && rows != spec->shape[0]) {
      return InvalidArgument(operation, " needs as many rows in every array, but ",
                             PathOfLeaf(nest, 0), " has ", rows, " and ", PathOfLeaf(nest, i),
                             " has ", spec->shape[0], ", in ", nest.ToString());
    }
    rows = spec->shape[0];
  }
  return rows;
}

absl::StatusOr<Value> MapSpecs(const Value& specs,
                               absl::FunctionRef<absl::Status(LeafSpec&)> change) {
  return MapLeaves(specs, [&](const Value& leaf) -> absl::StatusOr<Value> {
    LeafSpec spec = LeafSpec::FromValue(leaf).value_or(LeafSpec());
    SW_RETURN_IF_ERROR(change(spec));
    return spec.ToValue();
  });
}

absl::StatusOr<Value> RowSpecs(const Value& nest) {
  return MapLeaves(nest, [](const Value& leaf) {
    const std::optional<LeafSpec> spec = LeafSpec::FromValue(leaf);
    return (spec ? *spec : SpecOfLeaf(leaf).value_or(LeafSpec())).Row().ToValue();
  });
}

absl::StatusOr<Value> RowOfEach(const Value& batch, int64_t row) {
  return MapLeaves(batch, [&](const Value& column) { return RowOf(column, row); });
}

absl::StatusOr<Value> SliceEach(const Value& batch, int64_t begin, int64_t count) {
  return MapLeaves(batch, [&](const Value& column) { return SliceRows(column, begin, count); });
}

absl::StatusOr<Value> NoRows(const LeafSpec& spec) {
  if (spec.items == LeafSpec::Items::kNumbers && spec.ragged_rank <= 0) {
    Shape shape = spec.shape;
    shape.resize(std::max<size_t>(shape.size(), 1));
    shape[0] = 0;
    std::replace(shape.begin(), shape.end(), kUnknownExtent, int64_t{0});
    SW_ASSIGN_OR_RETURN(Tensor empty, Tensor::Allocate(spec.dtype, shape));
    return spec.dense() ? Value(std::move(empty)) : Value::RaggedRow(std::move(empty));
  }
  if (spec.ragged_rank == 0) return Ragged::Strings(static_cast<Ragged::Kind>(spec.items), {});
  SW_ASSIGN_OR_RETURN(const Value values, NoRows(spec.Row()));
  SW_ASSIGN_OR_RETURN(const Tensor offsets, Tensor::Zeros(DType::kInt64, {1}));
  return Ragged::Lists(values, offsets);
}

absl::StatusOr<Value> Stack(absl::Span<const Value> elements) {
  return JoinLeaves(elements, 0, StackRows);
}

absl::StatusOr<Value> Interleave(absl::Span<const Value> batches,
                                 absl::Span<const uint32_t> sources,
                                 absl::Span<const int64_t> rows) {
  return JoinLeaves(batches, 1, [&](absl::Span<const Value* const> columns) {
    return TakeRows(columns, sources, rows);
  });
}

}  // namespace shardwise::data
