#include "cc/io/manifest.h"

#include <algorithm>
#include <map>
#include <utility>

#include "cc/base/status.h"
#include "cc/io/json.h"
#include "cc/io/limits.h"
#include "cc/io/path.h"
#include "cc/io/safetensors.h"
#include "cc/io/stored_array.h"
#include "cc/layout/notation.h"

namespace shardwise {
namespace {

constexpr char kFormatName[] = "shardwise";

// Of the compact text of all else, so that reformatting a manifest does it no harm.
absl::StatusOr<std::string> ChecksumOfFields(const Value& root) {
  std::vector<std::pair<std::string, Value>> fields;
  for (size_t i = 0; i < root.keys().size(); ++i) {
    if (root.keys()[i] != "checksum") fields.emplace_back(root.keys()[i], root.items()[i]);
  }
  SW_ASSIGN_OR_RETURN(const std::string text, FormatJson(Value::Dict(std::move(fields))));
  return Checksum(text);
}

absl::Status Invalid(absl::string_view field) { return InvalidArgument("no valid '", field, "'"); }

absl::StatusOr<std::string> TextField(const Value& dict, absl::string_view key) {
  const std::string* text = AsText(FieldOf(dict, key));
  if (text == nullptr) return Invalid(key);
  return *text;
}

absl::StatusOr<int64_t> CountField(const Value& dict, absl::string_view key) {
  const std::optional<int64_t> count = AsCount(FieldOf(dict, key));
  if (!count) return Invalid(key);
  return *count;
}

absl::StatusOr<Manifest::ShardFile> ParseFile(const Value& info) {
  Manifest::ShardFile file;
  SW_ASSIGN_OR_RETURN(file.name, TextField(info, "name"));
  SW_ASSIGN_OR_RETURN(file.size, CountField(info, "size"));
  SW_ASSIGN_OR_RETURN(file.header_checksum, TextField(info, "header_checksum"));
  if (IsSafeRelativePath(file.name)) return file;
  return InvalidArgument(QuoteName(file.name), " is not the name of a file inside the folder");
}

// By mesh and SPEC. Layouts are costly to make, and most arrays share theirs with others.
using LayoutCache = std::map<std::pair<std::string, std::string>, Layout>;

absl::StatusOr<Layout> ParseLayoutOf(const Value& info, LayoutCache& cache) {
  if (FieldOf(info, "mesh").is_none()) return Layout::Whole();
  SW_ASSIGN_OR_RETURN(const std::string mesh_text, TextField(info, "mesh"));
  SW_ASSIGN_OR_RETURN(const std::string spec, TextField(info, "layout"));
  if (const auto known = cache.find({mesh_text, spec}); known != cache.end()) return known->second;
  SW_ASSIGN_OR_RETURN(const Mesh mesh, ParseMesh(mesh_text));
  SW_ASSIGN_OR_RETURN(Layout layout, ParseLayout(spec, mesh));
  cache.emplace(std::pair(mesh_text, spec), layout);
  return layout;
}

absl::StatusOr<Manifest::Array> ParseArray(const std::string& name, const Value& info,
                                           const Manifest& manifest, LayoutCache& layouts) {
  SW_ASSIGN_OR_RETURN(const std::string dtype_name, TextField(info, "dtype"));
  SW_ASSIGN_OR_RETURN(const DType dtype, DTypeFromName(dtype_name));
  const std::optional<Shape> shape = AsCounts(FieldOf(info, "shape"));
  if (!shape) return Invalid("shape");
  SW_RETURN_IF_ERROR(CheckedByteSize(*shape, DTypeSize(dtype)).status());
  const absl::Span<const Value> checksums = FieldOf(info, "checksums").items();
  SW_ASSIGN_OR_RETURN(const Layout layout, ParseLayoutOf(info, layouts));
  if (layout.is_partial() || layout.is_placeholder()) return Invalid("layout");
  SW_RETURN_IF_ERROR(layout.CheckShape(*shape));
  if (static_cast<int64_t>(checksums.size()) != layout.num_positions() ||
      checksums.size() > manifest.files.size()) {
    return Invalid("checksums");
  }
  Manifest::Array array = {name, {dtype, *shape}, layout, {}};
  for (int64_t position = 0; position < layout.num_positions(); ++position) {
    SW_ASSIGN_OR_RETURN(const Shape local, layout.LocalShape(*shape, position));
    const int64_t size = NumElements(local) * DTypeSize(dtype);
    const std::string* digits = AsText(checksums[position]);
    if (digits == nullptr ||
        static_cast<int64_t>(digits->size()) != ChecksumLength(size, manifest.block_bytes)) {
      return Invalid("checksums");
    }
    array.checksums.push_back(*digits);
  }
  return array;
}

absl::StatusOr<Manifest> ParseFields(const Value& root) {
  SW_ASSIGN_OR_RETURN(const std::string checksum, TextField(root, "checksum"));
  SW_ASSIGN_OR_RETURN(const std::string expected, ChecksumOfFields(root));
  if (checksum != expected) return InvalidArgument("it does not match its checksum");
  Manifest manifest;
  SW_ASSIGN_OR_RETURN(manifest.block_bytes, CountField(root, "block_bytes"));
  if (manifest.block_bytes < kChecksumDigits) return Invalid("block_bytes");
  const absl::Span<const Value> files = FieldOf(root, "files").items();
  if (files.empty() || files.size() > size_t{kMaxShardFiles}) return Invalid("files");
  for (const Value& info : files) {
    SW_ASSIGN_OR_RETURN(Manifest::ShardFile file, ParseFile(info));
    manifest.files.push_back(std::move(file));
  }
  const Value& tensors = FieldOf(root, "tensors");
  if (tensors.kind() != Value::Kind::kDict) return Invalid("tensors");
  LayoutCache layouts;
  for (size_t i = 0; i < tensors.keys().size(); ++i) {
    const std::string& name = tensors.keys()[i];
    auto array = ParseArray(name, tensors.items()[i], manifest, layouts);
    SW_RETURN_IF_ERROR(Annotate(array.status(), QuoteName(name)));
    manifest.arrays.push_back(*std::move(array));
  }
  return manifest;
}

// Adds the shards that are in the file of `position`.
absl::Status ReadShardFile(const Manifest& manifest, int64_t position, Checkpoint& folder) {
  const Manifest::ShardFile& expected = manifest.files[position];
  const std::string path = JoinPath(folder.path, expected.name);
  SW_ASSIGN_OR_RETURN(
      const auto file,
      File::Open(path, File::HandleFor(static_cast<int64_t>(manifest.files.size()))));
  SW_ASSIGN_OR_RETURN(const SafetensorsHeader header, ReadSafetensorsHeader(*file));
  if (file->size() != expected.size || Checksum(header.bytes) != expected.header_checksum) {
    return Damaged(path, "its header does not match ", kManifestName,
                   ": the file was altered, or swapped with another");
  }
  if (position == 0) folder.metadata = header.metadata;
  auto entry = header.entries.begin();  // Both lists are in order of name.
  for (size_t i = 0; i < manifest.arrays.size(); ++i) {
    const Manifest::Array& array = manifest.arrays[i];
    if (position >= array.layout.num_positions()) continue;
    SW_ASSIGN_OR_RETURN(const Shape local, array.layout.LocalShape(array.spec.shape, position));
    const TensorSpec spec = {array.spec.dtype, local};
    if (entry == header.entries.end() || entry->name != array.name || entry->spec != spec) {
      return Damaged(path, "it lacks ", QuoteName(array.name), " as ", spec.ToString());
    }
    folder.arrays[i].shards.push_back(
        SourceOfBytes(spec, CheckedBytesInFile(file, entry->start, entry->size, array.name,
                                               array.checksums[position], manifest.block_bytes)));
    ++entry;
  }
  if (entry == header.entries.end()) return absl::OkStatus();
  return Damaged(path, kManifestName, " does not list its tensor ", QuoteName(entry->name));
}

}  // namespace

void DropShardMetadata(Metadata& metadata) {
  for (const char* key : {kPositionKey, kDcpVersionKey, kDcpShardingKey}) metadata.erase(key);
}

absl::StatusOr<std::string> FormatManifest(const Manifest& manifest) {
  std::vector<Value> files;
  for (const Manifest::ShardFile& file : manifest.files) {
    files.push_back(Value::Dict({{"name", Value::String(file.name)},
                                 {"size", Value::Int(file.size)},
                                 {"header_checksum", Value::String(file.header_checksum)}}));
  }
  std::vector<std::pair<std::string, Value>> tensors;
  for (const Manifest::Array& array : manifest.arrays) {
    std::vector<std::pair<std::string, Value>> fields = {
        {"dtype", Value::String(DTypeName(array.spec.dtype))},
        {"shape", CountsToValue(array.spec.shape)},
        {"checksums", TextsToValue(array.checksums)}};
    if (!array.layout.is_single_device()) {
      fields.emplace_back("mesh", Value::String(FormatMeshDims(array.layout.mesh().dims())));
      fields.emplace_back("layout", Value::String(FormatSpec(array.layout)));
    }
    tensors.emplace_back(array.name, Value::Dict(std::move(fields)));
  }
  std::vector<std::pair<std::string, Value>> root = {
      {"format", Value::String(kFormatName)},
      {"version", Value::Int(kManifestVersion)},
      {"block_bytes", Value::Int(manifest.block_bytes)},
      {"files", Value::List(std::move(files))},
      {"tensors", Value::Dict(std::move(tensors))}};
  SW_ASSIGN_OR_RETURN(std::string checksum, ChecksumOfFields(Value::Dict(root)));
  root.emplace_back("checksum", Value::String(std::move(checksum)));
  SW_ASSIGN_OR_RETURN(const std::string text, FormatJson(Value::Dict(std::move(root)), 1));
  return text + "\n";
}

absl::StatusOr<Manifest> ParseManifest(absl::string_view text, absl::string_view path) {
  SW_ASSIGN_OR_RETURN(const Value root, ParseJson(text, path));
  const std::string* format = AsText(FieldOf(root, "format"));
  const std::optional<int64_t> version = AsCount(FieldOf(root, "version"));
  if (format == nullptr || *format != kFormatName || !version || *version == 0) {
    return Damaged(path, "not a Shardwise manifest");
  }
  if (*version > kManifestVersion) {
    return Error(absl::StatusCode::kUnimplemented, path, ": version ", *version,
                 " is newer than the ", kManifestVersion, " that this release reads; upgrade ",
                 "Shardwise");
  }
  absl::StatusOr<Manifest> manifest = ParseFields(root);
  if (manifest.ok()) return manifest;
  return Damaged(path, "the manifest is damaged: ", manifest.status().message());
}

absl::StatusOr<Checkpoint> ReadShardedFolder(const std::string& path) {
  const std::string manifest_path = JoinPath(path, kManifestName);
  SW_ASSIGN_OR_RETURN(const std::string text, ReadWholeFile(manifest_path, kMaxJsonBytes));
  SW_ASSIGN_OR_RETURN(const Manifest manifest, ParseManifest(text, manifest_path));
  Checkpoint folder;
  folder.path = path;
  folder.identity = absl::StrCat("the checkpoint ", Checksum(text));
  folder.format = Format::kShardwise;
  folder.is_folder = folder.has_checksums = true;
  for (const Manifest::Array& array : manifest.arrays) {
    folder.arrays.push_back({array.name, array.spec, array.layout, {}});
  }
  for (int64_t position = 0; position < static_cast<int64_t>(manifest.files.size()); ++position) {
    SW_RETURN_IF_ERROR(ReadShardFile(manifest, position, folder));
    folder.files.push_back(manifest.files[position].name);
  }
  folder.files.emplace_back(kManifestName);
  DropShardMetadata(folder.metadata);
  return folder;
}

}  // namespace shardwise
