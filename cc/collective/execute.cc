// Every collective is the same two steps. Member j is handed a *piece* of each member's input (all
// of it, or its j-th part), and *assembles* them, by reducing in member order or by joining. In one
// process a piece is a view. Between ranks, the pieces of all meetings travel in one all-to-all.
//
// Done that way, an all-reduce would send every input to every rank. A large one is therefore run
// as a reduce-scatter and an all-gather, which folds each element in the same order.
#include "cc/collective/execute.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "cc/base/status.h"
#include "cc/collective/mailbag.h"
#include "cc/collective/mesh_group.h"
#include "cc/kernels/copy/copy.h"
#include "cc/kernels/update/combine.h"

namespace shardwise {
namespace {

using Pieces = std::vector<Tensor>;  // What one member assembles, by contributing member.

bool Contributes(const Meeting& meeting, size_t member) {
  const Call& call = meeting.calls[member];
  if (call.kind == CollectiveKind::kBroadcast) return static_cast<int64_t>(member) == call.root;
  return call.kind != CollectiveKind::kBarrier;
}

// Where part `index` of `count` starts, when `extent` is split as evenly as it can be.
int64_t PartStart(int64_t extent, size_t count, size_t index) {
  const auto parts = static_cast<int64_t>(count);
  const auto part = static_cast<int64_t>(index);
  return part * (extent / parts) + std::min(part, extent % parts);
}

TensorSpec PieceSpec(const Meeting& meeting, size_t from, size_t to) {
  const Call& call = meeting.calls[from];
  TensorSpec spec = call.spec;
  if (call.splits()) {
    int64_t& extent = spec.shape[call.split_axis];
    const size_t count = meeting.members.size();
    extent = PartStart(extent, count, to + 1) - PartStart(extent, count, to);
  }
  return spec;
}

Tensor Piece(const Meeting& meeting, size_t from, size_t to) {
  const Call& call = meeting.calls[from];
  if (!call.splits()) return call.input;
  Shape offset(call.input.rank(), 0);
  offset[call.split_axis] = PartStart(call.spec.shape[call.split_axis], meeting.members.size(), to);
  return call.input.Slice(offset, PieceSpec(meeting, from, to).shape);
}

absl::StatusOr<Tensor> Concatenate(const Pieces& pieces, int64_t axis) {
  Shape shape = pieces[0].shape();
  shape[axis] = 0;
  for (const Tensor& piece : pieces) {
    if (__builtin_add_overflow(shape[axis], piece.shape()[axis], &shape[axis])) {
      return InvalidArgument("the joined array's extent overflows");
    }
  }
  SW_ASSIGN_OR_RETURN(Tensor joined, Tensor::Allocate(pieces[0].dtype(), shape));
  Shape offset(shape.size(), 0);
  for (const Tensor& piece : pieces) {
    SW_RETURN_IF_ERROR(Copy(piece, joined.Slice(offset, piece.shape())));
    offset[axis] += piece.shape()[axis];
  }
  return joined;
}

absl::StatusOr<Tensor> Assemble(const Call& call, const Pieces& pieces) {
  if (call.reduces()) return Reduce(call.reduction, pieces);
  if (call.concatenates()) return Concatenate(pieces, call.concat_axis);
  if (call.kind == CollectiveKind::kBroadcast) return Clone(pieces[call.root]);
  return Tensor();
}

// Those of `members` that assemble a result. If all results are equal, the rest copy the first's.
absl::Span<const size_t> Assemblers(const Meeting& meeting, absl::Span<const size_t> members) {
  return meeting.calls[0].splits() ? members : members.subspan(0, 1);
}

absl::Status ShareResult(absl::Span<const size_t> members, MeetingResults& results) {
  for (const size_t member : members) {
    const Tensor& first = results[members[0]];
    if (results[member].has_value() || !first.has_value()) continue;
    SW_ASSIGN_OR_RETURN(results[member], Clone(first));
  }
  return absl::OkStatus();
}

// Runs meetings between ranks. Each step takes the status so far and tells the other ranks of a
// failure, so that all of them make the same exchanges or stop together.
class GroupExecutor {
 public:
  GroupExecutor(Group& group, const Mesh& mesh) : group_(group), mesh_(mesh) {}

  absl::StatusOr<std::vector<MeetingResults>> Run(std::vector<Meeting> meetings) {
    if (meetings.size() == 1 && SuitsEngine(meetings[0])) {
      SW_ASSIGN_OR_RETURN(MeetingResults sums, SumOnEngine(meetings[0]));
      return std::vector<MeetingResults>{std::move(sums)};
    }
    std::map<size_t, Shape> halved;  // The meetings that take two steps, and their shapes.
    for (size_t m = 0; m < meetings.size(); ++m) {
      if (!IsLargeAllReduce(meetings[m])) continue;
      halved[m] = meetings[m].calls[0].spec.shape;
      status_.Update(ToReduceScatter(meetings[m]));
    }
    SW_ASSIGN_OR_RETURN(std::vector<MeetingResults> results, Step(meetings));
    if (!halved.empty()) SW_RETURN_IF_ERROR(GatherParts(meetings, halved, results));
    SW_RETURN_IF_ERROR(status_);
    return results;
  }

 private:
  int RankOf(const Meeting& meeting, size_t member) const {
    return RankOfPosition(mesh_, meeting.members[member]);
  }

  std::map<int, std::vector<size_t>> MembersByRank(const Meeting& meeting) const {
    std::map<int, std::vector<size_t>> members;
    for (size_t i = 0; i < meeting.members.size(); ++i) members[RankOf(meeting, i)].push_back(i);
    return members;
  }

  static bool IsLargeAllReduce(const Meeting& meeting) {
    const Call& call = meeting.calls[0];
    return call.kind == CollectiveKind::kAllReduce &&
           NumElements(call.spec.shape) * DTypeSize(call.spec.dtype) >= kLargeAllReduceBytes;
  }

  bool SuitsEngine(const Meeting& meeting) const {
    const Call& call = meeting.calls[0];
    const bool is_float = call.spec.dtype == DType::kFloat32 || call.spec.dtype == DType::kFloat64;
    return IsLargeAllReduce(meeting) && group_.CanSum(call.spec.dtype) &&
           (call.reduction == Reduction::kSum ||
            (call.reduction == Reduction::kMean && is_float)) &&
           MembersByRank(meeting).size() == static_cast<size_t>(group_.size());
  }

  absl::StatusOr<MeetingResults> SumOnEngine(const Meeting& meeting) {
    const std::vector<size_t> local = MembersByRank(meeting).at(group_.rank());
    Pieces inputs;
    for (const size_t member : local) inputs.push_back(meeting.calls[member].input);
    const bool direct = inputs.size() == 1 && inputs[0].IsContiguous() && inputs[0].IsAligned();
    const absl::StatusOr<Tensor> sums = direct
                                            ? Tensor::Allocate(inputs[0].dtype(), inputs[0].shape())
                                            : Reduce(Reduction::kSum, inputs);
    SW_RETURN_IF_ERROR(group_.Agree("sum over all ranks", sums.status()));
    SW_RETURN_IF_ERROR(group_.Sum(sums->dtype(), direct ? inputs[0].data() : sums->data(),
                                  sums->data(), sums->num_elements()));
    if (meeting.calls[0].reduction == Reduction::kMean) {
      DivideBy(sums->dtype(), sums->data(), sums->num_elements(),
               static_cast<int64_t>(meeting.members.size()));
    }
    MeetingResults results(meeting.members.size());
    results[local[0]] = *sums;
    SW_RETURN_IF_ERROR(ShareResult(local, results));
    return results;
  }

  static absl::Status ToReduceScatter(Meeting& meeting) {
    for (Call& call : meeting.calls) {
      call.kind = CollectiveKind::kReduceScatter;
      call.spec.shape = {NumElements(call.spec.shape)};
      if (!call.input.has_value()) continue;
      SW_ASSIGN_OR_RETURN(const Tensor dense, MakeContiguous(call.input));
      call.input = dense.Reshape(call.spec.shape);
    }
    return absl::OkStatus();
  }

  // The second step of the `halved` all-reduces: replaces their parts in `results` with wholes.
  absl::Status GatherParts(const std::vector<Meeting>& meetings,
                           const std::map<size_t, Shape>& halved,
                           std::vector<MeetingResults>& results) {
    std::vector<Meeting> gathers;
    for (const auto& [m, shape] : halved) {
      Meeting& gather = gathers.emplace_back(Meeting{meetings[m].members, {}});
      for (size_t i = 0; i < gather.members.size(); ++i) {
        Call& call = gather.calls.emplace_back();
        call.kind = CollectiveKind::kAllGather;
        call.spec = PieceSpec(meetings[m], i, i);
        call.input = results[m][i];
      }
    }
    SW_ASSIGN_OR_RETURN(std::vector<MeetingResults> wholes, Step(gathers));
    auto whole = wholes.begin();
    for (const auto& [m, shape] : halved) {
      results[m] = std::move(*whole++);
      for (Tensor& result : results[m]) {
        if (result.has_value()) result = result.Reshape(shape);
      }
    }
    return absl::OkStatus();
  }

  // Posts the pieces that leave this rank, and says where those for its own assemblers will be.
  void Route(const Meeting& meeting, Mailbag& bag, std::map<size_t, Pieces>& inboxes) const {
    const size_t count = meeting.members.size();
    for (const auto& [to_rank, members] : MembersByRank(meeting)) {
      const bool inbound = to_rank == group_.rank();
      for (const size_t to : Assemblers(meeting, members)) {
        if (inbound) inboxes[to].resize(count);
        for (size_t from = 0; from < count; ++from) {
          if (!Contributes(meeting, from)) continue;
          const int from_rank = RankOf(meeting, from);
          if (from_rank == group_.rank() && inbound) {
            inboxes[to][from] = Piece(meeting, from, to);
          } else if (from_rank == group_.rank()) {
            bag.Send(to_rank, Piece(meeting, from, to));
          } else if (inbound) {
            bag.Expect(from_rank, PieceSpec(meeting, from, to), &inboxes[to][from]);
          }
        }
      }
    }
  }

  absl::Status AssembleLocal(const Meeting& meeting, const std::map<size_t, Pieces>& inboxes,
                             MeetingResults& results) const {
    for (const auto& [member, pieces] : inboxes) {
      SW_ASSIGN_OR_RETURN(results[member], Assemble(meeting.calls[member], pieces));
    }
    return ShareResult(MembersByRank(meeting)[group_.rank()], results);
  }

  // One exchange. An error is one that all ranks have; this rank's own goes to `status_`.
  absl::StatusOr<std::vector<MeetingResults>> Step(const std::vector<Meeting>& meetings) {
    Mailbag bag(group_);
    std::vector<std::map<size_t, Pieces>> inboxes(meetings.size());
    for (size_t m = 0; m < meetings.size() && status_.ok(); ++m) {
      Route(meetings[m], bag, inboxes[m]);
    }
    SW_RETURN_IF_ERROR(bag.Deliver(status_));
    std::vector<MeetingResults> results(meetings.size());
    for (size_t m = 0; m < meetings.size(); ++m) {
      results[m].resize(meetings[m].members.size());
      status_.Update(AssembleLocal(meetings[m], inboxes[m], results[m]));
    }
    return results;
  }

  Group& group_;
  const Mesh& mesh_;
  absl::Status status_;
};

}  // namespace

absl::StatusOr<MeetingResults> Execute(const Meeting& meeting) {
  const size_t count = meeting.members.size();
  std::vector<size_t> everyone(count);
  std::iota(everyone.begin(), everyone.end(), 0);
  MeetingResults results(count);
  Pieces pieces(count);
  for (const size_t to : Assemblers(meeting, everyone)) {
    for (size_t from = 0; from < count; ++from) pieces[from] = Piece(meeting, from, to);
    SW_ASSIGN_OR_RETURN(results[to], Assemble(meeting.calls[to], pieces));
  }
  SW_RETURN_IF_ERROR(ShareResult(everyone, results));
  return results;
}

absl::StatusOr<std::vector<MeetingResults>> ExecuteOnGroup(Group& group, const Mesh& mesh,
                                                           std::vector<Meeting> meetings) {
  return GroupExecutor(group, mesh).Run(std::move(meetings));
}

}  // namespace shardwise
