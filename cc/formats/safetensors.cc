#include "cc/formats/safetensors.h"

#include <algorithm>
#include <utility>

#include "cc/base/status.h"
#include "cc/formats/checksum.h"
#include "cc/formats/endian.h"
#include "cc/formats/json.h"
#include "cc/formats/limits.h"
#include "cc/fs/messages.h"

namespace shardwise {
namespace {

constexpr int64_t kLengthBytes = 8;
constexpr char kMetadataKey[] = "__metadata__";

struct DTypeCode {
  DType dtype;
  absl::string_view code;
};

constexpr DTypeCode kCodes[] = {
    {DType::kBool, "BOOL"},
    {DType::kInt8, "I8"},
    {DType::kInt16, "I16"},
    {DType::kInt32, "I32"},
    {DType::kInt64, "I64"},
    {DType::kUint8, "U8"},
    {DType::kUint16, "U16"},
    {DType::kUint32, "U32"},
    {DType::kUint64, "U64"},
    {DType::kFloat16, "F16"},
    {DType::kBfloat16, "BF16"},
    {DType::kFloat32, "F32"},
    {DType::kFloat64, "F64"},
    {DType::kComplex64, "C64"},
    {DType::kFloat8E4m3fn, "F8_E4M3"},
    {DType::kFloat8E5m2, "F8_E5M2"},
    {DType::kFloat8E4m3fnuz, "F8_E4M3FNUZ"},
    {DType::kFloat8E5m2fnuz, "F8_E5M2FNUZ"},
    {DType::kFloat8E8m0fnu, "F8_E8M0"},
};

absl::StatusOr<DType> DTypeOfCode(absl::string_view code) {
  for (const DTypeCode& known : kCodes) {
    if (known.code == code) return known.dtype;
  }
  return Error(absl::StatusCode::kUnimplemented, "the dtype ", QuoteName(code),
               " is not supported; those of whole bytes are");
}

absl::StatusOr<std::string> CodeOf(const SafetensorsEntry& entry) {
  for (const DTypeCode& known : kCodes) {
    if (known.dtype == entry.spec.dtype) return std::string(known.code);
  }
  return InvalidArgument(QuoteName(entry.name), " is ", DTypeName(entry.spec.dtype),
                         ", which safetensors cannot hold; write a .npz");
}

// Its `start` counts from the end of the header.
absl::StatusOr<SafetensorsEntry> ParseEntry(const std::string& name, const Value& info) {
  const std::string* code = AsText(FieldOf(info, "dtype"));
  const std::optional<Shape> shape = AsCounts(FieldOf(info, "shape"));
  const std::optional<Shape> range = AsCounts(FieldOf(info, "data_offsets"));
  if (code == nullptr || !shape || !range || range->size() != 2) {
    return absl::DataLossError("it lacks a valid dtype, shape or data_offsets");
  }
  SW_ASSIGN_OR_RETURN(const DType dtype, DTypeOfCode(*code));
  SW_ASSIGN_OR_RETURN(const int64_t size, CheckedByteSize(*shape, DTypeSize(dtype)));
  SafetensorsEntry entry = {name, {dtype, *shape}, range->front()};
  if (range->back() - range->front() != size) {
    return Error(absl::StatusCode::kDataLoss, entry.spec.ToString(), " takes ", size,
                 " bytes, but its data_offsets are ", ShapeToString(*range));
  }
  return entry;
}

int64_t SizeOf(const TensorSpec& spec) { return NumElements(spec.shape) * DTypeSize(spec.dtype); }

// `ranges` are the starts and sizes of the tensors.
absl::Status CheckPacking(std::vector<std::pair<int64_t, int64_t>>& ranges, int64_t available,
                          absl::string_view path) {
  std::sort(ranges.begin(), ranges.end());
  int64_t end = 0;
  for (const auto& [start, size] : ranges) {
    if (start != end) {
      return Damaged(path, "the tensor whose data_offsets begin at ", start,
                     start < end ? " overlaps another" : " has a gap before it");
    }
    end += size;
  }
  if (end == available) return absl::OkStatus();
  return Damaged(path, end > available ? "the file is cut short" : "the file is too long",
                 ": its tensors take ", end, " bytes, and it has ", available);
}

// Writes the header's JSON, and gives the bytes of all elements. Tensors of wider dtypes come first
// in the file, which aligns each.
absl::StatusOr<int64_t> WriteEntries(const SafetensorsContents& contents, const TextSink& sink,
                                     const std::function<absl::Status(size_t, int64_t)>& placed) {
  std::map<int64_t, int64_t, std::greater<>> next;  // By the size of an element, an offset.
  for (size_t i = 0; i < contents.count; ++i) {
    const TensorSpec spec = contents.entry(i).spec;
    next[DTypeSize(spec.dtype)] += SizeOf(spec);
  }
  int64_t total = 0;
  for (auto& [width, offset] : next) total += std::exchange(offset, total);

  JsonWriter json(sink);
  if (!contents.metadata.empty() || contents.add_metadata) {
    json.Open(kMetadataKey);
    for (const auto& [key, text] : contents.metadata) json.Add(key, Value::String(text));
    if (contents.add_metadata) contents.add_metadata(json);
    json.Close();
  }
  for (size_t i = 0; i < contents.count; ++i) {
    const SafetensorsEntry entry = contents.entry(i);
    if (entry.name == kMetadataKey) {
      return InvalidArgument("safetensors cannot hold a tensor named ", kMetadataKey);
    }
    SW_ASSIGN_OR_RETURN(std::string code, CodeOf(entry));
    int64_t& end = next[DTypeSize(entry.spec.dtype)];
    const int64_t start = std::exchange(end, end + SizeOf(entry.spec));
    if (placed) SW_RETURN_IF_ERROR(placed(i, start));
    json.Add(entry.name, Value::Dict({{"data_offsets", CountsToValue({start, end})},
                                      {"dtype", Value::String(std::move(code))},
                                      {"shape", CountsToValue(entry.spec.shape)}}));
  }
  SW_RETURN_IF_ERROR(json.Finish());
  return total;
}

}  // namespace

absl::StatusOr<SafetensorsHeader> ScanSafetensors(
    const File& file, absl::FunctionRef<absl::Status(SafetensorsEntry)> visit) {
  const std::string& path = file.path();
  SW_ASSIGN_OR_RETURN(const std::string prefix, file.Read(0, kLengthBytes));
  const uint64_t length = FromLittleEndian(prefix);
  if (length > kMaxJsonBytes) {
    return Damaged(path, "a safetensors header of ", length, " bytes is past the limit of ",
                   kMaxJsonBytes);
  }
  SafetensorsHeader header;
  header.size = kLengthBytes + static_cast<int64_t>(length);
  if (header.size > file.size()) return Damaged(path, "the file is cut short within its header");

  bool has_metadata = false;
  std::vector<std::pair<int64_t, int64_t>> ranges;
  const auto read_entry = [&](const std::string& name, const Value& info) -> absl::Status {
    if (name == kMetadataKey) {
      if (std::exchange(has_metadata, true)) return RepeatedKey(path, name);
      absl::StatusOr<Metadata> metadata = MetadataFromValue(info);
      if (!metadata.ok()) return Damaged(path, metadata.status().message());
      header.metadata = *std::move(metadata);
      return absl::OkStatus();
    }
    absl::StatusOr<SafetensorsEntry> entry = ParseEntry(name, info);
    if (!entry.ok()) return Annotate(entry.status(), absl::StrCat(path, ": ", QuoteName(name)));
    ranges.emplace_back(entry->start, SizeOf(entry->spec));
    // One that lies past the end is refused below.
    entry->start = std::min(entry->start, file.size()) + header.size;
    return visit(*std::move(entry));
  };
  SW_ASSIGN_OR_RETURN(const Value root, ScanJson(file, kLengthBytes, header.size, "", read_entry));
  if (root.kind() != Value::Kind::kDict) return Damaged(path, "the header is not a JSON object");
  SW_RETURN_IF_ERROR(CheckPacking(ranges, file.size() - header.size, path));
  return header;
}

absl::StatusOr<SafetensorsPlan> PlanSafetensors(
    const SafetensorsContents& contents,
    const std::function<absl::Status(size_t, int64_t)>& placed) {
  int64_t length = 0;
  const auto count = [&](absl::string_view text) {
    length += static_cast<int64_t>(text.size());
    return absl::OkStatus();
  };
  SW_ASSIGN_OR_RETURN(const int64_t elements, WriteEntries(contents, count, placed));
  const int64_t header_size = (length + 2 * kLengthBytes - 1) / kLengthBytes * kLengthBytes;
  return SafetensorsPlan{header_size, header_size + elements};
}

absl::Status WriteSafetensorsHeader(const SafetensorsContents& contents,
                                    const SafetensorsPlan& plan, const TextSink& sink) {
  size_t left = plan.header_size - kLengthBytes;
  SW_RETURN_IF_ERROR(sink(ToLittleEndian(left, kLengthBytes)));
  const auto counted = [&](absl::string_view text) {
    left -= text.size();
    return sink(text);
  };
  SW_RETURN_IF_ERROR(WriteEntries(contents, counted, nullptr).status());
  return sink(std::string(left, ' '));
}

absl::StatusOr<std::string> StartSafetensors(OutputFile* file, const SafetensorsContents& contents,
                                             const SafetensorsPlan& plan) {
  std::optional<FileAppender> output;
  if (file != nullptr) output.emplace(*file);
  StreamHasher hasher;
  SW_RETURN_IF_ERROR(WriteSafetensorsHeader(contents, plan, [&](absl::string_view text) {
    hasher.Update(text);
    return output ? output->Append(text) : absl::OkStatus();
  }));
  if (output) SW_RETURN_IF_ERROR(output->Flush());
  return hasher.Finish();
}

Value MetadataToValue(const Metadata& metadata) {
  std::vector<std::pair<std::string, Value>> fields;
  for (const auto& [key, text] : metadata) fields.emplace_back(key, Value::String(text));
  return Value::Dict(std::move(fields));
}

absl::StatusOr<Metadata> MetadataFromValue(const Value& value) {
  Metadata metadata;
  if (value.is_none()) return metadata;
  if (value.kind() != Value::Kind::kDict) return InvalidArgument("metadata must be a dict");
  for (size_t i = 0; i < value.keys().size(); ++i) {
    const std::string* text = AsText(value.items()[i]);
    if (text == nullptr) {
      return InvalidArgument("the metadata ", QuoteName(value.keys()[i]), " must be a string");
    }
    metadata[value.keys()[i]] = *text;
  }
  return metadata;
}

// Not with absl::StrFormat, which aborts if memory runs out.
std::string SeriesFileName(absl::string_view prefix, int64_t number, int64_t count) {
  return absl::StrCat(prefix, absl::Dec(number, absl::kZeroPad5), "-of-",
                      absl::Dec(count, absl::kZeroPad5), kSafetensorsEnding);
}

}  // namespace shardwise
