// A folder is, in this order: a set of per-rank files, if the caller gave their layout; ours, if it
// has a manifest; a Hugging Face model, if it has an index; PyTorch's, if its files carry offsets;
// and otherwise files whose tensors are whole and distinct.

#include "cc/reshard/readers/folder_reader.h"

#include <algorithm>
#include <limits>
#include <map>
#include <set>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "cc/base/status.h"
#include "cc/formats/json.h"
#include "cc/formats/limits.h"
#include "cc/formats/manifest.h"
#include "cc/formats/safetensors.h"
#include "cc/fs/path.h"
#include "cc/layout/text/notation.h"
#include "cc/reshard/readers/sharded_reader.h"
#include "cc/reshard/readers/single_file.h"

namespace shardwise {
namespace {

using Names = std::vector<std::string>;
using Parts = std::vector<Checkpoint>;  // One for each of the folder's `files`.

bool Contains(const Names& names, absl::string_view name) {
  return std::find(names.begin(), names.end(), name) != names.end();
}

absl::Status Missing(absl::string_view path, absl::string_view reason) {
  return Error(absl::StatusCode::kNotFound, path, ": the file is missing, though ", reason);
}

// The safetensors files, or if there are none the NumPy files.
absl::StatusOr<Names> TensorFiles(const std::string& path, const Names& names) {
  Names safetensors;
  Names numpy;
  for (const std::string& name : names) {
    const std::optional<Format> format = FormatOfName(name);
    if (!format || absl::StartsWith(name, ".")) continue;
    (format == Format::kSafetensors ? safetensors : numpy).push_back(name);
  }
  if (!safetensors.empty()) return safetensors;
  if (!numpy.empty()) return numpy;
  return Error(absl::StatusCode::kNotFound, path, ": the folder has no .safetensors, .npy or .npz ",
               "file (pickles, such as .bin, .pt and .distcp files, are never loaded)");
}

absl::StatusOr<Parts> ReadParts(Checkpoint& folder, const OpenOptions& options) {
  const auto count = static_cast<int64_t>(folder.files.size());
  if (count > kMaxShardFiles) {
    return Error(absl::StatusCode::kResourceExhausted, folder.path, ": ", count,
                 " files is past the limit of ", kMaxShardFiles);
  }
  Parts parts;
  folder.has_checksums = true;
  for (const std::string& name : folder.files) {
    SW_ASSIGN_OR_RETURN(const auto file,
                        File::Open(JoinPath(folder.path, name), File::HandleFor(count)));
    SW_ASSIGN_OR_RETURN(Checkpoint part, ReadSingleFile(file, options));
    folder.has_checksums &= part.has_checksums;
    folder.has_untyped |= part.has_untyped;
    folder.skipped.insert(part.skipped.begin(), part.skipped.end());
    folder.metadata.insert(part.metadata.begin(), part.metadata.end());
    folder.warnings.insert(folder.warnings.end(), part.warnings.begin(), part.warnings.end());
    parts.push_back(std::move(part));
  }
  DropShardMetadata(folder.metadata);
  return parts;
}

// Adds whole tensors, and gives the index of the file that each is in.
absl::StatusOr<std::map<std::string, size_t>> AddDistinct(const Parts& parts, Checkpoint& folder) {
  std::map<std::string, size_t> homes;
  for (size_t i = 0; i < parts.size(); ++i) {
    for (const NamedArray& array : parts[i].arrays) {
      const auto [home, is_new] = homes.emplace(array.name, i);
      if (!is_new) {
        return InvalidArgument(parts[i].path, ": ", QuoteName(array.name), " is also in ",
                               parts[home->second].path, "; if these are per-rank files, give ",
                               "their layout with --from-mesh and --from-layout");
      }
      folder.arrays.push_back(array);
    }
  }
  return homes;
}

absl::Status ReadIndexed(const std::string& index_name, const OpenOptions& options,
                         Checkpoint& folder) {
  const std::string index_path = JoinPath(folder.path, index_name);
  SW_ASSIGN_OR_RETURN(const Value index, ReadJsonFile(index_path));
  const Value& map = FieldOf(index, "weight_map");
  if (map.kind() != Value::Kind::kDict) return Damaged(index_path, "it has no weight_map");
  std::set<std::string> files;
  for (const Value& file : map.items()) {
    const std::string* name = AsText(file);
    if (name == nullptr || !IsSafeRelativePath(*name)) {
      return Damaged(index_path, name != nullptr ? QuoteName(*name) : KindName(file.kind()),
                     " is not the name of a file inside the folder");
    }
    files.insert(*name);
  }
  folder.files.assign(files.begin(), files.end());
  SW_ASSIGN_OR_RETURN(const Parts parts, ReadParts(folder, options));
  SW_ASSIGN_OR_RETURN(auto homes, AddDistinct(parts, folder));
  for (size_t i = 0; i < map.keys().size(); ++i) {
    const std::string& file = map.items()[i].data();
    const auto home = homes.find(map.keys()[i]);
    if (home == homes.end() || folder.files[home->second] != file) {
      return Damaged(JoinPath(folder.path, file), "it lacks ", QuoteName(map.keys()[i]), ", which ",
                     index_name, " says that it holds");
    }
    homes.erase(home);
  }
  for (const auto& [name, home] : homes) {
    folder.warnings.push_back(
        absl::StrCat(parts[home].path, ": ", QuoteName(name), " is not listed in ", index_name));
  }
  folder.files.push_back(index_name);
  return absl::OkStatus();
}

// Without an index, only their names tell that "model-00002-of-00003.safetensors" is missing.
absl::Status CheckSeries(const Checkpoint& folder) {
  const std::set<std::string> present(folder.files.begin(), folder.files.end());
  std::set<std::pair<std::string, int>> series;
  for (absl::string_view name : folder.files) {
    constexpr size_t kTail = sizeof "00002-of-00003" - 1;
    int count = 0;
    if (absl::ConsumeSuffix(&name, kSafetensorsEnding) && name.size() >= kTail &&
        name.substr(name.size() - 9, 4) == "-of-" &&
        absl::SimpleAtoi(name.substr(name.size() - 5), &count)) {
      series.emplace(name.substr(0, name.size() - kTail), count);
    }
  }
  for (const auto& [prefix, count] : series) {
    const auto name = [&, prefix = prefix, count = count](int number) {
      return SeriesFileName(prefix, number, count);
    };
    const int first = present.count(name(0)) > 0 ? 0 : 1;
    for (int number = first; number < first + count; ++number) {
      if (present.count(name(number)) > 0) continue;
      return Missing(JoinPath(folder.path, name(number)), "the others of its series are there");
    }
  }
  return absl::OkStatus();
}

// PyTorch numbers its files "shard-<rank + 1>-...", and writes none for a rank with nothing to
// save. So a gap in the numbers explains a hole, but is not one itself.
std::string DescribeRankGaps(const Names& files) {
  std::set<int> ranks;
  for (absl::string_view name : files) {
    int rank = 0;
    if (absl::ConsumePrefix(&name, "shard-") && absl::SimpleAtoi(name.substr(0, 5), &rank)) {
      ranks.insert(rank);
    }
  }
  Names gaps;
  for (int rank = 1; !ranks.empty() && rank < *ranks.rbegin(); ++rank) {
    if (ranks.count(rank) > 0) continue;
    gaps.push_back(
        absl::StrCat("shard-", absl::Dec(rank, absl::kZeroPad5), "-model-*.safetensors"));
  }
  return gaps.empty() ? "" : absl::StrCat("there is no ", ListSome(gaps));
}

struct Pieces {
  TensorSpec spec;  // The smallest array that holds them.
  std::vector<Shape> offsets;
  std::vector<SourcePtr> sources;
};

absl::Status AddPiece(const NamedArray& array, const Value& info, Pieces& pieces) {
  const SourcePtr source = array.shard(0);
  const std::string& path = source->origin();
  const Shape& extents = array.spec.shape;
  const std::optional<Shape> offset = AsCounts(FieldOf(FieldOf(info, array.name), kDcpOffsetsKey));
  if (!offset || offset->size() != extents.size()) {
    return Damaged(path, "it has no valid ", kDcpOffsetsKey, " for ", QuoteName(array.name));
  }
  if (pieces.sources.empty()) pieces.spec = array.spec;
  if (array.spec.dtype != pieces.spec.dtype || extents.size() != pieces.spec.shape.size()) {
    return Damaged(path, "its ", array.spec.ToString(), " cannot be a part of ",
                   QuoteName(array.name), ", given that in ", pieces.sources[0]->origin());
  }
  for (size_t axis = 0; axis < extents.size(); ++axis) {
    if ((*offset)[axis] > std::numeric_limits<int64_t>::max() - extents[axis]) {
      return Damaged(path, "the offset of ", QuoteName(array.name), " is too large");
    }
    pieces.spec.shape[axis] = std::max(pieces.spec.shape[axis], (*offset)[axis] + extents[axis]);
  }
  pieces.offsets.push_back(*offset);
  pieces.sources.push_back(source);
  return absl::OkStatus();
}

absl::Status AddPyTorch(const Parts& parts, Checkpoint& folder) {
  std::map<std::string, Pieces> tensors;
  for (const Checkpoint& part : parts) {
    const auto text = part.metadata.find(kDcpShardingKey);
    if (text == part.metadata.end()) {
      return Damaged(part.path, "unlike the folder's other files, it has no ", kDcpShardingKey);
    }
    SW_ASSIGN_OR_RETURN(const Value info, ParseJson(text->second, part.path));
    for (const NamedArray& array : part.arrays) {
      SW_RETURN_IF_ERROR(AddPiece(array, info, tensors[array.name]));
    }
  }
  const std::string gaps = DescribeRankGaps(folder.files);
  for (auto& [name, pieces] : tensors) {
    absl::StatusOr<SourcePtr> whole = JoinBoxes(name, pieces.spec, pieces.offsets, pieces.sources);
    if (!whole.ok()) {
      return Damaged(folder.path, "the shards of ", QuoteName(name), " do not make up ",
                     pieces.spec.ToString(), " (", whole.status().message(), "); ",
                     gaps.empty() ? "a file may be missing" : gaps);
    }
    folder.arrays.push_back(NamedArray::Of(name, *std::move(whole)));
  }
  if (!gaps.empty()) folder.warnings.push_back(absl::StrCat(folder.path, ": ", gaps));
  folder.warnings.push_back(absl::StrCat(
      folder.path, ": PyTorch stores no global shapes, so they were inferred from the shards that ",
      "are there; a missing last shard would go unnoticed"));
  folder.format = Format::kPyTorch;
  return absl::OkStatus();
}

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
  SW_ASSIGN_OR_RETURN(const std::vector<Layout> layouts,
                      rules.Apply(folder.arrays, folder.config_path(), folder.warnings));
  for (size_t i = 0; i < layouts.size(); ++i) {
    NamedArray& array = folder.arrays[i];
    std::vector<Shape> shapes(mesh.num_positions());
    for (int64_t at = 0; at < mesh.num_positions(); ++at) shapes[at] = array.shard(at)->shape();
    const absl::StatusOr<Shape> shape = rules.GlobalShape(layouts[i], shapes, folder.config_path());
    SW_RETURN_IF_ERROR(Annotate(shape.status(),
                                absl::StrCat(folder.path, ": the shards of ", QuoteName(array.name),
                                             " are not ", DescribeLayout(layouts[i]))));
    array.spec.shape = *shape;
    array.layout = layouts[i];
    array.trust_layout = false;
  }
  folder.warnings.push_back(absl::StrCat(
      folder.path, ": global shapes were inferred from the given layout, with the files as ranks ",
      "in this order: ", ListSome(folder.files)));
  folder.format = Format::kPerRank;
  return absl::OkStatus();
}

absl::Status ReadUnindexed(const OpenOptions& options, Checkpoint& folder) {
  if (Contains(folder.files, kModelName)) folder.files = {std::string(kModelName)};
  SW_ASSIGN_OR_RETURN(const Parts parts, ReadParts(folder, options));
  const auto any_has = [&](const char* key) {
    return std::any_of(parts.begin(), parts.end(),
                       [&](const Checkpoint& part) { return part.metadata.count(key) > 0; });
  };
  if (any_has(kPositionKey)) {
    return Missing(JoinPath(folder.path, kManifestName), "the shards beside it depend on it");
  }
  if (any_has(kDcpShardingKey)) return AddPyTorch(parts, folder);
  SW_RETURN_IF_ERROR(CheckSeries(folder));
  if (parts[0].format != Format::kSafetensors) folder.format = parts[0].format;
  return AddDistinct(parts, folder).status();
}

}  // namespace

bool IsIndexName(absl::string_view name) { return absl::EndsWith(name, ".safetensors.index.json"); }

absl::StatusOr<Checkpoint> ReadFolder(const std::string& path, const OpenOptions& options) {
  SW_ASSIGN_OR_RETURN(const Names names, ListFolder(path));
  if (Contains(names, kManifestName)) {
    if (!options.ranks) return ReadShardedFolder(path);
    return InvalidArgument(path, " has a manifest that gives its layout; leave out --from-mesh");
  }
  Checkpoint folder;
  folder.path = path;
  folder.format = Format::kHuggingFace;
  folder.is_folder = true;
  auto index = std::find(names.begin(), names.end(), kIndexName);
  if (index == names.end()) index = std::find_if(names.begin(), names.end(), IsIndexName);
  if (!options.ranks && index != names.end()) {
    SW_RETURN_IF_ERROR(ReadIndexed(*index, options, folder));
    return folder;
  }
  SW_ASSIGN_OR_RETURN(folder.files, TensorFiles(path, names));
  SW_RETURN_IF_ERROR(options.ranks ? ReadRanks(options, folder) : ReadUnindexed(options, folder));
  return folder;
}

}  // namespace shardwise
