#include "cc/reshard/readers/checkpoint.h"

#include <algorithm>
#include <utility>

#include "cc/base/status.h"
#include "cc/formats/json.h"
#include "cc/formats/manifest.h"
#include "cc/formats/safetensors.h"
#include "cc/fs/file.h"
#include "cc/fs/path.h"
#include "cc/fs/staging.h"
#include "cc/layout/text/notation.h"
#include "cc/reshard/readers/folder_reader.h"
#include "cc/reshard/readers/single_file.h"

namespace shardwise {
namespace {

absl::StatusOr<Checkpoint> OpenAlone(const std::shared_ptr<File>& file,
                                     const OpenOptions& options) {
  if (options.ranks) {
    return InvalidArgument(file->path(), " is one file; per-rank files are given as their folder");
  }
  SW_ASSIGN_OR_RETURN(Checkpoint checkpoint, ReadSingleFile(file, options));
  if (checkpoint.metadata.count(kPositionKey) + checkpoint.metadata.count(kDcpShardingKey) > 0) {
    checkpoint.warnings.push_back(absl::StrCat(
        file->path(), " is one file of a sharded folder, so its tensors may be parts"));
  }
  DropShardMetadata(checkpoint.metadata);
  return checkpoint;
}

absl::StatusOr<Checkpoint> OpenPath(const std::string& path, const OpenOptions& options) {
  SW_ASSIGN_OR_RETURN(const std::string resolved, ResolvePath(path));
  if (KindOfPath(path) == PathKind::kFolder) return ReadFolder(path, options);
  if (const std::optional<std::string> displaced = Staging::FindDisplaced(resolved)) {
    SW_ASSIGN_OR_RETURN(Checkpoint checkpoint, OpenPath(*displaced, options));
    checkpoint.warnings.push_back(
        absl::StrCat("the last write to ", path, " was interrupted; this is the one before it"));
    return checkpoint;
  }
  SW_ASSIGN_OR_RETURN(const auto file, File::Open(path));
  if (BaseName(path) == kManifestName || IsIndexName(BaseName(path))) {
    return ReadFolder(ParentOf(path), options);
  }
  return OpenAlone(file, options);
}

absl::StatusOr<Checkpoint> InOrderOfName(absl::StatusOr<Checkpoint> checkpoint) {
  if (!checkpoint.ok()) return checkpoint;
  std::sort(checkpoint->arrays.begin(), checkpoint->arrays.end(),
            [](const NamedArray& a, const NamedArray& b) { return a.name < b.name; });
  return checkpoint;
}

}  // namespace

const char* FormatName(Format format) {
  constexpr const char* kNames[] = {"npy",     "npz",      "safetensors", "huggingface",
                                    "pytorch", "per-rank", "shardwise"};
  return kNames[static_cast<int>(format)];
}

const NamedArray* Checkpoint::Find(absl::string_view name) const {
  const auto found = std::partition_point(arrays.begin(), arrays.end(),
                                          [&](const NamedArray& a) { return a.name < name; });
  return found != arrays.end() && found->name == name ? &*found : nullptr;
}

absl::StatusOr<const NamedArray*> Checkpoint::Get(absl::string_view name) const {
  if (const NamedArray* array = Find(name)) return array;
  if (const auto why = skipped.find(std::string(name)); why != skipped.end()) return why->second;
  std::vector<std::string> names;
  for (const NamedArray& array : arrays) names.push_back(QuoteName(array.name));
  return Error(absl::StatusCode::kNotFound, path, " has no tensor ", QuoteName(name), "; it has ",
               ListSome(names));
}

absl::StatusOr<Tensor> Checkpoint::Read(absl::string_view name,
                                        const ProgressCallback& progress) const {
  SW_ASSIGN_OR_RETURN(const NamedArray* array, Get(name));
  SW_ASSIGN_OR_RETURN(const SourcePtr source, array->Join());
  Progress meter(progress, array->num_bytes());
  return ReadTensor(*source, meter);
}

std::string Checkpoint::config_path() const {
  return JoinPath(is_folder ? path : ParentOf(path), kConfigName);
}

Value Checkpoint::Describe() const {
  const Value tensors = DescribeArrays(arrays, [&](size_t index) -> Fields {
    const Layout& layout = arrays[index].layout;
    const bool whole = layout.is_single_device();
    return {{"shards",
             Value::Int(whole ? arrays[index].shard(0)->num_parts() : layout.num_positions())},
            {"mesh", whole ? Value() : Value::String(FormatMeshDims(layout.mesh().dims()))},
            {"layout", whole ? Value() : Value::String(FormatSpec(layout))}};
  });
  return Value::Dict({{"path", Value::String(path)},
                      {"format", Value::String(FormatName(format))},
                      {"bytes", Value::Int(num_bytes())},
                      {"untyped", Value::Bool(has_untyped)},
                      {"files", TextsToValue(files)},
                      {"metadata", MetadataToValue(metadata)},
                      {"warnings", TextsToValue(warnings)},
                      {"tensors", tensors}});
}

absl::StatusOr<Checkpoint> OpenCheckpoint(const std::string& path, const OpenOptions& options) {
  return InOrderOfName(OpenPath(path, options));
}

absl::StatusOr<Checkpoint> OpenCheckpointInMemory(std::string name, std::string bytes,
                                                  const OpenOptions& options) {
  return InOrderOfName(OpenAlone(File::FromMemory(std::move(name), std::move(bytes)), options));
}

Value DescribeArrays(absl::Span<const NamedArray> arrays,
                     absl::FunctionRef<Fields(size_t index)> more) {
  std::map<std::string, Value> distinct;  // By JSON text.
  Fields tensors;
  tensors.reserve(arrays.size());
  for (size_t i = 0; i < arrays.size(); ++i) {
    Fields fields = more(i);
    fields.emplace_back("dtype", Value::String(DTypeName(arrays[i].spec.dtype)));
    fields.emplace_back("shape", CountsToValue(arrays[i].spec.shape));
    fields.emplace_back("bytes", Value::Int(arrays[i].num_bytes()));
    Value entry = Value::Dict(std::move(fields));
    if (const absl::StatusOr<std::string> text = FormatJson(entry); text.ok()) {
      entry = distinct.try_emplace(*text, entry).first->second;
    }
    tensors.emplace_back(arrays[i].name, std::move(entry));
  }
  return Value::Dict(std::move(tensors));
}

std::string DescribeLayout(const Layout& layout) {
  if (layout.is_single_device()) return "whole";
  return absl::StrCat(layout.is_fully_replicated() ? "replicated" : FormatSpec(layout), " on ",
                      FormatMeshDims(layout.mesh().dims()));
}

}  // namespace shardwise
