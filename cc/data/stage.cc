#include "cc/data/stage.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "cc/base/limits.h"
#include "cc/base/status.h"
#include "cc/data/dataset.h"
#include "cc/data/elements.h"
#include "cc/data/failures.h"
#include "cc/data/part_cache.h"
#include "cc/data/permutation.h"
#include "cc/data/stages.h"

namespace shardwise::data {
namespace {

class IndexStream final : public Stream {
 public:
  IndexStream(const Stage& stage, uint64_t epoch, int64_t start, int64_t lookahead)
      : stage_(stage), epoch_(epoch), lookahead_(lookahead), next_(start) {}

 private:
  Result Produce(Walk& walk, bool want_value) override {
    const int64_t count = stage_.length().count;
    const int64_t end = count == kInfiniteCardinality ? std::numeric_limits<int64_t>::max() : count;
    if (next_ >= end) return std::nullopt;
    const int64_t index = next_++;
    Element element{Value(), Mix(epoch_, index)};
    if (!want_value) return element;
    if (lookahead_ > 0) {
      for (announced_ = std::max(announced_, index);
           announced_ < end && announced_ - index <= lookahead_; ++announced_) {
        stage_.Expect(walk, epoch_, announced_);
      }
    }
    SW_ASSIGN_OR_RETURN(element.value, stage_.Fetch(walk, epoch_, index));
    return element;
  }

  const Stage& stage_;
  const uint64_t epoch_;
  const int64_t lookahead_;
  int64_t next_;
  int64_t announced_ = 0;
};

// Takes in the shapes of arrays and the last part of paths, so that data may move to another
// folder.
uint64_t HashSource(uint64_t hash, const Value& nest) {
  for (const Value& leaf : Flatten(nest)) {
    if (leaf.kind() == Value::Kind::kString) {
      for (const char c : leaf.data().substr(leaf.data().rfind('/') + 1)) {
        hash = Mix(hash, static_cast<unsigned char>(c));
      }
    } else if (const std::optional<LeafSpec> spec = SpecOfLeaf(leaf)) {
      hash = Mix(hash, static_cast<uint64_t>(spec->dtype));
      for (const int64_t extent : spec->shape) hash = Mix(hash, extent);
    }
  }
  return hash;
}

// Each stage can add an axis or a level, and a zip of a dataset with itself doubles its element.
absl::Status CheckElementLimits(const Value& specs, int64_t& parts) {
  constexpr int64_t kMaxElementParts = int64_t{1} << 22;
  if (++parts > kMaxElementParts || specs.depth() > kMaxNestDepth) {
    return InvalidArgument("a dataset's element has at most ", kMaxElementParts,
                           " arrays and containers, in ", kMaxNestDepth, " levels");
  }
  if (LeafSpec::FromValue(specs).value_or(LeafSpec()).shape.size() > kMaxRank) {
    return InvalidArgument("an array of a dataset's element has at most ", kMaxRank, " axes");
  }
  for (const Value& item : specs.items()) SW_RETURN_IF_ERROR(CheckElementLimits(item, parts));
  return absl::OkStatus();
}

uint64_t HashRecipe(const Recipe& recipe) {
  if (recipe.kind == StageKind::kPrefetch) return recipe.inputs[0]->fingerprint();
  const bool parallel = recipe.kind == StageKind::kParallelMap;
  uint64_t hash = Mix(0, static_cast<uint64_t>(parallel ? StageKind::kMap : recipe.kind));
  for (const StagePtr& input : recipe.inputs) hash = Mix(hash, input->fingerprint());
  // What leaves the elements' order as it is may change between a save and a restore. Parts are
  // compared by `contents`.
  if (parallel || recipe.kind == StageKind::kIgnoreErrors || recipe.kind == StageKind::kParts)
    return hash;
  for (const int64_t setting : recipe.settings) hash = Mix(hash, setting);
  return recipe.kind == StageKind::kArrow ? hash : HashSource(hash, recipe.nest);
}

}  // namespace

absl::Status CheckCount(const Cuts& cuts) {
  constexpr size_t kMaxBlocks = size_t{1} << 24;
  if (cuts.size() < kMaxBlocks) return absl::OkStatus();
  return InvalidArgument("a shuffle can permute at most ", kMaxBlocks,
                         " row groups, counting repeats; shuffle before repeat");
}

Cuts MoveCuts(Cuts cuts, int64_t limit, absl::FunctionRef<int64_t(int64_t)> move) {
  size_t kept = 0;
  for (const int64_t cut : cuts) {
    const int64_t moved = move(cut);
    if (moved < limit && moved > (kept == 0 ? 0 : cuts[kept - 1])) cuts[kept++] = moved;
  }
  cuts.resize(kept);
  return cuts;
}

// Parts are freed outside the lock, since that may call their owner's code.
Walk::~Walk() {
  if (parts_ == nullptr) return;
  const std::lock_guard lock(root_.mutex_);
  std::swap(parts_, root_.parked_);
}

PartCache& Walk::parts() {
  if (parts_ != nullptr) return *parts_;
  if (const std::lock_guard lock(root_.mutex_); root_.parked_) parts_ = std::move(root_.parked_);
  if (parts_ == nullptr) parts_ = std::make_shared<PartCache>(root_.locality().parts);
  return *parts_;
}

absl::Status Walk::CheckStop() const {
  if (stop == nullptr || !stop->load(std::memory_order_relaxed)) return absl::OkStatus();
  return absl::CancelledError("the dataset's reader was closed");
}

Stream::Result Stream::Next(Walk& walk, bool want_value) {
  if (ended_) return std::nullopt;
  SW_RETURN_IF_ERROR(walk.CheckStop());
  Result result = Produce(walk, want_value);
  ended_ = result.ok() && !result->has_value();
  return result;
}

bool Stream::IsLast(const Result& next) {
  return next.ok() ? !next->has_value() : !IsOfElement(next.status());
}

Stage::Stage(Recipe recipe) : recipe_(std::move(recipe)), fingerprint_(HashRecipe(recipe_)) {
  const StageKind kind = recipe_.kind;
  const bool map = kind == StageKind::kMap || kind == StageKind::kParallelMap;
  probes_ = (map || kind == StageKind::kGenerator) && recipe_.nest.is_none();
  deferred_ =
      kind == StageKind::kNpy || (kind == StageKind::kShard && setting(0) == kShardHint) || probes_;
  if (kind == StageKind::kParts) {
    contents_ = ContentsOfParts(recipe_.nest);
    deferred_ = !HasStatedSpec(recipe_.nest);
  }
  for (const StagePtr& input : recipe_.inputs) {
    depth_ = std::max(depth_, input->depth_ + 1);
    deferred_ |= input->deferred_;
    probes_ |= input->probes_ && !map;
    if (input->contents_ != 0)
      contents_ = contents_ == 0 ? input->contents_ : Mix(contents_, input->contents_) | 1;
  }
}

// Neither cache is filled under the lock, because computing may call a function.
absl::StatusOr<Length> Stage::Measure() const {
  if (const std::lock_guard lock(mutex_); measured_) return length_;
  for (const StagePtr& input : recipe_.inputs) SW_RETURN_IF_ERROR(input->Measure().status());
  SW_ASSIGN_OR_RETURN(const Length length, ComputeLength());
  SW_ASSIGN_OR_RETURN(const Locality locality, ComputeLocality(length));
  const std::lock_guard lock(mutex_);
  if (!std::exchange(measured_, true)) {
    length_ = length;
    locality_ = locality;
  }
  return length_;
}

absl::StatusOr<Value> Stage::Describe() const {
  if (const std::lock_guard lock(mutex_); spec_) return *spec_;
  SW_ASSIGN_OR_RETURN(Value spec, ComputeSpec());
  int64_t parts = 0;
  SW_RETURN_IF_ERROR(CheckElementLimits(spec, parts));
  const std::lock_guard lock(mutex_);
  if (!spec_) spec_ = std::move(spec);
  return *spec_;
}

absl::StatusOr<std::optional<Value>> Stage::DescribeInputIfPossible(size_t which) const {
  absl::StatusOr<Value> spec = input(which).Describe();
  if (spec.ok()) return *std::move(spec);
  if (input(which).probes_ && absl::IsFailedPrecondition(spec.status())) return std::nullopt;
  return spec.status();
}

std::unique_ptr<Stream> Stage::Open(uint64_t epoch, int64_t start, bool prefetch) const {
  if (!length_.indexed) return OpenSequential(epoch);
  auto stream =
      std::make_unique<IndexStream>(*this, epoch, start, prefetch ? length_.lookahead : 0);
  if (length_.prefetch == 0 || !prefetch) return stream;
  return Prefetched(std::move(stream), length_.prefetch);
}

absl::StatusOr<Value> Stage::Gather(Walk& walk, Selection selection) const {
  std::vector<Value> elements(selection.size());
  const auto lookahead = static_cast<size_t>(length_.lookahead);
  size_t announced = lookahead > 0 ? 0 : selection.size();
  for (size_t i = 0; i < selection.size(); ++i) {
    SW_RETURN_IF_ERROR(walk.CheckStop());
    for (; announced < selection.size() && announced <= i + lookahead; ++announced) {
      Expect(walk, selection.epochs[announced], selection.indices[announced]);
    }
    SW_ASSIGN_OR_RETURN(elements[i], Fetch(walk, selection.epochs[i], selection.indices[i]));
  }
  return Stack(elements);
}

absl::StatusOr<Cuts> Stage::FindCuts(uint64_t epoch, int64_t limit) const {
  return input().FindCuts(epoch, limit);
}

absl::StatusOr<Locality> Stage::ComputeLocality(const Length& /*length*/) const {
  return recipe_.inputs.empty() ? Locality() : input().locality();
}

absl::StatusOr<Value> Stage::ComputeSpec() const { return input().Describe(); }

std::unique_ptr<Stream> Stage::OpenSequential(uint64_t epoch) const { return input().Open(epoch); }

absl::StatusOr<Value> GatheringStage::Fetch(Walk& walk, uint64_t epoch, int64_t index) const {
  SW_ASSIGN_OR_RETURN(const Value batch, Gather(walk, {{&index, 1}, {&epoch, 1}}));
  return RowOfEach(batch, 0);
}

absl::StatusOr<Value> Reordering::Fetch(Walk& walk, uint64_t epoch, int64_t index) const {
  SW_RETURN_IF_ERROR(Translate({{&index, 1}, {&epoch, 1}}));
  return input().Fetch(walk, epoch, index);
}

absl::StatusOr<Value> Reordering::Gather(Walk& walk, Selection selection) const {
  SW_RETURN_IF_ERROR(Translate(selection));
  return input().Gather(walk, selection);
}

void Reordering::Expect(Walk& walk, uint64_t epoch, int64_t index) const {
  if (Translate({{&index, 1}, {&epoch, 1}}).ok()) input().Expect(walk, epoch, index);
}

absl::StatusOr<Value> SequentialStage::Fetch(Walk& /*walk*/, uint64_t /*epoch*/,
                                             int64_t /*index*/) const {
  return absl::InternalError("a sequential stage was read by index");
}

absl::StatusOr<Length> SequentialStage::ComputeLength() const {
  return Length{kUnknownCardinality, /*indexed=*/false};
}

absl::StatusOr<int64_t> MultiplyAdd(int64_t a, int64_t b, int64_t c) {
  int64_t result = 0;
  if (__builtin_mul_overflow(a, b, &result) || __builtin_add_overflow(result, c, &result)) {
    return InvalidArgument("a dataset cannot count past 2^63 - 1 elements");
  }
  return result;
}

}  // namespace shardwise::data
