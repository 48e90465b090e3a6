// The ownership of Arrow's structs, and the reading of streams.

#include <cerrno>
#include <memory>
#include <utility>

#include "cc/base/status.h"
#include "cc/columns/arrow.h"
#include "cc/columns/arrow_reader.h"

namespace shardwise {
namespace {

// Takes over one of Arrow's structs, and releases it in the end.
template <typename Struct>
struct Owned : Struct {
  Owned() : Struct{} {}
  explicit Owned(Struct& given) : Struct(given) { given.release = nullptr; }
  Owned(const Owned&) = delete;
  Owned& operator=(const Owned&) = delete;
  ~Owned() {
    if (this->release != nullptr) this->release(this);
  }
};

absl::Status UsedUp(const char* what) {
  return InvalidArgument("the Arrow ", what, " has been released; it can be read only once");
}

absl::Status StreamStatus(ArrowArrayStream& stream, int error_number) {
  if (error_number == 0) return absl::OkStatus();
  const char* message = stream.get_last_error(&stream);
  return Error(absl::ErrnoToStatusCode(error_number) == absl::StatusCode::kResourceExhausted
                   ? absl::StatusCode::kResourceExhausted
                   : absl::StatusCode::kInvalidArgument,
               "the Arrow stream failed: ", message != nullptr ? message : "it does not say why");
}

}  // namespace

absl::StatusOr<Value> ImportArrow(ArrowSchema& schema, ArrowArray& array) {
  const Owned<ArrowSchema> type(schema);
  Owned<ArrowArray> given(array);
  if (type.release == nullptr || given.release == nullptr) return UsedUp("array");
  const auto data = std::make_shared<Owned<ArrowArray>>(static_cast<ArrowArray&>(given));
  SW_ASSIGN_OR_RETURN(Chunk chunk, arrow::ReadChunk(type, data, {}));
  if (chunk.nulls.items().empty()) return std::move(chunk.columns);
  const std::string& name = chunk.nulls.keys()[0];
  return InvalidArgument(name.empty() ? "the Arrow array" : absl::StrCat("column '", name, "'"),
                         " has a null in row ", *chunk.nulls.items()[0].tensor().as<int64_t>(),
                         "; fill the nulls first");
}

absl::StatusOr<std::vector<Chunk>> ImportArrowStream(ArrowArrayStream& stream,
                                                     const ArrowOptions& options) {
  Owned<ArrowArrayStream> source(stream);
  if (source.release == nullptr) return UsedUp("stream");
  Owned<ArrowSchema> schema;
  SW_RETURN_IF_ERROR(StreamStatus(source, source.get_schema(&source, &schema)));
  SW_ASSIGN_OR_RETURN(Chunk empty, arrow::ReadChunk(schema, nullptr, options));
  std::vector<Chunk> chunks;
  while (true) {
    const auto array = std::make_shared<Owned<ArrowArray>>();
    SW_RETURN_IF_ERROR(StreamStatus(source, source.get_next(&source, array.get())));
    if (array->release == nullptr) break;
    if (array->length == 0) continue;
    SW_ASSIGN_OR_RETURN(chunks.emplace_back(), arrow::ReadChunk(schema, array, options));
  }
  if (chunks.empty()) chunks.push_back(std::move(empty));
  return chunks;
}

}  // namespace shardwise
