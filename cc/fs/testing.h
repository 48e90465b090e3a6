// A bucket in memory, whose every operation a test can fail.

#ifndef SHARDWISE_CC_FS_TESTING_H_
#define SHARDWISE_CC_FS_TESTING_H_

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/strip.h"
#include "cc/base/status.h"
#include "cc/fs/store.h"

namespace shardwise {

// While it exists, it is the store of the paths "mem://...". It behaves as S3 does.
class TestBucket final : public Store {
 public:
  // Comes before each operation, and an error is that one's result. It also comes, as "finished",
  // after a file has appeared: then an error stands for an answer that was lost.
  using Hook = std::function<absl::Status(absl::string_view operation, const std::string& path)>;

  TestBucket() { SetStore("mem", this); }
  TestBucket(const TestBucket&) = delete;
  TestBucket& operator=(const TestBucket&) = delete;
  ~TestBucket() override { SetStore("mem", nullptr); }

  void SetHook(Hook hook) { hook_ = std::move(hook); }

  // The files, and the uploads that were neither finished nor dropped.
  std::vector<std::string> Paths() const {
    const std::lock_guard lock(mutex_);
    std::vector<std::string> paths;
    paths.reserve(files_.size() + uploads_.size());
    for (const auto& [path, file] : files_) paths.push_back(path);
    for (const auto& [id, path] : uploads_) paths.push_back("an upload of " + path);
    return paths;
  }

  absl::StatusOr<Info> Stat(const std::string& path) override {
    SW_RETURN_IF_ERROR(Ask("stat", path));
    const std::lock_guard lock(mutex_);
    const auto within = files_.lower_bound(path + "/");
    if (within != files_.end() && IsWithin(within->first, path)) return Info{PathKind::kFolder, ""};
    return files_.count(path) > 0 ? Info{PathKind::kFile, files_[path].version} : Info();
  }

  absl::StatusOr<std::shared_ptr<File>> Open(const std::string& path,
                                             File::Handle /*handle*/) override {
    SW_RETURN_IF_ERROR(Ask("open", path));
    const std::lock_guard lock(mutex_);
    if (files_.count(path) == 0) return Error(absl::StatusCode::kNotFound, path, ": no such file");
    return std::make_shared<Reader>(*this, path, files_[path].bytes);
  }

  absl::StatusOr<std::unique_ptr<Upload>> Create(const std::string& path,
                                                 const UploadOptions& options) override {
    SW_RETURN_IF_ERROR(Ask("create", path));
    const std::lock_guard lock(mutex_);
    return std::make_unique<Writer>(*this, path, options, ++last_id_);
  }

  absl::StatusOr<std::vector<Entry>> List(const std::string& folder) override {
    SW_RETURN_IF_ERROR(Ask("list", folder));
    const std::lock_guard lock(mutex_);
    std::set<std::pair<std::string, bool>> found;
    for (const auto& [path, file] : files_) {
      absl::string_view name = path;
      if (!absl::ConsumePrefix(&name, JoinPath(folder, ""))) continue;
      found.emplace(name.substr(0, name.find('/')), name.find('/') != absl::string_view::npos);
    }
    std::vector<Entry> entries;
    entries.reserve(found.size());
    for (const auto& [name, is_folder] : found) entries.push_back({name, is_folder});
    return entries;
  }

  absl::Status Delete(const std::string& path) override {
    SW_RETURN_IF_ERROR(Ask("delete", path));
    const std::lock_guard lock(mutex_);
    files_.erase(path);
    return absl::OkStatus();
  }

  absl::Status DropUploads(const std::string& folder, NameFilter filter) override {
    SW_RETURN_IF_ERROR(Ask("drop", folder));
    const std::lock_guard lock(mutex_);
    for (auto at = uploads_.begin(); at != uploads_.end();) {
      const bool drops = ParentOf(at->second) == folder && filter(BaseName(at->second));
      at = drops ? uploads_.erase(at) : std::next(at);
    }
    return absl::OkStatus();
  }

 private:
  struct Stored {
    std::string bytes;
    std::string version;
  };

  class Reader final : public File {
   public:
    Reader(TestBucket& bucket, const std::string& path, const std::string& bytes)
        : File(path, static_cast<int64_t>(bytes.size())),
          bucket_(bucket),
          bytes_(FromMemory(path, bytes)) {}

   private:
    absl::Status ReadRange(int64_t offset, int64_t size, char* out) const override {
      SW_RETURN_IF_ERROR(bucket_.Ask("read", path()));
      return bytes_->Read(offset, size, out);
    }

    TestBucket& bucket_;
    const std::shared_ptr<File> bytes_;
  };

  class Writer final : public Upload {
   public:
    Writer(TestBucket& bucket, std::string path, UploadOptions options, int id)
        : bucket_(bucket), path_(std::move(path)), options_(std::move(options)), id_(id) {}
    ~Writer() override {
      if (finished_ || parts_ < 2 || !bucket_.Ask("abort", path_).ok()) return;
      const std::lock_guard lock(bucket_.mutex_);
      bucket_.uploads_.erase(id_);
    }

    // Each piece is a part. A file of one part is a single request, which leaves nothing behind.
    absl::Status Append(absl::string_view bytes) override {
      absl::StrAppend(&bytes_, bytes);
      if (++parts_ == 2) {
        const std::lock_guard lock(bucket_.mutex_);
        bucket_.uploads_[id_] = path_;
      }
      return bucket_.Ask("append", path_);
    }

    absl::Status Finish() override {
      SW_RETURN_IF_ERROR(bucket_.Ask("finish", path_));
      std::unique_lock lock(bucket_.mutex_);
      const std::string version =
          bucket_.files_.count(path_) > 0 ? bucket_.files_[path_].version : "";
      const bool was_dropped = parts_ > 1 && bucket_.uploads_.erase(id_) == 0;
      if (was_dropped || options_.if_version.value_or(version) != version) {
        return ChangedMeanwhile(path_);
      }
      bucket_.files_[path_] = {std::move(bytes_), absl::StrCat(id_)};
      finished_ = true;
      lock.unlock();
      return bucket_.Ask("finished", path_);
    }

   private:
    TestBucket& bucket_;
    const std::string path_;
    const UploadOptions options_;
    const int id_;
    std::string bytes_;
    int parts_ = 0;
    bool finished_ = false;
  };

  // The hook may replace itself.
  absl::Status Ask(absl::string_view operation, const std::string& path) const {
    const Hook hook = hook_;
    return hook ? hook(operation, path) : absl::OkStatus();
  }

  Hook hook_;
  mutable std::mutex mutex_;
  std::map<std::string, Stored> files_;
  std::map<int, std::string> uploads_;
  int last_id_ = 0;
};

}  // namespace shardwise

#endif  // SHARDWISE_CC_FS_TESTING_H_
