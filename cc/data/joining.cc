// The stages with several inputs.

#include <algorithm>
#include <array>
#include <set>
#include <utility>

#include "cc/base/status.h"
#include "cc/data/elements.h"
#include "cc/data/failures.h"
#include "cc/data/permutation.h"
#include "cc/data/stages.h"

namespace shardwise::data {
namespace {

// All of a joined length but its count.
Length JoinAccess(const std::vector<StagePtr>& inputs) {
  Length joined;
  for (const StagePtr& input : inputs) {
    joined.indexed &= input->length().indexed;
    joined.prefetch = std::max(joined.prefetch, input->length().prefetch);
    joined.lookahead = std::max(joined.lookahead, input->length().lookahead);
  }
  return joined;
}

class ZipStream final : public Stream {
 public:
  ZipStream(const std::vector<StagePtr>& inputs, uint64_t epoch) {
    for (const StagePtr& input : inputs) inputs_.push_back(input->Open(epoch));
  }

 private:
  Result Produce(Walk& walk, bool want_value) override {
    std::vector<Value> items;
    uint64_t origin = 0;
    absl::Status failure;  // The other inputs move on too, so that they stay in step.
    for (const std::unique_ptr<Stream>& input : inputs_) {
      Result next = input->Next(walk, want_value);
      if (!next.ok() && !IsOfElement(next.status())) return next;
      failure.Update(next.status());
      std::optional<Element> element = std::move(next).value_or(Element());
      if (!element) return std::nullopt;
      items.push_back(std::move(element->value));
      origin = Mix(origin, element->origin);
    }
    SW_RETURN_IF_ERROR(failure);
    return Element{Value::Tuple(std::move(items)), origin};
  }

  std::vector<std::unique_ptr<Stream>> inputs_;
};

class Zip final : public Stage {
 public:
  using Stage::Stage;

  absl::StatusOr<Value> Fetch(Walk& walk, uint64_t epoch, int64_t index) const override {
    return ForEachInput([&](const Stage& input) { return input.Fetch(walk, epoch, index); });
  }

  absl::StatusOr<Value> Gather(Walk& walk, Selection selection) const override {
    return ForEachInput([&](const Stage& input) {
      std::vector<int64_t> indices(selection.indices.begin(), selection.indices.end());
      std::vector<uint64_t> epochs(selection.epochs.begin(), selection.epochs.end());
      return input.Gather(walk, {absl::MakeSpan(indices), absl::MakeSpan(epochs)});
    });
  }

  void Expect(Walk& walk, uint64_t epoch, int64_t index) const override {
    for (const StagePtr& input : recipe().inputs) {
      if (input->length().lookahead > 0) input->Expect(walk, epoch, index);
    }
  }

  absl::StatusOr<Cuts> FindCuts(uint64_t epoch, int64_t limit) const override {
    Cuts all;
    const auto& inputs = recipe().inputs;
    for (const StagePtr& input : std::set(inputs.begin(), inputs.end())) {
      if (input->locality().parts == 0) continue;
      SW_ASSIGN_OR_RETURN(const Cuts cuts, input->FindCuts(epoch, limit));
      all.insert(all.end(), cuts.begin(), cuts.end());
    }
    std::sort(all.begin(), all.end());
    all.erase(std::unique(all.begin(), all.end()), all.end());
    return all;
  }

 private:
  absl::StatusOr<Locality> ComputeLocality(const Length& /*length*/) const override {
    Locality joined;
    for (const StagePtr& input : recipe().inputs) {
      const Locality& own = input->locality();
      if (own.parts == 0) continue;
      joined = {std::min(joined.parts + own.parts, kMaxParts), joined.straddles || own.straddles,
                std::max(joined.block, own.block), own.pass};
    }
    return joined;
  }

  absl::StatusOr<Value> ForEachInput(
      absl::FunctionRef<absl::StatusOr<Value>(const Stage&)> get) const {
    std::vector<Value> items;
    for (const StagePtr& input : recipe().inputs) {
      SW_ASSIGN_OR_RETURN(items.emplace_back(), get(*input));
    }
    return Value::Tuple(std::move(items));
  }

  absl::StatusOr<Length> ComputeLength() const override {
    Length length = JoinAccess(recipe().inputs);
    length.count = kInfiniteCardinality;
    for (const StagePtr& input : recipe().inputs) {
      const int64_t count = input->length().count;
      if (count == kInfiniteCardinality) continue;
      // Unknown is the smallest of all, so it wins.
      length.count = length.count == kInfiniteCardinality ? count : std::min(length.count, count);
    }
    return length;
  }

  absl::StatusOr<Value> ComputeSpec() const override {
    return ForEachInput([](const Stage& input) { return input.Describe(); });
  }

  std::unique_ptr<Stream> OpenSequential(uint64_t epoch) const override {
    return std::make_unique<ZipStream>(recipe().inputs, epoch);
  }
};

class ConcatenateStream final : public Stream {
 public:
  ConcatenateStream(const Stage& first, const Stage& second, uint64_t epoch)
      : stream_(first.Open(epoch)), second_(&second), epoch_(epoch) {}

 private:
  Result Produce(Walk& walk, bool want_value) override {
    Result next = stream_->Next(walk, want_value);
    if (!next.ok() || next->has_value() || second_ == nullptr) return next;
    stream_ = std::exchange(second_, nullptr)->Open(epoch_);
    return stream_->Next(walk, want_value);
  }

  std::unique_ptr<Stream> stream_;
  const Stage* second_;  // Null once it has been opened.
  const uint64_t epoch_;
};

// The tightest spec that covers both.
absl::StatusOr<Value> MergeSpecs(const Value& first, const Value& second) {
  const auto mismatch = [&] {
    return InvalidArgument("concatenate needs elements of the same structure and dtypes, but got ",
                           first.ToString(), " and ", second.ToString());
  };
  if (!SameStructure(first, second)) return mismatch();
  const std::vector<Value> others = Flatten(second);
  auto next = others.begin();
  return MapSpecs(first, [&](LeafSpec& spec) {
    const LeafSpec other = LeafSpec::FromValue(*next++).value_or(LeafSpec());
    if (!spec.SameType(other)) return mismatch();
    if (other.unknown_rank || spec.shape.size() != other.shape.size()) {
      if (!spec.dense()) return mismatch();
      spec = {{spec.dtype, {}, /*unknown_rank=*/true}};
    }
    for (size_t axis = 0; axis < spec.shape.size(); ++axis) {
      if (spec.shape[axis] != other.shape[axis]) spec.shape[axis] = kUnknownExtent;
    }
    return absl::OkStatus();
  });
}

class Concatenate final : public Stage {
 public:
  using Stage::Stage;

  absl::StatusOr<Value> Fetch(Walk& walk, uint64_t epoch, int64_t index) const override {
    const size_t side = Locate(index);
    return input(side).Fetch(walk, epoch, index);
  }

  // One gather from each side.
  absl::StatusOr<Value> Gather(Walk& walk, Selection selection) const override {
    std::array<std::vector<int64_t>, 2> indices;
    std::array<std::vector<uint64_t>, 2> epochs;
    std::vector<uint32_t> sides(selection.size());
    std::vector<int64_t> rows(selection.size());
    for (size_t i = 0; i < selection.size(); ++i) {
      const size_t side = sides[i] = Locate(selection.indices[i]);
      rows[i] = static_cast<int64_t>(indices[side].size());
      indices[side].push_back(selection.indices[i]);
      epochs[side].push_back(selection.epochs[i]);
    }
    if (indices[sides[0]].size() == sides.size()) return input(sides[0]).Gather(walk, selection);
    std::array<Value, 2> batches;
    for (size_t side = 0; side < 2; ++side) {
      const Selection part{absl::MakeSpan(indices[side]), absl::MakeSpan(epochs[side])};
      SW_ASSIGN_OR_RETURN(batches[side], input(side).Gather(walk, part));
    }
    return Interleave(batches, sides, rows);
  }

  void Expect(Walk& walk, uint64_t epoch, int64_t index) const override {
    const size_t side = Locate(index);
    input(side).Expect(walk, epoch, index);
  }

  absl::StatusOr<Cuts> FindCuts(uint64_t epoch, int64_t limit) const override {
    const int64_t first = input(0).length().count;
    if (first == kInfiniteCardinality || limit <= first) return CutsOfSide(0, epoch, limit);
    SW_ASSIGN_OR_RETURN(Cuts cuts, CutsOfSide(0, epoch, first));
    SW_ASSIGN_OR_RETURN(const Cuts later, CutsOfSide(1, epoch, limit - first));
    if (first > 0) cuts.push_back(first);
    for (const int64_t cut : later) cuts.push_back(first + cut);
    SW_RETURN_IF_ERROR(CheckCount(cuts));
    return cuts;
  }

 private:
  // An input without blocks is cut into some of the other's size, so that a shuffle mixes the two.
  absl::StatusOr<Cuts> CutsOfSide(size_t side, uint64_t epoch, int64_t limit) const {
    constexpr int64_t kMostCuts = int64_t{1} << 20;
    if (input(side).locality().parts > 0) return input(side).FindCuts(epoch, limit);
    const auto block = static_cast<int64_t>(std::min(locality().block, double{kMaxParts}));
    const int64_t step = std::max({block, limit / kMostCuts, int64_t{1}});
    Cuts cuts;
    for (int64_t cut = 1; cut <= (limit - 1) / step; ++cut) cuts.push_back(cut * step);
    return cuts;
  }

  absl::StatusOr<Locality> ComputeLocality(const Length& /*length*/) const override {
    const Locality& a = input(0).locality();
    const Locality& b = input(1).locality();
    return Locality{std::max(a.parts, b.parts), a.straddles || b.straddles,
                    std::max(a.block, b.block)};
  }

  // Says which input has `index`, and makes it an index of that input.
  uint32_t Locate(int64_t& index) const {
    const int64_t first = input(0).length().count;
    if (first == kInfiniteCardinality || index < first) return 0;
    index -= first;
    return 1;
  }

  absl::StatusOr<Length> ComputeLength() const override {
    SW_ASSIGN_OR_RETURN(const std::optional<Value> first_spec, DescribeInputIfPossible(0));
    SW_ASSIGN_OR_RETURN(const std::optional<Value> second_spec, DescribeInputIfPossible(1));
    if (first_spec && second_spec) {
      SW_RETURN_IF_ERROR(MergeSpecs(*first_spec, *second_spec).status());
    }

    Length length = JoinAccess(recipe().inputs);
    const int64_t first = input(0).length().count;
    const int64_t second = input(1).length().count;
    if (first == kInfiniteCardinality || second == kInfiniteCardinality) {
      length.count = kInfiniteCardinality;
    } else if (first == kUnknownCardinality || second == kUnknownCardinality) {
      length.count = kUnknownCardinality;
    } else {
      SW_ASSIGN_OR_RETURN(length.count, MultiplyAdd(first, 1, second));
    }
    return length;
  }

  absl::StatusOr<Value> ComputeSpec() const override {
    SW_ASSIGN_OR_RETURN(const Value first, input(0).Describe());
    SW_ASSIGN_OR_RETURN(const Value second, input(1).Describe());
    return MergeSpecs(first, second);
  }

  std::unique_ptr<Stream> OpenSequential(uint64_t epoch) const override {
    return std::make_unique<ConcatenateStream>(input(0), input(1), epoch);
  }
};

}  // namespace

absl::StatusOr<StagePtr> NewZip(Recipe recipe) { return std::make_shared<Zip>(std::move(recipe)); }

absl::StatusOr<StagePtr> NewConcatenate(Recipe recipe) {
  return std::make_shared<Concatenate>(std::move(recipe));
}

}  // namespace shardwise::data
