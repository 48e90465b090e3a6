#include "cc/reshard/readers/rank_reader.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "cc/base/status.h"
#include "cc/layout/text/notation.h"
#include "cc/reshard/readers/parts.h"
#include "cc/reshard/rules/layouts.h"

namespace shardwise {
namespace {

// "w" for the .npy files "w_0", "w_1" and so on, or else "array".
std::string CommonStem(const Parts& parts) {
  std::set<std::string> stems;
  for (const Checkpoint& part : parts) {
    const std::string& stem = part.arrays[0].name;
    stems.insert(stem.substr(0, stem.find_last_not_of("0123456789-_.") + 1));
  }
  return stems.size() == 1 && !stems.begin()->empty() ? *stems.begin() : "array";
}

// Each tensor with its shards, but with the first shard's spec and no layout yet.
absl::StatusOr<std::vector<NamedArray>> CollectRanks(Parts& parts) {
  if (std::all_of(parts.begin(), parts.end(), [](auto& p) { return p.format == Format::kNpy; })) {
    const std::string name = CommonStem(parts);
    for (Checkpoint& part : parts) part.arrays[0].name = name;
  }
  std::map<std::string, std::vector<SourcePtr>> by_name;
  for (const Checkpoint& part : parts) {
    for (const NamedArray& array : part.arrays) by_name.try_emplace(array.name);
  }
  for (size_t rank = 0; rank < parts.size(); ++rank) {
    for (const NamedArray& array : parts[rank].arrays) {
      by_name.at(array.name).push_back(array.shard(0));
    }
    for (const auto& [name, shards] : by_name) {
      if (shards.size() <= rank) return Damaged(parts[rank].path, "it lacks ", QuoteName(name));
      const DType first = shards[0]->spec().dtype;
      if (const DType dtype = shards[rank]->spec().dtype; dtype != first) {
        return Damaged(parts[rank].path, QuoteName(name), " is ", DTypeName(dtype), " here, and ",
                       DTypeName(first), " in ", parts[0].path);
      }
    }
  }
  std::vector<NamedArray> arrays;
  arrays.reserve(by_name.size());
  for (auto& [name, shards] : by_name) {
    TensorSpec spec = shards[0]->spec();
    arrays.push_back({name, std::move(spec), Layout::Whole(), ListedShards(std::move(shards))});
  }
  return arrays;
}

absl::Status CheckShards(const NamedArray& array, const Layout& layout) {
  for (int64_t position = 0; position < layout.num_positions(); ++position) {
    const SourcePtr shard = array.shard(position);
    const Shape wanted = layout.ShapeAt(array.spec.shape, position);
    if (shard->shape() == wanted) continue;
    return InvalidArgument(shard->origin(), ": the shards of ", QuoteName(array.name), " are not ",
                           DescribeLayout(layout), ": this one is ", ShapeToString(shard->shape()),
                           ", and would be ", ShapeToString(wanted), " of ",
                           ShapeToString(array.spec.shape), "; use the rules that made them");
  }
  return absl::OkStatus();
}

// Trainers pad a vocabulary so that it divides among the ranks.
void WarnOfPadding(const ModelConfig& config, const NamedArray& array, Warnings& warnings) {
  const std::optional<int64_t> words = config.Size(array.name, "vocab_size");
  if (!words || FirstNumber(array.name)) return;
  for (int axis = 0; axis < array.layout.rank(); ++axis) {
    const int64_t shards = array.layout.num_shards(axis);
    const int64_t extra = array.spec.shape[axis] - *words;
    if (shards == 1 || extra <= 0 || extra >= 1024 * shards) continue;
    warnings.push_back(absl::StrCat(QuoteName(array.name), " is ", array.spec.ToString(),
                                    ", but vocab_size is ", *words, " in ", config.path(),
                                    ". If the ranks padded it, set vocab_size to ",
                                    array.spec.shape[axis], " or drop the last ", extra));
  }
}

}  // namespace

absl::Status ReadRanks(const OpenOptions& options, Checkpoint& folder) {
  const Rules& rules = *options.ranks;
  const Mesh& mesh = rules.mesh();
  if (static_cast<int64_t>(folder.files.size()) != mesh.num_positions()) {
    return InvalidArgument(folder.path, ": the mesh ", FormatMeshDims(mesh.dims()), " needs ",
                           mesh.num_positions(), " files, and there are ", folder.files.size(),
                           ": ", ListSome(folder.files));
  }
  SW_ASSIGN_OR_RETURN(Parts parts, ReadParts(folder, options));
  SW_ASSIGN_OR_RETURN(folder.arrays, CollectRanks(parts));
  const Model model = {folder.arrays, ModelConfig::Read(folder.config_path())};
  SW_ASSIGN_OR_RETURN(const std::vector<Shape> shapes, InferShapes(rules, model));
  for (size_t i = 0; i < shapes.size(); ++i) {
    SW_RETURN_IF_ERROR(CheckedByteSize(shapes[i], DTypeSize(folder.arrays[i].spec.dtype)).status());
    folder.arrays[i].spec.shape = shapes[i];
  }
  Warnings of_writing;  // They say what a user of the shards should know.
  const absl::StatusOr<std::vector<FilePlacement>> placements =
      ApplyRules(rules, model, {}, of_writing);
  SW_RETURN_IF_ERROR(
      Annotate(placements.status(), absl::StrCat(folder.path, ", with its ranks joined")));
  for (size_t i = 0; i < shapes.size(); ++i) {
    NamedArray& array = folder.arrays[i];
    SW_RETURN_IF_ERROR(CheckShards(array, (*placements)[i].layout));
    array.layout = (*placements)[i].layout;
    array.trust_layout = false;
    WarnOfPadding(model.config, array, folder.warnings);
  }
  folder.warnings.push_back(absl::StrCat(
      folder.path, ": global shapes were inferred from the given layout, with the files as ranks ",
      "in this order: ", ListSome(folder.files)));
  folder.format = Format::kPerRank;
  return absl::OkStatus();
}

}  // namespace shardwise
