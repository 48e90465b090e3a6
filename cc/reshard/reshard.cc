#include "cc/reshard/reshard.h"

#include <algorithm>
#include <utility>

#include "cc/base/status.h"
#include "cc/formats/json.h"
#include "cc/formats/npy.h"
#include "cc/fs/path.h"
#include "cc/layout/plan/plan.h"
#include "cc/reshard/readers/single_file.h"
#include "cc/reshard/writers/companions.h"

namespace shardwise {
namespace {

absl::StatusOr<Format> ChooseFormat(const std::string& path, bool sharded) {
  const std::optional<Format> named = FormatOfName(path);
  if (!sharded) return named.value_or(Format::kHuggingFace);
  if (!named) return Format::kShardwise;
  return InvalidArgument(path, " names a file, but with a mesh the output is a folder");
}

// Refuses an output that would replace any of the input, or change what its folder holds.
absl::Status CheckOutput(const Checkpoint& input, const std::string& path, bool replace) {
  SW_ASSIGN_OR_RETURN(const std::string target, ResolveOutput(path));
  const std::string folder = input.is_folder ? input.path : ParentOf(input.path);
  SW_ASSIGN_OR_RETURN(const std::string real_folder, ResolvePath(folder));
  bool harms = input.is_folder && IsWithin(target, real_folder) &&
               (FormatOfName(target).has_value() || KindOfPath(target) == PathKind::kFile);
  for (const std::string& name : input.files) {
    const std::string file = JoinPath(real_folder, name);  // Perhaps a link, to `contents`.
    SW_ASSIGN_OR_RETURN(const std::string contents, ResolvePath(file));
    harms = harms || IsWithin(file, target) || IsWithin(contents, target);
  }
  if (harms) {
    return InvalidArgument("writing ", path, " would change the input ", input.path,
                           "; choose a path outside it");
  }
  if (!IsOccupied(target)) return absl::OkStatus();
  if (!replace) {
    return Error(absl::StatusCode::kAlreadyExists, path, " exists; replace it with --force");
  }
  const absl::StatusOr<std::string> here = ResolvePath(".");
  if (here.ok() && IsWithin(*here, target)) {
    return InvalidArgument(path, " holds the current folder, so it is not replaced");
  }
  return absl::OkStatus();
}

void WarnOfLosses(const Checkpoint& input, Format format, Warnings& warnings) {
  if (format != Format::kNpy && format != Format::kNpz) return;
  if (input.metadata.size() > input.metadata.count("format")) {
    warnings.emplace_back("NumPy files have no place for the input's metadata");
  }
  const auto untyped = std::find_if(input.arrays.begin(), input.arrays.end(),
                                    [](const auto& a) { return IsUntypedInNpy(a.spec.dtype); });
  if (untyped == input.arrays.end()) return;
  warnings.push_back(absl::StrCat("NumPy stores ", DTypeName(untyped->spec.dtype),
                                  " as untyped bytes; state it with --dtype when reading them"));
}

absl::StatusOr<std::vector<std::string>> FindCompanions(const Checkpoint& input,
                                                        const std::string& path,
                                                        const ReshardOptions& options,
                                                        Warnings& warnings) {
  if (!input.is_folder) {
    // The next reshard will need it too.
    const bool used_config = options.rules && options.rules->needs_config();
    return std::vector<std::string>(used_config ? 1 : 0, kConfigName);
  }
  SW_ASSIGN_OR_RETURN(auto names, ListCompanions(input.path, input.files, warnings));
  // An earlier output, within the input's folder, is not a part of the model.
  SW_ASSIGN_OR_RETURN(const std::string folder, ResolvePath(input.path));
  SW_ASSIGN_OR_RETURN(const std::string target, ResolveOutput(path));
  const auto is_output = [&](const auto& name) { return IsWithin(JoinPath(folder, name), target); };
  names.erase(std::remove_if(names.begin(), names.end(), is_output), names.end());
  return names;
}

absl::StatusOr<Value> DescribeMoves(const Checkpoint& input, const std::vector<Layout>& layouts) {
  std::vector<int64_t> transfers(layouts.size());
  for (size_t i = 0; i < layouts.size(); ++i) {
    const NamedArray& array = input.arrays[i];
    SW_ASSIGN_OR_RETURN(const ReshardPlan plan,
                        ReshardPlan::Create(array.spec.shape, array.layout, layouts[i]));
    transfers[i] = plan.num_transfers();
  }
  return DescribeArrays(input.arrays, [&](size_t i) -> Fields {
    const NamedArray& array = input.arrays[i];
    const int64_t parts = array.shard(0)->num_parts();
    return {{"from", Value::String(parts > 1 ? absl::StrCat(parts, " boxes")
                                             : DescribeLayout(array.layout))},
            {"to", Value::String(DescribeLayout(layouts[i]))},
            {"transfers", Value::Int(transfers[i])}};
  });
}

}  // namespace

absl::StatusOr<Value> ReshardCheckpoint(const Checkpoint& input, const std::string& path,
                                        const ReshardOptions& options) {
  SW_ASSIGN_OR_RETURN(const Format format, ChooseFormat(path, options.rules.has_value()));
  SW_RETURN_IF_ERROR(CheckOutput(input, path, options.write.replace));
  Warnings warnings = input.warnings;
  WarnOfLosses(input, format, warnings);
  std::vector<Layout> layouts(input.arrays.size(), Layout::Whole());
  if (options.rules) {
    SW_ASSIGN_OR_RETURN(layouts, options.rules->Apply(input.arrays, input.config_path(), warnings));
  }
  WriteOptions write = options.write;
  write.metadata = input.metadata;
  SW_ASSIGN_OR_RETURN(const auto writer, MakeWriter(format, input.arrays, layouts, write));
  std::vector<std::string> files = writer->files();
  std::vector<std::string> companions;
  if (files.empty()) {
    files = {BaseName(path)};
  } else {
    SW_ASSIGN_OR_RETURN(companions, FindCompanions(input, path, options, warnings));
  }
  SW_ASSIGN_OR_RETURN(const Value tensors, DescribeMoves(input, layouts));

  if (!options.dry_run) {
    SW_RETURN_IF_ERROR(WriteAtomically(path, *writer, write, [&](const std::string& staged) {
      Progress progress(write.progress, input.num_bytes());
      SW_RETURN_IF_ERROR(progress.Advance(input.num_bytes()));
      return CopyCompanions(companions, ParentOf(input.config_path()), staged, progress);
    }));
  }
  return Value::Dict({{"format", Value::String(FormatName(format))},
                      {"bytes", Value::Int(input.num_bytes())},
                      {"files", TextsToValue(files)},
                      {"copied", TextsToValue(companions)},
                      {"warnings", TextsToValue(warnings)},
                      {"tensors", tensors}});
}

}  // namespace shardwise
