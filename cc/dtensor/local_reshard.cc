// The plan's transfers become the regions of one CopyPlan, so that a source is read once however
// many shards it feeds. Making that plan costs more than a small array's copy, and programs repeat
// the same few moves, so each thread keeps its latest plans. The terms of a partial value are
// combined in a second pass, once every first term is in place.

#include "cc/dtensor/local_reshard.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <unordered_map>
#include <utility>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "cc/base/status.h"
#include "cc/dtensor/shards.h"
#include "cc/kernels/copy/copy.h"

namespace shardwise {
namespace {

// Transfers are copied in batches of this many, which bounds the memory that planning takes.
constexpr size_t kMaxRegions = 4096;
constexpr size_t kCachedMoves = 16;

// Everything that a CopyPlan depends on.
using Key = absl::InlinedVector<int64_t, 32>;

Key KeyOf(const TensorSpec& spec, const Layout& source, absl::Span<const Tensor> shards,
          const Layout& target) {
  Key key = {static_cast<int64_t>(source.id()), static_cast<int64_t>(target.id()),
             DTypeSize(spec.dtype), static_cast<int64_t>(spec.shape.size())};
  key.insert(key.end(), spec.shape.begin(), spec.shape.end());
  for (const Tensor& shard : shards) {
    key.insert(key.end(), shard.byte_strides().begin(), shard.byte_strides().end());
  }
  return key;
}

struct CachedMove {
  Key key;
  std::vector<Shape> target_shapes;
  CopyPlan copies;
};

class MoveCache {
 public:
  const CachedMove* Find(const Key& key) const {
    const auto found = std::find_if(moves_.begin(), moves_.end(),
                                    [&](const CachedMove& move) { return move.key == key; });
    return found == moves_.end() ? nullptr : &*found;
  }

  void Add(CachedMove move) {
    if (moves_.size() == kCachedMoves) moves_.erase(moves_.begin());
    moves_.push_back(std::move(move));
  }

 private:
  std::vector<CachedMove> moves_;  // The oldest first.
};

// Finds a local shard that can stand in for a transfer's source.
class SourceFinder {
 public:
  explicit SourceFinder(const ReshardPlan& plan)
      : source_(plan.source()), last_wins_(plan.target().is_single_device()) {
    if (!last_wins_ && source_.mesh().is_fully_local()) return;
    size_t index = 0;
    for (const int64_t position : source_.mesh().local_positions()) {
      last_local_[LastReplica(source_, position)] = index++;
    }
  }

  absl::StatusOr<size_t> IndexFor(int64_t position) const {
    if (const std::optional<int64_t> index = source_.mesh().LocalIndex(position);
        index.has_value() && !last_wins_) {
      return static_cast<size_t>(*index);
    }
    const auto found = last_local_.find(LastReplica(source_, position));
    if (found != last_local_.end()) return found->second;
    return FailedPrecondition("the shard at position ", position,
                              " is in another process; put the mesh on a group, or use only this "
                              "process's components");
  }

 private:
  const Layout& source_;
  const bool last_wins_;
  std::unordered_map<int64_t, size_t> last_local_;
};

// Calls visit(transfer, index of its source shard, index of its target shard).
template <typename Visit>
absl::Status ForEachLocalTransfer(const ReshardPlan& plan, Visit visit) {
  const SourceFinder finder(plan);
  const absl::Span<const int64_t> targets = plan.target().mesh().local_positions();
  for (size_t to = 0; to < targets.size(); ++to) {
    SW_RETURN_IF_ERROR(plan.ForEachIncoming(targets[to], [&](const Transfer& t) -> absl::Status {
      SW_ASSIGN_OR_RETURN(const size_t from, finder.IndexFor(t.source));
      visit(t, from, to);
      return absl::OkStatus();
    }));
  }
  return absl::OkStatus();
}

int64_t ByteOffset(const Tensor& tensor, const Shape& index) {
  int64_t offset = 0;
  for (size_t i = 0; i < index.size(); ++i) offset += index[i] * tensor.byte_strides()[i];
  return offset;
}

void Run(const CopyPlan& copies, absl::Span<const Tensor> from, absl::Span<const Tensor> to) {
  absl::InlinedVector<const void*, 16> src;
  absl::InlinedVector<void*, 16> dst;
  for (const Tensor& shard : from) src.push_back(shard.data());
  for (const Tensor& shard : to) dst.push_back(shard.data());
  copies.Run(src, dst, OptionsForWriting(to));
}

// Does every plain copy. Returns the CopyPlan too, if one was enough.
absl::StatusOr<std::optional<CopyPlan>> CopyTransfers(const ReshardPlan& plan, DType dtype,
                                                      absl::Span<const Tensor> sources,
                                                      absl::Span<const Tensor> targets) {
  std::vector<CopyRegion> regions;
  bool one_batch = true;
  SW_RETURN_IF_ERROR(ForEachLocalTransfer(plan, [&](const Transfer& t, size_t from, size_t to) {
    if (t.op != PartialOp::kNone) return;
    if (regions.size() == kMaxRegions) {
      Run(CopyPlan(DTypeSize(dtype), regions), sources, targets);
      regions.clear();
      one_batch = false;
    }
    regions.push_back(
        {static_cast<int>(from), ByteOffset(sources[from], t.source_offset), static_cast<int>(to),
         ByteOffset(targets[to], t.target_offset),
         AxesOf(t.extents, sources[from].byte_strides(), targets[to].byte_strides())});
  }));
  std::optional<CopyPlan> copies(std::in_place, DTypeSize(dtype), regions);
  Run(*copies, sources, targets);
  if (!one_batch) copies.reset();
  return copies;
}

}  // namespace

absl::StatusOr<std::vector<Tensor>> AllocateTargets(const ReshardPlan& plan, DType dtype) {
  SW_RETURN_IF_ERROR(CheckPartial(plan.source(), dtype));
  SW_RETURN_IF_ERROR(CheckPartial(plan.target(), dtype));
  SW_ASSIGN_OR_RETURN(std::vector<Tensor> targets,
                      AllocateShards(plan.target(), {dtype, plan.shape()}));
  for (size_t i = 0; i < targets.size(); ++i) {
    if (plan.IsZeroFilled(plan.target().mesh().local_positions()[i])) FillWithZero(targets[i]);
  }
  return targets;
}

absl::StatusOr<std::vector<Tensor>> ReshardLocally(const TensorSpec& spec, const Layout& source,
                                                   absl::Span<const Tensor> shards,
                                                   const Layout& target) {
  static thread_local MoveCache cache;
  Key key = KeyOf(spec, source, shards, target);
  if (const CachedMove* const move = cache.Find(key)) {
    std::vector<Tensor> targets;
    targets.reserve(move->target_shapes.size());
    for (const Shape& shape : move->target_shapes) {
      SW_ASSIGN_OR_RETURN(targets.emplace_back(), Tensor::Allocate(spec.dtype, shape));
    }
    Run(move->copies, shards, targets);
    return targets;
  }

  SW_ASSIGN_OR_RETURN(const ReshardPlan plan, ReshardPlan::Create(spec.shape, source, target));
  SW_ASSIGN_OR_RETURN(std::vector<Tensor> targets, AllocateTargets(plan, spec.dtype));
  SW_ASSIGN_OR_RETURN(std::optional<CopyPlan> copies,
                      CopyTransfers(plan, spec.dtype, shards, targets));
  if (source.is_partial()) {
    SW_RETURN_IF_ERROR(ForEachLocalTransfer(plan, [&](const Transfer& t, size_t from, size_t to) {
      if (t.op == PartialOp::kNone) return;
      Accumulate(t.op, shards[from].Slice(t.source_offset, t.extents),
                 targets[to].Slice(t.target_offset, t.extents));
    }));
  } else if (copies.has_value() && !target.is_partial()) {
    CachedMove move = {std::move(key), {}, *std::move(copies)};
    for (const Tensor& shard : targets) move.target_shapes.push_back(shard.shape());
    cache.Add(std::move(move));
  }
  return targets;
}

}  // namespace shardwise
