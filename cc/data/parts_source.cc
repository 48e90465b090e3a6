// Parts of known length, such as Parquet's row groups, as one index space. A function decodes a
// part when one of its rows is needed.

#include <algorithm>
#include <atomic>
#include <future>
#include <string>
#include <utility>

#include "cc/base/status.h"
#include "cc/data/chunks.h"
#include "cc/data/elements.h"
#include "cc/data/failures.h"
#include "cc/data/functions.h"
#include "cc/data/part_cache.h"
#include "cc/data/permutation.h"
#include "cc/data/stages.h"
#include "cc/kernels/copy/copy.h"

namespace shardwise::data {
namespace {

// A row of the table in the recipe's nest, which is (files, table, element spec or none).
struct Listed {
  int64_t number;  // What the function is called with.
  int64_t rows;
  int64_t file;
  int64_t stamp;
};
constexpr int64_t kFields = 4;

absl::Span<const Value> FilesOf(const Value& nest) { return nest.items()[0].items(); }

absl::Span<const Listed> ListOf(const Value& nest) {
  const Tensor& table = nest.items()[1].tensor();
  return {table.as<Listed>(), static_cast<size_t>(table.shape()[0])};
}

absl::StatusOr<Value> Nest(std::vector<Value> files, const std::vector<Listed>& parts, Value spec) {
  SW_ASSIGN_OR_RETURN(
      Tensor table, Tensor::Allocate(DType::kInt64, {static_cast<int64_t>(parts.size()), kFields}));
  std::copy(parts.begin(), parts.end(), table.as<Listed>());
  return Value::Tuple({Value::List(std::move(files)), Value(std::move(table)), std::move(spec)});
}

// Calls `body` for each number below `count`, on this thread and up to `threads` in all. They are
// not the pool's, since it may wait for a file. Gives the error of the lowest number that has one.
absl::Status ForEach(size_t count, int64_t threads, absl::FunctionRef<absl::Status(size_t)> body) {
  std::vector<absl::Status> outcomes(count);
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    for (size_t i = next++; i < count; i = next++) {
      outcomes[i] = body(i);
      if (!outcomes[i].ok()) next = count;
    }
  };
  std::vector<std::future<void>> helpers;
  for (int64_t i = 1; i < threads; ++i) helpers.push_back(std::async(std::launch::async, work));
  work();
  for (std::future<void>& helper : helpers) helper.get();
  for (const absl::Status& outcome : outcomes) SW_RETURN_IF_ERROR(outcome);
  return absl::OkStatus();
}

// A batch that spans two windows need not hold both at once. This gives the last position before
// which at most `capacity` parts are read, and none of those after; or 0. `places` number the
// `count` parts in order of first use.
size_t FindCleanCut(const std::vector<uint32_t>& places, size_t count, size_t capacity) {
  if (count <= capacity || count > 2 * capacity) return 0;
  std::vector<size_t> ends(count);
  for (size_t i = 0; i < places.size(); ++i) ends[places[i]] = i + 1;
  size_t cut = 0;
  for (size_t i = 0, end = 0; places[i] < capacity; ++i) {
    end = std::max(end, ends[places[i]]);
    if (end == i + 1) cut = end;
  }
  return cut;
}

class Parts final : public GatheringStage {
 public:
  Parts(Recipe given, std::vector<int64_t> starts)
      : GatheringStage(std::move(given)),
        parts_(ListOf(recipe().nest)),
        starts_(std::move(starts)) {}

  absl::StatusOr<Value> Gather(Walk& walk, Selection selection) const override {
    SW_ASSIGN_OR_RETURN(const Value specs, Describe());
    std::vector<size_t> needed;
    const std::vector<uint32_t> places = FindParts(selection.indices, needed);
    if (const size_t cut = FindCleanCut(places, needed.size(), walk.parts().capacity()); cut > 0) {
      return GatherInTwo(walk, selection, cut);
    }
    const std::vector<PartCache::Entry*> entries = walk.parts().Use(this, needed);
    const bool scattered = !std::is_sorted(selection.indices.begin(), selection.indices.end());
    const auto prepare = [&](size_t i) -> absl::Status {
      std::unique_ptr<absl::StatusOr<Chunks>>& kept = entries[i]->decoded;
      if (kept == nullptr) {
        SW_RETURN_IF_ERROR(walk.CheckStop());
        absl::StatusOr<Chunks> decoded = Decode(needed[i], specs);
        if (!decoded.ok() && !absl::IsDataLoss(decoded.status())) return decoded.status();
        kept = std::make_unique<absl::StatusOr<Chunks>>(std::move(decoded));
      }
      if (!kept->ok()) return OfElement(kept->status());
      return scattered ? (*kept)->PackRows(usual_bytes_) : absl::OkStatus();
    };
    const int64_t missing = std::count_if(entries.begin(), entries.end(),
                                          [](const auto* entry) { return !entry->decoded; });
    SW_RETURN_IF_ERROR(ForEach(needed.size(), std::min(missing, setting(0)), prepare));
    Picker picker(selection.size());
    for (size_t i = 0; i < selection.size(); ++i) {
      const size_t part = needed[places[i]];
      const int64_t row = selection.indices[i] - starts_[part];
      if (const std::string* column = picker.Add(**entries[places[i]]->decoded, row)) {
        return NullError(Label(part) + ", ", *column, RowsBeforeInFile(part) + row);
      }
    }
    return picker.Finish(specs);
  }

  absl::StatusOr<Cuts> FindCuts(uint64_t /*epoch*/, int64_t limit) const override {
    return MoveCuts(starts_, limit, [](int64_t start) { return start; });
  }

 private:
  struct Found {
    int64_t end;
    uint32_t place;
  };

  absl::StatusOr<Value> GatherInTwo(Walk& walk, Selection all, size_t cut) const {
    SW_ASSIGN_OR_RETURN(const Value first,
                        Gather(walk, {all.indices.first(cut), all.epochs.first(cut)}));
    SW_ASSIGN_OR_RETURN(const Value second,
                        Gather(walk, {all.indices.subspan(cut), all.epochs.subspan(cut)}));
    std::vector<uint32_t> halves(all.size());
    std::vector<int64_t> rows(all.size());
    for (size_t i = 0; i < all.size(); ++i) {
      halves[i] = i < cut ? 0 : 1;
      rows[i] = static_cast<int64_t>(i - halves[i] * cut);
    }
    return Interleave({first, second}, halves, rows);
  }

  // Lists the parts that `indices` are in, and gives each index's place in that list.
  std::vector<uint32_t> FindParts(absl::Span<const int64_t> indices,
                                  std::vector<size_t>& needed) const {
    std::vector<uint32_t> places(indices.size());
    // The parts that were found so far, by their first row, are fewer to search than all.
    std::vector<int64_t> firsts = {-1};
    std::vector<Found> found = {{0, 0}};
    for (size_t i = 0; i < indices.size(); ++i) {
      auto at = static_cast<int64_t>(PieceOf(firsts, indices[i]));
      if (indices[i] >= found[at].end) {
        const size_t part = PieceOf(starts_, indices[i]);
        firsts.insert(firsts.begin() + ++at, starts_[part]);
        found.insert(found.begin() + at, {starts_[part + 1], static_cast<uint32_t>(needed.size())});
        needed.push_back(part);
      }
      places[i] = found[at].place;
    }
    return places;
  }

  std::string Label(size_t part) const {
    const std::string& file = FilesOf(recipe().nest)[parts_[part].file].data();
    return file.empty() ? absl::StrCat("part ", parts_[part].number) : file;
  }

  int64_t RowsBeforeInFile(size_t part) const {
    size_t first = part;
    while (first > 0 && parts_[first - 1].file == parts_[part].file) --first;
    return starts_[part] - starts_[first];
  }

  // `specs` are none while they are being learned.
  absl::StatusOr<Chunks> Decode(size_t part, const Value& specs) const {
    SW_ASSIGN_OR_RETURN(
        Value opened, Invoke(*recipe().function, Value::Tuple({Value::Int(parts_[part].number)})));
    const auto source = opened.object<Stage>();
    const bool is_arrow = source != nullptr && source->recipe().kind == StageKind::kArrow;
    absl::StatusOr<Chunks> chunks =
        Chunks::FromValue(is_arrow ? source->recipe().nest : Chunks::ToValue({Chunk{opened}}));
    SW_RETURN_IF_ERROR(Annotate(chunks.status(), Label(part)));
    if (chunks->rows() != parts_[part].rows) {
      return FailedPrecondition(Label(part), " has changed: a part of ", parts_[part].rows,
                                " rows now has ", chunks->rows(), "; make the dataset again");
    }
    if (specs.is_none()) return chunks;
    SW_RETURN_IF_ERROR(Annotate(CheckSameSpecs(chunks->row_specs(), specs), Label(part)));
    return chunks;
  }

  absl::StatusOr<Length> ComputeLength() const override { return Length{starts_.back()}; }

  absl::StatusOr<Locality> ComputeLocality(const Length& length) const override {
    const auto count = static_cast<double>(std::max<size_t>(parts_.size(), 1));
    return Locality{1, false, static_cast<double>(length.count) / count};
  }

  absl::StatusOr<Value> ComputeSpec() const override {
    if (HasStatedSpec(recipe().nest)) return recipe().nest.items()[2];
    if (parts_.empty()) {
      return FailedPrecondition("from_parts has no part to learn a spec from; give it one");
    }
    SW_ASSIGN_OR_RETURN(const Chunks first, Decode(0, Value()));
    return first.row_specs();
  }

  const absl::Span<const Listed> parts_;
  const std::vector<int64_t> starts_;  // Of each part, then the total.
  mutable std::atomic<int64_t> usual_bytes_ = 0;
};

}  // namespace

absl::StatusOr<Value> NestOfParts(absl::Span<const Part> parts, const Value& element_spec) {
  std::vector<Value> files;
  std::vector<Listed> listed;
  for (const Part& part : parts) {
    if (files.empty() || part.file.empty() || files.back().data() != part.file) {
      files.push_back(Value::String(part.file));
    }
    listed.push_back({static_cast<int64_t>(listed.size()), part.rows,
                      static_cast<int64_t>(files.size()) - 1, static_cast<int64_t>(part.stamp)});
  }
  return Nest(std::move(files), listed, element_spec);
}

// It leaves out the names of files, so that they may move.
uint64_t ContentsOfParts(const Value& nest) {
  uint64_t hash = 0;
  for (const Listed& part : ListOf(nest)) hash = Mix(Mix(hash, part.rows), part.stamp);
  return hash | 1;
}

bool HasStatedSpec(const Value& nest) { return !nest.items()[2].is_none(); }

std::vector<int64_t> RowsPerFileOfParts(const Value& nest) {
  std::vector<int64_t> rows(FilesOf(nest).size());
  for (const Listed& part : ListOf(nest)) rows[part.file] += part.rows;
  return rows;
}

absl::StatusOr<Value> KeepFilesOfParts(const Value& nest, int64_t count, int64_t index) {
  std::vector<Value> files;
  for (size_t file = index; file < FilesOf(nest).size(); file += count) {
    files.push_back(FilesOf(nest)[file]);
  }
  std::vector<Listed> kept;
  for (const Listed& part : ListOf(nest)) {
    if (part.file % count == index) kept.emplace_back(part).file /= count;
  }
  return Nest(std::move(files), kept, nest.items()[2]);
}

absl::StatusOr<StagePtr> NewParts(Recipe recipe) {
  SW_RETURN_IF_ERROR(CheckParallelCalls(recipe.settings[0]));
  const absl::Span<const Value> fields = recipe.nest.items();
  const auto is_name = [](const Value& file) { return file.kind() == Value::Kind::kString; };
  const auto damaged = [] { return InvalidArgument("from_parts has a damaged list of parts"); };
  if (fields.size() != 3 || !fields[1].is_tensor() ||
      !LeafSpec{fields[1].tensor().spec()}.Fits({{DType::kInt64, {kUnknownExtent, kFields}}}) ||
      !std::all_of(fields[0].items().begin(), fields[0].items().end(), is_name)) {
    return damaged();
  }
  SW_ASSIGN_OR_RETURN(Tensor table, Clone(fields[1].tensor()));
  SW_ASSIGN_OR_RETURN(Value specs, CheckStatedSpec(fields[2]));
  recipe.nest = Value::Tuple({fields[0], Value(std::move(table)), std::move(specs)});

  std::vector<int64_t> starts = {0};
  for (const Listed& part : ListOf(recipe.nest)) {
    if (static_cast<size_t>(part.file) >= FilesOf(recipe.nest).size()) return damaged();
    if (part.rows < 0) return InvalidArgument("part ", part.number, " has ", part.rows, " rows");
    SW_ASSIGN_OR_RETURN(const int64_t end, MultiplyAdd(part.rows, 1, starts.back()));
    starts.push_back(end);
  }
  return std::make_shared<Parts>(std::move(recipe), std::move(starts));
}

}  // namespace shardwise::data
