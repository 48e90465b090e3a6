// The sources that need no file and no function: arrays, Arrow's batches and runs of integers.

#include <limits>
#include <utility>

#include "cc/base/status.h"
#include "cc/columns/rows.h"
#include "cc/data/chunks.h"
#include "cc/data/elements.h"
#include "cc/data/stages.h"

namespace shardwise::data {
namespace {

class Tensors final : public GatheringStage {
 public:
  using GatheringStage::GatheringStage;

  absl::StatusOr<Value> Gather(Walk& /*walk*/, Selection selection) const override {
    return MapLeaves(recipe().nest, [&](const Value& leaf) -> absl::StatusOr<Value> {
      const auto elsewhere = leaf.object<DeviceArray>();
      if (elsewhere == nullptr) return TakeRows({&leaf}, {}, selection.indices);
      SW_ASSIGN_OR_RETURN(Tensor rows, elsewhere->ReadRows(selection.indices));
      return Value(std::move(rows));
    });
  }

 private:
  absl::StatusOr<Length> ComputeLength() const override {
    SW_ASSIGN_OR_RETURN(const int64_t rows, CommonRows(recipe().nest, "from_numpy"));
    return Length{rows};
  }

  absl::StatusOr<Value> ComputeSpec() const override { return RowSpecs(recipe().nest); }
};

class Arrow final : public GatheringStage {
 public:
  Arrow(Recipe recipe, Chunks chunks)
      : GatheringStage(std::move(recipe)), chunks_(std::move(chunks)) {}

  absl::StatusOr<Value> Gather(Walk& /*walk*/, Selection selection) const override {
    Picker picker(selection.size());
    for (const int64_t row : selection.indices) {
      if (const std::string* column = picker.Add(chunks_, row)) return NullError("", *column, row);
    }
    return picker.Finish(chunks_.row_specs());
  }

 private:
  absl::StatusOr<Length> ComputeLength() const override { return Length{chunks_.rows()}; }
  absl::StatusOr<Value> ComputeSpec() const override { return chunks_.row_specs(); }

  const Chunks chunks_;
};

// Unsigned arithmetic keeps a range from the smallest int64 to the largest exact.
class Range final : public GatheringStage {
 public:
  using GatheringStage::GatheringStage;

  absl::StatusOr<Value> Gather(Walk& /*walk*/, Selection selection) const override {
    SW_ASSIGN_OR_RETURN(Tensor numbers,
                        Tensor::Allocate(DType::kInt64, {static_cast<int64_t>(selection.size())}));
    const auto start = static_cast<uint64_t>(setting(0));
    const auto step = static_cast<uint64_t>(endless() ? 1 : setting(2));
    auto* out = numbers.as<uint64_t>();
    for (const int64_t index : selection.indices) *out++ = start + index * step;
    return Value(std::move(numbers));
  }

 private:
  bool endless() const { return recipe().kind == StageKind::kCounter; }

  absl::StatusOr<Length> ComputeLength() const override {
    if (endless()) return Length{kInfiniteCardinality};
    if (setting(2) == 0) return InvalidArgument("range needs a step other than 0");
    const bool rising = setting(2) > 0;
    const int64_t low = setting(rising ? 0 : 1);
    const int64_t high = setting(rising ? 1 : 0);
    if (low >= high) return Length{0};
    const auto step = static_cast<uint64_t>(setting(2));
    const uint64_t last =
        (static_cast<uint64_t>(high) - static_cast<uint64_t>(low) - 1) / (rising ? step : -step);
    if (last >= std::numeric_limits<int64_t>::max()) {
      return InvalidArgument("a range can have at most 2^63 - 1 elements");
    }
    return Length{static_cast<int64_t>(last) + 1};
  }

  absl::StatusOr<Value> ComputeSpec() const override {
    return Value(TensorSpec{DType::kInt64, {}});
  }
};

}  // namespace

absl::StatusOr<StagePtr> NewTensors(Recipe recipe) {
  recipe.nest = ListsToTuples(recipe.nest);
  SW_RETURN_IF_ERROR(CommonRows(recipe.nest, "from_numpy").status());
  return std::make_shared<Tensors>(std::move(recipe));
}

absl::StatusOr<StagePtr> NewArrow(Recipe recipe) {
  SW_ASSIGN_OR_RETURN(Chunks chunks, Chunks::FromValue(recipe.nest));
  recipe.settings[0] = chunks.rows();
  return std::make_shared<Arrow>(std::move(recipe), std::move(chunks));
}

absl::StatusOr<StagePtr> NewRange(Recipe recipe) {
  return std::make_shared<Range>(std::move(recipe));
}

}  // namespace shardwise::data
