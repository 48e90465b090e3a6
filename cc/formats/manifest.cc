#include "cc/formats/manifest.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "cc/base/status.h"
#include "cc/formats/json.h"
#include "cc/formats/limits.h"
#include "cc/fs/messages.h"
#include "cc/fs/path.h"
#include "cc/fs/spill_buffer.h"
#include "cc/layout/text/notation.h"

namespace shardwise {
namespace {

constexpr char kFormatName[] = "shardwise";

constexpr char kTensorsKey[] = "tensors";
constexpr char kChecksumKey[] = "checksum";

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

// Parses the entries of "tensors". Most share their layout and files with others.
class ArrayParser {
 public:
  explicit ArrayParser(const Manifest& manifest) : manifest_(manifest) {}

  absl::StatusOr<Manifest::Array> Parse(std::string name, const Value& info) {
    SW_ASSIGN_OR_RETURN(const std::string dtype_name, TextField(info, "dtype"));
    SW_ASSIGN_OR_RETURN(const DType dtype, DTypeFromName(dtype_name));
    const std::optional<Shape> shape = AsCounts(FieldOf(info, "shape"));
    if (!shape) return Invalid("shape");
    SW_RETURN_IF_ERROR(CheckedByteSize(*shape, DTypeSize(dtype)).status());
    const absl::Span<const Value> checksums = FieldOf(info, "checksums").items();
    SW_ASSIGN_OR_RETURN(const Layout layout, LayoutOf(info));
    if (layout.is_partial() || layout.is_placeholder()) return Invalid("layout");
    SW_RETURN_IF_ERROR(layout.CheckShape(*shape));
    if (static_cast<int64_t>(checksums.size()) != layout.num_positions() ||
        checksums.size() > manifest_.files.size()) {
      return Invalid("checksums");
    }
    SW_ASSIGN_OR_RETURN(FileList files, FilesOf(info, checksums.size()));
    Manifest::Array array = {std::move(name), {dtype, *shape}, {layout, std::move(files)}, {}};
    for (int64_t position = 0; position < layout.num_positions(); ++position) {
      const int64_t size = NumElements(layout.ShapeAt(*shape, position)) * DTypeSize(dtype);
      const std::string* digits = AsText(checksums[position]);
      if (digits == nullptr ||
          static_cast<int64_t>(digits->size()) != ChecksumLength(size, manifest_.block_bytes)) {
        return Invalid("checksums");
      }
      array.checksums.push_back(*digits);
    }
    return array;
  }

 private:
  absl::StatusOr<Layout> LayoutOf(const Value& info) {
    if (FieldOf(info, "mesh").is_none()) return Layout::Whole();
    SW_ASSIGN_OR_RETURN(const std::string mesh_text, TextField(info, "mesh"));
    SW_ASSIGN_OR_RETURN(const std::string spec, TextField(info, "layout"));
    const auto known = layouts_.find({mesh_text, spec});
    if (known != layouts_.end()) return known->second;
    SW_ASSIGN_OR_RETURN(const Mesh mesh, ParseMesh(mesh_text));
    SW_ASSIGN_OR_RETURN(Layout layout, ParseLayout(spec, mesh));
    layouts_.emplace(std::pair(mesh_text, spec), layout);
    return layout;
  }

  absl::StatusOr<FileList> FilesOf(const Value& info, size_t count) {
    if (FieldOf(info, "files").is_none()) return FileList();
    const std::optional<Shape> files = AsCounts(FieldOf(info, "files"));
    if (!files || files->size() != count) return Invalid("files");
    FileList& list = file_lists_[*files];
    if (list) return list;
    const std::set<int64_t> distinct(files->begin(), files->end());
    if (distinct.size() != count ||
        *distinct.rbegin() >= static_cast<int64_t>(manifest_.files.size())) {
      return Invalid("files");
    }
    list = std::make_shared<FileNumbers>(std::vector<int64_t>(files->begin(), files->end()));
    return list;
  }

  const Manifest& manifest_;
  std::map<std::pair<std::string, std::string>, Layout> layouts_;  // By mesh and SPEC.
  std::map<Shape, FileList> file_lists_;
};

// The entries of "tensors", kept as compact text until all of the manifest has been read.
class TensorTexts {
 public:
  struct Entry {
    std::string name;
    int64_t start;
    int64_t size;
  };

  absl::Status Add(const std::string& name, const Value& info) {
    SW_ASSIGN_OR_RETURN(const std::string text, FormatJson(info));
    SW_ASSIGN_OR_RETURN(const int64_t start, texts_.Append(text));
    entries_.push_back({name, start, static_cast<int64_t>(text.size())});
    return absl::OkStatus();
  }

  std::vector<Entry>& entries() { return entries_; }
  absl::StatusOr<std::string> TextOf(const Entry& entry) const {
    return texts_.Read(entry.start, entry.size);
  }

 private:
  std::vector<Entry> entries_;
  SpillBuffer texts_;
};

// Of the compact text, so that reformatting a manifest does it no harm.
absl::StatusOr<std::string> ChecksumOfFields(const Value& root, TensorTexts& tensors) {
  StreamHasher hasher;
  JsonWriter json([&](absl::string_view text) {
    hasher.Update(text);
    return absl::OkStatus();
  });
  for (size_t i = 0; i < root.keys().size(); ++i) {
    const std::string& key = root.keys()[i];
    if (key == kTensorsKey) {
      json.Open(key);
      for (const TensorTexts::Entry& entry : tensors.entries()) {
        SW_ASSIGN_OR_RETURN(const std::string text, tensors.TextOf(entry));
        json.AddFormatted(entry.name, text);
      }
      json.Close();
    } else if (key != kChecksumKey) {
      json.Add(key, root.items()[i]);
    }
  }
  SW_RETURN_IF_ERROR(json.Finish());
  return hasher.Finish();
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

absl::StatusOr<Manifest> ParseFields(const Value& root, const std::string& checksum) {
  Manifest manifest;
  SW_ASSIGN_OR_RETURN(manifest.checksum, TextField(root, kChecksumKey));
  if (manifest.checksum != checksum) return InvalidArgument("it does not match its checksum");
  SW_ASSIGN_OR_RETURN(manifest.block_bytes, CountField(root, "block_bytes"));
  if (manifest.block_bytes < kChecksumDigits) return Invalid("block_bytes");
  const absl::Span<const Value> files = FieldOf(root, "files").items();
  if (files.empty() || files.size() > size_t{kMaxShardFiles}) return Invalid("files");
  for (const Value& info : files) {
    SW_ASSIGN_OR_RETURN(Manifest::ShardFile file, ParseFile(info));
    manifest.files.push_back(std::move(file));
  }
  if (FieldOf(root, kTensorsKey).kind() != Value::Kind::kDict) return Invalid(kTensorsKey);
  return manifest;
}

Value FieldsOf(const Manifest::Array& array) {
  const auto& [layout, files] = array.placement;
  std::vector<std::pair<std::string, Value>> fields = {
      {"checksums", TextsToValue(array.checksums)},
      {"dtype", Value::String(DTypeName(array.spec.dtype))}};
  if (files) fields.emplace_back("files", CountsToValue(files->by_position()));
  if (!layout.is_single_device()) {
    fields.emplace_back("layout", Value::String(FormatSpec(layout)));
    fields.emplace_back("mesh", Value::String(FormatMeshDims(layout.mesh().dims())));
  }
  fields.emplace_back("shape", CountsToValue(array.spec.shape));
  return Value::Dict(std::move(fields));
}

}  // namespace

int64_t BlockBytesFor(double total_bytes) {
  constexpr double kMostBlocks = 1 << 20;  // Their checksums take 16 MiB.
  constexpr int64_t kLargestBlock = int64_t{1} << 50;
  int64_t block_bytes = kChecksumBlockBytes;
  while (total_bytes > kMostBlocks * static_cast<double>(block_bytes) &&
         block_bytes < kLargestBlock) {
    block_bytes *= 2;
  }
  return block_bytes;
}

void DropShardMetadata(Metadata& metadata) {
  for (const char* key : {kPositionKey, kDcpVersionKey, kDcpShardingKey}) metadata.erase(key);
}

absl::Status WriteManifest(const Manifest& manifest,
                           absl::FunctionRef<absl::StatusOr<Manifest::Array>(size_t)> array,
                           const TextSink& sink) {
  // The fields come in order of key, so without its line breaks this is the compact text.
  StreamHasher hasher;
  JsonWriter json(
      [&](absl::string_view text) {
        if (text != JsonWriter::kLineBreak) hasher.Update(text);
        return sink(text);
      },
      JsonWriter::Lines::kOnePerEntry);
  std::vector<Value> files;
  for (const Manifest::ShardFile& file : manifest.files) {
    files.push_back(Value::Dict({{"name", Value::String(file.name)},
                                 {"size", Value::Int(file.size)},
                                 {"header_checksum", Value::String(file.header_checksum)}}));
  }
  json.Add("block_bytes", Value::Int(manifest.block_bytes));
  json.Add("files", Value::List(std::move(files)));
  json.Add("format", Value::String(kFormatName));
  json.Open(kTensorsKey);
  int version = 1;
  for (size_t i = 0; i < manifest.num_arrays; ++i) {
    SW_ASSIGN_OR_RETURN(const Manifest::Array one, array(i));
    if (one.placement.files || one.placement.layout.extended_version() > 1) version = 2;
    json.Add(one.name, FieldsOf(one));
  }
  json.Close();
  json.Add("version", Value::Int(version));
  hasher.Update("}");
  json.Add(kChecksumKey, Value::String(hasher.Finish()));
  return json.Finish();
}

absl::StatusOr<Manifest> ReadManifest(
    const File& file, absl::FunctionRef<absl::Status(const Manifest&, Manifest::Array)> visit) {
  const std::string& path = file.path();
  const auto damaged = [&](const absl::Status& status) {
    return Damaged(path, "the manifest is damaged: ", status.message());
  };
  TensorTexts tensors;
  const auto keep = [&](const auto& name, const Value& info) { return tensors.Add(name, info); };
  SW_ASSIGN_OR_RETURN(const Value root, ScanJson(file, 0, file.size(), kTensorsKey, keep));
  SW_RETURN_IF_ERROR(CheckVersion(root, path));
  if (const std::string* twice = SortByName(tensors.entries())) return RepeatedKey(path, *twice);
  SW_ASSIGN_OR_RETURN(const std::string checksum, ChecksumOfFields(root, tensors));
  absl::StatusOr<Manifest> manifest = ParseFields(root, checksum);
  if (!manifest.ok()) return damaged(manifest.status());
  manifest->num_arrays = tensors.entries().size();
  ArrayParser parser(*manifest);
  for (TensorTexts::Entry& entry : tensors.entries()) {
    SW_ASSIGN_OR_RETURN(const std::string text, tensors.TextOf(entry));
    SW_ASSIGN_OR_RETURN(const Value info, ParseJson(text, path));
    const std::string quoted = QuoteName(entry.name);
    absl::StatusOr<Manifest::Array> array = parser.Parse(std::move(entry.name), info);
    if (!array.ok()) return damaged(Annotate(array.status(), quoted));
    SW_RETURN_IF_ERROR(visit(*manifest, *std::move(array)));
  }
  return manifest;
}

}  // namespace shardwise
