// The stages that choose and repeat elements without looking at them.

#include <algorithm>
#include <limits>
#include <utility>

#include "cc/base/status.h"
#include "cc/data/stages.h"

namespace shardwise::data {
namespace {

constexpr int64_t kNoLimit = std::numeric_limits<int64_t>::max();

// At most `limit` of the positions start, start + step, ...
struct Stride {
  int64_t start = 0;
  int64_t step = 1;
  int64_t limit = kNoLimit;
};

class SliceStream final : public Stream {
 public:
  SliceStream(std::unique_ptr<Stream> input, Stride stride)
      : input_(std::move(input)), step_(stride.step), gap_(stride.start), left_(stride.limit) {}

  bool Wait(std::chrono::nanoseconds timeout) override {
    return left_ == 0 || input_->Wait(timeout);
  }

 private:
  Result Produce(Walk& walk, bool want_value) override {
    if (left_ == 0) return std::nullopt;
    while (gap_ > 0) {
      --gap_;
      Result skipped = input_->Next(walk, false);
      if (!skipped.ok() || !skipped->has_value()) return skipped;
    }
    gap_ = step_ - 1;
    --left_;
    return input_->Next(walk, want_value);
  }

  const std::unique_ptr<Stream> input_;
  const int64_t step_;
  int64_t gap_;
  int64_t left_;
};

// Shard, take and skip.
class Slice final : public Reordering {
 public:
  Slice(Recipe recipe, Stride stride) : Reordering(std::move(recipe)), stride_(stride) {}

  absl::StatusOr<Cuts> FindCuts(uint64_t epoch, int64_t limit) const override {
    if (limit == 0) return Cuts();
    SW_ASSIGN_OR_RETURN(const int64_t last, MultiplyAdd(limit - 1, stride_.step, stride_.start));
    SW_ASSIGN_OR_RETURN(Cuts cuts, input().FindCuts(epoch, last + (last < kNoLimit ? 1 : 0)));
    return MoveCuts(std::move(cuts), limit, [&](int64_t cut) {
      return DivideRoundingUp(cut - stride_.start, stride_.step);
    });
  }

 private:
  absl::StatusOr<Locality> ComputeLocality(const Length& /*length*/) const override {
    return input().locality().Scaled(1 / static_cast<double>(stride_.step));
  }

  absl::StatusOr<Length> ComputeLength() const override {
    if (stride_.step == kShardHint) {
      return InvalidArgument(
          "shard(-1, ...) only marks a place: distribute the dataset with the hint policy, or give "
          "a positive number of shards");
    }
    Length length = input().length();
    if (length.count >= 0) {
      const int64_t rest = length.count - stride_.start;
      length.count = std::min(stride_.limit, rest <= 0 ? 0 : (rest - 1) / stride_.step + 1);
    } else if (length.count == kInfiniteCardinality && stride_.limit != kNoLimit) {
      length.count = stride_.limit;
    }
    return length;
  }

  absl::Status Translate(Selection selection) const override {
    const int64_t last = *std::max_element(selection.indices.begin(), selection.indices.end());
    SW_RETURN_IF_ERROR(MultiplyAdd(last, stride_.step, stride_.start).status());
    for (int64_t& index : selection.indices) index = index * stride_.step + stride_.start;
    return absl::OkStatus();
  }

  std::unique_ptr<Stream> OpenSequential(uint64_t epoch) const override {
    return std::make_unique<SliceStream>(input().Open(epoch), stride_);
  }

  const Stride stride_;
};

// The epoch of a repeat's input. In epoch 0 it is the number of the pass; the odd factor keeps
// nested repeats from meeting the same epoch twice.
uint64_t EpochOfPass(uint64_t epoch, int64_t pass) { return epoch * 0x9E3779B97F4A7C15 + pass; }

class RepeatStream final : public Stream {
 public:
  RepeatStream(const Stage& input, uint64_t epoch, int64_t first_pass, int64_t passes)
      : input_(input), epoch_(epoch), pass_(first_pass), passes_left_(passes) {}

  bool Wait(std::chrono::nanoseconds timeout) override {
    return !stream_ || stream_->Wait(timeout);
  }

 private:
  Result Produce(Walk& walk, bool want_value) override {
    while (passes_left_ != 0) {
      const bool fresh = stream_ == nullptr;
      if (fresh) stream_ = input_.Open(EpochOfPass(epoch_, pass_) + passes_done_);
      Result next = stream_->Next(walk, want_value);
      if (!next.ok() || next->has_value()) return next;
      if (fresh && passes_left_ < 0) break;  // Repeating nothing forever must still end.
      stream_ = nullptr;
      ++passes_done_;
      if (passes_left_ > 0) --passes_left_;
    }
    return std::nullopt;
  }

  const Stage& input_;
  const uint64_t epoch_;
  const int64_t pass_;
  int64_t passes_left_;  // Negative for ever.
  uint64_t passes_done_ = 0;
  std::unique_ptr<Stream> stream_;
};

// Repeat runs some passes from the first; epoch runs one pass from anywhere.
class Repeat final : public Reordering {
 public:
  using Reordering::Reordering;

  absl::StatusOr<Cuts> FindCuts(uint64_t epoch, int64_t limit) const override {
    const int64_t count = input().length().count < 0 ? kNoLimit : input().length().count;
    Cuts cuts;
    for (int64_t start = 0, pass = 0; start < limit; ++pass) {
      const int64_t length = std::min(count, limit - start);
      SW_ASSIGN_OR_RETURN(const Cuts own,
                          input().FindCuts(EpochOfPass(epoch, first_pass()) + pass, length));
      if (start > 0) cuts.push_back(start);
      for (const int64_t cut : own) cuts.push_back(start + cut);
      SW_RETURN_IF_ERROR(CheckCount(cuts));
      start += length;
    }
    return cuts;
  }

 private:
  absl::StatusOr<Locality> ComputeLocality(const Length& /*length*/) const override {
    Locality locality = input().locality();
    if (locality.pass == 0 && passes() != 1) {
      locality.pass = static_cast<double>(std::max<int64_t>(input().length().count, 0));
    }
    return locality;
  }

  int64_t first_pass() const { return recipe().kind == StageKind::kEpoch ? setting(0) : 0; }
  int64_t passes() const { return recipe().kind == StageKind::kEpoch ? 1 : setting(0); }

  absl::StatusOr<Length> ComputeLength() const override {
    Length length = input().length();
    if (passes() == 0 || length.count == 0) {
      length.count = 0;
    } else if (passes() < 0) {
      length.count = kInfiniteCardinality;
    } else if (length.count > 0) {
      SW_ASSIGN_OR_RETURN(length.count, MultiplyAdd(length.count, passes()));
    }
    return length;
  }

  absl::Status Translate(Selection selection) const override {
    const int64_t count = input().length().count;
    const int64_t first = first_pass();
    // Neighbours mostly share a pass, which saves a division each.
    int64_t pass = 0;
    int64_t pass_start = 0;
    for (size_t i = 0; i < selection.size(); ++i) {
      int64_t& index = selection.indices[i];
      if (count > 0 && (index < pass_start || index - pass_start >= count)) {
        pass = index / count;
        pass_start = pass * count;
      }
      index -= pass_start;
      selection.epochs[i] = EpochOfPass(selection.epochs[i], first + pass);
    }
    return absl::OkStatus();
  }

  std::unique_ptr<Stream> OpenSequential(uint64_t epoch) const override {
    return std::make_unique<RepeatStream>(input(), epoch, first_pass(), passes());
  }
};

class Prefetch final : public Reordering {
 public:
  using Reordering::Reordering;

 private:
  absl::StatusOr<Length> ComputeLength() const override {
    Length length = input().length();
    if (length.indexed) length.prefetch = std::max(length.prefetch, setting(0));
    return length;
  }

  absl::Status Translate(Selection /*selection*/) const override { return absl::OkStatus(); }

  std::unique_ptr<Stream> OpenSequential(uint64_t epoch) const override {
    if (setting(0) == 0) return input().Open(epoch);
    return Prefetched(input().Open(epoch), setting(0));
  }
};

}  // namespace

absl::StatusOr<StagePtr> NewSlice(Recipe recipe) {
  const int64_t count = recipe.settings[0];
  Stride stride;
  if (recipe.kind == StageKind::kShard) {
    const int64_t index = recipe.settings[1];
    if (count != kShardHint && (index < 0 || index >= count)) {
      return InvalidArgument("shard needs 0 <= index < num_shards, but got index ", index, " of ",
                             count);
    }
    stride = {index, count};
  } else if (recipe.kind == StageKind::kTake) {
    if (count >= 0) stride.limit = count;
  } else {
    stride = count >= 0 ? Stride{count} : Stride{0, 1, 0};
  }
  return std::make_shared<Slice>(std::move(recipe), stride);
}

absl::StatusOr<StagePtr> NewRepeat(Recipe recipe) {
  if (recipe.kind == StageKind::kEpoch && recipe.settings[0] < 0) {
    return InvalidArgument("an epoch cannot be negative, but got ", recipe.settings[0]);
  }
  return std::make_shared<Repeat>(std::move(recipe));
}

absl::StatusOr<StagePtr> NewPrefetch(Recipe recipe) {
  if (recipe.settings[0] < 0) {
    return InvalidArgument("prefetch needs a count of 0 or more, but got ", recipe.settings[0]);
  }
  return std::make_shared<Prefetch>(std::move(recipe));
}

}  // namespace shardwise::data
