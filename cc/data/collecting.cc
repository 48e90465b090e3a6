// The stages that make one element out of a run of several.

#include <algorithm>
#include <numeric>
#include <utility>

#include "cc/base/limits.h"
#include "cc/base/status.h"
#include "cc/data/elements.h"
#include "cc/data/failures.h"
#include "cc/data/permutation.h"
#include "cc/data/stages.h"

namespace shardwise::data {
namespace {

class Collecting : public Stage {
 public:
  Collecting(Recipe recipe, bool drop_remainder)
      : Stage(std::move(recipe)), drop_remainder_(drop_remainder) {}

  absl::StatusOr<Cuts> FindCuts(uint64_t epoch, int64_t limit) const final {
    const int64_t available = input().length().count;
    const absl::StatusOr<int64_t> needed = MultiplyAdd(limit, size());
    if (available < 0) SW_RETURN_IF_ERROR(needed.status());
    const int64_t end = available < 0 ? *needed : std::min(available, needed.value_or(available));
    SW_ASSIGN_OR_RETURN(Cuts cuts, input().FindCuts(epoch, end));
    return MoveCuts(std::move(cuts), limit,
                    [&](int64_t cut) { return DivideRoundingUp(cut, size()); });
  }

 protected:
  int64_t size() const { return setting(0); }
  bool drop_remainder() const { return drop_remainder_; }

  // The input's indices that make up element `index`.
  absl::StatusOr<std::vector<int64_t>> RunOf(int64_t index) const {
    const int64_t available = input().length().count;
    SW_ASSIGN_OR_RETURN(const int64_t first, MultiplyAdd(index, size()));
    const int64_t count = available < 0 ? size() : std::min(size(), available - first);
    SW_RETURN_IF_ERROR(MultiplyAdd(count, 1, first).status());
    SW_RETURN_IF_ERROR(CheckedByteSize({count}, sizeof(int64_t)).status());
    std::vector<int64_t> run(count);
    std::iota(run.begin(), run.end(), first);
    return run;
  }

 private:
  class RunStream final : public Stream {
   public:
    RunStream(const Collecting& stage, uint64_t epoch)
        : stage_(stage), input_(stage.input().Open(epoch)) {}

   private:
    Result Produce(Walk& walk, bool want_value) override {
      const auto size = static_cast<size_t>(stage_.size());
      std::vector<Value> run;
      Element collected;
      absl::Status failure;  // A run with a failed element is read to its end, and fails as one.
      while (run.size() < size) {
        Result next = input_->Next(walk, want_value);
        if (!next.ok() && !IsOfElement(next.status())) return next;
        failure.Update(next.status());
        std::optional<Element> element = std::move(next).value_or(Element());
        if (!element) break;
        run.push_back(std::move(element->value));
        collected.origin = Mix(collected.origin, element->origin);
      }
      SW_RETURN_IF_ERROR(failure);
      if (run.empty() || (stage_.drop_remainder() && run.size() < size)) return std::nullopt;
      if (want_value) {
        SW_ASSIGN_OR_RETURN(collected.value, stage_.Collect(std::move(run)));
      }
      return collected;
    }

    const Collecting& stage_;
    const std::unique_ptr<Stream> input_;
  };

  virtual absl::StatusOr<Value> Collect(std::vector<Value> run) const = 0;

  absl::StatusOr<Length> ComputeLength() const final {
    Length length = input().length();
    if (length.count > 0) {
      length.count =
          drop_remainder_ ? length.count / size() : DivideRoundingUp(length.count, size());
    }
    length.prefetch = DivideRoundingUp(length.prefetch, size());
    // A gather announces its own elements.
    const bool gathers = recipe().kind == StageKind::kBatch;
    length.lookahead = gathers ? 0 : DivideRoundingUp(length.lookahead, size());
    return length;
  }

  // An element belongs to the block that it begins in, and may span several that are short.
  absl::StatusOr<Locality> ComputeLocality(const Length& /*length*/) const final {
    Locality locality = input().locality().Scaled(1 / static_cast<double>(size()));
    locality.straddles = true;
    return locality;
  }

  std::unique_ptr<Stream> OpenSequential(uint64_t epoch) const final {
    return std::make_unique<RunStream>(*this, epoch);
  }

  const bool drop_remainder_;
};

class Batch final : public Collecting {
 public:
  using Collecting::Collecting;

  absl::StatusOr<Value> Fetch(Walk& walk, uint64_t epoch, int64_t index) const override {
    SW_ASSIGN_OR_RETURN(std::vector<int64_t> indices, RunOf(index));
    std::vector<uint64_t> epochs(indices.size(), epoch);
    return input().Gather(walk, {absl::MakeSpan(indices), absl::MakeSpan(epochs)});
  }

 private:
  absl::StatusOr<Value> Collect(std::vector<Value> run) const override { return Stack(run); }

  absl::StatusOr<Value> ComputeSpec() const override {
    SW_ASSIGN_OR_RETURN(const Value specs, input().Describe());
    return MapSpecs(specs, [&](LeafSpec& spec) {
      spec = spec.Stacked(drop_remainder() ? size() : kUnknownExtent);
      return absl::OkStatus();
    });
  }
};

// A tuple of one element for each replica. The last is filled up with batches of no rows.
class Group final : public Collecting {
 public:
  using Collecting::Collecting;

  absl::StatusOr<Value> Fetch(Walk& walk, uint64_t epoch, int64_t index) const override {
    SW_ASSIGN_OR_RETURN(const std::vector<int64_t> indices, RunOf(index));
    std::vector<Value> run;
    for (const int64_t member : indices) {
      SW_ASSIGN_OR_RETURN(run.emplace_back(), input().Fetch(walk, epoch, member));
    }
    return Collect(std::move(run));
  }

  void Expect(Walk& walk, uint64_t epoch, int64_t index) const override {
    for (const int64_t member : RunOf(index).value_or(std::vector<int64_t>())) {
      input().Expect(walk, epoch, member);
    }
  }

 private:
  absl::StatusOr<Value> Collect(std::vector<Value> run) const override {
    if (static_cast<int64_t>(run.size()) < size()) {
      SW_RETURN_IF_ERROR(CommonRows(run[0], "filling up the last step").status());
      SW_ASSIGN_OR_RETURN(const Value empty, SliceEach(run[0], 0, 0));
      run.resize(size(), empty);
    }
    return Value::Tuple(std::move(run));
  }

  absl::StatusOr<Value> ComputeSpec() const override {
    SW_ASSIGN_OR_RETURN(const Value specs, input().Describe());
    SW_ASSIGN_OR_RETURN(const Value each, MapSpecs(specs, [&](LeafSpec& spec) {
                          if (size() > 1 && !spec.shape.empty()) spec.shape[0] = kUnknownExtent;
                          return absl::OkStatus();
                        }));
    return Value::Tuple(std::vector<Value>(size(), each));
  }
};

}  // namespace

absl::StatusOr<StagePtr> NewBatch(Recipe recipe) {
  if (recipe.settings[0] < 1) {
    return InvalidArgument("batch needs a size of at least 1, but got ", recipe.settings[0]);
  }
  const bool drop_remainder = recipe.settings[1] != 0;
  return std::make_shared<Batch>(std::move(recipe), drop_remainder);
}

absl::StatusOr<StagePtr> NewGroup(Recipe recipe) {
  if (recipe.settings[0] < 1 || recipe.settings[0] > kMaxMeshSize) {
    return InvalidArgument("a worker cannot have ", recipe.settings[0], " replicas");
  }
  return std::make_shared<Group>(std::move(recipe), /*drop_remainder=*/false);
}

}  // namespace shardwise::data
