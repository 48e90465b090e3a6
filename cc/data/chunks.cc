#include "cc/data/chunks.h"

#include <algorithm>
#include <utility>

#include "cc/base/mix.h"
#include "cc/base/status.h"
#include "cc/base/thread_pool.h"
#include "cc/columns/rows.h"
#include "cc/data/elements.h"
#include "cc/data/failures.h"
#include "cc/data/stage.h"

namespace shardwise::data {
namespace {

// A thread's share of a batch is at least this many rows of columns.
constexpr int64_t kCellsPerTask = 4096;

bool AreNulls(const Value& nulls) {
  return nulls.kind() == Value::Kind::kDict &&
         std::all_of(nulls.items().begin(), nulls.items().end(), [](const Value& rows) {
           return rows.is_tensor() && rows.tensor().dtype() == DType::kInt64 &&
                  rows.tensor().IsContiguous() && rows.tensor().IsAligned();
         });
}

}  // namespace

absl::Status Chunks::PackRows(std::atomic<int64_t>& usual_bytes) {
  for (size_t i = 0; i < pieces_.size(); ++i) {
    if (pieces_[i].records) continue;
    SW_ASSIGN_OR_RETURN(pieces_[i].records, PackedRows::Pack(pieces_[i].leaves, usual_bytes));
  }
  return absl::OkStatus();
}

Value Chunks::ToValue(absl::Span<const Chunk> chunks) {
  std::vector<Value> pairs;
  for (const Chunk& chunk : chunks) pairs.push_back(Value::Tuple({chunk.columns, chunk.nulls}));
  return Value::List(std::move(pairs));
}

absl::StatusOr<Chunks> Chunks::FromValue(const Value& nest) {
  if (nest.items().empty()) return InvalidArgument("from_arrow needs a chunk of rows");
  Chunks chunks;
  for (const Value& pair : nest.items()) {
    if (pair.items().size() != 2 || !AreNulls(pair.items()[1])) {
      return InvalidArgument("a chunk of rows is damaged: ", pair.ToString());
    }
    const Value columns = ListsToTuples(pair.items()[0]);
    SW_ASSIGN_OR_RETURN(const int64_t rows, CommonRows(columns, "a dataset"));
    SW_ASSIGN_OR_RETURN(const Value specs, RowSpecs(columns));
    if (chunks.pieces_.empty()) chunks.row_specs_ = specs;
    SW_RETURN_IF_ERROR(CheckSameSpecs(specs, chunks.row_specs_));
    SW_ASSIGN_OR_RETURN(const int64_t end, MultiplyAdd(rows, 1, chunks.rows()));
    chunks.starts_.push_back(end);
    chunks.pieces_.push_back({Flatten(columns), pair.items()[1]});
  }
  return chunks;
}

absl::Status CheckSameSpecs(const Value& specs, const Value& expected) {
  if (!SameStructure(specs, expected)) {
    return InvalidArgument("its rows are ", specs.ToString(), ", not ", expected.ToString());
  }
  const std::vector<Value> got = Flatten(specs);
  const std::vector<Value> wanted = Flatten(expected);
  for (size_t i = 0; i < got.size(); ++i) {
    if (LeafSpec::FromValue(got[i]) == LeafSpec::FromValue(wanted[i])) continue;
    return InvalidArgument("a row of column ", PathOfLeaf(specs, i), " is ", got[i].ToString(),
                           ", not ", wanted[i].ToString());
  }
  return absl::OkStatus();
}

Picker::Picker(size_t count) {
  sources_.reserve(count);
  rows_.reserve(count);
}

const std::string* Picker::Add(const Chunks& chunks, int64_t row) {
  const size_t which = PieceOf(chunks.starts_, row);
  const Chunks::Piece& piece = chunks.pieces_[which];
  row -= chunks.starts_[which];
  const absl::Span<const Value> nulls = piece.nulls.items();
  for (size_t column = 0; column < nulls.size(); ++column) {
    const int64_t* first = nulls[column].tensor().as<int64_t>();
    if (std::binary_search(first, first + nulls[column].tensor().num_elements(), row)) {
      return &piece.nulls.keys()[column];
    }
  }
  // A piece that is listed twice does no harm.
  uint32_t& place = recent_[Mix(reinterpret_cast<uintptr_t>(&piece)) % recent_.size()];
  if (pieces_.empty() || pieces_[place] != &piece) {
    const auto first = pieces_.size() <= 16 ? pieces_.begin() : pieces_.end();
    place = static_cast<uint32_t>(std::find(first, pieces_.end(), &piece) - pieces_.begin());
    if (place == pieces_.size()) pieces_.push_back(&piece);
  }
  sources_.push_back(place);
  rows_.push_back(row);
  return nullptr;
}

absl::StatusOr<Value> Picker::Finish(const Value& row_specs) const {
  std::vector<const PackedRows*> packed;
  for (const Chunks::Piece* piece : pieces_) {
    if (piece->records) packed.push_back(&*piece->records);
  }
  if (packed.size() == pieces_.size()) {
    SW_ASSIGN_OR_RETURN(const std::vector<Value> leaves, PackedRows::Take(packed, sources_, rows_));
    return PackAs(row_specs, leaves);
  }
  std::vector<absl::StatusOr<Value>> taken(pieces_[0]->leaves.size());
  const int64_t grain = DivideRoundingUp(kCellsPerTask, static_cast<int64_t>(rows_.size()));
  ParallelFor(static_cast<int64_t>(taken.size()), grain, [&](int64_t begin, int64_t end) {
    std::vector<const Value*> columns(pieces_.size());
    for (int64_t leaf = begin; leaf < end; ++leaf) {
      for (size_t i = 0; i < pieces_.size(); ++i) columns[i] = &pieces_[i]->leaves[leaf];
      taken[leaf] = TakeRows(columns, sources_, rows_);
    }
  });
  auto next = taken.begin();
  return MapLeaves(row_specs, [&](const Value& /*spec*/) { return std::move(*next++); });
}

absl::Status NullError(const std::string& where, const std::string& column, int64_t row) {
  return OfElement(InvalidArgument(where, "column '", column, "' has a null in row ", row,
                                   "; say what stands for one, as in fill={'", column, "': ...}"));
}

}  // namespace shardwise::data
