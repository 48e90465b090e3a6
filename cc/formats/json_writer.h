// Writes a JSON object an entry at a time, for those that are too large to build in memory.
//
//   JsonWriter json(sink);
//   json.Open("weight_map");
//   for (...) json.Add(name, Value::String(file));
//   json.Close();
//   return json.Finish();

#ifndef SHARDWISE_CC_FORMATS_JSON_WRITER_H_
#define SHARDWISE_CC_FORMATS_JSON_WRITER_H_

#include <cstdint>
#include <functional>
#include <string>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "cc/base/value.h"
#include "cc/fs/output.h"

namespace shardwise {

using TextSink = std::function<absl::Status(absl::string_view text)>;

// Makes a new file of what `write` gives to its sink.
absl::Status WriteInPieces(Output& output, const std::string& name,
                           absl::FunctionRef<absl::Status(const TextSink&)> write);

// After an error it does nothing more, and Finish gives the error.
class JsonWriter {
 public:
  enum class Lines : uint8_t { kOne, kOnePerEntry };
  static constexpr absl::string_view kLineBreak = "\n";  // The sink gets each by itself.

  explicit JsonWriter(TextSink sink, Lines lines = Lines::kOne);

  void Add(const std::string& key, const Value& item);
  void AddFormatted(const std::string& key, absl::string_view text);  // As FormatJson gave it.
  // Adds a string, which `write` gives to its sink in pieces of whole characters.
  void AddString(const std::string& key, absl::FunctionRef<absl::Status(const TextSink&)> write);

  // An entry that is an object.
  void Open(const std::string& key);
  void Close();

  // INVALID_ARGUMENT for text that is not UTF-8, or more than a reader would take.
  absl::Status Finish();

 private:
  void Emit(absl::string_view text);
  std::string Format(const Value& value);

  const TextSink sink_;
  const Lines lines_;
  bool has_entries_ = false;
  int64_t values_ = 1;
  int64_t bytes_ = 0;
  absl::Status status_;
};

}  // namespace shardwise

#endif  // SHARDWISE_CC_FORMATS_JSON_WRITER_H_
