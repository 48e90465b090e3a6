#include "cc/reshard/readers/checkpoint.h"

#include <algorithm>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "cc/base/status.h"
#include "cc/formats/json.h"
#include "cc/formats/manifest.h"
#include "cc/formats/outline.h"
#include "cc/formats/safetensors.h"
#include "cc/fs/file.h"
#include "cc/fs/output.h"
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
    checkpoint.metadata.erase(kOutlineKey);
  }
  if (const std::optional<WeightsFile> known = ParseWeightsFile(BaseName(file->path()))) {
    checkpoint.weights_name = known->name;
  }
  return checkpoint;
}

absl::StatusOr<Checkpoint> OpenPath(const std::string& path, const OpenOptions& options) {
  SW_ASSIGN_OR_RETURN(const std::string resolved, ResolvePath(path));
  SW_ASSIGN_OR_RETURN(const PathKind kind, FindKind(path));
  if (kind == PathKind::kFolder) return ReadFolder(path, options);
  if (const auto displaced = IsUrl(path) ? std::nullopt : Staging::FindDisplaced(resolved)) {
    SW_ASSIGN_OR_RETURN(Checkpoint checkpoint, OpenPath(*displaced, options));
    checkpoint.warnings.push_back(
        absl::StrCat("the last write to ", path, " was interrupted; this is the one before it"));
    return checkpoint;
  }
  SW_ASSIGN_OR_RETURN(const auto file, File::Open(path));
  if (BaseName(path) == kManifestName) return ReadFolder(ParentOf(path), options);
  if (const auto named = ParseWeightsFile(BaseName(path)); named && named->is_index) {
    return ReadFolder(ParentOf(path), options, BaseName(path));
  }
  return OpenAlone(file, options);
}

// Leaves in the metadata only what the user put there.
absl::StatusOr<Checkpoint> TakeOwnMetadata(absl::StatusOr<Checkpoint> checkpoint) {
  if (!checkpoint.ok()) return checkpoint;
  DropShardMetadata(checkpoint->metadata);
  if (auto outline = checkpoint->metadata.extract(kOutlineKey))
    checkpoint->outline = std::move(outline.mapped());
  if (const auto name = checkpoint->metadata.extract(kWeightsNameKey)) {
    checkpoint->weights_name = ParseWeightsFile(name.mapped()).value_or(WeightsFile()).name;
  }
  return checkpoint;
}

// By name, whatever has the tensors of a saved table.
Value DescribeTables(const Checkpoint& checkpoint) {
  Fields tables;
  for (const NamedArray& keys : checkpoint.arrays) {
    absl::string_view name = keys.name;
    if (!absl::ConsumeSuffix(&name, ".keys")) continue;
    const std::string prefix = absl::StrCat(name, ".");
    const NamedArray* rows = checkpoint.Find(prefix + "rows");
    if (rows == nullptr || rows->spec.shape.size() != 2) continue;
    Fields fields;
    for (const char* tally : {"steps", "admissions", "evictions"}) {
      const NamedArray* array = checkpoint.Find(prefix + tally);
      if (array == nullptr || array->spec != TensorSpec{DType::kInt64, {}}) break;
      const absl::StatusOr<Tensor> count = checkpoint.Read(array->name);
      if (count.ok()) fields.emplace_back(tally, Value::Int(*count->as<int64_t>()));
    }
    if (fields.size() < 3) continue;
    int64_t bytes = 0;
    const absl::Span<const NamedArray> all = checkpoint.arrays;
    for (const NamedArray* part = FirstFrom(all, prefix);
         part != all.end() && absl::StartsWith(part->name, prefix); ++part) {
      bytes += part->num_bytes();
    }
    fields.emplace_back("rows", Value::Int(rows->spec.shape[0]));
    fields.emplace_back("dim", Value::Int(rows->spec.shape[1]));
    fields.emplace_back("bytes", Value::Int(bytes));
    tables.emplace_back(name, Value::Dict(std::move(fields)));
  }
  return Value::Dict(std::move(tables));
}

}  // namespace

const char* FormatName(Format format) {
  constexpr const char* kNames[] = {"npy",     "npz",      "safetensors", "huggingface",
                                    "pytorch", "per-rank", "shardwise",   "torch"};
  return kNames[static_cast<int>(format)];
}

const NamedArray* Checkpoint::Find(absl::string_view name) const {
  return FindByName(arrays, name);
}

absl::StatusOr<const NamedArray*> Checkpoint::Get(absl::string_view name) const {
  if (const NamedArray* array = Find(name)) return array;
  if (const auto why = skipped.find(std::string(name)); why != skipped.end()) return why->second;
  return Error(
      absl::StatusCode::kNotFound, path, " has no tensor ", QuoteName(name), "; it has ",
      ListSome(arrays.size(), [&](size_t index) { return QuoteName(arrays[index].name); }));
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
  const Value tensors = DescribeArrays(ArrayList::Of(arrays), [&](size_t index) -> Fields {
    const Layout& layout = arrays[index].layout;
    const bool whole = layout.is_single_device();
    Fields fields = {
        {"shards",
         Value::Int(whole ? arrays[index].shard(0)->num_parts() : layout.num_positions())},
        {"mesh", whole ? Value() : Value::String(FormatMeshDims(layout.mesh().dims()))},
        {"layout", whole ? Value() : Value::String(FormatSpec(layout))}};
    if (arrays[index].files)
      fields.emplace_back("files", CountsToValue(arrays[index].files->by_position()));
    return fields;
  });
  return Value::Dict({{"path", Value::String(path)},
                      {"format", Value::String(FormatName(format))},
                      {"bytes", Value::Int(num_bytes())},
                      {"untyped", Value::Bool(has_untyped)},
                      {"files", TextsToValue(files)},
                      {"metadata", MetadataToValue(metadata)},
                      {"warnings", TextsToValue(warnings)},
                      {"job", job},
                      {"tables", DescribeTables(*this)},
                      {"tensors", tensors}});
}

absl::StatusOr<Checkpoint> OpenCheckpoint(const std::string& path, const OpenOptions& options) {
  return TakeOwnMetadata(OpenPath(path, options));
}

absl::StatusOr<bool> CheckpointExists(const std::string& path) {
  SW_ASSIGN_OR_RETURN(const std::string resolved, ResolvePath(path));
  if (!IsUrl(path) && Staging::FindDisplaced(resolved)) return true;
  return IsOccupied(resolved);
}

absl::StatusOr<Checkpoint> OpenCheckpointInMemory(std::string name, std::string bytes,
                                                  const OpenOptions& options) {
  return TakeOwnMetadata(OpenAlone(File::FromMemory(std::move(name), std::move(bytes)), options));
}

Value DescribeArrays(const ArrayList& arrays, absl::FunctionRef<Fields(size_t index)> more) {
  std::map<std::string, Value> distinct;  // By JSON text.
  Fields tensors;
  tensors.reserve(arrays.size);
  for (size_t i = 0; i < arrays.size; ++i) {
    const NamedArray array = arrays.at(i);
    Fields fields = more(i);
    fields.emplace_back("dtype", Value::String(DTypeName(array.spec.dtype)));
    fields.emplace_back("shape", CountsToValue(array.spec.shape));
    fields.emplace_back("bytes", Value::Int(array.num_bytes()));
    Value entry = Value::Dict(std::move(fields));
    if (const absl::StatusOr<std::string> text = FormatJson(entry); text.ok()) {
      entry = distinct.try_emplace(*text, entry).first->second;
    }
    tensors.emplace_back(array.name, std::move(entry));
  }
  return Value::Dict(std::move(tensors));
}

std::string DescribeLayout(const Layout& layout) {
  if (layout.is_single_device()) return "whole";
  return absl::StrCat(layout.is_fully_replicated() ? "replicated" : FormatSpec(layout), " on ",
                      FormatMeshDims(layout.mesh().dims()));
}

}  // namespace shardwise
