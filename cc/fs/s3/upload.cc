// A part is kept until it has been acknowledged, since it may have to be sent again. A process
// keeps a few in memory. More, as when many files are written side by side, go to scratch files.

#include "cc/fs/s3/upload.h"

#include <algorithm>
#include <deque>
#include <optional>
#include <string>
#include <utility>

#include "absl/strings/str_replace.h"
#include "cc/base/byte_budget.h"
#include "cc/base/nonce.h"
#include "cc/base/status.h"
#include "cc/fs/s3/download.h"
#include "cc/fs/s3/threads.h"

namespace shardwise::s3 {
namespace {

constexpr int64_t kMiB = int64_t{1} << 20;
constexpr int64_t kUsualPartBytes = 8 * kMiB;
constexpr int64_t kMaxPartBytes = 5120 * kMiB;
constexpr int64_t kMaxParts = 10'000;
constexpr size_t kPartsInFlight = 4;
constexpr int64_t kUncountedBytes = 64 << 10;  // Of a part: a header that waits for its tensors.
// Names the upload that made an object, which settles whether a request without an answer landed.
constexpr char kWriterHeader[] = "x-amz-meta-shardwise-writer";

struct PartMemory {
  ByteBudget budget{5 * kUsualPartBytes};
};

struct Part {
  // Makes `file` hold all of it.
  void Seal() {
    if (file == nullptr) file = File::FromMemory("a part", std::move(bytes));
  }

  std::optional<ByteBudget::Reservation> room;
  std::string bytes;
  std::shared_ptr<File> file;
  int64_t size = 0;
};

class ObjectUpload final : public Upload {
 public:
  ObjectUpload(std::shared_ptr<const Client> client, UploadOptions options, int64_t part_bytes)
      : client_(std::move(client)), options_(std::move(options)), part_bytes_(part_bytes) {}

  ~ObjectUpload() override {
    sending_.clear();
    if (upload_id_.empty()) return;
    const ScopedInterruptCheck uninterrupted;
    CatchAll([&] {
      Request abort{"DELETE", client_->key(), {{"uploadId", upload_id_}}};
      abort.max_attempts = 2;  // The next writer to this path drops it too.
      return client_->Send(abort).status();
    }).IgnoreError();
  }

  absl::Status Append(absl::string_view bytes) override {
    while (!bytes.empty()) {
      if (part_.size == part_bytes_) SW_RETURN_IF_ERROR(SendPart());
      const absl::string_view piece = bytes.substr(0, part_bytes_ - part_.size);
      const int64_t size = part_.size + static_cast<int64_t>(piece.size());
      if (size > kUncountedBytes && !part_.room && part_.file == nullptr)
        SW_RETURN_IF_ERROR(FindRoom());
      if (part_.file != nullptr) {
        SW_RETURN_IF_ERROR(part_.file->Write(part_.size, piece));
      } else {
        part_.bytes.append(piece.data(), piece.size());
      }
      part_.size = size;
      bytes.remove_prefix(piece.size());
    }
    return absl::OkStatus();
  }

  absl::Status Finish() override {
    Request request{"PUT", client_->key()};
    if (upload_id_.empty()) {
      request.headers = NewObjectHeaders();
    } else {
      SW_RETURN_IF_ERROR(SendPart());
      while (!sending_.empty()) SW_RETURN_IF_ERROR(AwaitOldest());
      request = {
          "POST", client_->key(), {{"uploadId", upload_id_}}, {"Content-Type: application/xml"}};
      request.answer = "CompleteMultipartUploadResult";
      part_.bytes = absl::StrCat("<CompleteMultipartUpload>", sent_, "</CompleteMultipartUpload>");
      part_.size = static_cast<int64_t>(part_.bytes.size());
    }
    part_.Seal();
    request.body = part_.file.get();
    request.body_size = part_.size;
    if (const std::optional<std::string>& version = options_.if_version) {
      request.headers.push_back(version->empty() ? "If-None-Match: *" : "If-Match: " + *version);
    }
    SW_RETURN_IF_ERROR(Verdict(client_->Send(request).status()));
    upload_id_.clear();
    return absl::OkStatus();
  }

 private:
  struct Sending {
    int64_t number;
    bool in_memory;
    std::unique_ptr<Transfer> etag;
  };

  std::vector<std::string> NewObjectHeaders() const {
    return {"Content-Type: application/octet-stream", absl::StrCat(kWriterHeader, ": ", nonce_)};
  }

  // If an answer was lost, the next attempt is refused because of what the first has done.
  absl::Status Verdict(const absl::Status& answer) const {
    const bool was_deleted = absl::IsNotFound(answer) && !options_.if_version.value_or("").empty();
    if (!absl::IsAborted(answer) && !was_deleted) return answer;
    const absl::StatusOr<Response> now = ReadStart(*client_, 1);
    if (now.ok() && now->header(kWriterHeader) == nonce_) return absl::OkStatus();
    if (!now.ok() && !absl::IsNotFound(now.status())) return now.status();
    return was_deleted ? ChangedMeanwhile(client_->path()) : answer;
  }

  absl::Status FindRoom() {
    int64_t bytes = part_bytes_;
    if (options_.size >= 0)
      bytes = std::clamp(options_.size - parts_ * part_bytes_, kUncountedBytes, bytes);
    while (!(part_.room = OfThisProcess<PartMemory>().budget.Reserve(bytes))) {
      if (std::none_of(sending_.begin(), sending_.end(), [](auto& one) { return one.in_memory; })) {
        SW_ASSIGN_OR_RETURN(part_.file, File::Scratch());
        return part_.file->Write(0, std::exchange(part_.bytes, {}));
      }
      SW_RETURN_IF_ERROR(AwaitOldest());
    }
    part_.bytes.reserve(bytes);
    return absl::OkStatus();
  }

  absl::Status SendPart() {
    if (upload_id_.empty()) {
      Request begin{"POST", client_->key(), {{"uploads", ""}}, NewObjectHeaders()};
      begin.answer = "InitiateMultipartUploadResult";
      SW_ASSIGN_OR_RETURN(const Response begun, client_->Send(begin));
      upload_id_ = begun.xml.TextOf("UploadId");
      if (upload_id_.empty())
        return FailedPrecondition(client_->path(), ": the service names no upload");
    }
    if (parts_ == kMaxParts) {
      return Error(absl::StatusCode::kResourceExhausted, client_->path(), ": S3 takes at most ",
                   kMaxParts, " parts");
    }
    if (sending_.size() == kPartsInFlight) SW_RETURN_IF_ERROR(AwaitOldest());
    const bool in_memory = part_.room.has_value();
    part_.Seal();
    Request request{
        "PUT", client_->key(), {{"partNumber", absl::StrCat(++parts_)}, {"uploadId", upload_id_}}};
    request.body = part_.file.get();
    request.body_size = part_.size;
    auto send = [client = client_, request, part = std::exchange(part_, {})]() -> Transfer::Result {
      SW_ASSIGN_OR_RETURN(const Response response, client->Send(request));
      return response.header("etag");
    };
    sending_.push_back({parts_, in_memory, std::make_unique<Transfer>(std::move(send))});
    return absl::OkStatus();
  }

  absl::Status AwaitOldest() {
    SW_ASSIGN_OR_RETURN(const absl::string_view etag, sending_.front().etag->Wait());
    absl::StrAppend(&sent_, "<Part><PartNumber>", sending_.front().number, "</PartNumber><ETag>",
                    absl::StrReplaceAll(etag, {{"&", "&amp;"}, {"<", "&lt;"}}), "</ETag></Part>");
    sending_.pop_front();
    return absl::OkStatus();
  }

  const std::shared_ptr<const Client> client_;
  const UploadOptions options_;
  const int64_t part_bytes_;
  const std::string nonce_ = absl::StrCat(absl::Hex(NewNonce()));
  std::string upload_id_;  // While one in parts is open.
  Part part_;              // Being filled.
  int64_t parts_ = 0;      // Before that one.
  std::deque<Sending> sending_;
  std::string sent_;  // The acknowledged parts, as XML.
};

}  // namespace

absl::StatusOr<int64_t> PartSizeFor(int64_t size) {
  const int64_t needed = (std::max<int64_t>(size, 1) - 1) / (kMaxParts * kMiB) * kMiB + kMiB;
  if (needed <= kMaxPartBytes) return std::max(needed, kUsualPartBytes);
  return Error(absl::StatusCode::kResourceExhausted, "a file of ", size,
               " bytes is past S3's limit of ", kMaxParts * kMaxPartBytes,
               "; cut it into more shards");
}

absl::StatusOr<std::unique_ptr<Upload>> NewUpload(std::shared_ptr<const Client> client,
                                                  const UploadOptions& options) {
  if (client->key().empty())
    return InvalidArgument(client->path(), ": it is a bucket, and not a file");
  const absl::StatusOr<int64_t> part_bytes = PartSizeFor(options.size);
  if (!part_bytes.ok()) return Annotate(part_bytes.status(), client->path());
  return std::make_unique<ObjectUpload>(std::move(client), options, *part_bytes);
}

}  // namespace shardwise::s3
