#include "cc/fs/s3/download.h"

#include <algorithm>
#include <cstring>
#include <list>
#include <optional>
#include <string>
#include <utility>

#include "absl/strings/numbers.h"
#include "cc/base/mutex.h"
#include "cc/base/status.h"
#include "cc/fs/messages.h"
#include "cc/fs/s3/threads.h"

namespace shardwise::s3 {
namespace {

constexpr int64_t kSmallestWindow = 64 << 10;
constexpr int64_t kLargestWindow = 4 << 20;
constexpr int64_t kAllWindows = 48 << 20;  // Of a process.
constexpr int kWindowsAhead = 3;
// A window that this many later ones have been begun after is probably not needed any more.
constexpr int64_t kStaleAfter = 32;

Request RangeRequest(const Client& client, int64_t start, int64_t size) {
  Request request{
      "GET", client.key(), {}, {absl::StrCat("Range: bytes=", start, "-", start + size - 1)}};
  request.data_size = size;
  return request;
}

// One version of an object.
struct Source {
  absl::StatusOr<std::string> Fetch(int64_t start, int64_t count) const {
    Request request = RangeRequest(*client, start, count);
    request.headers.push_back("If-Match: " + etag);
    absl::StatusOr<Response> response = client->Send(request);
    if (absl::IsAborted(response.status()) || absl::IsNotFound(response.status())) {
      return Error(absl::StatusCode::kAborted, client->path(),
                   ": replaced while in use; try again");
    }
    SW_RETURN_IF_ERROR(response.status());
    if (static_cast<int64_t>(response->body.size()) == count) return std::move(response->body);
    return Damaged(client->path(), "the service sent ", response->body.size(),
                   " bytes for a range of ", count);
  }

  std::shared_ptr<const Client> client;
  std::string etag;
  int64_t size;
};

using SourcePtr = std::shared_ptr<const Source>;

struct Window {
  int64_t end() const { return start + size; }

  const Source* source;
  int64_t start;
  int64_t size;
  bool follows;  // It begins where a read has ended, so the next is likely to be read too.
  bool begun;
  int64_t last_use;
  std::shared_ptr<const Transfer> bytes;
};

// The windows of all open objects, the least recently used first. Thread-safe.
class Windows {
 public:
  // One that has the byte at `offset`. A read of `size` bytes begins there.
  Window At(const SourcePtr& source, int64_t offset, int64_t size) {
    List dropped;  // Their threads are waited for without the lock.
    const MutexLock lock(mutex_);
    auto window = Find(source.get(), offset);
    if (window == windows_.end()) {
      const auto before = Find(source.get(), offset - 1);
      const bool follows = before != windows_.end();
      size = std::clamp(std::max(size, follows ? 2 * before->size : 0), kSmallestWindow, Largest());
      while (!windows_.empty() && bytes_ + size > kAllWindows) Drop(windows_.begin(), dropped);
      window = Add(source, offset, size, follows);
    }
    windows_.splice(windows_.end(), windows_, window);
    window->last_use = clock_;
    if (!std::exchange(window->begun, true)) {
      window->last_use = ++clock_;
      if (window->follows) Advance(source, *window, dropped);
    }
    return *window;
  }

  // Drops those of `source`, or only the one that begins at `start`.
  void Forget(const Source* source, std::optional<int64_t> start = std::nullopt) noexcept {
    List dropped;
    const MutexLock lock(mutex_);
    for (auto next = windows_.begin(); next != windows_.end();) {
      const auto window = next++;
      if (window->source == source && start.value_or(window->start) == window->start)
        Drop(window, dropped);
    }
  }

 private:
  using List = std::list<Window>;

  List::iterator Find(const Source* source, int64_t offset) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return std::find_if(windows_.begin(), windows_.end(), [&](const Window& window) {
      return window.source == source && window.start <= offset && offset < window.end();
    });
  }

  // Smaller if there are many, so that they do not push each other out.
  int64_t Largest() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    const int64_t count =
        std::count_if(windows_.begin(), windows_.end(), [now = clock_](const Window& window) {
          return window.follows && now - window.last_use < 8 * kStaleAfter;
        });
    return std::clamp(kAllWindows / (count + 1), kSmallestWindow, kLargestWindow);
  }

  List::iterator Add(const SourcePtr& source, int64_t start, int64_t size, bool follows)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    size = std::min(size, source->size - start);
    auto bytes = std::make_shared<const Transfer>([=] { return source->Fetch(start, size); });
    windows_.push_back({source.get(), start, size, follows, false, clock_, std::move(bytes)});
    bytes_ += size;
    return std::prev(windows_.end());
  }

  void Drop(List::iterator window, List& dropped) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    bytes_ -= window->size;
    dropped.splice(dropped.end(), windows_, window);
  }

  // Drops the window before `current`, and fetches those after it for which there is room.
  void Advance(const SourcePtr& source, const Window& current, List& dropped)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    if (const auto before = Find(source.get(), current.start - 1); before != windows_.end())
      Drop(before, dropped);
    const Window* last = &current;
    for (int i = 0; i < kWindowsAhead && last->end() < source->size; ++i) {
      auto next = Find(source.get(), last->end());
      if (next == windows_.end()) {
        const int64_t start = last->end();
        const int64_t size = std::min(2 * last->size, Largest());
        while (bytes_ + size > kAllWindows && clock_ - windows_.front().last_use > kStaleAfter) {
          Drop(windows_.begin(), dropped);
        }
        if (bytes_ + size > kAllWindows) return;
        next = Add(source, start, size, /*follows=*/true);
      }
      last = &*next;
    }
  }

  Mutex mutex_;
  List windows_ ABSL_GUARDED_BY(mutex_);
  int64_t bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  int64_t clock_ ABSL_GUARDED_BY(mutex_) = 0;  // Counts the windows that have been begun.
};

class ObjectFile final : public File {
 public:
  ObjectFile(SourcePtr source, std::string start)
      : File(source->client->path(), source->size),
        source_(std::move(source)),
        start_(std::move(start)) {}

  ~ObjectFile() override { OfThisProcess<Windows>().Forget(source_.get()); }

  absl::StatusOr<std::shared_ptr<const char>> Map() const override {
    SW_ASSIGN_OR_RETURN(std::string all, Read(0, size()));
    const auto bytes = std::make_shared<const std::string>(std::move(all));
    return std::shared_ptr<const char>(bytes, bytes->data());
  }

 private:
  absl::Status ReadRange(int64_t offset, int64_t count, char* out) const override {
    if (offset > size() || count > size() - offset) return Damaged(path(), "the file is cut short");
    if (offset + count <= static_cast<int64_t>(start_.size())) {
      start_.copy(out, count, offset);
      return absl::OkStatus();
    }
    auto& windows = OfThisProcess<Windows>();
    for (const int64_t end = offset + count; offset < end;) {
      const Window window = windows.At(source_, offset, end - offset);
      const absl::StatusOr<absl::string_view> bytes = window.bytes->Wait();
      if (!bytes.ok()) windows.Forget(source_.get(), window.start);  // So a later read tries anew.
      SW_RETURN_IF_ERROR(bytes.status());
      const int64_t taken = std::min(end, window.end()) - offset;
      std::memcpy(out, bytes->data() + (offset - window.start), taken);
      out += taken;
      offset += taken;
    }
    return absl::OkStatus();
  }

  const SourcePtr source_;
  const std::string start_;  // Its first bytes, which came with its size.
};

}  // namespace

absl::StatusOr<Response> ReadStart(const Client& client, int64_t bytes) {
  if (client.key().empty())
    return InvalidArgument(client.path(), ": it is a bucket, and not a file");
  absl::StatusOr<Response> response = client.Send(RangeRequest(client, 0, bytes));
  if (absl::IsOutOfRange(response.status())) return client.Send({"GET", client.key()});
  return response;
}

absl::StatusOr<std::shared_ptr<File>> OpenObject(std::shared_ptr<const Client> client) {
  constexpr int64_t kStartBytes = 8 << 10;
  SW_ASSIGN_OR_RETURN(Response start, ReadStart(*client, kStartBytes));
  auto size = static_cast<int64_t>(start.body.size());
  const std::string range = start.header("content-range");  // "bytes 0-8191/SIZE".
  const bool has_size =
      start.status != 206 || absl::SimpleAtoi(range.substr(range.find('/') + 1), &size);
  if (!has_size || size < static_cast<int64_t>(start.body.size()) || start.header("etag").empty()) {
    return FailedPrecondition(client->path(),
                              ": the answer has no size or no ETag; is that an S3 service?");
  }
  auto source =
      std::make_shared<const Source>(Source{std::move(client), start.header("etag"), size});
  OfThisProcess<Windows>();  // The destructor must not be the first to need it.
  return std::make_shared<ObjectFile>(std::move(source), std::move(start.body));
}

}  // namespace shardwise::s3
