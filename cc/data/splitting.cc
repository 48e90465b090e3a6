// The stages that make several elements out of one batch. The parts are views of that batch.

#include <algorithm>
#include <utility>

#include "cc/base/status.h"
#include "cc/columns/rows.h"
#include "cc/data/distribute.h"
#include "cc/data/elements.h"
#include "cc/data/permutation.h"
#include "cc/data/stages.h"

namespace shardwise::data {
namespace {

constexpr int64_t kMaxLookahead = int64_t{1} << 20;

class Splitting : public Stage {
 public:
  using Stage::Stage;

  absl::StatusOr<Value> Fetch(Walk& walk, uint64_t epoch, int64_t index) const final {
    const int64_t parts = fixed_parts_;
    auto& kept = walk.StateOf<Kept>(this);
    if (kept.index != index / parts || kept.epoch != epoch) {
      SW_ASSIGN_OR_RETURN(Value batch, input().Fetch(walk, epoch, index / parts));
      SW_RETURN_IF_ERROR(CountParts(batch).status());
      kept = {epoch, index / parts, std::move(batch)};
    }
    return Part(kept.element, index % parts);
  }

  void Expect(Walk& walk, uint64_t epoch, int64_t index) const final {
    if (index % fixed_parts_ == 0) input().Expect(walk, epoch, index / fixed_parts_);
  }

  absl::StatusOr<Cuts> FindCuts(uint64_t epoch, int64_t limit) const final {
    const int64_t parts = fixed_parts_;
    if (limit == 0) return Cuts();
    SW_ASSIGN_OR_RETURN(Cuts cuts, input().FindCuts(epoch, DivideRoundingUp(limit, parts)));
    return MoveCuts(std::move(cuts), limit, [&](int64_t cut) { return cut * parts; });
  }

 private:
  // The batch that a walk is working through.
  struct Kept {
    uint64_t epoch = 0;
    int64_t index = -1;
    Value element;
  };

  class PartStream final : public Stream {
   public:
    PartStream(const Splitting& stage, uint64_t epoch)
        : stage_(stage), input_(stage.input().Open(epoch)) {}

    bool Wait(std::chrono::nanoseconds timeout) override {
      return next_ < parts_ || input_->Wait(timeout);
    }

   private:
    Result Produce(Walk& walk, bool /*want_value*/) override {
      while (next_ == parts_) {
        SW_ASSIGN_OR_RETURN(std::optional<Element> batch, input_->Next(walk, true));
        if (!batch) return std::nullopt;
        batch_ = *std::move(batch);
        next_ = 0;
        SW_ASSIGN_OR_RETURN(parts_, stage_.CountParts(batch_.value));
      }
      SW_ASSIGN_OR_RETURN(Value part, stage_.Part(batch_.value, next_));
      return Element{std::move(part), Mix(batch_.origin, next_++)};
    }

    const Splitting& stage_;
    const std::unique_ptr<Stream> input_;
    Element batch_;
    int64_t next_ = 0;
    int64_t parts_ = 0;
  };

  // How many parts every batch has, or kUnknownExtent.
  virtual absl::StatusOr<int64_t> FixedParts() const = 0;
  // How many this one has, after checking it.
  virtual absl::StatusOr<int64_t> CountParts(const Value& batch) const = 0;
  virtual absl::StatusOr<Value> Part(const Value& batch, int64_t part) const = 0;

  absl::StatusOr<Length> ComputeLength() const final {
    SW_ASSIGN_OR_RETURN(const int64_t parts, FixedParts());
    fixed_parts_ = parts;
    Length length = input().length();
    if (parts == kUnknownExtent) {
      const bool endless = length.count == kInfiniteCardinality;
      return Length{endless ? kInfiniteCardinality : kUnknownCardinality, /*indexed=*/false};
    }
    if (length.count >= 0 || (length.indexed && parts == 0)) {
      SW_ASSIGN_OR_RETURN(length.count, MultiplyAdd(length.count, parts));
    }
    // The parts cost no memory of their own, so the depth stays that many whole batches.
    length.prefetch = MultiplyAdd(length.prefetch, parts).value_or(length.prefetch);
    length.lookahead = std::min(MultiplyAdd(length.lookahead, parts).value_or(0), kMaxLookahead);
    return length;
  }

  absl::StatusOr<Locality> ComputeLocality(const Length& /*length*/) const final {
    return input().locality().Scaled(static_cast<double>(std::max<int64_t>(fixed_parts_, 1)));
  }

  std::unique_ptr<Stream> OpenSequential(uint64_t epoch) const final {
    return std::make_unique<PartStream>(*this, epoch);
  }

  mutable std::atomic<int64_t> fixed_parts_ = kUnknownExtent;
};

// The leading extent that the specs promise, or kUnknownExtent.
absl::StatusOr<int64_t> LeadingExtent(const Value& specs, const char* operation) {
  int64_t rows = kUnknownExtent;
  for (const Value& leaf : Flatten(specs)) {
    const LeafSpec spec = LeafSpec::FromValue(leaf).value_or(LeafSpec());
    if (spec.unknown_rank) continue;
    if (spec.shape.empty()) {
      return InvalidArgument(operation, " needs batches, but the elements are ", specs.ToString(),
                             ", and a scalar has no rows");
    }
    if (rows == kUnknownExtent) rows = spec.shape[0];
    if (spec.shape[0] != kUnknownExtent && spec.shape[0] != rows) {
      return InvalidArgument(operation, " needs as many rows in every array, but the elements are ",
                             specs.ToString());
    }
  }
  return rows;
}

class Unbatch final : public Splitting {
 public:
  using Splitting::Splitting;

 private:
  absl::StatusOr<int64_t> FixedParts() const override {
    SW_ASSIGN_OR_RETURN(const std::optional<Value> specs, DescribeInputIfPossible(0));
    return specs ? LeadingExtent(*specs, "unbatch") : kUnknownExtent;
  }

  absl::StatusOr<int64_t> CountParts(const Value& batch) const override {
    return CommonRows(batch, "unbatch");
  }

  absl::StatusOr<Value> Part(const Value& batch, int64_t part) const override {
    return RowOfEach(batch, part);
  }

  absl::StatusOr<Value> ComputeSpec() const override {
    SW_ASSIGN_OR_RETURN(const Value specs, input().Describe());
    SW_RETURN_IF_ERROR(LeadingExtent(specs, "unbatch").status());
    return RowSpecs(specs);
  }
};

// Cuts each batch into a piece for every replica of every worker, and gives one worker's steps.
// If all workers read the same batches, a batch is one step, and its pieces are dealt out. If each
// reads its own, a batch lasts as many steps as there are workers.
class Cut final : public Splitting {
 public:
  Cut(Recipe recipe, InputContext context) : Splitting(std::move(recipe)), context_(context) {}

 private:
  bool shared_batches() const { return setting(3) != 0; }
  int64_t pieces() const { return context_.num_workers * context_.replicas_per_worker; }
  int64_t steps_per_batch() const { return shared_batches() ? 1 : context_.num_workers; }

  // The rows before piece `piece` of a batch of `rows`.
  int64_t PieceStart(int64_t rows, int64_t piece) const {
    const int64_t rotation =
        shared_batches() ? 0 : context_.worker_index * context_.replicas_per_worker;
    const int64_t larger = rows % pieces();
    const auto larger_before = [&](int64_t at) {
      return at / pieces() * larger + std::min(at % pieces(), larger);
    };
    return piece * (rows / pieces()) + larger_before(rotation + piece) - larger_before(rotation);
  }

  absl::StatusOr<int64_t> FixedParts() const override { return steps_per_batch(); }

  absl::StatusOr<int64_t> CountParts(const Value& batch) const override {
    SW_RETURN_IF_ERROR(CommonRows(batch, "distribute").status());
    return steps_per_batch();
  }

  absl::StatusOr<Value> Part(const Value& batch, int64_t step) const override {
    const int64_t rows = NumRows(Flatten(batch)[0]);
    std::vector<Value> replicas(context_.replicas_per_worker);
    for (int64_t replica = 0; replica < context_.replicas_per_worker; ++replica) {
      const int64_t piece = shared_batches()
                                ? replica * context_.num_workers + context_.worker_index
                                : step * context_.replicas_per_worker + replica;
      const int64_t start = PieceStart(rows, piece);
      SW_ASSIGN_OR_RETURN(replicas[replica],
                          SliceEach(batch, start, PieceStart(rows, piece + 1) - start));
    }
    return Value::Tuple(std::move(replicas));
  }

  absl::StatusOr<Value> ComputeSpec() const override {
    SW_ASSIGN_OR_RETURN(const Value specs, input().Describe());
    SW_ASSIGN_OR_RETURN(const int64_t rows, LeadingExtent(specs, "distribute"));
    const bool even = rows != kUnknownExtent && rows % pieces() == 0;
    SW_ASSIGN_OR_RETURN(const Value each, MapSpecs(specs, [&](LeafSpec& spec) {
                          if (!spec.unknown_rank) {
                            spec.shape[0] = even ? rows / pieces() : kUnknownExtent;
                          }
                          return absl::OkStatus();
                        }));
    return Value::Tuple(std::vector<Value>(context_.replicas_per_worker, each));
  }

  const InputContext context_;
};

}  // namespace

absl::StatusOr<StagePtr> NewUnbatch(Recipe recipe) {
  return std::make_shared<Unbatch>(std::move(recipe));
}

absl::StatusOr<StagePtr> NewCut(Recipe recipe) {
  const InputContext context{recipe.settings[0], recipe.settings[1], recipe.settings[2]};
  SW_RETURN_IF_ERROR(context.Validate());
  return std::make_shared<Cut>(std::move(recipe), context);
}

}  // namespace shardwise::data
