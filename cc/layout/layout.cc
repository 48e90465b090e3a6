#include "cc/layout/layout.h"

#include <algorithm>
#include <atomic>
#include <iterator>

#include "absl/strings/str_cat.h"
#include "cc/base/limits.h"
#include "cc/base/status.h"
#include "cc/layout/splitter.h"
#include "cc/layout/text/names.h"
#include "cc/layout/text/notation.h"

namespace shardwise {
namespace {

constexpr absl::string_view kOpNames[] = {"none", "sum", "min", "max"};

absl::Status CheckRank(int64_t rank) {
  if (rank >= 0 && rank <= kMaxRank) return absl::OkStatus();
  return InvalidArgument("a layout has 0 to ", kMaxRank, " axes, not ", rank);
}

// Looks `names` up in `mesh`, and marks them in `used`, where none may be marked yet.
absl::StatusOr<DimIndices> ClaimDims(const Mesh& mesh, const std::vector<std::string>& names,
                                     std::vector<bool>& used) {
  DimIndices dims;
  for (const std::string& name : names) {
    const std::optional<int> dim = mesh.FindDim(name);
    if (!dim) {
      return InvalidArgument("the mesh has no dimension ", Quote(name), "; it is ",
                             mesh.is_single_device() ? "one device" : FormatMeshDims(mesh.dims()));
    }
    if (used[*dim]) {
      return InvalidArgument("mesh dimension ", Quote(name), " is used twice in the layout");
    }
    used[*dim] = true;
    dims.push_back(*dim);
  }
  return dims;
}

}  // namespace

absl::StatusOr<int> ResolveLayoutAxis(int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) {
    return InvalidArgument("a layout of rank ", rank, " has no axis ", axis);
  }
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

absl::string_view PartialOpName(PartialOp op) {
  const auto index = static_cast<size_t>(op);
  return index < std::size(kOpNames) ? kOpNames[index] : "";
}

absl::StatusOr<PartialOp> ParsePartialOp(absl::string_view name) {
  for (size_t i = 1; i < std::size(kOpNames); ++i) {
    if (name == kOpNames[i]) return static_cast<PartialOp>(i);
  }
  return InvalidArgument("a partial value awaits 'sum', 'min' or 'max', not ", Quote(name));
}

absl::Status Partial::Add(std::string dim, PartialOp dim_op) {
  if (!dims.empty() && op != dim_op) {
    return InvalidArgument("a partial value awaits one operation, not both ", PartialOpName(op),
                           " and ", PartialOpName(dim_op));
  }
  op = dim_op;
  dims.push_back(std::move(dim));
  return absl::OkStatus();
}

struct Layout::Rep {
  std::vector<AxisLayout> axes;
  std::vector<AxisSplitter> splitters;
  Partial partial;
  DimIndices partial_dims;
  DimIndices replica_dims;
  bool parted = false;
  bool placeholder = false;
  uint64_t id = 0;

  absl::Status AddAxis(AxisLayout axis, const Mesh& mesh, std::vector<bool>& used);
  absl::Status SetPartial(const Partial& given, const Mesh& mesh, std::vector<bool>& used);
  absl::Status CheckBoxCount(const Mesh& mesh) const;
};

absl::Status Layout::Rep::AddAxis(AxisLayout axis, const Mesh& mesh, std::vector<bool>& used) {
  if (axis.dims.size() == 1 && axis.dims[0] == kUnsharded) axis.dims.clear();
  DimIndices dims;
  if (axis.dims.size() == 1 && IsPlaceholderSpec(axis.dims[0])) {
    placeholder = true;
  } else {
    SW_ASSIGN_OR_RETURN(dims, ClaimDims(mesh, axis.dims, used));
  }
  SW_ASSIGN_OR_RETURN(splitters.emplace_back(), AxisSplitter::Create(axis, mesh, std::move(dims)));
  axes.push_back(std::move(axis));
  return absl::OkStatus();
}

absl::Status Layout::Rep::SetPartial(const Partial& given, const Mesh& mesh,
                                     std::vector<bool>& used) {
  if (PartialOpName(given.op).empty() || (given.op == PartialOp::kNone && !given.dims.empty())) {
    return InvalidArgument("a partial value awaits 'sum', 'min' or 'max'");
  }
  SW_ASSIGN_OR_RETURN(partial_dims, ClaimDims(mesh, given.dims, used));
  std::sort(partial_dims.begin(), partial_dims.end());
  for (const int dim : partial_dims) partial.dims.push_back(mesh.dims()[dim].name);
  if (!partial_dims.empty()) partial.op = given.op;
  return absl::OkStatus();
}

absl::Status Layout::Rep::CheckBoxCount(const Mesh& mesh) const {
  int64_t boxes = 1;
  for (const AxisLayout& axis : axes) {
    boxes *= std::max<int64_t>(1, static_cast<int64_t>(axis.segments.size()));
    if (boxes > kMaxBoxesPerShard || boxes * mesh.num_positions() > kMaxBoxesPerLayout) {
      return InvalidArgument("too many segments: a shard has at most ", kMaxBoxesPerShard,
                             " boxes, and a layout ", kMaxBoxesPerLayout);
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<Layout> Layout::Create(std::vector<AxisLayout> axes, Mesh mesh, Partial partial,
                                      bool parted) {
  SW_RETURN_IF_ERROR(CheckRank(static_cast<int64_t>(axes.size())));
  if (mesh.is_single_device() && (!axes.empty() || parted)) {
    return InvalidArgument("a single-device layout has no axes and cannot be parted");
  }
  auto rep = std::make_shared<Rep>();
  std::vector<bool> used(mesh.rank());
  for (size_t i = 0; i < axes.size(); ++i) {
    if (const absl::Status status = rep->AddAxis(std::move(axes[i]), mesh, used); !status.ok()) {
      return Annotate(status, absl::StrCat("axis ", i));
    }
  }
  SW_RETURN_IF_ERROR(rep->SetPartial(partial, mesh, used));
  SW_RETURN_IF_ERROR(rep->CheckBoxCount(mesh));
  for (int dim = 0; dim < mesh.rank(); ++dim) {
    if (!used[dim]) rep->replica_dims.push_back(dim);
  }
  static std::atomic<uint64_t> next_id{1};
  rep->id = next_id.fetch_add(1, std::memory_order_relaxed);
  rep->parted = parted;
  return Layout(std::move(rep), std::move(mesh));
}

absl::StatusOr<Layout> Layout::FromSpecs(absl::Span<const std::string> specs, Mesh mesh) {
  std::vector<AxisLayout> axes(specs.size());
  for (size_t i = 0; i < specs.size(); ++i) axes[i].dims = {specs[i]};
  return Create(std::move(axes), std::move(mesh));
}

absl::StatusOr<Layout> Layout::Replicated(Mesh mesh, int rank) {
  SW_RETURN_IF_ERROR(CheckRank(rank));
  return Create(std::vector<AxisLayout>(rank), std::move(mesh));
}

absl::StatusOr<Layout> Layout::BatchSharded(Mesh mesh, absl::string_view dim, int rank, int axis) {
  SW_RETURN_IF_ERROR(CheckRank(rank));
  SW_ASSIGN_OR_RETURN(const int index, ResolveLayoutAxis(axis, rank));
  std::vector<AxisLayout> axes(rank);
  axes[index].dims = {std::string(dim)};
  return Create(std::move(axes), std::move(mesh));
}

absl::StatusOr<Layout> Layout::SingleDevice(absl::string_view device) {
  SW_ASSIGN_OR_RETURN(Mesh mesh, Mesh::SingleDevice(device));
  return Create({}, std::move(mesh));
}

const Layout& Layout::Whole() {
  static const auto* const whole = new Layout(*SingleDevice("/device:WHOLE:0"));
  return *whole;
}

absl::StatusOr<Layout> Layout::ToParted() const { return Create(axes(), mesh_, partial(), true); }

absl::StatusOr<Layout> Layout::WithMesh(Mesh mesh) const {
  return Create(axes(), std::move(mesh), partial(), is_parted());
}

absl::StatusOr<Layout> Layout::Delete(absl::Span<const int64_t> axes) const {
  std::vector<bool> dropped(rank());
  for (const int64_t axis : axes) {
    SW_ASSIGN_OR_RETURN(const int index, ResolveLayoutAxis(axis, rank()));
    dropped[index] = true;
  }
  std::vector<AxisLayout> kept;
  for (int axis = 0; axis < rank(); ++axis) {
    if (!dropped[axis]) kept.push_back(rep_->axes[axis]);
  }
  return Create(std::move(kept), mesh_, partial(), is_parted());
}

const std::vector<AxisLayout>& Layout::axes() const { return rep_->axes; }
const Partial& Layout::partial() const { return rep_->partial; }
bool Layout::is_parted() const { return rep_->parted; }
bool Layout::is_placeholder() const { return rep_->placeholder; }
uint64_t Layout::id() const { return rep_->id; }

bool Layout::is_fully_replicated() const {
  return !is_single_device() && !is_placeholder() &&
         static_cast<int>(replica_dims().size()) == mesh_.rank();
}

bool Layout::is_extended() const {
  return is_partial() || std::any_of(axes().begin(), axes().end(), [](const AxisLayout& axis) {
           return axis.dims.size() > 1 || axis.split != SplitRule::kEven || !axis.sizes.empty() ||
                  !axis.segments.empty() || axis.unit != 1;
         });
}

const AxisSplitter& Layout::splitter(int axis) const {
  static const auto* const unsharded = new AxisSplitter();
  return axis < rank() ? rep_->splitters[axis] : *unsharded;
}

absl::Span<const int> Layout::mesh_dims(int axis) const { return splitter(axis).dims(); }
absl::Span<const int> Layout::replica_dims() const { return rep_->replica_dims; }
absl::Span<const int> Layout::partial_dims() const { return rep_->partial_dims; }
int64_t Layout::num_shards(int axis) const { return splitter(axis).num_shards(); }
int64_t Layout::num_replicas() const { return mesh_.SizeAlong(replica_dims()); }
int64_t Layout::num_terms() const { return mesh_.SizeAlong(partial_dims()); }

int64_t Layout::ShardIndex(int64_t position, int axis) const {
  return mesh_.IndexAlong(mesh_dims(axis), position);
}

int64_t Layout::ReplicaIndex(int64_t position) const {
  return mesh_.IndexAlong(replica_dims(), position);
}

int64_t Layout::TermIndex(int64_t position) const {
  return mesh_.IndexAlong(partial_dims(), position);
}

Shape Layout::ShardIndices(int64_t position) const {
  Shape indices(rank());
  for (int axis = 0; axis < rank(); ++axis) indices[axis] = ShardIndex(position, axis);
  return indices;
}

absl::StatusOr<int64_t> Layout::ShardNumber(ShapeView shard_indices) const {
  if (shard_indices.size() != axes().size()) {
    return InvalidArgument("got ", shard_indices.size(), " shard indices for ", rank(), " axes");
  }
  int64_t number = 0;
  for (int axis = 0; axis < rank(); ++axis) {
    if (shard_indices[axis] < 0 || shard_indices[axis] >= num_shards(axis)) {
      return InvalidArgument("axis ", axis, " has ", num_shards(axis), " shards, so no shard ",
                             shard_indices[axis]);
    }
    number = number * num_shards(axis) + shard_indices[axis];
  }
  return number;
}

bool operator==(const Layout& a, const Layout& b) {
  return a.rep_ == b.rep_ || (a.axes() == b.axes() && a.partial().op == b.partial().op &&
                              a.partial().dims == b.partial().dims &&
                              a.is_parted() == b.is_parted() && a.mesh_ == b.mesh_);
}

uint64_t Layout::Hash() const {
  uint64_t hash = mesh_.Hash() + static_cast<uint64_t>(partial().op);
  for (const AxisLayout& axis : axes()) {
    hash = MixHash(hash + axis.unit, SplitRuleName(axis.split));
    for (const std::string& dim : axis.dims) hash = MixHash(hash, dim);
  }
  return hash;
}

}  // namespace shardwise
