// The stages that choose and order elements without looking at them. Over an indexed input each is
// a translation of indices, so a whole chain of them leaves a batch as one gather at the source.

#include <algorithm>
#include <limits>
#include <utility>

#include "cc/base/status.h"
#include "cc/data/permutation.h"
#include "cc/data/stages.h"

namespace shardwise::data {
namespace {

constexpr int64_t kNoLimit = std::numeric_limits<int64_t>::max();

class Reordering : public Stage {
 public:
  using Stage::Stage;

  absl::StatusOr<Value> Fetch(Walk& walk, uint64_t epoch, int64_t index) const final {
    SW_RETURN_IF_ERROR(Translate({{&index, 1}, {&epoch, 1}}));
    return input().Fetch(walk, epoch, index);
  }

  absl::StatusOr<Value> Gather(Walk& walk, Selection selection) const final {
    SW_RETURN_IF_ERROR(Translate(selection));
    return input().Gather(walk, selection);
  }

 private:
  // Turns places in this stage into places in its input.
  virtual absl::Status Translate(Selection selection) const = 0;
};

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
    for (; gap_ > 0; --gap_) {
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

 private:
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

 private:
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

class WindowStream final : public Stream {
 public:
  WindowStream(std::unique_ptr<Stream> input, int64_t size, uint64_t key)
      : input_(std::move(input)), size_(size), key_(key) {}

 private:
  Result Produce(Walk& walk, bool /*want_value*/) override {
    while (window_.size() < size_) {
      SW_ASSIGN_OR_RETURN(std::optional<Element> next, input_->Next(walk, true));
      if (!next) break;
      window_.push_back(*std::move(next));
    }
    if (window_.empty()) return std::nullopt;
    std::swap(window_[Mix(key_, draws_++) % window_.size()], window_.back());
    Element drawn = std::move(window_.back());
    window_.pop_back();
    return drawn;
  }

  const std::unique_ptr<Stream> input_;
  const size_t size_;
  const uint64_t key_;
  uint64_t draws_ = 0;
  std::vector<Element> window_;
};

class Shuffle final : public Reordering {
 public:
  using Reordering::Reordering;

 private:
  uint64_t Key(uint64_t epoch) const { return Mix(Mix(0, setting(0)), epoch); }
  int64_t buffer_size() const { return setting(1); }

  absl::StatusOr<Length> ComputeLength() const override {
    const Length& length = input().length();
    if (length.indexed && length.count >= 0) return length;
    if (buffer_size() > 0) return Length{length.count, /*indexed=*/false};
    return InvalidArgument(
        length.indexed ? "an infinite dataset cannot be permuted: shuffle before repeat"
                       : "a filter, a generator or an unbatch of uneven batches leaves no index to "
                         "permute: shuffle before it",
        ", or give shuffle a buffer_size");
  }

  absl::Status Translate(Selection selection) const override {
    for (size_t begin = 0, end = 0; begin < selection.size(); begin = end) {
      const uint64_t epoch = selection.epochs[begin];
      while (end < selection.size() && selection.epochs[end] == epoch) ++end;
      Permutation(length().count, Key(epoch)).Apply(selection.indices.subspan(begin, end - begin));
    }
    return absl::OkStatus();
  }

  std::unique_ptr<Stream> OpenSequential(uint64_t epoch) const override {
    return std::make_unique<WindowStream>(input().Open(epoch), buffer_size(), Key(epoch));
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

absl::StatusOr<StagePtr> NewShuffle(Recipe recipe) {
  if (recipe.settings[1] < 0) {
    return InvalidArgument("buffer_size cannot be negative, but got ", recipe.settings[1]);
  }
  return std::make_shared<Shuffle>(std::move(recipe));
}

absl::StatusOr<StagePtr> NewPrefetch(Recipe recipe) {
  if (recipe.settings[0] < 0) {
    return InvalidArgument("prefetch needs a count of 0 or more, but got ", recipe.settings[0]);
  }
  return std::make_shared<Prefetch>(std::move(recipe));
}

}  // namespace shardwise::data
