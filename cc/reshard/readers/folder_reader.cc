// Tells what a folder is, in the order that docs/formats.md gives, and reads those of Hugging Face.

#include "cc/reshard/readers/folder_reader.h"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "cc/base/status.h"
#include "cc/formats/json.h"
#include "cc/formats/manifest.h"
#include "cc/formats/outline.h"
#include "cc/fs/bucket_output.h"
#include "cc/fs/path.h"
#include "cc/reshard/readers/dcp_reader.h"
#include "cc/reshard/readers/job_reader.h"
#include "cc/reshard/readers/parts.h"
#include "cc/reshard/readers/rank_reader.h"
#include "cc/reshard/readers/sharded_reader.h"
#include "cc/reshard/readers/single_file.h"

namespace shardwise {
namespace {

using Names = std::vector<std::string>;

bool Contains(const Names& names, absl::string_view name) {
  return std::find(names.begin(), names.end(), name) != names.end();
}

absl::Status Missing(absl::string_view path, absl::string_view reason) {
  return Error(absl::StatusCode::kNotFound, path, ": the file is missing, though ", reason);
}

// The safetensors files, or if there are none the NumPy files, or else PyTorch's.
Names TensorFiles(const Names& names) {
  Names safetensors;
  Names numpy;
  Names pytorch;
  for (const std::string& name : names) {
    if (absl::StartsWith(name, ".")) continue;
    if (const std::optional<Format> format = FormatOfName(name)) {
      (format == Format::kSafetensors ? safetensors : numpy).push_back(name);
    } else if (HasPyTorchEnding(name) && name != "training_args.bin") {
      pytorch.push_back(name);
    }
  }
  return !safetensors.empty() ? safetensors : !numpy.empty() ? numpy : pytorch;
}

// Visits each tensor's name, and the name of its file.
absl::Status ScanIndex(
    const std::string& path,
    absl::FunctionRef<absl::Status(const std::string&, const std::string&)> visit) {
  SW_ASSIGN_OR_RETURN(const auto file, OpenSmallFile(path, kMaxJsonBytes));
  const auto check = [&](const std::string& tensor, const Value& home) {
    const std::string* name = AsText(home);
    if (name != nullptr && IsSafeRelativePath(*name)) return visit(tensor, *name);
    return Damaged(path, name != nullptr ? QuoteName(*name) : KindName(home.kind()),
                   " is not the name of a file inside the folder");
  };
  SW_ASSIGN_OR_RETURN(const Value index, ScanJson(*file, 0, file->size(), "weight_map", check));
  if (FieldOf(index, "weight_map").kind() == Value::Kind::kDict) return absl::OkStatus();
  return Damaged(path, "it has no weight_map");
}

absl::StatusOr<Names> FilesOfIndex(const std::string& path) {
  std::set<std::string> files;
  SW_RETURN_IF_ERROR(ScanIndex(path, [&](const std::string& /*tensor*/, const std::string& file) {
    files.insert(file);
    return CheckFileCount(ParentOf(path), files.size());
  }));
  return Names(files.begin(), files.end());
}

absl::Status ReadIndexed(const std::string& index, const OpenOptions& options, Checkpoint& folder) {
  const std::string index_path = JoinPath(folder.path, index);
  SW_ASSIGN_OR_RETURN(folder.files, FilesOfIndex(index_path));
  SW_ASSIGN_OR_RETURN(Parts parts, ReadParts(folder, options));
  std::vector<std::vector<bool>> listed;  // By part and array.
  for (const Checkpoint& part : parts) listed.emplace_back(part.arrays.size());
  SW_RETURN_IF_ERROR(ScanIndex(index_path, [&](const std::string& tensor, const std::string& file) {
    const size_t part =
        std::lower_bound(folder.files.begin(), folder.files.end(), file) - folder.files.begin();
    const NamedArray* array = part < parts.size() ? parts[part].Find(tensor) : nullptr;
    if (array != nullptr) listed[part][array - parts[part].arrays.data()] = true;
    if (array != nullptr || folder.skipped.count(tensor) > 0) return absl::OkStatus();
    return Damaged(JoinPath(folder.path, file), "it lacks ", QuoteName(tensor), ", which ", index,
                   " says that it holds");
  }));
  for (size_t part = 0; part < parts.size(); ++part) {
    Names unlisted;
    for (size_t i = 0; i < listed[part].size(); ++i) {
      if (!listed[part][i]) unlisted.push_back(QuoteName(parts[part].arrays[i].name));
    }
    if (unlisted.empty()) continue;
    folder.warnings.push_back(
        absl::StrCat(parts[part].path, ": ", ListSome(unlisted), " is not listed in ", index));
    folder.metadata.erase(kOutlineKey);
  }
  folder.files.push_back(index);
  return AddDistinct(std::move(parts), folder);
}

// Without an index, only their names tell that "model-00002-of-00003.safetensors" is missing.
absl::Status CheckSeries(const Checkpoint& folder) {
  const std::set<std::string> present(folder.files.begin(), folder.files.end());
  std::set<std::pair<std::string, std::string>> series;  // What comes before and after the number.
  for (const std::string& name : folder.files) {
    const size_t of = name.rfind("-of-");
    if (of != std::string::npos && of >= 5) series.emplace(name.substr(0, of - 5), name.substr(of));
  }
  for (const auto& [before, after] : series) {
    int count = 0;
    if (after.find('.') != 9 || !absl::SimpleAtoi(after.substr(4, 5), &count)) continue;
    const auto name = [&, &before = before, &after = after](int number) {
      return absl::StrCat(before, absl::Dec(number, absl::kZeroPad5), after);
    };
    const int first = present.count(name(0)) > 0 ? 0 : 1;
    for (int number = first; number < first + count; ++number) {
      if (present.count(name(number)) > 0) continue;
      return Missing(JoinPath(folder.path, name(number)), "the others of its series are there");
    }
  }
  return absl::OkStatus();
}

absl::Status ReadUnindexed(const OpenOptions& options, Checkpoint& folder) {
  SW_ASSIGN_OR_RETURN(Parts parts, ReadParts(folder, options));
  if (folder.metadata.count(kPositionKey) > 0) {
    return Missing(JoinPath(folder.path, kManifestName), "the shards beside it depend on it");
  }
  if (parts.size() > 1) folder.metadata.erase(kOutlineKey);  // That of one file, and not of all.
  if (folder.metadata.count(kDcpShardingKey) > 0) return JoinDcpSafetensors(parts, folder);
  SW_RETURN_IF_ERROR(CheckSeries(folder));
  if (parts[0].format == Format::kNpy || parts[0].format == Format::kNpz)
    folder.format = parts[0].format;
  return AddDistinct(std::move(parts), folder);
}

// The file or the index that a library would load from among `names`, or else an empty name.
absl::StatusOr<std::string> ChooseWeights(const Names& names, const Names& tensor_files,
                                          const std::string& path) {
  const bool is_pytorch = tensor_files.empty() || HasPyTorchEnding(tensor_files[0]);
  std::multimap<std::tuple<bool, bool, int, bool>, std::string> found;
  for (const std::string& name : names) {
    const std::optional<WeightsFile> file = ParseWeightsFile(name);
    if (!file || absl::StartsWith(name, ".") || (file->is_pytorch && !is_pytorch)) continue;
    const int stem = !file->is_known ? 1 : file->name.stem == "model" ? 0 : 2;
    found.emplace(std::tuple(file->is_pytorch, !file->name.variant.empty(), stem, file->is_index),
                  name);
  }
  if (found.empty()) return "";
  const auto& [rank, best] = *found.begin();
  if (!std::get<1>(rank) || found.count(rank) == 1) return best;
  return InvalidArgument(path, " has several variants of its weights, such as ", best, " and ",
                         std::next(found.begin())->second, "; give the path of one");
}

// transformers loads the single file, and saving one does not remove an older index.
absl::StatusOr<std::string> ChooseBesideIndex(const std::string& file, const Names& names,
                                              Checkpoint& folder) {
  const WeightsFile single = ParseWeightsFile(file).value_or(WeightsFile());
  for (const std::string& name : names) {
    const std::optional<WeightsFile> index = ParseWeightsFile(name);
    if (!index || !index->is_index || !index->is_known || index->is_pytorch != single.is_pytorch ||
        index->name.File() != single.name.File()) {
      continue;
    }
    const absl::StatusOr<Names> files = FilesOfIndex(JoinPath(folder.path, name));
    if (files.ok() && Contains(*files, file)) return name;
    folder.warnings.push_back(absl::StrCat(folder.path, ": it has both ", file, " and ", name,
                                           ". As transformers does, this reads the first; give ",
                                           "the path of the index to read its files"));
  }
  return file;
}

absl::Status ReadWeights(const Names& names, std::string chosen, const OpenOptions& options,
                         Checkpoint& folder) {
  if (chosen.empty() && !options.ranks) {
    SW_ASSIGN_OR_RETURN(chosen, ChooseWeights(names, folder.files, folder.path));
  }
  std::optional<WeightsFile> file = options.ranks ? std::nullopt : ParseWeightsFile(chosen);
  if (file && !file->is_index) {
    SW_ASSIGN_OR_RETURN(chosen, ChooseBesideIndex(chosen, names, folder));
    file = ParseWeightsFile(chosen);
  }
  if (file) {
    folder.weights_name = file->name;
    if (file->is_index) return ReadIndexed(chosen, options, folder);
    folder.files = {chosen};
    return ReadUnindexed(options, folder);
  }
  if (folder.files.empty()) {
    return Error(absl::StatusCode::kNotFound, folder.path,
                 ": the folder has no .safetensors, .npy, .npz, .pt, .pth, .bin or .distcp file");
  }
  if (options.ranks) return ReadRanks(options, folder);
  if (folder.files.size() > 1 && HasPyTorchEnding(folder.files[0]) &&
      !absl::StrContains(folder.files[0], "-of-")) {
    return InvalidArgument(folder.path, " has several of PyTorch's files: ", ListSome(folder.files),
                           "; give the path of one, or --from-mesh if they are per-rank files");
  }
  return ReadUnindexed(options, folder);
}

}  // namespace

absl::StatusOr<Checkpoint> ReadFolder(const std::string& path, const OpenOptions& options,
                                      const std::string& index) {
  SW_ASSIGN_OR_RETURN(const Names names, ListFolder(path));
  if (Contains(names, kManifestName)) {
    if (!options.ranks && Contains(names, kJobCheckpointName)) return ReadCheckpointOfJob(path);
    if (!options.ranks) return ReadShardedFolder(path);
    return InvalidArgument(path, " has a manifest that gives its layout; leave out --from-mesh");
  }
  if (Contains(names, kRecordsFolder) && !options.ranks && index.empty()) {
    const absl::StatusOr<std::vector<uint64_t>> records = ListRecords(path);
    if (records.ok() && !records->empty()) return ReadJobFolder(path);
  }
  SW_ASSIGN_OR_RETURN(const bool unfinished, IsUnfinished(path, names));
  if (unfinished) {
    return Error(absl::StatusCode::kNotFound, path,
                 ": no checkpoint is there yet: the first is being written, or its writer has "
                 "failed or was killed; if neither, delete .shardwise-partial-* there");
  }
  Checkpoint folder;
  folder.path = path;
  folder.format = Format::kHuggingFace;
  folder.is_folder = true;
  folder.files = TensorFiles(names);
  const auto is_dcp = [](const std::string& name) { return absl::EndsWith(name, ".distcp"); };
  if (index.empty() && (folder.files.empty() || HasPyTorchEnding(folder.files[0])) &&
      (Contains(names, kDcpMetadataName) || std::any_of(names.begin(), names.end(), is_dcp))) {
    SW_RETURN_IF_ERROR(ReadDcpFolder(options, folder));
  } else {
    SW_RETURN_IF_ERROR(ReadWeights(names, index, options, folder));
  }
  return folder;
}

}  // namespace shardwise
