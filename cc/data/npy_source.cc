// Lists of .npy files as one index space. Measuring reads every header; a file is mapped when one
// of its rows is first needed.

#include <algorithm>
#include <map>
#include <string>
#include <utility>

#include "cc/base/status.h"
#include "cc/columns/rows.h"
#include "cc/data/chunks.h"
#include "cc/data/stages.h"
#include "cc/formats/npy.h"

namespace shardwise::data {
namespace {

// Linux gives a process about 65,000 maps. A source that reaches this many drops them all.
constexpr size_t kMaxMappedFiles = 8192;

bool IsPath(const Value& value) { return value.kind() == Value::Kind::kString; }

bool IsPathList(const Value& value) {
  return value.kind() == Value::Kind::kList &&
         std::all_of(value.items().begin(), value.items().end(), IsPath);
}

// Replaces each list of paths, in flatten order. A lone path is a list of one.
absl::StatusOr<Value> MapPathLists(
    const Value& nest, absl::FunctionRef<absl::StatusOr<Value>(absl::Span<const Value>)> replace) {
  if (IsPath(nest)) return replace({&nest, 1});
  if (nest.is_leaf()) return InvalidArgument("from_npy takes paths, but got ", nest.ToString());
  if (nest.items().empty()) return InvalidArgument("from_npy got an empty list of files");
  if (IsPathList(nest)) return replace(nest.items());
  std::vector<Value> items;
  for (const Value& item : nest.items()) {
    SW_ASSIGN_OR_RETURN(items.emplace_back(), MapPathLists(item, replace));
  }
  if (nest.kind() == Value::Kind::kDict) return nest.WithItems(std::move(items));
  return Value::Tuple(std::move(items));
}

// One list of files.
struct Column {
  static absl::StatusOr<Column> Open(absl::Span<const Value> paths) {
    Column column;
    for (const Value& path : paths) {
      SW_ASSIGN_OR_RETURN(const NpyHeader header, ReadNpyHeader(path.data()));
      if (header.shape.empty()) {
        return InvalidArgument(path.data(), " holds a scalar, which has no rows");
      }
      const TensorSpec row{header.dtype, ToShape(ShapeView(header.shape).subspan(1))};
      if (column.paths.empty()) column.row = row;
      if (row != column.row) {
        return InvalidArgument(path.data(), " has rows of ", row.ToString(), ", but ",
                               column.paths[0], " has rows of ", column.row.ToString());
      }
      SW_ASSIGN_OR_RETURN(const int64_t end, MultiplyAdd(header.shape[0], 1, column.rows()));
      column.paths.push_back(path.data());
      column.starts.push_back(end);
    }
    return column;
  }

  int64_t rows() const { return starts.back(); }
  int64_t rows_in(size_t file) const { return starts[file + 1] - starts[file]; }

  absl::StatusOr<Tensor> Map(size_t file) const {
    SW_ASSIGN_OR_RETURN(Tensor mapped, MapNpy(paths[file]));
    TensorSpec expected = row;
    expected.shape.insert(expected.shape.begin(), rows_in(file));
    if (mapped.spec() != expected) {
      return FailedPrecondition(paths[file], " changed from ", expected.ToString(), " to ",
                                mapped.spec().ToString(), " while a dataset was reading it");
    }
    return mapped;
  }

  std::vector<std::string> paths;
  std::vector<int64_t> starts = {0};  // Of each file, then the total.
  TensorSpec row;
};

class Npy final : public GatheringStage {
 public:
  using GatheringStage::GatheringStage;

  absl::StatusOr<Value> Gather(Walk& /*walk*/, Selection selection) const override {
    std::vector<Value> leaves;
    for (const Column& column : columns_) {
      SW_ASSIGN_OR_RETURN(leaves.emplace_back(), GatherColumn(column, selection.indices));
    }
    return PackAs(row_specs_, leaves);
  }

  const std::vector<Column>& columns() const { return columns_; }

 private:
  using Mapped = std::shared_ptr<const Value>;

  absl::StatusOr<Value> GatherColumn(const Column& column,
                                     absl::Span<const int64_t> indices) const {
    std::vector<Mapped> in_use;
    std::vector<const Value*> tables;
    std::vector<uint32_t> sources;
    std::vector<int64_t> rows;
    sources.reserve(indices.size());
    rows.reserve(indices.size());
    {
      const std::lock_guard lock(files_mutex_);
      size_t previous = column.paths.size();
      for (const int64_t index : indices) {
        const size_t file = PieceOf(column.starts, index);
        if (std::exchange(previous, file) != file) {
          SW_ASSIGN_OR_RETURN(in_use.emplace_back(), MapOnce(column, file));
          tables.push_back(in_use.back().get());
        }
        sources.push_back(static_cast<uint32_t>(tables.size() - 1));
        rows.push_back(index - column.starts[file]);
      }
    }
    return TakeRows(tables, sources, rows);
  }

  absl::StatusOr<Mapped> MapOnce(const Column& column, size_t file) const {
    const std::string* key = &column.paths[file];
    if (const auto found = mapped_.find(key); found != mapped_.end()) return found->second;
    if (mapped_.size() == kMaxMappedFiles) mapped_.clear();
    SW_ASSIGN_OR_RETURN(Tensor tensor, column.Map(file));
    return mapped_[key] = std::make_shared<const Value>(std::move(tensor));
  }

  absl::Status ReadHeaders() const {
    const std::lock_guard lock(files_mutex_);
    if (!columns_.empty()) return absl::OkStatus();
    std::vector<Column> columns;
    const auto open = [&](absl::Span<const Value> paths) -> absl::StatusOr<Value> {
      SW_ASSIGN_OR_RETURN(Column column, Column::Open(paths));
      if (!columns.empty() && column.rows() != columns[0].rows()) {
        return InvalidArgument("from_npy needs as many rows in every list, but the one with ",
                               columns[0].paths[0], " has ", columns[0].rows(),
                               " and the one with ", column.paths[0], " has ", column.rows());
      }
      return Value(columns.emplace_back(std::move(column)).row);
    };
    SW_ASSIGN_OR_RETURN(row_specs_, MapPathLists(recipe().nest, open));
    columns_ = std::move(columns);
    return absl::OkStatus();
  }

  absl::StatusOr<Length> ComputeLength() const override {
    SW_RETURN_IF_ERROR(ReadHeaders());
    return Length{columns_[0].rows()};
  }

  absl::StatusOr<Value> ComputeSpec() const override {
    SW_RETURN_IF_ERROR(ReadHeaders());
    return row_specs_;
  }

  mutable std::mutex files_mutex_;
  mutable std::vector<Column> columns_;  // This and the specs are written once.
  mutable Value row_specs_;
  mutable std::map<const std::string*, Mapped> mapped_;
};

}  // namespace

absl::StatusOr<StagePtr> NewNpy(Recipe recipe) {
  SW_ASSIGN_OR_RETURN(recipe.nest, MapPathLists(recipe.nest, [](absl::Span<const Value> paths) {
                        return Value::List({paths.begin(), paths.end()});
                      }));
  return std::make_shared<Npy>(std::move(recipe));
}

absl::StatusOr<std::vector<std::vector<int64_t>>> RowsPerFile(const Stage& npy) {
  SW_RETURN_IF_ERROR(npy.Measure().status());
  std::vector<std::vector<int64_t>> lists;
  for (const Column& column : dynamic_cast<const Npy&>(npy).columns()) {
    std::vector<int64_t>& rows = lists.emplace_back();
    for (size_t file = 0; file < column.paths.size(); ++file) rows.push_back(column.rows_in(file));
  }
  return lists;
}

absl::StatusOr<Value> KeepFiles(const Value& paths, int64_t count, int64_t index) {
  return MapPathLists(paths, [&](absl::Span<const Value> list) {
    std::vector<Value> kept;
    for (size_t file = index; file < list.size(); file += count) kept.push_back(list[file]);
    return Value::List(std::move(kept));
  });
}

}  // namespace shardwise::data
