#include "cc/collective/collective.h"

#include <algorithm>
#include <numeric>

#include "absl/strings/str_join.h"
#include "cc/base/status.h"
#include "cc/collective/mesh_group.h"

namespace shardwise {
namespace {

const char* NameOf(CollectiveKind kind) {
  constexpr const char* kNames[] = {"all_reduce", "all_gather", "reduce_scatter",
                                    "all_to_all", "broadcast",  "barrier"};
  return kNames[static_cast<int>(kind) - 1];
}

const char* NameOf(Reduction reduction) {
  constexpr const char* kNames[] = {"sum", "min", "max", "product", "mean"};
  return kNames[static_cast<int>(reduction) - 1];
}

Shape AllDims(const Mesh& mesh) {
  Shape dims(mesh.rank());
  std::iota(dims.begin(), dims.end(), 0);
  return dims;
}

std::string NamesOf(const Mesh& mesh, ShapeView dims) {
  return absl::StrJoin(dims, ",",
                       [&](std::string* out, int64_t dim) { *out += mesh.dims()[dim].name; });
}

absl::StatusOr<Shape> FindDims(const Mesh& mesh, absl::Span<const std::string> names) {
  if (names.empty()) return AllDims(mesh);
  Shape dims;
  for (const std::string& name : names) {
    const std::optional<int> dim = mesh.FindDim(name);
    if (!dim) {
      return InvalidArgument("the mesh has no dimension \"", name, "\", only ",
                             NamesOf(mesh, AllDims(mesh)));
    }
    if (std::find(dims.begin(), dims.end(), *dim) != dims.end()) {
      return InvalidArgument("dimension \"", name, "\" is listed twice");
    }
    dims.push_back(*dim);
  }
  return dims;
}

absl::StatusOr<int64_t> FindAxis(int64_t axis, const Tensor& input) {
  if (axis < -input.rank() || axis >= input.rank()) {
    return InvalidArgument(input.spec().ToString(), " has no axis ", axis);
  }
  return axis < 0 ? axis + input.rank() : axis;
}

absl::Status Fill(const Mesh& mesh, int64_t position, const Collective& collective, Tensor input,
                  Call& call) {
  SW_ASSIGN_OR_RETURN(call.dims, FindDims(mesh, collective.dims));
  if (call.kind == CollectiveKind::kBarrier) return absl::OkStatus();

  int64_t count = 1;
  int64_t member = 0;
  for (const int64_t dim : call.dims) {
    count *= mesh.dims()[dim].size;
    member = member * mesh.dims()[dim].size + mesh.Coordinate(position, static_cast<int>(dim));
  }
  if (call.kind == CollectiveKind::kBroadcast) {
    if (collective.root < 0 || collective.root >= count) {
      return InvalidArgument("root ", collective.root, " is not one of the ", count, " members");
    }
    call.root = collective.root;
    if (member != call.root) return absl::OkStatus();
  }
  if (!input.has_value()) return InvalidArgument("an input array is required");
  if (call.kind == CollectiveKind::kAllGather && input.rank() == 0) input = input.Reshape({1});

  if (call.reduces()) {
    SW_RETURN_IF_ERROR(CheckReduction(collective.reduction, input.dtype()));
    call.reduction = collective.reduction;
  }
  if (call.concatenates()) {
    SW_ASSIGN_OR_RETURN(call.concat_axis, FindAxis(collective.concat_axis, input));
  }
  if (call.splits()) {
    SW_ASSIGN_OR_RETURN(call.split_axis, FindAxis(collective.split_axis, input));
    if (input.shape()[call.split_axis] % count != 0) {
      return InvalidArgument("axis ", call.split_axis, " of ", input.spec().ToString(),
                             " does not split into ", count, " equal parts; pad it first");
    }
  }
  call.spec = input.spec();
  call.input = std::move(input);
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Call> Call::Create(const Mesh& mesh, int64_t position, const Collective& collective,
                                  Tensor input) {
  if (collective.kind < CollectiveKind::kAllReduce || collective.kind > CollectiveKind::kBarrier) {
    return InvalidArgument("unknown kind of collective: ", static_cast<int32_t>(collective.kind));
  }
  Call call;
  call.kind = collective.kind;
  SW_RETURN_IF_ERROR(
      Annotate(Fill(mesh, position, collective, std::move(input), call), NameOf(call.kind)));
  return call;
}

bool Call::reduces() const {
  return kind == CollectiveKind::kAllReduce || kind == CollectiveKind::kReduceScatter;
}

bool Call::splits() const {
  return kind == CollectiveKind::kReduceScatter || kind == CollectiveKind::kAllToAll;
}

bool Call::concatenates() const {
  return kind == CollectiveKind::kAllGather || kind == CollectiveKind::kAllToAll;
}

bool Call::Matches(const Call& other) const {
  if (kind != other.kind || dims != other.dims || reduction != other.reduction ||
      split_axis != other.split_axis || concat_axis != other.concat_axis || root != other.root) {
    return false;
  }
  if (kind == CollectiveKind::kBroadcast) return true;
  TensorSpec theirs = other.spec;
  if (concatenates()) theirs.shape[concat_axis] = spec.shape[concat_axis];
  return spec == theirs;
}

std::string Call::ToString(const Mesh& mesh) const {
  std::vector<std::string> options;
  if (reduces()) options.emplace_back(NameOf(reduction));
  if (splits()) options.push_back(absl::StrCat("split axis ", split_axis));
  if (concatenates()) options.push_back(absl::StrCat("concat axis ", concat_axis));
  if (kind == CollectiveKind::kBroadcast) options.push_back(absl::StrCat("root ", root));
  std::string text = NameOf(kind);
  if (!options.empty()) absl::StrAppend(&text, "(", absl::StrJoin(options, ", "), ")");
  if (reduces() || concatenates()) absl::StrAppend(&text, " of ", spec.ToString());
  return absl::StrCat(text, " over ", NamesOf(mesh, dims));
}

std::vector<int64_t> MembersOf(const Mesh& mesh, ShapeView dims, int64_t position) {
  std::vector<int64_t> members = {position};
  for (const int64_t dim : dims) {
    const int64_t own = mesh.Coordinate(position, static_cast<int>(dim));
    std::vector<int64_t> expanded;
    expanded.reserve(members.size() * mesh.dims()[dim].size);
    for (const int64_t member : members) {
      for (int64_t c = 0; c < mesh.dims()[dim].size; ++c) {
        expanded.push_back(member + (c - own) * mesh.strides()[dim]);
      }
    }
    members = std::move(expanded);
  }
  return members;
}

std::string DescribeReplica(const Mesh& mesh, int64_t position) {
  std::vector<std::string> details;
  for (int dim = 0; mesh.rank() > 1 && dim < mesh.rank(); ++dim) {
    details.push_back(absl::StrCat(mesh.dims()[dim].name, "=", mesh.Coordinate(position, dim)));
  }
  if (GroupOf(mesh)) details.push_back(absl::StrCat("rank ", RankOfPosition(mesh, position)));
  if (details.empty()) return absl::StrCat("replica ", position);
  return absl::StrCat("replica ", position, " (", absl::StrJoin(details, ", "), ")");
}

}  // namespace shardwise
