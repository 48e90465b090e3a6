// Each pair of ranks works out, from the plan alone, the same ordered list of boxes that one sends
// to the other. Both cut that list into messages of at most a quota, and the group exchanges one
// message per pair in each round, so staging memory does not grow with the array. A message that is
// one contiguous piece of a shard is sent or received in place.
//
// The terms of a partial value must be combined in order, whichever ranks hold them. So the work is
// done in phases: first every plain copy, and then one phase for each further term.
//
// Everything that can fail happens before the first exchange, in which ranks agree to go on and
// learn how many rounds each phase takes.

#include "cc/dtensor/group_reshard.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <map>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "cc/base/status.h"
#include "cc/collective/mesh_group.h"
#include "cc/dtensor/local_reshard.h"
#include "cc/dtensor/shards.h"
#include "cc/kernels/copy/copy.h"
#include "cc/layout/plan/plan.h"

namespace shardwise {
namespace {

// Larger messages gain nothing, and would push the staging buffers out of the cache.
constexpr int64_t kLargestMessage = int64_t{1} << 20;

// One end of a transfer.
struct End {
  int64_t phase;
  int peer;
  int64_t target;
  int64_t source;
  Tensor box;
};

struct Message {
  std::vector<Tensor> pieces;
  int64_t bytes = 0;

  bool IsContiguous() const { return pieces.size() == 1 && pieces[0].IsContiguous(); }
};

// What this rank sends, or receives, in one phase.
struct Traffic {
  std::map<int, std::vector<Message>> messages;  // By peer, one for each round.
  std::vector<Tensor> kept;                      // Ends of transfers within the rank.
};

// Staging memory for one direction of one round.
class Stage {
 public:
  absl::Status Allocate(const std::vector<Traffic>& phases) {
    int64_t most = 0;
    for (const Traffic& traffic : phases) {
      int64_t bytes = 0;
      for (const auto& [peer, messages] : traffic.messages) {
        bytes += std::max_element(messages.begin(), messages.end(), [](auto& a, auto& b) {
                   return a.bytes < b.bytes;
                 })->bytes;
      }
      most = std::max(most, bytes);
    }
    SW_ASSIGN_OR_RETURN(buffer_, Tensor::Allocate(DType::kUint8, {most}));
    return absl::OkStatus();
  }

  // Returns where each peer's message lies in this round, and lists the pieces that are staged.
  std::vector<MutableBytes> Lay(const Traffic& traffic, size_t round, int ranks, bool stage_all) {
    std::vector<MutableBytes> spans(static_cast<size_t>(ranks));
    pieces.clear();
    staged.clear();
    int64_t used = 0;
    for (const auto& [peer, messages] : traffic.messages) {
      if (round >= messages.size()) continue;
      const Message& message = messages[round];
      const bool in_place = message.IsContiguous() && !stage_all;
      spans[static_cast<size_t>(peer)] = {
          in_place ? message.pieces[0].data() : buffer_.data() + used,
          static_cast<size_t>(message.bytes)};
      if (in_place) continue;
      for (const Tensor& piece : message.pieces) {
        pieces.push_back(piece);
        staged.push_back(buffer_.View(piece.dtype(), piece.shape(),
                                      ContiguousStrides(piece.shape(), piece.element_size()),
                                      used));
        used += piece.num_bytes();
      }
    }
    return spans;
  }

  std::vector<Tensor> pieces;  // Of shards,
  std::vector<Tensor> staged;  // and their places in the buffer.

 private:
  Tensor buffer_;
};

class Exchange {
 public:
  Exchange(Group& group, const Layout& source)
      : group_(group),
        source_(source),
        sends_(static_cast<size_t>(source.num_terms())),
        receives_(sends_.size()) {}

  absl::Status Prepare(const TensorSpec& spec, absl::Span<const Tensor> shards,
                       const Layout& target, int64_t staging_bytes) {
    SW_ASSIGN_OR_RETURN(const ReshardPlan plan, ReshardPlan::Create(spec.shape, source_, target));
    SW_ASSIGN_OR_RETURN(targets_, AllocateTargets(plan, spec.dtype));
    std::vector<End> sent;
    std::vector<End> received;
    SW_RETURN_IF_ERROR(GroupOf(target.mesh()) == nullptr
                           ? ListForEveryRank(plan, shards, sent, received)
                           : ListForOwners(plan, shards, sent, received));
    const int64_t peers = std::max(group_.size() - 1, 1);
    const int64_t quota = std::min(staging_bytes / (2 * peers), kLargestMessage);
    const int64_t max_elements = std::max<int64_t>(quota / DTypeSize(spec.dtype), 1);
    Cut(std::move(sent), max_elements, sends_);
    Cut(std::move(received), max_elements, receives_);
    SW_RETURN_IF_ERROR(outgoing_.Allocate(sends_));
    return incoming_.Allocate(receives_);
  }

  // How many rounds of each phase this rank sends in, as bytes.
  std::string Rounds() const {
    std::vector<uint64_t> rounds(sends_.size());
    for (size_t phase = 0; phase < sends_.size(); ++phase) {
      for (const auto& [peer, messages] : sends_[phase].messages) {
        rounds[phase] = std::max<uint64_t>(rounds[phase], messages.size());
      }
    }
    return {reinterpret_cast<const char*>(rounds.data()), rounds.size() * sizeof(uint64_t)};
  }

  // Takes every rank's Rounds().
  absl::StatusOr<std::vector<Tensor>> Run(absl::Span<const std::string> all_rounds) {
    if (sends_.size() == 1) landing_.stores = OptionsForWriting(targets_).stores;
    for (size_t phase = 0; phase < sends_.size(); ++phase) {
      uint64_t rounds = 0;
      for (const std::string& theirs : all_rounds) {
        uint64_t count = 0;
        std::memcpy(&count, theirs.data() + phase * sizeof(count), sizeof(count));
        rounds = std::max(rounds, count);
      }
      SW_RETURN_IF_ERROR(Land(phase, sends_[phase].kept, receives_[phase].kept));
      for (size_t round = 0; round < rounds; ++round) SW_RETURN_IF_ERROR(RunRound(phase, round));
    }
    return std::move(targets_);
  }

 private:
  End EndOf(const Transfer& t, int peer, const Tensor& shard, const Shape& offset) const {
    return {t.op == PartialOp::kNone ? 0 : source_.TermIndex(t.source), peer, t.target, t.source,
            shard.Slice(offset, t.extents)};
  }

  // Each target position is on one rank.
  absl::Status ListForOwners(const ReshardPlan& plan, absl::Span<const Tensor> shards,
                             std::vector<End>& sent, std::vector<End>& received) const {
    const Mesh& from = source_.mesh();
    const Mesh& to = plan.target().mesh();
    for (size_t i = 0; i < shards.size(); ++i) {
      SW_RETURN_IF_ERROR(plan.ForEachOutgoing(from.local_positions()[i], [&](const Transfer& t) {
        sent.push_back(EndOf(t, RankOfPosition(to, t.target), shards[i], t.source_offset));
        return absl::OkStatus();
      }));
    }
    for (size_t i = 0; i < targets_.size(); ++i) {
      SW_RETURN_IF_ERROR(plan.ForEachIncoming(to.local_positions()[i], [&](const Transfer& t) {
        received.push_back(EndOf(t, RankOfPosition(from, t.source), targets_[i], t.target_offset));
        return absl::OkStatus();
      }));
    }
    return absl::OkStatus();
  }

  // Every rank has all target positions, and reads the last replica of each shard.
  absl::Status ListForEveryRank(const ReshardPlan& plan, absl::Span<const Tensor> shards,
                                std::vector<End>& sent, std::vector<End>& received) const {
    if (!plan.target().mesh().is_fully_local()) {
      return InvalidArgument("the target mesh must be on the source's group, or wholly local");
    }
    return plan.ForEachTransfer([&](const Transfer& t) {
      const int64_t holder = LastReplica(source_, t.source);
      received.push_back(EndOf(t, RankOfPosition(source_.mesh(), holder),
                               targets_[static_cast<size_t>(t.target)], t.target_offset));
      if (const auto index = source_.mesh().LocalIndex(holder)) {
        for (int peer = 0; peer < group_.size(); ++peer) {
          sent.push_back(EndOf(t, peer, shards[static_cast<size_t>(*index)], t.source_offset));
        }
      }
      return absl::OkStatus();
    });
  }

  void Cut(std::vector<End> ends, int64_t max_elements, std::vector<Traffic>& phases) const {
    std::stable_sort(ends.begin(), ends.end(), [](const End& a, const End& b) {
      return std::tie(a.target, a.source) < std::tie(b.target, b.source);
    });
    for (End& end : ends) {
      Traffic& traffic = phases[static_cast<size_t>(end.phase)];
      if (end.peer == group_.rank()) {
        traffic.kept.push_back(std::move(end.box));
        continue;
      }
      std::vector<Message>& messages = traffic.messages[end.peer];
      const BoxPieces pieces(end.box.shape(), max_elements);
      for (int64_t i = 0; i < pieces.size(); ++i) {
        Tensor piece = pieces.Of(end.box, i);
        if (messages.empty() ||
            messages.back().bytes + piece.num_bytes() > max_elements * piece.element_size()) {
          messages.emplace_back();
        }
        messages.back().bytes += piece.num_bytes();
        messages.back().pieces.push_back(std::move(piece));
      }
    }
  }

  absl::Status RunRound(size_t phase, size_t round) {
    const std::vector<MutableBytes> send =
        outgoing_.Lay(sends_[phase], round, group_.size(), false);
    const std::vector<MutableBytes> receive =
        incoming_.Lay(receives_[phase], round, group_.size(), /*stage_all=*/phase > 0);
    // Other ranks may share this machine's cores, and a round's copy is short.
    SW_RETURN_IF_ERROR(
        CopyAll(outgoing_.pieces, outgoing_.staged, {CopyOptions::Stores::kCached, false}));
    SW_RETURN_IF_ERROR(group_.AllToAll(std::vector<ConstBytes>(send.begin(), send.end()), receive));
    return Land(phase, incoming_.staged, incoming_.pieces);
  }

  absl::Status Land(size_t phase, absl::Span<const Tensor> from,
                    absl::Span<const Tensor> to) const {
    if (phase == 0) return CopyAll(from, to, landing_);
    for (size_t i = 0; i < from.size(); ++i) Accumulate(source_.partial().op, from[i], to[i]);
    return absl::OkStatus();
  }

  Group& group_;
  const Layout& source_;
  std::vector<Traffic> sends_;  // By phase.
  std::vector<Traffic> receives_;
  std::vector<Tensor> targets_;
  Stage outgoing_;
  Stage incoming_;
  CopyOptions landing_ = {CopyOptions::Stores::kCached, false};
};

}  // namespace

absl::StatusOr<std::vector<Tensor>> ReshardOnGroup(
    Group& group, const std::string& operation, const TensorSpec& spec, const Layout& source,
    const absl::StatusOr<std::vector<Tensor>>& shards, const Layout& target,
    int64_t staging_bytes) {
  Exchange exchange(group, source);
  const absl::Status ready =
      shards.ok() ? exchange.Prepare(spec, *shards, target, staging_bytes) : shards.status();
  SW_ASSIGN_OR_RETURN(const std::vector<std::string> rounds,
                      group.AllGather(operation, exchange.Rounds(), ready));
  return exchange.Run(rounds);
}

}  // namespace shardwise
