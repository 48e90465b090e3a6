#include "cc/data/stage.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "cc/base/limits.h"
#include "cc/base/status.h"
#include "cc/data/dataset.h"
#include "cc/data/elements.h"
#include "cc/data/permutation.h"

namespace shardwise::data {
namespace {

class IndexStream final : public Stream {
 public:
  IndexStream(const Stage& stage, uint64_t epoch, int64_t start)
      : stage_(stage), epoch_(epoch), next_(start) {}

 private:
  Result Produce(Walk& walk, bool want_value) override {
    const int64_t count = stage_.length().count;
    if (next_ >= (count == kInfiniteCardinality ? std::numeric_limits<int64_t>::max() : count)) {
      return std::nullopt;
    }
    Element element{Value(), Mix(epoch_, next_)};
    if (want_value) {
      SW_ASSIGN_OR_RETURN(element.value, stage_.Fetch(walk, epoch_, next_));
    }
    ++next_;
    return element;
  }

  const Stage& stage_;
  const uint64_t epoch_;
  int64_t next_;
};

// Takes in the shapes of arrays and the last part of paths, so that data may move to another
// folder.
uint64_t HashSource(uint64_t hash, const Value& nest) {
  for (const Value& leaf : Flatten(nest)) {
    if (leaf.kind() == Value::Kind::kString) {
      for (const char c : leaf.data().substr(leaf.data().rfind('/') + 1)) {
        hash = Mix(hash, static_cast<unsigned char>(c));
      }
    } else if (const std::optional<TensorSpec> spec = SpecOfArray(leaf)) {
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
  if (specs.kind() == Value::Kind::kSpec && specs.spec().shape.size() > kMaxRank) {
    return InvalidArgument("an array of a dataset's element has at most ", kMaxRank, " axes");
  }
  for (const Value& item : specs.items()) SW_RETURN_IF_ERROR(CheckElementLimits(item, parts));
  return absl::OkStatus();
}

uint64_t HashRecipe(const Recipe& recipe) {
  if (recipe.kind == StageKind::kPrefetch) return recipe.inputs[0]->fingerprint();
  uint64_t hash = Mix(0, static_cast<uint64_t>(recipe.kind));
  for (const StagePtr& input : recipe.inputs) hash = Mix(hash, input->fingerprint());
  for (const int64_t setting : recipe.settings) hash = Mix(hash, setting);
  return HashSource(hash, recipe.nest);
}

}  // namespace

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

Stage::Stage(Recipe recipe) : recipe_(std::move(recipe)), fingerprint_(HashRecipe(recipe_)) {
  const StageKind kind = recipe_.kind;
  probes_ = (kind == StageKind::kMap || kind == StageKind::kGenerator) && recipe_.nest.is_none();
  deferred_ =
      kind == StageKind::kNpy || (kind == StageKind::kShard && setting(0) == kShardHint) || probes_;
  for (const StagePtr& input : recipe_.inputs) {
    depth_ = std::max(depth_, input->depth_ + 1);
    deferred_ |= input->deferred_;
    probes_ |= input->probes_ && kind != StageKind::kMap;
  }
}

// Neither cache is filled under the lock, because computing may call a function.
absl::StatusOr<Length> Stage::Measure() const {
  if (const std::lock_guard lock(mutex_); measured_) return length_;
  for (const StagePtr& input : recipe_.inputs) SW_RETURN_IF_ERROR(input->Measure().status());
  SW_ASSIGN_OR_RETURN(const Length length, ComputeLength());
  const std::lock_guard lock(mutex_);
  if (!std::exchange(measured_, true)) length_ = length;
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
  auto stream = std::make_unique<IndexStream>(*this, epoch, start);
  if (length_.prefetch == 0 || !prefetch) return stream;
  return Prefetched(std::move(stream), length_.prefetch);
}

absl::StatusOr<Value> Stage::Gather(Walk& walk, Selection selection) const {
  std::vector<Value> elements(selection.size());
  for (size_t i = 0; i < selection.size(); ++i) {
    SW_RETURN_IF_ERROR(walk.CheckStop());
    SW_ASSIGN_OR_RETURN(elements[i], Fetch(walk, selection.epochs[i], selection.indices[i]));
  }
  return Stack(elements);
}

absl::StatusOr<Value> Stage::ComputeSpec() const { return input().Describe(); }

std::unique_ptr<Stream> Stage::OpenSequential(uint64_t epoch) const { return input().Open(epoch); }

absl::StatusOr<Value> GatheringStage::Fetch(Walk& walk, uint64_t epoch, int64_t index) const {
  SW_ASSIGN_OR_RETURN(const Value batch, Gather(walk, {{&index, 1}, {&epoch, 1}}));
  return MapTensors(batch, [](const Tensor& rows) { return rows.Row(0); });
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
