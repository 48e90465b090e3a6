#include "cc/formats/json_writer.h"

#include <utility>

#include "cc/base/status.h"
#include "cc/formats/json.h"
#include "cc/formats/limits.h"

namespace shardwise {
namespace {

int64_t CountWithin(const Value& value) {
  int64_t count = 0;
  for (const Value& item : value.items()) count += 1 + CountWithin(item);
  return count;
}

}  // namespace

absl::Status WriteInPieces(Output& output, const std::string& name,
                           absl::FunctionRef<absl::Status(const TextSink&)> write) {
  SW_ASSIGN_OR_RETURN(const auto file,
                      output.Create(name, UploadOptions::kUnknownSize, File::Handle::kKeep));
  FileAppender appender(*file);
  SW_RETURN_IF_ERROR(write([&](absl::string_view text) { return appender.Append(text); }));
  SW_RETURN_IF_ERROR(appender.Flush());
  return file->Finish();
}

JsonWriter::JsonWriter(TextSink sink, Lines lines) : sink_(std::move(sink)), lines_(lines) {
  Emit("{");
}

void JsonWriter::Emit(absl::string_view text) {
  bytes_ += static_cast<int64_t>(text.size());
  if (status_.ok()) status_ = sink_(text);
}

std::string JsonWriter::Format(const Value& value) {
  absl::StatusOr<std::string> text = FormatJson(value);
  status_.Update(text.status());
  return std::move(text).value_or("");
}

void JsonWriter::AddFormatted(const std::string& key, absl::string_view text) {
  ++values_;
  if (std::exchange(has_entries_, true)) Emit(",");
  if (lines_ == Lines::kOnePerEntry) Emit(kLineBreak);
  Emit(absl::StrCat(Format(Value::String(key)), ":", text));
}

void JsonWriter::Add(const std::string& key, const Value& item) {
  values_ += CountWithin(item);
  AddFormatted(key, Format(item));
}

void JsonWriter::AddString(const std::string& key,
                           absl::FunctionRef<absl::Status(const TextSink&)> write) {
  AddFormatted(key, "\"");
  status_.Update(write([&](absl::string_view piece) {
    const std::string quoted = Format(Value::String(std::string(piece)));
    if (status_.ok()) Emit(absl::string_view(quoted).substr(1, quoted.size() - 2));
    return status_;
  }));
  Emit("\"");
}

void JsonWriter::Open(const std::string& key) {
  AddFormatted(key, "{");
  has_entries_ = false;
}

void JsonWriter::Close() {
  if (lines_ == Lines::kOnePerEntry) Emit(kLineBreak);
  Emit("}");
  has_entries_ = true;
}

absl::Status JsonWriter::Finish() {
  Close();
  if (lines_ == Lines::kOnePerEntry) Emit(kLineBreak);
  SW_RETURN_IF_ERROR(status_);
  constexpr int64_t kPadding = 8;  // What a file format may add.
  if (values_ <= kMaxJsonValues && bytes_ + kPadding <= kMaxJsonBytes) return absl::OkStatus();
  return InvalidArgument("too many tensors or shards: their description would pass the limit of ",
                         kMaxJsonValues, " values or ", kMaxJsonBytes, " bytes");
}

}  // namespace shardwise
