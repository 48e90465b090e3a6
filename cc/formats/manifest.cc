#include "cc/formats/manifest.h"

#include <algorithm>
#include <map>
#include <utility>

#include "cc/base/status.h"
#include "cc/formats/json.h"
#include "cc/formats/limits.h"
#include "cc/fs/messages.h"
#include "cc/fs/path.h"
#include "cc/layout/text/notation.h"

namespace shardwise {
namespace {

constexpr char kFormatName[] = "shardwise";

// Of the compact text, so that reformatting a manifest does it no harm.
absl::StatusOr<std::string> ChecksumOfFields(const JsonTree& fields) {
  SW_ASSIGN_OR_RETURN(const std::string text, fields.Format());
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
  array.checksums.reserve(checksums.size());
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

absl::Status CheckVersion(const Value& root, absl::string_view path) {
  const std::string* format = AsText(FieldOf(root, "format"));
  const std::optional<int64_t> version = AsCount(FieldOf(root, "version"));
  if (format == nullptr || *format != kFormatName || !version || *version == 0) {
    return Damaged(path, "not a Shardwise manifest");
  }
  if (*version <= kManifestVersion) return absl::OkStatus();
  return Error(absl::StatusCode::kUnimplemented, path, ": version ", *version,
               " is newer than the ", kManifestVersion, " that this release reads; upgrade ",
               "Shardwise");
}

absl::Status CheckChecksum(const Value& stated, const absl::StatusOr<std::string>& found) {
  if (AsText(stated) == nullptr) return Invalid("checksum");
  SW_RETURN_IF_ERROR(found.status());
  if (stated.data() != *found) return InvalidArgument("it does not match its checksum");
  return absl::OkStatus();
}

absl::StatusOr<Manifest> ParseFields(const Value& root, JsonTree tensors) {
  Manifest manifest;
  SW_ASSIGN_OR_RETURN(manifest.block_bytes, CountField(root, "block_bytes"));
  if (manifest.block_bytes < kChecksumDigits) return Invalid("block_bytes");
  const absl::Span<const Value> files = FieldOf(root, "files").items();
  if (files.empty() || files.size() > size_t{kMaxShardFiles}) return Invalid("files");
  for (const Value& info : files) {
    SW_ASSIGN_OR_RETURN(Manifest::ShardFile file, ParseFile(info));
    manifest.files.push_back(std::move(file));
  }
  if (!tensors.is_object()) return Invalid("tensors");
  LayoutCache layouts;
  SW_RETURN_IF_ERROR(tensors.TakeEach([&](const std::string& name, const Value& info) {
    auto array = ParseArray(name, info, manifest, layouts);
    if (!array.ok()) return Annotate(array.status(), QuoteName(name));
    manifest.arrays.push_back(*std::move(array));
    return absl::OkStatus();
  }));
  return manifest;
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
  JsonTree tensors;
  for (const Manifest::Array& array : manifest.arrays) {
    std::vector<std::pair<std::string, Value>> fields = {
        {"dtype", Value::String(DTypeName(array.spec.dtype))},
        {"shape", CountsToValue(array.spec.shape)},
        {"checksums", TextsToValue(array.checksums)}};
    if (!array.layout.is_single_device()) {
      fields.emplace_back("mesh", Value::String(FormatMeshDims(array.layout.mesh().dims())));
      fields.emplace_back("layout", Value::String(FormatSpec(array.layout)));
    }
    tensors.Set(array.name, JsonTree(Value::Dict(std::move(fields))));
  }
  JsonTree root(Value::Dict({{"format", Value::String(kFormatName)},
                             {"version", Value::Int(kManifestVersion)},
                             {"block_bytes", Value::Int(manifest.block_bytes)},
                             {"files", Value::List(std::move(files))}}));
  root.Set("tensors", std::move(tensors));
  SW_ASSIGN_OR_RETURN(std::string checksum, ChecksumOfFields(root));
  root.Set("checksum", JsonTree(Value::String(std::move(checksum))));
  SW_ASSIGN_OR_RETURN(std::string text, root.Format(1));
  text += '\n';
  return text;
}

absl::StatusOr<Manifest> ParseManifest(absl::string_view text, absl::string_view path) {
  SW_ASSIGN_OR_RETURN(JsonTree tree, JsonTree::Parse(text, path));
  const Value stated = tree.Take("checksum").TakeAll();
  const absl::StatusOr<std::string> found = ChecksumOfFields(tree);
  JsonTree tensors = tree.Take("tensors");
  const Value root = tree.TakeAll();
  SW_RETURN_IF_ERROR(CheckVersion(root, path));
  const absl::Status intact = CheckChecksum(stated, found);
  absl::StatusOr<Manifest> manifest = intact.ok() ? ParseFields(root, std::move(tensors)) : intact;
  if (manifest.ok()) return manifest;
  return Damaged(path, "the manifest is damaged: ", manifest.status().message());
}

}  // namespace shardwise
