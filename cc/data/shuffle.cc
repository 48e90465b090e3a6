// The three ways to shuffle: a permutation of all elements; of blocks, and then of the elements in
// each window of blocks; or draws from a buffer. Saved positions depend on their orders, so those
// can never change.

#include <algorithm>
#include <deque>
#include <numeric>
#include <utility>

#include "cc/base/status.h"
#include "cc/data/chunks.h"
#include "cc/data/permutation.h"
#include "cc/data/stages.h"

namespace shardwise::data {
namespace {

constexpr int64_t kMinBlocksInWindow = 4;
constexpr size_t kEpochsKept = 4;

// One epoch's order of an input that has blocks.
class BlockOrder {
 public:
  // Windows have `width` blocks or more, and differ by at most one.
  BlockOrder(const Cuts& cuts, int64_t count, int64_t width, uint64_t key) : key_(key) {
    const auto blocks = static_cast<int64_t>(cuts.size()) + 1;
    const int64_t windows = std::max<int64_t>(blocks / width, 1);
    std::vector<int64_t> order(blocks);
    std::iota(order.begin(), order.end(), 0);
    if (windows > 1) Permutation(blocks, key).Apply(absl::MakeSpan(order));
    for (const int64_t block : order) {
      sources_.push_back(block == 0 ? 0 : cuts[block - 1]);
      const int64_t end = block == blocks - 1 ? count : cuts[block];
      starts_.push_back(starts_.back() + end - sources_.back());
    }
    for (int64_t window = 0; window <= windows; ++window) {
      first_blocks_.push_back(window * (blocks / windows) + std::min(window, blocks % windows));
      window_starts_.push_back(starts_[first_blocks_.back()]);
    }
  }

  const std::vector<int64_t>& window_starts() const { return window_starts_; }

  void Apply(absl::Span<int64_t> indices) const {
    while (!indices.empty()) {
      const size_t window = PieceOf(window_starts_, indices[0]);
      const int64_t start = window_starts_[window];
      const int64_t end = window_starts_[window + 1];
      size_t count = 0;
      for (; count < indices.size() && start <= indices[count] && indices[count] < end; ++count) {
        indices[count] -= start;
      }
      const absl::Span<int64_t> run = indices.subspan(0, count);
      indices.remove_prefix(count);
      // With one window, the order is that of any other dataset of this length.
      Permutation(end - start, window_starts_.size() == 2 ? key_ : Mix(key_, window)).Apply(run);
      const size_t first = first_blocks_[window];
      const absl::Span<const int64_t> own(&starts_[first], first_blocks_[window + 1] - first);
      for (int64_t& index : run) {
        const size_t block = first + PieceOf(own, start + index);
        index += start - starts_[block] + sources_[block];
      }
    }
  }

 private:
  const uint64_t key_;
  // For each block, in their new order: where it begins in the input, and here. Then the total.
  std::vector<int64_t> sources_;
  std::vector<int64_t> starts_ = {0};
  // For each window, and then for the end.
  std::vector<size_t> first_blocks_;
  std::vector<int64_t> window_starts_;
};

class BufferStream final : public Stream {
 public:
  BufferStream(std::unique_ptr<Stream> input, int64_t size, uint64_t key)
      : input_(std::move(input)), size_(size), key_(key) {}

 private:
  Result Produce(Walk& walk, bool /*want_value*/) override {
    while (buffer_.size() < size_) {
      SW_ASSIGN_OR_RETURN(std::optional<Element> next, input_->Next(walk, true));
      if (!next) break;
      buffer_.push_back(*std::move(next));
    }
    if (buffer_.empty()) return std::nullopt;
    std::swap(buffer_[Mix(key_, draws_++) % buffer_.size()], buffer_.back());
    Element drawn = std::move(buffer_.back());
    buffer_.pop_back();
    return drawn;
  }

  const std::unique_ptr<Stream> input_;
  const size_t size_;
  const uint64_t key_;
  uint64_t draws_ = 0;
  std::vector<Element> buffer_;
};

class Shuffle final : public Reordering {
 public:
  using Reordering::Reordering;

  absl::StatusOr<Cuts> FindCuts(uint64_t epoch, int64_t limit) const override {
    SW_ASSIGN_OR_RETURN(const auto order, OrderOf(epoch));
    return MoveCuts(order->window_starts(), limit, [](int64_t start) { return start; });
  }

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

  // A window is a block of the result.
  absl::StatusOr<Locality> ComputeLocality(const Length& length) const override {
    const Locality& given = input().locality();
    if (given.parts == 0 || !length.indexed) return given;
    SW_ASSIGN_OR_RETURN(const Cuts cuts, input().FindCuts(0, length.count));
    const auto blocks = static_cast<int64_t>(cuts.size()) + 1;
    const int64_t asked =
        DivideRoundingUp(buffer_size(), std::max<int64_t>(length.count / blocks, 1));
    const int64_t width = width_ = std::max(kMinBlocksInWindow, std::min(asked, blocks));
    const int64_t windows = std::max<int64_t>(blocks / width, 1);
    // After another shuffle, the number of blocks may differ from epoch to epoch.
    const int64_t most = given.parts == 1 ? DivideRoundingUp(blocks, windows) : 2 * width - 1;
    const int64_t widest = most * (given.straddles ? 2 : 1);
    return Locality{std::min(MultiplyAdd(given.parts, widest).value_or(kMaxParts), kMaxParts),
                    false, static_cast<double>(length.count) / static_cast<double>(windows)};
  }

  absl::StatusOr<std::shared_ptr<const BlockOrder>> OrderOf(uint64_t epoch) const {
    {
      const std::lock_guard lock(orders_mutex_);
      for (const auto& [kept, order] : orders_) {
        if (kept == epoch) return order;
      }
    }
    SW_ASSIGN_OR_RETURN(const Cuts cuts, input().FindCuts(epoch, length().count));
    auto order = std::make_shared<const BlockOrder>(cuts, length().count, width_, Key(epoch));
    const std::lock_guard lock(orders_mutex_);
    if (orders_.size() == kEpochsKept) orders_.pop_back();
    return orders_.emplace_front(epoch, std::move(order)).second;
  }

  absl::Status Translate(Selection selection) const override {
    for (size_t begin = 0, end = 0; begin < selection.size(); begin = end) {
      const uint64_t epoch = selection.epochs[begin];
      while (end < selection.size() && selection.epochs[end] == epoch) ++end;
      const absl::Span<int64_t> indices = selection.indices.subspan(begin, end - begin);
      if (locality().parts == 0) {
        Permutation(length().count, Key(epoch)).Apply(indices);
      } else {
        SW_ASSIGN_OR_RETURN(const auto order, OrderOf(epoch));
        order->Apply(indices);
      }
    }
    return absl::OkStatus();
  }

  std::unique_ptr<Stream> OpenSequential(uint64_t epoch) const override {
    return std::make_unique<BufferStream>(input().Open(epoch), buffer_size(), Key(epoch));
  }

  mutable std::atomic<int64_t> width_ = 0;
  mutable std::mutex orders_mutex_;
  mutable std::deque<std::pair<uint64_t, std::shared_ptr<const BlockOrder>>> orders_;
};

}  // namespace

absl::StatusOr<StagePtr> NewShuffle(Recipe recipe) {
  if (recipe.settings[1] < 0) {
    return InvalidArgument("buffer_size cannot be negative, but got ", recipe.settings[1]);
  }
  return std::make_shared<Shuffle>(std::move(recipe));
}

}  // namespace shardwise::data
