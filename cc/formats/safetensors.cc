#include "cc/formats/safetensors.h"

#include <algorithm>
#include <utility>

#include "absl/strings/match.h"
#include "cc/base/status.h"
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
  SafetensorsEntry entry = {name, {dtype, *shape}, range->front(), size};
  if (range->back() - range->front() != size) {
    return Error(absl::StatusCode::kDataLoss, entry.spec.ToString(), " takes ", size,
                 " bytes, but its data_offsets are ", ShapeToString(*range));
  }
  return entry;
}

template <typename Less>
std::vector<SafetensorsEntry*> InOrder(std::vector<SafetensorsEntry>& entries, Less less) {
  std::vector<SafetensorsEntry*> order;
  order.reserve(entries.size());
  for (SafetensorsEntry& entry : entries) order.push_back(&entry);
  std::stable_sort(order.begin(), order.end(), [&](auto* a, auto* b) { return less(*a, *b); });
  return order;
}

absl::Status CheckPacking(std::vector<SafetensorsEntry>& entries, int64_t available,
                          absl::string_view path) {
  int64_t end = 0;
  for (const SafetensorsEntry* entry : InOrder(entries, [](const auto& a, const auto& b) {
         return std::pair(a.start, a.size) < std::pair(b.start, b.size);
       })) {
    if (entry->start != end) {
      return Damaged(path, "the data of ", QuoteName(entry->name),
                     entry->start < end ? " overlaps another tensor's" : " has a gap before it");
    }
    end += entry->size;
  }
  if (end == available) return absl::OkStatus();
  return Damaged(path, end > available ? "the file is cut short" : "the file is too long",
                 ": its tensors take ", end, " bytes, and it has ", available);
}

}  // namespace

absl::StatusOr<SafetensorsHeader> ReadSafetensorsHeader(const File& file) {
  const std::string& path = file.path();
  SW_ASSIGN_OR_RETURN(const std::string prefix, file.Read(0, kLengthBytes));
  const uint64_t length = FromLittleEndian(prefix);
  if (length > kMaxJsonBytes) {
    return Damaged(path, "a safetensors header of ", length, " bytes is past the limit of ",
                   kMaxJsonBytes);
  }
  const int64_t data_start = kLengthBytes + static_cast<int64_t>(length);
  if (data_start > file.size()) return Damaged(path, "the file is cut short within its header");

  SafetensorsHeader header;
  header.file_size = file.size();
  SW_ASSIGN_OR_RETURN(header.bytes, file.Read(0, data_start));
  const absl::string_view text = absl::string_view(header.bytes).substr(kLengthBytes);
  if (!absl::StartsWith(text, "{")) return Damaged(path, "the header does not begin with '{'");
  SW_ASSIGN_OR_RETURN(JsonTree root, JsonTree::Parse(text, path));
  absl::StatusOr<Metadata> metadata = MetadataFromValue(root.Take(kMetadataKey).TakeAll());
  if (!metadata.ok()) return Damaged(path, metadata.status().message());
  header.metadata = *std::move(metadata);
  SW_RETURN_IF_ERROR(root.TakeEach([&](const std::string& name, const Value& info) {
    absl::StatusOr<SafetensorsEntry> entry = ParseEntry(name, info);
    if (!entry.ok()) return Annotate(entry.status(), absl::StrCat(path, ": ", QuoteName(name)));
    header.entries.push_back(*std::move(entry));
    return absl::OkStatus();
  }));
  SW_RETURN_IF_ERROR(CheckPacking(header.entries, file.size() - data_start, path));
  for (SafetensorsEntry& entry : header.entries) entry.start += data_start;
  return header;
}

absl::StatusOr<SafetensorsHeader> PlanSafetensors(std::vector<SafetensorsEntry> entries,
                                                  const Metadata& metadata) {
  JsonTree root;
  if (!metadata.empty()) root.Set(kMetadataKey, JsonTree(MetadataToValue(metadata)));
  int64_t end = 0;
  for (SafetensorsEntry* entry : InOrder(entries, [](const auto& a, const auto& b) {
         return DTypeSize(a.spec.dtype) > DTypeSize(b.spec.dtype);
       })) {
    if (entry->name == kMetadataKey) {
      return InvalidArgument("safetensors cannot hold a tensor named ", kMetadataKey);
    }
    SW_ASSIGN_OR_RETURN(std::string code, CodeOf(*entry));
    entry->start = end;
    entry->size = NumElements(entry->spec.shape) * DTypeSize(entry->spec.dtype);
    end += entry->size;
    root.Set(entry->name,
             JsonTree(Value::Dict({{"dtype", Value::String(std::move(code))},
                                   {"shape", CountsToValue(entry->spec.shape)},
                                   {"data_offsets", CountsToValue({entry->start, end})}})));
  }
  SW_ASSIGN_OR_RETURN(std::string text, root.Format());
  text.append((kLengthBytes - text.size() % kLengthBytes) % kLengthBytes, ' ');

  SafetensorsHeader header = {std::move(entries), metadata,
                              ToLittleEndian(text.size(), kLengthBytes) + text};
  const auto data_start = static_cast<int64_t>(header.bytes.size());
  for (SafetensorsEntry& entry : header.entries) entry.start += data_start;
  header.file_size = data_start + end;
  return header;
}

absl::Status CreateSafetensors(const std::string& path, const SafetensorsHeader& header) {
  SW_ASSIGN_OR_RETURN(const auto file, File::Create(path, header.file_size));
  return file->Write(0, header.bytes);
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
