// A shard is a product of runs, one list per axis, so the overlaps of two shards are the product of
// the overlaps along each axis. The tables therefore hold only each layout's runs per axis, sorted.
// A target finds its overlaps by binary search in the source's runs, and multiplies them out.
//
// A source position is a sum of independent parts (see Mesh::PositionAlong):
//
//   base        which replica, and which of the terms that stay partial: one choice per target
//   term        which of the terms being combined: a target reads them all, in order
//   shards      one part per axis, decided by the overlap
//
// A target takes its base from its *home*, the source position on its own device. So whatever the
// home holds is read there, and the rest comes from the home's own group of replicas.
//
// For a source's outgoing view the search runs the other way, to find the target shards that it
// overlaps; `readers_` then gives just those of their holders that chose this source's base.

#include "cc/layout/plan/plan_tables.h"

#include <algorithm>
#include <string_view>
#include <tuple>
#include <unordered_map>
#include <utility>

#include "absl/numeric/int128.h"
#include "cc/base/status.h"
#include "cc/layout/odometer.h"

namespace shardwise {
namespace {

// Those of the sorted, disjoint `pieces` that meet `range`.
absl::Span<const AxisRange> Meeting(absl::Span<const AxisRange> pieces, const AxisRange& range) {
  const auto* begin = std::partition_point(pieces.begin(), pieces.end(), [&](const AxisRange& p) {
    return p.offset + p.extent <= range.offset;
  });
  const auto* end = std::partition_point(begin, pieces.end(), [&](const AxisRange& p) {
    return p.offset < range.offset + range.extent;
  });
  return absl::MakeConstSpan(begin, end);
}

AxisRanges RangesAt(const Layout& layout, ShapeView shape, int axis, int64_t position) {
  return layout.Ranges(axis, shape[axis], layout.ShardIndex(position, axis));
}

// The part of `position` that `dims` contribute.
int64_t PartAlong(const Mesh& mesh, absl::Span<const int> dims, int64_t position) {
  return mesh.PositionAlong(dims, mesh.IndexAlong(dims, position));
}

// Whether every process that has this mesh knows the device at each position.
bool NamesEveryDevice(const Mesh& mesh) {
  return mesh.is_fully_local() || !mesh.options().global_devices.empty();
}

bool IsOneDevice(const Mesh& mesh) {
  return NamesEveryDevice(mesh) && mesh.device(0) == mesh.device(mesh.num_positions() - 1);
}

// Spreads targets with no home over `count` choices, from the last: TensorFlow's gather keeps the
// last replica.
int64_t Spread(int64_t target, int64_t count) { return count - 1 - target % count; }

}  // namespace

PlanTables::PlanTables(ShapeView shape, Layout source, Layout target)
    : shape_(ToShape(shape)), source_(std::move(source)), target_(std::move(target)) {
  for (int axis = 0; axis < rank(); ++axis) {
    source_pieces_.push_back(source_.Pieces(axis, shape_[axis]));
    target_pieces_.push_back(target_.Pieces(axis, shape_[axis]));
  }
  MatchPartialDims();
  FindHomes();
  const Mesh& mesh = target_.mesh();
  for (int64_t position = 0; position < mesh.num_positions(); ++position) {
    if (IsZeroFilled(position)) continue;
    const int64_t shard_position = position - PartAlong(mesh, target_.replica_dims(), position) -
                                   PartAlong(mesh, target_.partial_dims(), position);
    readers_.push_back({ChooseBase(position), shard_position, position});
    num_transfers_ += CountIncoming(position);
  }
  std::sort(readers_.begin(), readers_.end(), [](const Reader& a, const Reader& b) {
    return std::tie(a.base, a.shard_position) < std::tie(b.base, b.shard_position);
  });
}

void PlanTables::MatchPartialDims() {
  const absl::Span<const int> target_dims = target_.partial_dims();
  spare_dims_.assign(target_dims.begin(), target_dims.end());
  for (const int dim : source_.partial_dims()) {
    auto* match = std::find_if(spare_dims_.begin(), spare_dims_.end(), [&](int other) {
      return target_.mesh().dims()[other] == source_.mesh().dims()[dim];
    });
    if (match == spare_dims_.end() || source_.partial().op != target_.partial().op) {
      reduced_dims_.push_back(dim);
    } else {
      source_shared_dims_.push_back(dim);
      target_shared_dims_.push_back(*match);
      spare_dims_.erase(match);
    }
  }
}

void PlanTables::FindHomes() {
  const Mesh& from = source_.mesh();
  const Mesh& to = target_.mesh();
  source_is_one_device_ = IsOneDevice(from);
  target_is_one_device_ = IsOneDevice(to);
  homes_.assign(to.num_positions(), kNoHome);
  if (from.device_type() != to.device_type()) return;

  if (NamesEveryDevice(from) && NamesEveryDevice(to)) {
    std::unordered_map<std::string_view, int64_t> positions;
    for (int64_t p = 0; p < from.num_positions(); ++p) positions.emplace(from.device(p), p);
    for (int64_t p = 0; p < to.num_positions(); ++p) {
      if (const auto found = positions.find(to.device(p)); found != positions.end()) {
        homes_[p] = source_is_one_device_ ? p % from.num_positions() : found->second;
      }
    }
  } else if (!from.is_single_device() && !to.is_single_device()) {
    source_is_one_device_ = target_is_one_device_ = false;
    for (int64_t p = 0; p < to.num_positions(); ++p) {
      const int64_t home = to.options().global_ids[p] - from.options().global_ids[0];
      if (home >= 0 && home < from.num_positions()) homes_[p] = home;
    }
  }
}

bool PlanTables::IsZeroFilled(int64_t target) const {
  return target_.partial().op == PartialOp::kSum &&
         target_.mesh().IndexAlong(spare_dims_, target) != 0;
}

int64_t PlanTables::ChooseBase(int64_t target) const {
  const int64_t replica = homes_[target] == kNoHome ? Spread(target, source_.num_replicas())
                                                    : source_.ReplicaIndex(homes_[target]);
  const int64_t term = target_.mesh().IndexAlong(target_shared_dims_, target);
  return source_.mesh().PositionAlong(source_.replica_dims(), replica) +
         source_.mesh().PositionAlong(source_shared_dims_, term);
}

int64_t PlanTables::BaseOf(int64_t source) const {
  return PartAlong(source_.mesh(), source_.replica_dims(), source) +
         PartAlong(source_.mesh(), source_shared_dims_, source);
}

int64_t PlanTables::ChooseHolder(int64_t target, int axis, const AxisRange& piece) const {
  if (piece.num_holders == 1) return piece.first_holder;
  // The first holder is a multiple of their number, so this is the home if that is one of them.
  return piece.first_holder + (homes_[target] == kNoHome
                                   ? Spread(target, piece.num_holders)
                                   : source_.ShardIndex(homes_[target], axis) % piece.num_holders);
}

int64_t PlanTables::CountIncoming(int64_t target) const {
  int64_t count = num_reduced_terms();
  for (int axis = 0; axis < rank(); ++axis) {
    int64_t overlaps = 0;
    for (const AxisRange& range : RangesAt(target_, shape_, axis, target)) {
      overlaps += static_cast<int64_t>(Meeting(source_pieces_[axis], range).size());
    }
    count *= overlaps;
  }
  return count;
}

PlanTables::Overlaps PlanTables::FindOverlaps(int64_t target, std::optional<int64_t> source) const {
  Overlaps overlaps(rank());
  for (int axis = 0; axis < rank(); ++axis) {
    absl::Span<const AxisRange> pieces = source_pieces_[axis];
    AxisRanges held;
    if (source) {
      held = RangesAt(source_, shape_, axis, *source);
      pieces = held;
    }
    for (const AxisRange& range : RangesAt(target_, shape_, axis, target)) {
      for (const AxisRange& piece : Meeting(pieces, range)) {
        const int64_t holder = ChooseHolder(target, axis, piece);
        if (source && holder != source_.ShardIndex(*source, axis)) continue;
        const int64_t begin = std::max(range.offset, piece.offset);
        const int64_t end = std::min(range.offset + range.extent, piece.offset + piece.extent);
        overlaps[axis].push_back({begin, end - begin, piece.local_offset + (begin - piece.offset),
                                  range.local_offset + (begin - range.offset),
                                  source_.mesh().PositionAlong(source_.mesh_dims(axis), holder)});
      }
    }
  }
  return overlaps;
}

absl::Status PlanTables::VisitTerm(int64_t target, int64_t term, const Overlaps& overlaps,
                                   ReshardPlan::Visitor visit) const {
  const int64_t base = ChooseBase(target) + source_.mesh().PositionAlong(reduced_dims_, term);
  const int64_t home = homes_[target];
  Transfer transfer;
  transfer.target = target;
  transfer.op = term == 0 ? PartialOp::kNone : source_.partial().op;
  transfer.offset = transfer.source_offset = transfer.target_offset = transfer.extents = shape_;
  for (Odometer at = Odometer::Over(overlaps); !at.done(); at.Next()) {
    transfer.source = base;
    for (int axis = 0; axis < rank(); ++axis) {
      const Overlap& overlap = overlaps[axis][at[axis]];
      transfer.source += overlap.source_position;
      transfer.offset[axis] = overlap.offset;
      transfer.source_offset[axis] = overlap.source_offset;
      transfer.target_offset[axis] = overlap.target_offset;
      transfer.extents[axis] = overlap.extent;
    }
    transfer.same_device = home != kNoHome && (source_is_one_device_ || transfer.source == home);
    SW_RETURN_IF_ERROR(visit(transfer));
  }
  return absl::OkStatus();
}

absl::Status PlanTables::VisitIncoming(int64_t target, ReshardPlan::Visitor visit) const {
  if (IsZeroFilled(target)) return absl::OkStatus();
  const Overlaps overlaps = FindOverlaps(target, std::nullopt);
  for (int64_t term = 0; term < num_reduced_terms(); ++term) {
    SW_RETURN_IF_ERROR(VisitTerm(target, term, overlaps, visit));
  }
  return absl::OkStatus();
}

absl::Status PlanTables::VisitOutgoing(int64_t source, ReshardPlan::Visitor visit) const {
  std::vector<std::vector<int64_t>> shards(rank());  // By axis, as parts of a target position.
  for (int axis = 0; axis < rank(); ++axis) {
    std::vector<int64_t>& parts = shards[axis];
    for (const AxisRange& range : RangesAt(source_, shape_, axis, source)) {
      for (const AxisRange& piece : Meeting(target_pieces_[axis], range)) {
        for (int64_t i = 0; i < piece.num_holders; ++i) {
          parts.push_back(
              target_.mesh().PositionAlong(target_.mesh_dims(axis), piece.first_holder + i));
        }
      }
    }
    std::sort(parts.begin(), parts.end());
    parts.erase(std::unique(parts.begin(), parts.end()), parts.end());
  }

  const int64_t base = BaseOf(source);
  std::vector<int64_t> targets;
  for (Odometer at = Odometer::Over(shards); !at.done(); at.Next()) {
    int64_t shard_position = 0;
    for (int axis = 0; axis < rank(); ++axis) shard_position += shards[axis][at[axis]];
    const auto key = std::tie(base, shard_position);
    auto reader = std::partition_point(readers_.begin(), readers_.end(), [&](const Reader& r) {
      return std::tie(r.base, r.shard_position) < key;
    });
    for (; reader != readers_.end() && std::tie(reader->base, reader->shard_position) == key;
         ++reader) {
      targets.push_back(reader->target);
    }
  }
  std::sort(targets.begin(), targets.end());

  const int64_t term = source_.mesh().IndexAlong(reduced_dims_, source);
  for (const int64_t target : targets) {
    SW_RETURN_IF_ERROR(VisitTerm(target, term, FindOverlaps(target, source), visit));
  }
  return absl::OkStatus();
}

// The elements that `target` reads from its home.
int64_t PlanTables::CountKept(int64_t target) const {
  const int64_t home = homes_[target];
  if (home == kNoHome || BaseOf(home) != ChooseBase(target)) return 0;
  int64_t count = 1;
  for (const auto& along_axis : FindOverlaps(target, home)) {
    int64_t extent = 0;
    for (const Overlap& overlap : along_axis) extent += overlap.extent;
    count *= extent;
  }
  return count;
}

absl::StatusOr<PlanCost> PlanTables::Cost(int64_t element_bytes) const {
  if (element_bytes < 1) {
    return InvalidArgument("an element has at least 1 byte, not ", element_bytes);
  }
  // Elements by device: the source's devices, then the target's other ones.
  const int64_t num_sources = source_.num_positions();
  std::vector<absl::int128> held(num_sources + target_.num_positions(), 0);
  for (int64_t source = 0; source < num_sources; ++source) {
    held[source_is_one_device_ ? 0 : source] += NumElements(source_.ShapeAt(shape_, source));
  }
  absl::int128 received = 0;
  absl::int128 kept = 0;
  for (int64_t target = 0; target < target_.num_positions(); ++target) {
    const absl::int128 count = NumElements(target_.ShapeAt(shape_, target));
    const int64_t home = homes_[target];
    if (home == kNoHome) {
      held[num_sources + (target_is_one_device_ ? 0 : target)] += count;
    } else {
      held[source_is_one_device_ ? 0 : home] += count;
    }
    if (IsZeroFilled(target)) continue;
    received += count * num_reduced_terms();
    kept += home != kNoHome && source_is_one_device_ ? count * num_reduced_terms()
                                                     : absl::int128(CountKept(target));
  }
  const absl::int128 peak = *std::max_element(held.begin(), held.end());
  if (std::max(received, peak) > INT64_MAX / element_bytes) {
    return Error(absl::StatusCode::kOutOfRange, "the plan's cost is more than 2^63-1 bytes");
  }
  return PlanCost{static_cast<int64_t>(kept) * element_bytes,
                  static_cast<int64_t>(received - kept) * element_bytes,
                  static_cast<int64_t>(peak) * element_bytes};
}

}  // namespace shardwise
