#include "cc/data/dataset.h"

#include <algorithm>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "cc/base/status.h"
#include "cc/columns/ragged.h"
#include "cc/data/chunks.h"
#include "cc/data/failures.h"
#include "cc/data/permutation.h"
#include "cc/data/reader.h"
#include "cc/data/stages.h"
#include "cc/formats/checksum.h"
#include "cc/kernels/copy/copy.h"

namespace shardwise {

using data::Build;
using data::StageKind;

absl::StatusOr<Dataset> Dataset::FromTensors(const Value& nest) {
  return Build({StageKind::kTensors, {}, {}, nullptr, nest});
}

absl::StatusOr<Dataset> Dataset::FromNpy(const Value& paths) {
  return Build({StageKind::kNpy, {}, {}, nullptr, paths});
}

absl::StatusOr<Dataset> Dataset::FromArrow(ArrowArrayStream& stream, const ArrowOptions& options) {
  SW_ASSIGN_OR_RETURN(const std::vector<Chunk> chunks, ImportArrowStream(stream, options));
  return Build({StageKind::kArrow, {}, {0}, nullptr, data::Chunks::ToValue(chunks)});
}

absl::StatusOr<Dataset> Dataset::FromParts(std::shared_ptr<const Function> open,
                                           absl::Span<const Part> parts, const Value& element_spec,
                                           int64_t parallel_calls) {
  SW_ASSIGN_OR_RETURN(Value nest, data::NestOfParts(parts, element_spec));
  return Build({StageKind::kParts, {}, {parallel_calls}, std::move(open), std::move(nest)});
}

absl::StatusOr<Dataset> Dataset::Range(int64_t start, int64_t stop, int64_t step) {
  return Build({StageKind::kRange, {}, {start, stop, step}});
}

absl::StatusOr<Dataset> Dataset::FromGenerator(std::shared_ptr<const Function> open,
                                               const Value& element_spec) {
  return Build({StageKind::kGenerator, {}, {}, std::move(open), element_spec});
}

absl::StatusOr<Dataset> Dataset::Zip(const std::vector<Dataset>& inputs) {
  data::Recipe recipe{StageKind::kZip, {}};
  for (const Dataset& input : inputs) recipe.inputs.push_back(input.stage_);
  return Build(std::move(recipe));
}

absl::StatusOr<Dataset> Dataset::Batch(int64_t size, bool drop_remainder) const {
  return Build({StageKind::kBatch, {stage_}, {size, drop_remainder ? 1 : 0}});
}

absl::StatusOr<Dataset> Dataset::Unbatch() const { return Build({StageKind::kUnbatch, {stage_}}); }

absl::StatusOr<Dataset> Dataset::Shard(int64_t num_shards, int64_t index) const {
  return Build({StageKind::kShard, {stage_}, {num_shards, index}});
}

absl::StatusOr<Dataset> Dataset::Take(int64_t count) const {
  return Build({StageKind::kTake, {stage_}, {count}});
}

absl::StatusOr<Dataset> Dataset::Skip(int64_t count) const {
  return Build({StageKind::kSkip, {stage_}, {count}});
}

absl::StatusOr<Dataset> Dataset::Repeat(int64_t count) const {
  return Build({StageKind::kRepeat, {stage_}, {count}});
}

absl::StatusOr<Dataset> Dataset::Epoch(int64_t epoch) const {
  return Build({StageKind::kEpoch, {stage_}, {epoch}});
}

absl::StatusOr<Dataset> Dataset::Enumerate(int64_t start) const {
  SW_ASSIGN_OR_RETURN(const Dataset counter, Build({StageKind::kCounter, {}, {start}}));
  return Zip({counter, *this});
}

absl::StatusOr<Dataset> Dataset::Concatenate(const Dataset& other) const {
  return Build({StageKind::kConcatenate, {stage_, other.stage_}});
}

absl::StatusOr<Dataset> Dataset::Shuffle(int64_t seed, int64_t buffer_size) const {
  return Build({StageKind::kShuffle, {stage_}, {seed, buffer_size}});
}

absl::StatusOr<Dataset> Dataset::Map(std::shared_ptr<const Function> function,
                                     const Value& element_spec, int64_t parallel_calls) const {
  data::Recipe recipe{StageKind::kMap, {stage_}, {}, std::move(function), element_spec};
  if (parallel_calls != 1) {
    recipe.kind = StageKind::kParallelMap;
    recipe.settings = {parallel_calls};
  }
  return Build(std::move(recipe));
}

absl::StatusOr<Dataset> Dataset::IgnoreErrors(int64_t max_errors) const {
  return Build({StageKind::kIgnoreErrors, {stage_}, {max_errors}});
}

absl::StatusOr<Dataset> Dataset::Filter(std::shared_ptr<const Function> predicate) const {
  return Build({StageKind::kFilter, {stage_}, {}, std::move(predicate)});
}

absl::StatusOr<Dataset> Dataset::Prefetch(int64_t count) const {
  return Build({StageKind::kPrefetch, {stage_}, {count}});
}

absl::StatusOr<int64_t> Dataset::Cardinality() const {
  SW_ASSIGN_OR_RETURN(const data::Length length, stage_->Measure());
  return length.count;
}

absl::StatusOr<Value> Dataset::ElementSpec() const { return stage_->Describe(); }

absl::StatusOr<Value> Dataset::At(int64_t index) const {
  SW_ASSIGN_OR_RETURN(const data::Length length, stage_->Measure());
  if (length.indexed && index >= 0 && (index < length.count || length.count < 0)) {
    data::Walk walk(*stage_);
    absl::StatusOr<Value> element = stage_->Fetch(walk, 0, index);
    return element.ok() ? element : data::ForReader(element.status());
  }
  Cursor cursor{index};
  return DatasetReader(*this).Read(cursor);
}

uint64_t Dataset::Fingerprint() const { return stage_->fingerprint(); }

uint64_t Dataset::Contents() const { return stage_->contents(); }

absl::StatusOr<uint64_t> Dataset::HashOfArrays() const {
  uint64_t hash = 1;
  std::vector<Value> columns;
  std::set<const data::Stage*> seen;
  for (std::vector<const data::Stage*> left = {stage_.get()}; !left.empty();) {
    const data::Recipe& recipe = left.back()->recipe();
    left.pop_back();
    if (recipe.kind == StageKind::kTensors) {
      for (Value& leaf : Flatten(recipe.nest)) columns.push_back(std::move(leaf));
    }
    for (const data::StagePtr& input : recipe.inputs) {
      if (seen.insert(input.get()).second) left.push_back(input.get());
    }
  }
  for (size_t i = 0; i < columns.size(); ++i) {
    if (const auto ragged = columns[i].object<Ragged>()) {
      columns.insert(columns.end(), {ragged->values(), Value(ragged->offsets())});
    } else if (columns[i].is_tensor()) {
      SW_ASSIGN_OR_RETURN(const Tensor array, MakeContiguous(columns[i].tensor()));
      hash = data::Mix(hash, Xxh3(array.bytes()));
    }
  }
  return hash;
}

absl::StatusOr<Dataset::Grain> Dataset::FindGrain() const {
  if (Contents() == 0) return Grain();
  SW_ASSIGN_OR_RETURN(const data::Length length, stage_->Measure());
  if (!length.indexed) return Grain();
  const data::Locality& locality = stage_->locality();
  const double count = static_cast<double>(length.count < 0 ? data::kMaxParts : length.count);
  return Grain{locality.block, locality.pass > 0 ? std::min(locality.pass, count) : count};
}

// Follows first inputs only: a graph that uses a stage twice could double in length at each step.
std::string Dataset::ToString() const {
  const data::Recipe& recipe = stage_->recipe();
  const char* name = data::StageName(recipe.kind);
  if (recipe.inputs.size() > 1) {
    return absl::StrCat(name, "(", Dataset(recipe.inputs[0]).ToString(), ", ...)");
  }
  const std::string before =
      recipe.inputs.empty() ? "" : Dataset(recipe.inputs[0]).ToString() + ".";
  std::string arguments = absl::StrJoin(recipe.settings, ", ");
  if (recipe.kind == StageKind::kTensors) arguments = recipe.nest.ToString();
  if (recipe.kind == StageKind::kArrow) arguments += " rows";
  if (recipe.kind == StageKind::kParts) {
    arguments = absl::StrCat(data::RowsPerFileOfParts(recipe.nest).size(), " files");
  }
  return absl::StrCat(before, name, "(", arguments, ")");
}

Value Dataset::ToValue() const { return Value(std::const_pointer_cast<data::Stage>(stage_)); }

std::optional<Dataset> Dataset::FromValue(const Value& value) {
  if (auto stage = value.object<data::Stage>()) return Dataset(std::move(stage));
  return std::nullopt;
}

}  // namespace shardwise
